/* The kernel's code as it was at the crash. The journal dates it, and its pokes rewind it. */
#include <elf.h>

#include "common/base/parse.h"
#include "common/base/text.h"
#include "common/elf/its-thunks.h"
#include "common/format/cache-file.h"
#include "lib/input/vmcore/loaded-code.h"
#include "lib/input/vmcore/recovery.h"

#define TEXT_MAX (512 * MIB)
/* Later than any record, and still a time. */
#define LATEST (TIME_NEVER - 1)

struct kernel_code {
	struct recovery *recovery;
	struct vmcore *core;
	struct object_info info;
	bool with_text; /* samples need only the names */
	struct history *history;
	struct buffer records; /* for the journal, which the history borrows until the end */
	struct hashmap done;   /* code ids */
	uint64_t missing_bytes;
};

static void kernel_code_done(struct kernel_code *code)
{
	history_free(code->history);
	buffer_done(&code->records);
	hashmap_done(&code->done);
}

/* An extent for each run of pages that the dump has. Returns how many bytes that is. */
static int64_t add_text(struct kernel_code *code, struct object_builder *builder,
			const struct kernel_part *part, uint8_t *bytes)
{
	uint64_t page_size = vmcore_page_size(code->core), run = 0, found = 0;

	for (uint64_t at = 0, step; at < part->size; at += step) {
		step = MIN(part->size - at, page_size - (part->start + at) % page_size);

		bool present = vmcore_read(code->core, part->start + at, bytes + at, step) >= 0;
		uint64_t end = present ? at + step : at;

		run += present ? step : 0;
		if (!run || (present && end < part->size))
			continue;

		uint64_t address = part->start + end - run;
		int r = object_add_extent(builder, EXTENT_CODE, address, address, bytes + end - run, run);

		if (r < 0)
			return r;
		found += run;
		run = 0;
	}
	code->missing_bytes += part->size - found;
	return (int64_t)found;
}

static int add_names(const struct kernel_code *code, struct object_builder *builder,
		     const struct kernel_part *part, const uint8_t *bytes)
{
	const struct kernel_symbols *symbols = &code->recovery->kernel->symbols;

	if (part->kind != MAP_KIND_KERNEL)
		return kernel_part_add_names(builder, part, bytes);

	int r = object_builder_borrow_names(builder, (const char *)symbols->names.data, 0);

	for (size_t i = 0; i < symbols->count && r >= 0; i++)
		if (symbols->items[i].address - part->start <= part->size)
			r = kallsyms_add(builder, &symbols->items[i]);
	return r;
}

static int make_image(struct kernel_code *code, const struct kernel_part *part, struct code_result *result)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	uint8_t *bytes = code->with_text ? malloc(part->size + 1) : NULL;
	CLEANUP(buffer_done) struct buffer image = {.data = bytes};
	const struct object_info info =
		part->kind == MAP_KIND_KERNEL ? code->info : kernel_part_info(part, &code->info);
	int64_t found = 0;
	int r = code->with_text && !bytes ? -ENOMEM : object_builder_new(&info, &builder);

	if (r >= 0 && code->with_text && (found = add_text(code, builder, part, bytes)) < 0)
		r = (int)found;
	if (r < 0 || (r = add_names(code, builder, part, found == (int64_t)part->size ? bytes : NULL)) < 0 ||
	    (r = object_builder_finish_in_place(builder, &image)) < 0)
		return r;
	result->status = !code->with_text ? CODE_NOT_COPIED : found ? CODE_COPIED : CODE_UNREADABLE;
	return snapshot_add_image(&code->recovery->parts, &image, result->digest.bytes);
}

static int add_image(struct kernel_code *code, const struct kernel_part *part, uint64_t id)
{
	struct code_result result = {.status = CODE_UNREADABLE};
	int r = part->size <= TEXT_MAX && range_fits(part->start, part->size, UINT64_MAX)
			? make_image(code, part, &result)
			: 0;

	if (r == -ENOMEM)
		return r;
	r = hashmap_put(&code->done, id, code);
	return r < 0 ? r : recovery_note_code(&code->records, id, code->recovery->ended_at, &result);
}

static int add_new_part(struct kernel_code *code, const struct kernel_part *part, uint64_t since)
{
	uint64_t id = ++code->recovery->last_code_id;
	int r = kernel_part_journal(part, JOURNAL_MAP, since, id, &code->records);

	return r < 0 ? r : add_image(code, part, id);
}

