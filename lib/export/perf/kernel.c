/*
 * The kernel's code for perf. What was there all along goes into kcore_dir, as it was at the start, since
 * perf applies pokes only forwards. Code that came or went is announced as the kernel announces its
 * trampolines: by a KSYMBOL record, and pokes that hold the bytes.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "lib/export/perf/elf.h"
#include "lib/export/perf/export.h"
#include "lib/model/code.h"

#define KCORE_FOLDER "kcore_dir"
#define TRAMPOLINE_SIZE_MAX (16 * MIB)

enum { CHUNK_SIZE = 4096, KSYMBOL_NAME_MAX = 256, SEGMENTS_MAX = PN_XNUM - 1 };

static const struct task_id kernel_task = {KERNEL_PID, 0};

struct kernel_export {
	struct perf_export *export;
	struct mapping_list mappings;
	struct buffer segments, text; /* of kcore; a segment's p_offset is one in `text` */
	struct buffer kallsyms, modules;
};

static void kernel_export_done(struct kernel_export *k)
{
	mapping_list_done(&k->mappings);
	buffer_done(&k->segments);
	buffer_done(&k->text);
	buffer_done(&k->kallsyms);
	buffer_done(&k->modules);
}

/* Names are hostile, and these files are split at white space. */
static const char *word_of(char out[static KSYMBOL_NAME_MAX], const char *name)
{
	size_t length = 0;

	for (; name[length] && length + 1 < KSYMBOL_NAME_MAX; length++)
		out[length] = (char)(name[length] > ' ' && name[length] < 0x7f ? name[length] : '_');
	out[length] = '\0';
	return length ? out : "_";
}
#define WORD(name) word_of((char[KSYMBOL_NAME_MAX]){0}, (name))

static bool is_permanent(const struct perf_export *export, const struct mapping *mapping)
{
	const struct journal_map *map = mapping->map;

	return map->kind == MAP_KIND_KERNEL ||
	       (map->kind == MAP_KIND_MODULE && map->header.time <= export->start &&
		mapping->until == TIME_NEVER);
}

struct chunk {
	uint8_t bytes[CHUNK_SIZE];
	bool known[CHUNK_SIZE];
	size_t size;
};

/* Reads up to a chunk of the code as it was when perf first learns of it. */
static int read_chunk(struct perf_export *export, const struct mapping *mapping, uint64_t address,
		      uint64_t size, struct chunk *chunk)
{
	const struct journal_map *map = mapping->map;
	struct object *object = code_object(export->recording, mapping);
	uint64_t time = is_permanent(export, mapping) ? export->start : MAX(export->start, map->header.time);
	int count = 0;

	*chunk = (struct chunk){.size = MIN(size, CHUNK_SIZE)};
	if (object)
		count = object_read(object, address - map->start + map->offset, chunk->bytes, chunk->size);
	if (count < 0)
		return count;
	memset(chunk->known, true, count);
	history_patch(export->recording->history, mapping, time, address, chunk->bytes, chunk->known,
		      chunk->size, NULL);
	return 0;
}

static int add_segment(struct kernel_export *k, const struct mapping *mapping, struct mapped_code code)
{
	const Elf64_Phdr segment = {.p_type = PT_LOAD,
				    .p_flags = PF_R | PF_W | PF_X,
				    .p_offset = k->text.size,
				    .p_vaddr = code.address,
				    .p_filesz = code.size,
				    .p_memsz = code.size,
				    .p_align = 1};
	struct chunk chunk;
	int r;

	if (k->segments.size / sizeof(segment) >= SEGMENTS_MAX || k->text.size + code.size > OBJECT_IMAGE_MAX)
		return -EFBIG;
	for (uint64_t done = 0; done < code.size; done += chunk.size)
		if ((r = read_chunk(k->export, mapping, code.address + done, code.size - done, &chunk)) < 0 ||
		    (r = buffer_append(&k->text, chunk.bytes, chunk.size)) < 0)
			return r;
	return buffer_append(&k->segments, &segment, sizeof(segment));
}

