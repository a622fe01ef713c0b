/* The functions of a unit, and the copies of others that are inlined in them. */
#include <dwarf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>

#include "lib/model/local-file.h"
#include "lib/symbols/debug-unit.h"

enum { NESTING_MAX = 512, REFERENCES_MAX = 8, SCOPE_RANGES_MAX = 1 << 16 };

struct unit_scope {
	struct source_scope scope;
	Dwarf_Die die;
	uint32_t caller;
	bool is_described;
};

struct scope_walk {
	struct debug_lines *lines;
	struct debug_unit *unit;
	bool has_methods;
};

/* Returns its number, or 0 if it has no code. */
static uint32_t add_scope(struct scope_walk *walk, Dwarf_Die *die, uint32_t caller)
{
	struct debug_unit *unit = walk->unit;
	uint32_t number = (uint32_t)MAX(unit->scope_count, (size_t)1);
	unsigned depth = caller ? unit->scopes[caller].scope.depth + 1 : 0;
	Dwarf_Addr base, start, end;
	size_t count = 0;

	if (depth >= SCOPE_DEPTH_MAX)
		return 0;
	if (ARRAY_RESERVE(unit->scopes, unit->scope_capacity, number + 1) < 0) {
		walk->lines->ran_short = true;
		return 0;
	}
	for (ptrdiff_t at = 0;
	     count < SCOPE_RANGES_MAX && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		/* The linker leaves a function that it has dropped at 0. */
		if (!start || start >= end)
			continue;
		count++;
		if (range_map_set(&walk->lines->pool, &unit->scope_map, (struct range){start, end, number}) <
		    0)
			walk->lines->ran_short = true;
	}
	if (!count)
		return 0;
	unit->scopes[number] = (struct unit_scope){.scope.depth = depth, .die = *die, .caller = caller};
	unit->scope_count = number + 1;
	return number;
}

static bool may_hold_code(const struct scope_walk *walk, int tag)
{
	if (tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
	    tag == DW_TAG_enumeration_type)
		return walk->has_methods;
	return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
	       tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_try_block ||
	       tag == DW_TAG_catch_block;
}

