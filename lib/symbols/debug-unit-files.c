/* The source files that a unit's line table lists. */
#include <dwarf.h>
#include <xxhash.h>

#include "lib/symbols/debug-sections.h"
#include "lib/symbols/debug-unit.h"

enum { FIELDS_MAX = 16 };

/* Past the end it gives zeros, and `at` stays NULL. */
struct cursor {
	const uint8_t *at, *end;
	size_t offset_size;
};

static const uint8_t *take(struct cursor *cursor, uint64_t size)
{
	const uint8_t *taken = cursor->at && size <= (uint64_t)(cursor->end - cursor->at) ? cursor->at : NULL;

	cursor->at = taken ? taken + size : NULL;
	return taken;
}

static uint64_t take_number(struct cursor *cursor, size_t size)
{
	const uint8_t *bytes = take(cursor, size);
	uint64_t number = 0;

	if (bytes)
		memcpy(&number, bytes, size);
	return number;
}

static uint64_t take_leb128(struct cursor *cursor)
{
	uint64_t number = 0, byte = 0x80;

	for (unsigned shift = 0; shift < 64 && (byte & 0x80); shift += 7) {
		byte = take_number(cursor, 1);
		number |= (byte & 0x7f) << shift;
	}
	return number;
}

static void skip_field(struct cursor *cursor, uint64_t form)
{
	if (form == DW_FORM_string)
		while (take_number(cursor, 1))
			;
	else if (form == DW_FORM_udata)
		take_leb128(cursor);
	else if (form == DW_FORM_line_strp || form == DW_FORM_strp)
		take(cursor, cursor->offset_size);
	else if (form == DW_FORM_data1 || form == DW_FORM_data2 || form == DW_FORM_data16)
		take(cursor, form == DW_FORM_data1 ? 1 : form == DW_FORM_data2 ? 2 : MD5_SIZE);
	else
		cursor->at = NULL;
}

/* Reads the table of folders or of files, up to the checksum of this entry if it has one. */
static const uint8_t *find_in_table(struct cursor *cursor, uint64_t wanted)
{
	uint64_t contents[FIELDS_MAX], forms[FIELDS_MAX], fields = take_number(cursor, 1);

	if (!fields || fields > FIELDS_MAX) {
		cursor->at = NULL;
		return NULL;
	}
	for (size_t i = 0; i < fields; i++) {
		contents[i] = take_leb128(cursor);
		forms[i] = take_leb128(cursor);
	}
	for (uint64_t entry = 0, count = take_leb128(cursor); entry < count && entry <= wanted && cursor->at;
	     entry++)
		for (size_t i = 0; i < fields; i++) {
			if (entry == wanted && contents[i] == DW_LNCT_MD5 && forms[i] == DW_FORM_data16)
				return take(cursor, MD5_SIZE);
			skip_field(cursor, forms[i]);
		}
	return NULL;
}

/* Clang and rustc write them in DWARF 5. libdw does not give them out. */
static const uint8_t *find_md5(const struct debug_lines *lines, struct debug_unit *unit, uint64_t number)
{
	Elf_Data *data = debug_section(lines->file, "line");
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (!data || !data->d_buf ||
	    dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &offset) != 0)
		return NULL;

	struct cursor cursor = {data->d_buf, (const uint8_t *)data->d_buf + data->d_size, sizeof(uint32_t)};

	take(&cursor, offset);
	if (take_number(&cursor, sizeof(uint32_t)) == UINT32_MAX)
		take(&cursor, cursor.offset_size = sizeof(uint64_t));
	if (take_number(&cursor, sizeof(uint16_t)) != 5)
		return NULL;
	/* Two sizes, the header's length and five parameters; then the opcodes' lengths. */
	take(&cursor, 2 + cursor.offset_size + 5);
	take(&cursor, take_number(&cursor, 1) - 1);
	find_in_table(&cursor, UINT64_MAX);
	return find_in_table(&cursor, number);
}

static const char *last_two_parts(const char *path)
{
	const char *name = strrchr(path, '/'), *parent = memrchr(path, '/', (size_t)(name - path));

	return parent ? parent + 1 : path;
}

/* Drops the folders that it shares with the place where the compiler ran. */
static const char *short_name(const char *path, const char *folder)
{
	const char *name = path;

	for (size_t i = 0; folder && path[i]; i++) {
		if (i && path[i] == '/' && (folder[i] == '/' || !folder[i]))
			name = path + i + 1;
		if (path[i] != folder[i])
			break;
	}
	for (const char *rest; (rest = startswith(name, "./") ?: startswith(name, "../"));)
		name = rest;
	return name[0] == '/' ? last_two_parts(name) : name;
}

static bool is_library(const char *path)
{
	return startswith(path, "/usr/include/") || startswith(path, "/usr/lib/") ||
	       startswith(path, "/rustc/") || startswith(path, "/usr/src/rustc") ||
	       strstr(path, "/include/c++/") || strstr(path, "/lib/gcc/");
}

static bool is_file(const struct source_file *file, const char *path, const char *folder)
{
	return streq(file->path, path) && (path[0] == '/' || streq(file->folder ?: "", folder ?: ""));
}

static const struct source_file *intern(struct debug_lines *lines, struct debug_unit *unit, uint64_t number)
{
	Dwarf_Attribute attribute;
	const char *path = dwarf_filesrc(unit->names, number, NULL, NULL);
	const char *folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
	struct source_file *file;

	/* libdw's name for the number 0, which before DWARF 5 means none. */
	if (!path || streq(path, "???"))
		return NULL;

	uint64_t key = XXH3_64bits(path, strlen(path));

	if (HASHMAP_FIND(&lines->files, key, file, is_file(file, path, folder)))
		return file;
	file = malloc(sizeof(*file));
	if (!file || hashmap_put(&lines->files, key, file) < 0) {
		free(file);
		lines->ran_short = true;
		return NULL;
	}

	const uint8_t *md5 = find_md5(lines, unit, number);

	*file = (struct source_file){.path = path,
				     .folder = folder,
				     .name = is_library(path) && path[0] == '/' ? last_two_parts(path)
										: short_name(path, folder),
				     .is_library = is_library(path[0] == '/' || !folder ? path : folder),
				     .has_md5 = md5,
				     .owner = lines->owner};
	if (md5)
		memcpy(file->md5, md5, MD5_SIZE);
	return file;
}

const struct source_file *debug_unit_file(struct debug_lines *lines, struct debug_unit *unit, uint64_t number)
{
	if (number >= unit->file_count)
		return NULL;
	if (!unit->files[number])
		unit->files[number] = intern(lines, unit, number);
	return unit->files[number];
}
