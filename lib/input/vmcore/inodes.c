#include "lib/input/vmcore/inodes.h"

#include <sys/sysmacros.h>

#include "common/base/hashmap.h"

enum { FILE_SYSTEMS_MAX = 1000000, INODES_MAX = 4000000, MINOR_BITS = 20 };

struct inode_walk {
	const struct kernel *kernel;
	struct inode_query *queries;
	size_t count, inodes_left;
	struct hashmap wanted; /* by inode number, on the device in hand */
	struct member super_node, device, inodes, node, number, links, changed, modified;
};

static int visit_inode(void *context, uint64_t node)
{
	struct inode_walk *walk = context;
	uint64_t inode = node - walk->node.offset;
	struct inode_query *query =
		hashmap_get(&walk->wanted, kernel_value(walk->kernel, inode, walk->number));

	if (query) {
		uint64_t changed = kernel_value(walk->kernel, inode, walk->changed);
		/* `cp -p` sets the time of modification back. But to unlink a file, as upgrades do, is a
		 * change. */
		uint64_t written = kernel_value(walk->kernel, inode, walk->links)
					   ? changed
					   : MIN(changed, kernel_value(walk->kernel, inode, walk->modified));

		/* The subvolumes of btrfs share numbers, so the latest of all counts. */
		query->changed_at = MAX(query->changed_at, changed);
		query->written_at = MAX(query->written_at, written);
	}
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

/* The two were renamed in different releases. */
static bool find_time(const struct kernel *kernel, const char *const paths[static 3], struct member *member)
{
	for (size_t i = 0; i < 3; i++)
		if (!kernel_find_members(kernel->types,
					 (const struct member_query[]){{paths[i], member}, {0}}))
			return true;
	return false;
}

static bool find_times(struct inode_walk *walk)
{
	static const char *const changed[] = {"inode.i_ctime_sec", "inode.__i_ctime.tv_sec",
					      "inode.i_ctime.tv_sec"};
	static const char *const modified[] = {"inode.i_mtime_sec", "inode.__i_mtime.tv_sec",
					       "inode.i_mtime.tv_sec"};

	return find_time(walk->kernel, changed, &walk->changed) &&
	       find_time(walk->kernel, modified, &walk->modified);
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
		{"inode.i_nlink", &walk.links},
		{0},
	};
	uint64_t head = kernel_address(kernel, "super_blocks");

	if (!count || !head || kernel_find_members(kernel->types, members) || !find_times(&walk))
		return 0;
	return vmcore_walk_list(kernel->core, head, FILE_SYSTEMS_MAX, visit_file_system, &walk) == -ENOMEM
		       ? -ENOMEM
		       : 0;
}