static int add_kallsyms(struct kernel_export *k, const struct journal_map *map, struct object *object)
{
	size_t count;
	const struct object_symbol *symbols = object_symbols(object, &count);
	char line[3 * KSYMBOL_NAME_MAX], suffix[KSYMBOL_NAME_MAX + 4] = "";
	int r = 0;

	if (map->kind == MAP_KIND_MODULE)
		snprintf(suffix, sizeof(suffix), "\t[%s]", WORD(map->name));
	for (size_t i = 0; i < count && r >= 0; i++) {
		uint64_t distance = symbols[i].offset - map->offset;

		if (distance >= map->size)
			continue;
		snprintf(line, sizeof(line), "%016" PRIx64 " T %s%s\n", map->start + distance,
			 WORD(object_symbol_name(object, &symbols[i])), suffix);
		r = buffer_append(&k->kallsyms, line, strlen(line));
	}
	return r;
}

static int add_permanent(struct kernel_export *k, const struct mapping *mapping)
{
	const struct journal_map *map = mapping->map;
	struct object *object = code_object(k->export->recording, mapping);
	size_t count = 0;
	const struct object_extent *extents = object ? object_extents(object, &count) : NULL;
	char line[2 * KSYMBOL_NAME_MAX];
	struct mapped_code code;
	int r = object ? add_kallsyms(k, map, object) : 0;

	for (size_t i = 0; i < count && r >= 0; i++)
		if (mapped_code_of(map, &extents[i], &code))
			r = add_segment(k, mapping, code);
	if (r < 0 || map->kind != MAP_KIND_MODULE)
		return r;
	snprintf(line, sizeof(line), "%s %" PRIu64 " 0 - Live 0x%" PRIx64 "\n", WORD(map->name), map->size,
		 map->start);
	return buffer_append(&k->modules, line, strlen(line));
}

static int write_kcore_dir(struct kernel_export *k)
{
	const Elf64_Phdr *segments = (const Elf64_Phdr *)k->segments.data;
	size_t count = k->segments.size / sizeof(*segments);
	int folder = k->export->folder, r;

	if (mkdirat(folder, KCORE_FOLDER, 0700) < 0)
		return negative_errno();
	if ((r = perf_export_file(folder, KCORE_FOLDER "/kallsyms", &k->kallsyms)) < 0 ||
	    (r = perf_export_file(folder, KCORE_FOLDER "/modules", &k->modules)) < 0)
		return r;

	int fd = perf_export_create(folder, KCORE_FOLDER "/kcore");

	return fd < 0 ? fd : perf_export_close(fd, perf_elf_write_kcore(fd, segments, count, &k->text));
}

static void end_record(struct perf_export *export, uint64_t time)
{
	const struct record_origin origin = export_origin(export, kernel_task, time);

	record_end(&export->sideband, &origin);
}

static void put_poke(struct perf_export *export, uint64_t time, uint64_t address, const uint8_t *bytes,
		     uint16_t old_size, uint16_t new_size)
{
	const uint16_t sizes[] = {old_size, new_size};

	record_begin(&export->sideband, PERF_RECORD_TEXT_POKE, PERF_RECORD_MISC_KERNEL);
	record_put_u64(&export->sideband, address);
	record_put(&export->sideband, sizes, sizeof(sizes));
	record_put(&export->sideband, bytes, (size_t)old_size + new_size);
	end_record(export, time);
}

/*
 * perf loads kcore when it first needs it, and then drops the kernel's other maps. A poke that changes
 * nothing makes it do so before there are any.
 */
static void put_kernel_map(struct kernel_export *k, const struct journal_map *map)
{
	struct record_writer *writer = &k->export->sideband;
	const Elf64_Phdr *first = (const Elf64_Phdr *)k->segments.data;

	record_begin(writer, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL);
	record_put(writer, &kernel_task, sizeof(kernel_task));
	record_put_u64(writer, map->start);
	record_put_u64(writer, map->size);
	record_put_u64(writer, 0); /* no address of a symbol to relocate by */
	record_put_text(writer, "[kernel.kallsyms]_text");
	end_record(k->export, 0);
	if (first)
		put_poke(k->export, 0, first->p_vaddr, k->text.data, 0, 1);
}