static const struct journal_map *last_map_at(const struct kernel_code *code, uint64_t address)
{
	struct region region;

	history_find(code->history, KERNEL_PID, address, LATEST, &region);
	return region.mapping ? region.mapping->map : NULL;
}

static uint64_t vacant_since(const struct kernel_code *code, const struct kernel_part *part)
{
	return loaded_code_unchanged_since(&code->recovery->parts.journal, code->history, part);
}

/* Those that the recorder had not journalled. They are as old as the text that leads to them. */
static int add_thunks(struct kernel_code *code, const struct kernel_part *text, const char *owner,
		      uint64_t since)
{
	CLEANUP(its_pages_done) struct its_pages pages = {0};
	const struct kernel_memory memory = vmcore_memory(code->core);
	char name[ITS_NAME_SIZE];
	int r = 0;

	if (code->with_text && code->info.machine == EM_X86_64 && text->size <= TEXT_MAX)
		r = its_thunks_find(&memory, text, &pages);
	snprintf(name, sizeof(name), "%s" ITS_THUNKS_SUFFIX, owner);
	for (size_t i = 0; r >= 0 && i < pages.count; i++) {
		struct kernel_part part = its_thunks_part(name, pages.addresses[i]);
		const struct journal_map *map = last_map_at(code, part.start);

		if (!map || map->header.time < since)
			r = add_new_part(code, &part, map ? since : MAX(since, vacant_since(code, &part)));
	}
	return r;
}

/* `map` is the journal's for this text, or NULL if it has none. `owner` is NULL if it cannot have thunks. */
static int add_text_and_thunks(struct kernel_code *code, const struct kernel_part *part, const char *owner,
			       const struct journal_map *map, uint64_t since)
{
	int r = map ? add_image(code, part, map->code_id) : add_new_part(code, part, since);

	return r < 0 || !owner ? r : add_thunks(code, part, owner, map ? map->header.time : since);
}

static int add_kernel_proper(struct kernel_code *code)
{
	const struct kernel *kernel = code->recovery->kernel;
	struct kernel_part part = {.kind = MAP_KIND_KERNEL, .name = "[kernel]"};

	(void)vmcore_number(code->core, "SYMBOL(_stext)", &part.start);

	const struct journal_map *map = last_map_at(code, part.start);

	if (map && (map->kind != MAP_KIND_KERNEL || !map->code_id))
		map = NULL;
	part.size = map ? map->size : saturating_sub(kernel_address(kernel, "_etext"), part.start);
	return part.size ? add_text_and_thunks(code, &part, ITS_KERNEL_OWNER, map,
					       history_horizon(code->history))
			 : 0;
}

/* 0 if that was before the journal's time, or the recorder had no tracepoints. */
static uint64_t load_time(const struct kernel_code *code, const char *module)
{
	const struct buffer *journal = &code->recovery->parts.journal;
	const struct journal_header *record;
	uint64_t time = 0;

	for (size_t offset = 0; module && journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		const struct journal_module *event = (const struct journal_module *)record;

		if (record->type == JOURNAL_MODULE && event->change == MODULE_LOADED &&
		    streq(event->name, module))
			time = MAX(time, record->time);
	}
	return time;
}

static int add_listed(void *context, const struct kernel_part *part, const char *module)
{
	struct kernel_code *code = context;
	uint64_t loaded = load_time(code, module);
	const struct journal_map *map = last_map_at(code, part->start);
	bool known = map && map->code_id && streq(map->name, part->name) && map->header.time >= loaded;

	if (known)
		return add_text_and_thunks(code, part, module, map, 0);
	/* What has not been reported cannot be dated, and must not take the past of what has. */
	if (map && !loaded)
		return 0;
	/* Its loading would have been reported, so it is older than all records. */
	if (module && !loaded && code->recovery->recorder->description.facts.tracepoints.of[MODULE_LOADED].id)
		return add_text_and_thunks(code, part, module, NULL, history_horizon(code->history));
	if (module && !loaded && code->recovery->recorder->journal &&
	    manifest_warn(recovery_manifest(code->recovery), "it is not known when %s was loaded",
			  part->name) < 0)
		return -ENOMEM;
	return add_text_and_thunks(code, part, module, NULL, loaded ? loaded : vacant_since(code, part));
}

