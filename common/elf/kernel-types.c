#include "common/elf/kernel-types.h"

#include <bpf/btf.h>

enum { NESTING_MAX = 8 };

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

const char *kernel_find_members(const struct btf *types, const struct member_query *queries)
{
	for (; queries->path; queries++)
		if (!types || !resolve(types, queries->path, queries->member))
			return queries->path;
	return NULL;
}

bool kernel_find_enumerator(const struct btf *types, const char *type, const char *name, uint64_t *value)
{
	int id = types ? btf__find_by_name_kind(types, type, BTF_KIND_ENUM) : 0;
	const struct btf_type *found = id > 0 ? btf__type_by_id(types, (uint32_t)id) : NULL;

	for (uint32_t i = 0; found && i < btf_vlen(found); i++) {
		const char *own = btf__name_by_offset(types, btf_enum(found)[i].name_off);

		if (own && streq(own, name)) {
			*value = (uint64_t)btf_enum(found)[i].val;
			return true;
		}
	}
	return false;
}

/* Linux 6.4 replaced the two layouts by an array with one entry for each kind of memory. */
bool kernel_find_module_texts(const struct btf *types, struct module_text_members texts[MODULE_TEXTS])
{
	static const char *const kinds[MODULE_TEXTS] = {"MOD_TEXT", "MOD_INIT_TEXT"};
	struct member array, entry, start, size;
	const struct member_query layouts[] = {
		{"module.core_layout.base", &texts[MODULE_CORE_TEXT].start},
		{"module.core_layout.text_size", &texts[MODULE_CORE_TEXT].size},
		{"module.init_layout.base", &texts[MODULE_INIT_TEXT].start},
		{"module.init_layout.text_size", &texts[MODULE_INIT_TEXT].size},
		{0},
	};
	const struct member_query memories[] = {
		{"module.mem", &array},
		{"module_memory", &entry},
		{"module_memory.base", &start},
		{"module_memory.size", &size},
		{0},
	};

	if (kernel_find_members(types, memories))
		return !kernel_find_members(types, layouts);
	for (int text = 0; text < MODULE_TEXTS; text++) {
		uint64_t index;

		if (!kernel_find_enumerator(types, "mod_mem_type", kinds[text], &index))
			return false;
		texts[text].start =
			(struct member){array.offset + index * entry.size + start.offset, start.size};
		texts[text].size =
			(struct member){array.offset + index * entry.size + size.offset, size.size};
	}
	return true;
}
