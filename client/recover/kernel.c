#include "client/recover/kernel.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "client/shortage.h"

#define TYPES_MAX (64 * MIB)

enum { NESTING_MAX = 8 };

static int read_types(struct kernel *kernel, struct error *error)
{
	uint64_t start = kernel_address(kernel, "__start_BTF");
	uint64_t size = kernel_address(kernel, "__stop_BTF") - start;

	if (!start || !size)
		return error_set(error, -ENOENT,
				 "the kernel has no BTF (CONFIG_DEBUG_INFO_BTF, CONFIG_KALLSYMS_ALL)");

	CLEANUP(freep) void *bytes = size <= TYPES_MAX ? malloc(size) : NULL;

	if (bytes && vmcore_read(kernel->core, start, bytes, size) < 0)
		return error_set(error, -ENODATA, "the kernel's BTF is not in the dump");
	libbpf_set_print(NULL);
	kernel->types = bytes ? btf__new(bytes, (uint32_t)size) : NULL;
	shortage_note();
	return kernel->types
		       ? 0
		       : error_set(error, -EBADMSG, "the kernel's BTF is damaged, or too new for libbpf");
}

int kernel_open(const char *path, uint64_t keep_free, struct kernel *kernel, struct error *error)
{
	int r = vmcore_open(path, keep_free, &kernel->core, error);

	if (r < 0)
		return r;
	r = kernel_symbols_read(kernel->core, &kernel->symbols, &kernel->lack);
	if (r < 0)
		return r == -ENOMEM ? error_set(error, r, "%m") : 0;
	/* x86 has the tables of its linear map at the top of memory, which is the first that a cut loses. */
	if (vmcore_is_cut(kernel->core))
		vmcore_set_linear_map(
			kernel->core,
			VMCORE_POINTER(kernel->core, kernel_address(kernel, "page_offset_base")),
			VMCORE_POINTER(kernel->core, kernel_address(kernel, "vmalloc_base")));
	(void)read_types(kernel, &kernel->lack);
	return 0;
}

void kernel_done(struct kernel *kernel)
{
	btf__free(kernel->types);
	kernel_symbols_done(&kernel->symbols);
	vmcore_free(kernel->core);
	*kernel = (struct kernel){0};
}

/* Returns the member's type, and adds to the offset; or 0. Members of unnamed members count. */
static int find_member(const struct btf *types, int parent, const char *name, uint64_t *offset, int depth)
{
	const struct btf_type *type =
		btf__type_by_id(types, (uint32_t)btf__resolve_type(types, (uint32_t)parent));

	for (uint32_t i = 0; type && btf_is_composite(type) && depth < NESTING_MAX && i < btf_vlen(type);
	     i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *own = btf__name_by_offset(types, member->name_off);
		int found = 0;

		if (own && streq(own, name))
			found = (int)member->type;
		else if (!member->name_off)
			found = find_member(types, (int)member->type, name, offset, depth + 1);
		if (found) {
			*offset += btf_member_bit_offset(type, i) / 8;
			return found;
		}
	}
	return 0;
}

static bool resolve(const struct btf *types, const char *path, struct member *member)
{
	char copy[128], *rest = copy;
	uint64_t offset = 0;

	snprintf(copy, sizeof(copy), "%s", path);

	int type = btf__find_by_name_kind(types, strsep(&rest, "."), BTF_KIND_STRUCT);

	while (type > 0 && rest)
		type = find_member(types, type, strsep(&rest, "."), &offset, 0);

	int64_t size = type > 0 ? btf__resolve_size(types, (uint32_t)type) : -1;

	if (size >= 0)
		*member = (struct member){offset, (uint64_t)size};
	return size >= 0;
}

const char *kernel_find_members(const struct kernel *kernel, const struct member_query *queries)
{
	for (; queries->path; queries++)
		if (!kernel->types || !resolve(kernel->types, queries->path, queries->member))
			return queries->path;
	return NULL;
}

bool kernel_find_enumerator(const struct kernel *kernel, const char *type, const char *name, uint64_t *value)
{
	int id = kernel->types ? btf__find_by_name_kind(kernel->types, type, BTF_KIND_ENUM) : 0;
	const struct btf_type *found = id > 0 ? btf__type_by_id(kernel->types, (uint32_t)id) : NULL;

	for (uint32_t i = 0; found && i < btf_vlen(found); i++) {
		const char *own = btf__name_by_offset(kernel->types, btf_enum(found)[i].name_off);

		if (own && streq(own, name)) {
			*value = (uint64_t)btf_enum(found)[i].val;
			return true;
		}
	}
	return false;
}
