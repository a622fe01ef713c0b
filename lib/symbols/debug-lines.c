#include "lib/symbols/debug-lines.h"

#include <elfutils/libdw.h>

enum { RANGES_MAX = 4 << 20 };

struct unit_range {
	uint64_t start, end;
	Dwarf_Die unit;
};

struct debug_lines {
	const struct debug_file *file;
	Dwarf *dwarf;
	/* Sorted. Made here because libdw goes by .debug_aranges, which Clang does not write. */
	struct unit_range *ranges;
	size_t range_count, range_capacity;
};

/* libdw would open whatever path this section names, unchecked. All that lines need from there is a folder.
 */
static bool hide_supplementary_file(const struct elf_reader *reader)
{
	GElf_Shdr header;

	for (Elf_Scn *section; (section = elf_section(reader, ".gnu_debugaltlink", &header));) {
		header.sh_type = SHT_NOBITS;
		if (!gelf_update_shdr(section, &header))
			return false;
	}
	return true;
}

static int add_unit(struct debug_lines *lines, Dwarf_Die *unit)
{
	size_t first = lines->range_count;
	uint64_t discarded_end = 0;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
		if (lines->range_count == RANGES_MAX)
			return -EBADMSG;
		if (ARRAY_RESERVE(lines->ranges, lines->range_capacity, lines->range_count + 1) < 0)
			return -ENOMEM;
		if (!start)
			discarded_end = MAX(discarded_end, end);
		else if (start < end)
			lines->ranges[lines->range_count++] = (struct unit_range){start, end, *unit};
	}
	/* Code that the linker dropped keeps its lines, from address 0 on, mixed with those of real code. */
	for (struct unit_range *range = lines->ranges + first; first < lines->range_count; first++, range++)
		range->start = MIN(MAX(range->start, discarded_end), range->end);
	return 0;
}

static int compare_ranges(const void *a, const void *b)
{
	const struct unit_range *x = a, *y = b;

	return x->start != y->start ? COMPARE(x->start, y->start) : COMPARE(x->end, y->end);
}

static int index_units(struct debug_lines *lines)
{
	bool readable = false;
	Dwarf_CU *cursor = NULL;
	Dwarf_Lines *table;
	Dwarf_Die unit;
	size_t count;

	while (dwarf_get_units(lines->dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0) {
		int r = unit.addr ? add_unit(lines, &unit) : 0;

		if (r < 0)
			return r;
		readable = readable || (unit.addr && dwarf_getsrclines(&unit, &table, &count) == 0 && count);
	}
	if (!readable || !lines->range_count)
		return -EBADMSG;
	qsort(lines->ranges, lines->range_count, sizeof(*lines->ranges), compare_ranges);
	return 0;
}

int debug_lines_open(struct debug_file *file, struct debug_lines **lines)
{
	CLEANUP(debug_lines_freep) struct debug_lines *made = NULL;
	const struct elf_reader *reader = &file->reader;
	GElf_Shdr header;

	if (!elf_section(reader, ".debug_line", &header) && !elf_section(reader, ".zdebug_line", &header))
		return -ENOENT;
	if (!(made = calloc(1, sizeof(*made))))
		return -ENOMEM;
	made->file = file;
	if (!hide_supplementary_file(reader) ||
	    !(made->dwarf = dwarf_begin_elf(reader->elf, DWARF_C_READ, NULL)))
		return -EBADMSG;

	int r = index_units(made);

	if (r < 0)
		return r;
	*lines = TAKE_PTR(made);
	return 0;
}

static int locate_in_range(const void *key, const void *element)
{
	const struct unit_range *range = element;
	uint64_t address = *(const uint64_t *)key;

	return address < range->start ? -1 : address >= range->end;
}

struct source_line debug_lines_find(struct debug_lines *lines, uint64_t offset)
{
	struct source_line found = {0};
	uint64_t address;

	if (!debug_file_address(lines->file, offset, &address))
		return found;

	struct unit_range *range =
		bsearch(&address, lines->ranges, lines->range_count, sizeof(*range), locate_in_range);
	Dwarf_Line *line = range ? dwarf_getsrc_die(&range->unit, address) : NULL;

	/* Line 0 is code that stems from no line. */
	if (!line || dwarf_lineno(line, &found.number) != 0 || found.number <= 0 ||
	    !(found.file = dwarf_linesrc(line, NULL, NULL)))
		return (struct source_line){0};
	return found;
}

void debug_lines_free(struct debug_lines *lines)
{
	if (!lines)
		return;
	dwarf_end(lines->dwarf);
	free(lines->ranges);
	free(lines);
}
