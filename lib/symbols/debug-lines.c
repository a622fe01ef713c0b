#include "lib/symbols/debug-lines.h"

#include "common/base/search.h"
#include "lib/symbols/debug-sections.h"
#include "lib/symbols/debug-unit.h"

enum { RANGES_MAX = 4 << 20 };

struct unit_range {
	uint64_t start, end;
	size_t unit;
};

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
			lines->ranges[lines->range_count++] =
				(struct unit_range){start, end, lines->unit_count};
	}
	if (first == lines->range_count)
		return 0;
	/* Code that the linker dropped keeps its lines, from address 0 on, mixed with those of real code. */
	for (struct unit_range *range = lines->ranges + first; first < lines->range_count; first++, range++)
		range->start = MIN(MAX(range->start, discarded_end), range->end);
	if (ARRAY_RESERVE(lines->units, lines->unit_capacity, lines->unit_count + 1) < 0)
		return -ENOMEM;
	lines->units[lines->unit_count++] = (struct debug_unit){.die = *unit};
	return 0;
}

/* Units share the code of a template or an inline function. It is that of the first. */
static int compare_ranges(const void *a, const void *b)
{
	const struct unit_range *x = a, *y = b;

	return COMPARE(x->start, y->start) ?: COMPARE(x->end, y->end) ?: COMPARE(y->unit, x->unit);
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

static int begin_dwarf(struct debug_file *file, Dwarf **dwarf)
{
	int r = debug_sections_prepare(file);

	if (r >= 0 && !(*dwarf = dwarf_begin_elf(file->reader.elf, DWARF_C_READ, NULL)))
		r = -EBADMSG;
	debug_file_close(file);
	return r;
}

int debug_lines_open(struct debug_file *file, struct debug_file *supplement, void *owner,
		     struct debug_lines **lines)
{
	CLEANUP(debug_lines_freep) struct debug_lines *made = NULL;

	if (!debug_section(file, "line"))
		return -ENOENT;
	if (!(made = calloc(1, sizeof(*made))))
		return -ENOMEM;
	*made = (struct debug_lines){.file = file, .owner = owner, .pool.seed = (uintptr_t)made};

	int r = begin_dwarf(file, &made->dwarf);

	if (r >= 0 && supplement && begin_dwarf(supplement, &made->supplement) >= 0)
		dwarf_setalt(made->dwarf, made->supplement);
	if (r < 0 || (r = index_units(made)) < 0)
		return r;
	*lines = TAKE_PTR(made);
	return 0;
}

static void read_unit(struct debug_lines *lines, struct debug_unit *unit)
{
	size_t count;

	unit->is_read = true;
	if (dwarf_getsrclines(&unit->die, &unit->rows, &unit->row_count) != 0 ||
	    dwarf_getsrcfiles(&unit->die, &unit->names, &count) != 0) {
		unit->row_count = 0;
		return;
	}
	unit->files = calloc(count + 1, sizeof(const struct source_file *));
	unit->file_count = unit->files ? count : 0;
	lines->ran_short |= !unit->files;
	debug_unit_read_scopes(lines, unit);
}

static uint64_t row_address(const struct debug_unit *unit, size_t index)
{
	Dwarf_Addr address = 0;

	dwarf_lineaddr(dwarf_onesrcline(unit->rows, index), &address);
	return address;
}

static size_t first_row_after(const struct debug_unit *unit, uint64_t address)
{
	return PARTITION_POINT(i, unit->row_count, row_address(unit, i) <= address);
}

static struct source_line line_of_row(struct debug_lines *lines, struct debug_unit *unit, size_t index)
{
	Dwarf_Line *row = dwarf_onesrcline(unit->rows, index);
	struct source_line line = {0};
	Dwarf_Files *names;
	size_t file;
	bool is_end;

	/* Line 0 is code that stems from no line. */
	if (!row || dwarf_lineendsequence(row, &is_end) != 0 || is_end ||
	    dwarf_lineno(row, &line.number) != 0 || line.number <= 0 ||
	    dwarf_line_file(row, &names, &file) != 0 || !(line.file = debug_unit_file(lines, unit, file)))
		return (struct source_line){0};
	return line;
}

static struct debug_unit *find_unit(struct debug_lines *lines, uint64_t offset, uint64_t *address)
{
	if (!debug_file_address(lines->file, offset, address))
		return NULL;

	size_t next = PARTITION_POINT(i, lines->range_count, lines->ranges[i].start <= *address);
	struct debug_unit *unit = next && *address < lines->ranges[next - 1].end
					  ? &lines->units[lines->ranges[next - 1].unit]
					  : NULL;

	if (unit && !unit->is_read)
		read_unit(lines, unit);
	return unit;
}

struct source_place debug_lines_find(struct debug_lines *lines, uint64_t offset, struct shortage *shortage)
{
	struct source_place place = {0};
	uint64_t address;
	struct debug_unit *unit = find_unit(lines, offset, &address);
	size_t next = unit ? first_row_after(unit, address) : 0;

	if (next)
		place.line = line_of_row(lines, unit, next - 1);
	if (unit)
		place.scope = debug_unit_scope(lines, unit, address);
	if (lines->ran_short)
		shortage->ran_short = true;
	return place;
}

size_t debug_lines_statements(struct debug_lines *lines, uint64_t offset, struct source_line *found,
			      size_t room)
{
	uint64_t address;
	struct debug_unit *unit = find_unit(lines, offset, &address);
	size_t count = 0;
	bool begins;

	for (size_t i = unit ? first_row_after(unit, address) : 0;
	     count < room && i-- > 0 && row_address(unit, i) == address;)
		if (dwarf_linebeginstatement(dwarf_onesrcline(unit->rows, i), &begins) == 0 && begins)
			found[count++] = line_of_row(lines, unit, i);
	return count;
}

void debug_lines_free(struct debug_lines *lines)
{
	if (!lines)
		return;
	for (size_t i = 0; i < lines->unit_count; i++) {
		free(lines->units[i].files);
		free(lines->units[i].scopes);
	}
	dwarf_end(lines->dwarf);
	dwarf_end(lines->supplement);
	hashmap_done_free(&lines->files);
	range_pool_done(&lines->pool);
	free(lines->units);
	free(lines->ranges);
	free(lines);
}