static void put_ksymbol(struct perf_export *export, uint64_t time, struct mapped_code code, const char *name,
			uint16_t flags)
{
	const uint16_t words[] = {PERF_RECORD_KSYMBOL_TYPE_OOL, flags};

	record_begin(&export->sideband, PERF_RECORD_KSYMBOL, 0);
	record_put_u64(&export->sideband, code.address);
	record_put_u32(&export->sideband, (uint32_t)code.size);
	record_put(&export->sideband, words, sizeof(words));
	record_put_text(&export->sideband, WORD(name));
	end_record(export, time);
}

static int put_function(struct perf_export *export, const struct mapping *mapping, struct mapped_code code,
			const char *name)
{
	uint64_t time = mapping->map->header.time;
	struct chunk chunk;

	put_ksymbol(export, time, code, name, 0);
	for (uint64_t done = 0; done < code.size; done += chunk.size) {
		int r = read_chunk(export, mapping, code.address + done, code.size - done, &chunk);

		if (r < 0)
			return r;
		if (memchr(chunk.known, true, chunk.size))
			put_poke(export, time, code.address + done, chunk.bytes, 0, (uint16_t)chunk.size);
	}
	/* Just before whatever replaces it. */
	if (mapping->until != TIME_NEVER)
		put_ksymbol(export, MAX(time, mapping->until - 1), code, name,
			    PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
	return 0;
}

/* A KSYMBOL has one name, so the code is cut where each symbol starts. */
static int put_functions(struct perf_export *export, const struct mapping *mapping, struct object *object,
			 struct mapped_code code)
{
	size_t count;
	const struct object_symbol *symbols = object_symbols(object, &count);
	const char *name = mapping->map->name;

	for (size_t i = 0; i < count; i++) {
		uint64_t size = symbols[i].offset - code.offset;
		int r = 0;

		if (size >= code.size)
			continue;
		if (size)
			r = put_function(export, mapping, (struct mapped_code){code.address, size, 0}, name);
		if (r < 0)
			return r;
		code = (struct mapped_code){code.address + size, code.size - size, code.offset + size};
		name = object_symbol_name(object, &symbols[i]);
	}
	return put_function(export, mapping, code, name);
}

static int put_transient(struct perf_export *export, const struct mapping *mapping)
{
	const struct journal_map *map = mapping->map;
	struct object *object = code_object(export->recording, mapping);
	struct mapped_code code = {map->start, MIN(map->size, TRAMPOLINE_SIZE_MAX), 0};
	size_t count = 0;
	const struct object_extent *extents = object ? object_extents(object, &count) : NULL;
	int r = 0;

	if (map->kind == MAP_KIND_TRAMPOLINE || map->kind == MAP_KIND_THUNKS)
		return put_function(export, mapping, code, map->name);
	for (size_t i = 0; i < count && r >= 0; i++)
		if (mapped_code_of(map, &extents[i], &code))
			r = put_functions(export, mapping, object, code);
	return r;
}

static void put_pokes(struct perf_export *export)
{
	const struct buffer *journal = &export->recording->journal;
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		const struct journal_poke *poke = (const void *)record;

		if (record->type == JOURNAL_POKE && record->time > export->start)
			put_poke(export, record->time, poke->address, poke->bytes, poke->old_size,
				 poke->new_size);
	}
}

int perf_export_kernel(struct perf_export *export)
{
	CLEANUP(kernel_export_done) struct kernel_export k = {.export = export};
	int r = mapping_list_read(export->recording->history, KERNEL_PID,
				  (struct time_span){export->start, TIME_NEVER}, &k.mappings);
	const struct mapping **mappings = k.mappings.items;

	if (r < 0 || !k.mappings.count)
		return r;
	for (size_t i = 0; i < k.mappings.count && r >= 0; i++)
		if (is_permanent(export, mappings[i]))
			r = add_permanent(&k, mappings[i]);
	if (r < 0)
		return r;

	/* The kernel proper comes first, if the recording has it. */
	if (is_permanent(export, mappings[0]))
		put_kernel_map(&k, mappings[0]->map);
	for (size_t i = 0; i < k.mappings.count && r >= 0; i++)
		if (!is_permanent(export, mappings[i]))
			r = put_transient(export, mappings[i]);
	put_pokes(export);
	return r < 0 ? r : write_kcore_dir(&k);
}
