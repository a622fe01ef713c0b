#include "lib/input/vmcore/inodes.h"

#include <sys/sysmacros.h>

#include "common/base/hashmap.h"

enum { FILE_SYSTEMS_MAX = 1000000, INODES_MAX = 4000000, MINOR_BITS = 20 };

struct inode_walk {
	const struct kernel *kernel;
	struct inode_query *queries;
	size_t count, inodes_left;
	struct hashmap wanted; /* by inode number, on the device in hand */
	struct member super_node, device, inodes, node, number, changed;
};

static int visit_inode(void *context, uint64_t node)
{
	struct inode_walk *walk = context;
	uint64_t inode = node - walk->node.offset;
	struct inode_query *query =
		hashmap_get(&walk->wanted, kernel_value(walk->kernel, inode, walk->number));

	/* The subvolumes of btrfs share numbers, so the latest of all counts. */
	if (query)
		query->changed_at = MAX(query->changed_at, kernel_value(walk->kernel, inode, walk->changed));
	return walk->inodes_left-- ? 0 : -ENODATA;
}

static int visit_file_system(void *context, uint64_t node)
{
	struct inode_walk *walk = context;
	uint64_t super = node - walk->super_node.offset,
		 number = kernel_value(walk->kernel, super, walk->device);
	uint64_t device = makedev(number >> MINOR_BITS, number & ((1U << MINOR_BITS) - 1));
	int r = 0;

	for (size_t i = 0; i < walk->count && r >= 0; i++)
		if (walk->queries[i].device == device)
			r = hashmap_put(&walk->wanted, walk->queries[i].inode, &walk->queries[i]);
	if (r >= 0 && walk->wanted.count)
		r = vmcore_walk_list(walk->kernel->core, super + walk->inodes.offset, INODES_MAX, visit_inode,
				     walk);
	for (size_t i = 0; i < walk->count && r < 0; i++)
		if (walk->queries[i].device == device)
			walk->queries[i].changed_at = 0;
	hashmap_done(&walk->wanted);
	return r;
}

static bool find_change_time(struct inode_walk *walk)
{
	static const char *const paths[] = {"inode.i_ctime_sec", "inode.__i_ctime.tv_sec",
					    "inode.i_ctime.tv_sec"};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (!kernel_find_members(walk->kernel->types,
					 (const struct member_query[]){{paths[i], &walk->changed}, {0}}))
			return true;
	return false;
}

int inodes_look_up(const struct kernel *kernel, struct inode_query *queries, size_t count)
{
	struct inode_walk walk = {
		.kernel = kernel, .queries = queries, .count = count, .inodes_left = INODES_MAX};
	const struct member_query members[] = {
		{"super_block.s_list", &walk.super_node},
		{"super_block.s_dev", &walk.device},
		{"super_block.s_inodes", &walk.inodes},
		{"inode.i_sb_list", &walk.node},
		{"inode.i_ino", &walk.number},
		{0},
	};
	uint64_t head = kernel_address(kernel, "super_blocks");

	if (!count || !head || kernel_find_members(kernel->types, members) || !find_change_time(&walk))
		return 0;
	return vmcore_walk_list(kernel->core, head, FILE_SYSTEMS_MAX, visit_file_system, &walk) == -ENOMEM
		       ? -ENOMEM
		       : 0;
}