/* A callee comes after its caller, and so takes its part of the map from it. */
static void walk_children(struct scope_walk *walk, Dwarf_Die *root)
{
	struct {
		Dwarf_Die die;
		uint32_t around;
	} path[NESTING_MAX] = {0}, *level = path;

	if (dwarf_child(root, &level->die) != 0)
		return;
	while (!walk->lines->ran_short) {
		int tag = dwarf_tag(&level->die);
		uint32_t inside = level->around;

		if (tag == DW_TAG_subprogram)
			inside = add_scope(walk, &level->die, 0);
		else if (tag == DW_TAG_inlined_subroutine && inside)
			inside = add_scope(walk, &level->die, inside);
		if (may_hold_code(walk, tag) && level + 1 < path + NESTING_MAX &&
		    dwarf_child(&level->die, &level[1].die) == 0) {
			(++level)->around = inside;
			continue;
		}
		for (; dwarf_siblingof(&level->die, &level->die) != 0; level--)
			if (level == path)
				return;
	}
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

static PRINTF_LIKE(1, 2) bool is_harmless(const char *format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list arguments;

	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	CLEANUP(closep) int fd = local_file_open(AT_FDCWD, path, &status, NULL);

	return length < PATH_MAX && (fd >= 0 || fd == -ENOENT);
}

/* libdw checks a .dwo file's id, but would wait for ever to open a pipe. These are the paths that it tries.
 */
static bool may_open_split_unit(const struct debug_lines *lines, Dwarf_Die *skeleton)
{
	const char *name = text_of(skeleton, DW_AT_dwo_name) ?: text_of(skeleton, DW_AT_GNU_dwo_name);
	const char *folder = text_of(skeleton, DW_AT_comp_dir) ?: ".", *beside = lines->file->folder;

	if (!name || name[0] == '/')
		return name && is_harmless("%s", name);
	return is_harmless("%s/%s", beside, name) &&
	       is_harmless("%s/%s/%s", folder[0] == '/' ? "" : beside, folder, name);
}

void debug_unit_read_scopes(struct debug_lines *lines, struct debug_unit *unit)
{
	Dwarf_Die root = unit->die;
	uint8_t type = 0;

	if (dwarf_cu_info(root.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) == 0 &&
	    type == DW_UT_skeleton &&
	    (!may_open_split_unit(lines, &unit->die) ||
	     dwarf_cu_info(root.cu, NULL, NULL, NULL, &root, NULL, NULL, NULL) != 0 || !root.addr))
		return;

	int language = dwarf_srclang(&root);
	bool is_c = language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
		    language == DW_LANG_C11;

	walk_children(&(struct scope_walk){lines, unit, !is_c}, &root);
}

/* As dwarf_attr_integrate(), which before 0.189 takes a reference into a .debug_sup file for one into this.
 */
static Dwarf_Attribute *inherited(Dwarf_Die die, unsigned name, Dwarf_Attribute *attribute)
{
	for (int i = 0; i < REFERENCES_MAX; i++) {
		if (dwarf_attr(&die, name, attribute))
			return attribute;
		if ((!dwarf_attr(&die, DW_AT_abstract_origin, attribute) &&
		     !dwarf_attr(&die, DW_AT_specification, attribute)) ||
		    dwarf_whatform(attribute) == DW_FORM_ref_sup4 ||
		    dwarf_whatform(attribute) == DW_FORM_ref_sup8 || !dwarf_formref_die(attribute, &die))
			break;
	}
	return NULL;
}

static struct source_line line_of(struct debug_lines *lines, struct debug_unit *unit,
				  const struct unit_scope *scope, unsigned file_name, unsigned line_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, number;

	/* Another unit numbers its files in its own way. */
	if (dwarf_formudata(inherited(scope->die, line_name, &attribute), &number) != 0 || !number ||
	    number > INT_MAX || dwarf_formudata(inherited(scope->die, file_name, &attribute), &file) != 0 ||
	    attribute.cu != scope->die.cu)
		return (struct source_line){0};

	const struct source_file *found = debug_unit_file(lines, unit, file);

	return (struct source_line){found, found ? (int)number : 0};
}

static void describe(struct debug_lines *lines, struct debug_unit *unit, struct unit_scope *found)
{
	struct source_scope *scope = &found->scope;
	Dwarf_Addr entry, base, end;
	Dwarf_Attribute attribute;

	scope->caller = found->caller ? &unit->scopes[found->caller].scope : NULL;
	scope->name = dwarf_formstring(inherited(found->die, DW_AT_name, &attribute));
	scope->symbol =
		dwarf_formstring(inherited(found->die, DW_AT_linkage_name, &attribute)
					 ?: inherited(found->die, DW_AT_MIPS_linkage_name, &attribute))
			?: scope->name;
	scope->declared = line_of(lines, unit, found, DW_AT_decl_file, DW_AT_decl_line);
	if (found->caller)
		scope->call = line_of(lines, unit, found, DW_AT_call_file, DW_AT_call_line);
	if (dwarf_entrypc(&found->die, &entry) == 0 || dwarf_ranges(&found->die, 0, &base, &entry, &end) > 0)
		debug_file_offset(lines->file, entry, &scope->entry);
	found->is_described = true;
}

const struct source_scope *debug_unit_scope(struct debug_lines *lines, struct debug_unit *unit,
					    uint64_t address)
{
	if (lines->pool.failed)
		return NULL;

	struct range range = range_map_find(&lines->pool, unit->scope_map, address);

	for (uint32_t i = range.value; i && !unit->scopes[i].is_described; i = unit->scopes[i].caller)
		describe(lines, unit, &unit->scopes[i]);
	return range.value ? &unit->scopes[range.value].scope : NULL;
}