/* When the journal says that a module's text went, though the recorder had yet to unmap it. Else 0. */
static uint64_t end_time(const struct kernel_code *code, const struct journal_map *map)
{
	const struct buffer *journal = &code->recovery->parts.journal;
	const struct journal_header *record;
	bool is_init = strstr(map->name, MODULE_INIT_SUFFIX);
	size_t length = strcspn(map->name, ".");

	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		const struct journal_module *event = (const struct journal_module *)record;

		if (record->type != JOURNAL_MODULE || record->time <= map->header.time)
			continue;
		if (event->change == MODULE_INITIALIZED
			    ? is_init && event->init_function - map->start < map->size
			    : strlen(event->name) == length && !strncmp(event->name, map->name, length))
			return record->time;
	}
	return 0;
}

static bool is_cached(const struct kernel_code *code, const struct mapping *mapping)
{
	CLEANUP(buffer_done) struct buffer frames = {0};

	if (!mapping->code || mapping->code->status != CODE_COPIED)
		return false;

	struct digest digest = digest_of_code(mapping->code);

	return cache_file_read(code->recovery->cache, &digest, &frames) >= 0;
}

/* What the kernel's lists did not give: trampolines, or everything where there is no BTF. */
static int add_unlisted(void *context, const struct mapping *mapping)
{
	struct kernel_code *code = context;
	const struct journal_map *map = mapping->map;
	const struct kernel_part part = {
		.kind = map->kind, .name = map->name, .start = map->start, .size = map->size};
	struct region region;

	history_find(code->history, KERNEL_PID, map->start, LATEST, &region);
	if (region.mapping != mapping || region.doubt != DOUBT_NONE || !map->code_id ||
	    hashmap_get(&code->done, map->code_id))
		return 0;

	uint64_t ended =
		map->kind == MAP_KIND_MODULE || map->kind == MAP_KIND_THUNKS ? end_time(code, map) : 0;

	if (ended)
		return kernel_part_journal(&part, JOURNAL_UNMAP, ended, 0, &code->records);
	/* The cache's copy of a module has its names. */
	return map->kind == MAP_KIND_MODULE && is_cached(code, mapping)
		       ? 0
		       : add_image(code, &part, map->code_id);
}

static struct object_info describe_kernel(struct vmcore *core, const char *architecture)
{
	struct object_info info = {.word_size = sizeof(uint64_t)};
	char hex[2 * BUILD_ID_MAX + 1];

	if (architecture)
		info.machine = streq(architecture, "x86_64")    ? EM_X86_64
			       : streq(architecture, "aarch64") ? EM_AARCH64
								: 0;
	if (vmcore_info(core, "BUILD-ID", hex, sizeof(hex)) >= 0 &&
	    parse_hex(hex, info.build_id, strlen(hex) / 2) >= 0)
		info.build_id_size = (uint8_t)(strlen(hex) / 2);
	return info;
}

static int warn_of_gaps(struct kernel_code *code)
{
	struct manifest *manifest = recovery_manifest(code->recovery);
	int r = 0;

	if (!code->recovery->kernel->symbols.count)
		r = manifest_warn(manifest, "kernel code has no names: %s",
				  code->recovery->kernel->lack.text);
	if (r >= 0 && code->missing_bytes)
		r = manifest_warn(manifest, "the dump lacks %s of the kernel's code",
				  TEXT_SIZE(code->missing_bytes));
	if (r >= 0 && code->with_text && !code->recovery->recorder->description.facts.sees_pokes)
		r = manifest_warn(manifest,
				  "changes to kernel text were not reported, so it may differ from what ran");
	return r;
}

int recovery_add_kernel_code(struct recovery *recovery)
{
	const struct manifest *manifest = recovery_manifest(recovery);
	struct buffer *journal = &recovery->parts.journal;
	CLEANUP(kernel_code_done)
	struct kernel_code code = {
		.recovery = recovery,
		.core = recovery->kernel->core,
		.info = describe_kernel(recovery->kernel->core, manifest->architecture),
		.with_text = manifest->trace_format != TRACE_NONE,
	};

	if (!manifest->recorder.kernel)
		return 0;

	int r = history_new(journal->data, journal->size, &code.history);

	/* Where a list breaks off, the journal still has what the recorder knew. */
	if (r < 0 || (r = add_kernel_proper(&code)) < 0 ||
	    (r = loaded_modules_walk(recovery->kernel, add_listed, &code)) == -ENOMEM ||
	    (r = loaded_programs_walk(recovery->kernel, add_listed, &code)) == -ENOMEM ||
	    (r = history_mappings(code.history, KERNEL_PID, (struct time_span){LATEST, TIME_NEVER},
				  add_unlisted, &code)) < 0 ||
	    (r = warn_of_gaps(&code)) < 0)
		return r;
	return buffer_append(journal, code.records.data, code.records.size);
}
