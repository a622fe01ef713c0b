#include "lib/input/perf/code.h"

#include <pthread.h>

#include "common/format/journal/perf-journal.h"

#define KERNEL_NAME "[kernel.kallsyms]"
#define KERNEL_START_64 (1ULL << 63)

/* Where an MMAP2 record has the size and the bytes of a build id, in place of the device and inode. */
enum { MMAP2_BUILD_ID_SIZE_AT = 40, MMAP2_BUILD_ID_AT = 44 };

struct noted_map {
	size_t position;         /* in the journal */
	struct journal_map *map; /* once the journal has stopped moving */
	struct perf_build_id build_id;
};

/* A file, or else a range of the kcore. Its number, from 1, is its code id and starts its digest. */
struct source {
	struct binary binary;
	uint64_t start, size;
	struct perf_build_id build_id; /* of that range */
};

struct perf_code {
	struct recording_input base;
	struct perf_kcore *kcore;
	struct source *sources;
	size_t source_count, source_capacity;

	/* The kernel's image takes as long to make as all the rest of a recording, so a thread starts on it.
	 */
	pthread_t builder;
	bool building;
	struct source first; /* a copy, since the sources still move */
	struct blob *first_image;
};

struct resolver {
	struct perf_code *code;
	const struct perf_code_sources *from;
	struct manifest *manifest;
	struct buffer codes;
	struct {
		size_t count;
		const char *first;
	} findings[BINARY_FINDINGS];
};

int perf_journal_add(struct perf_journal *journal, const struct perf_layout *layout,
		     const struct perf_event_header *record)
{
	struct noted_map noted = {.position = journal->records.size};
	const uint8_t *bytes = (const uint8_t *)record;

	if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_GUEST_USER)
		return 0;

	int r = perf_record_to_journal(layout, record, &journal->records);

	if (r <= 0 ||
	    ((struct journal_header *)(journal->records.data + noted.position))->type != JOURNAL_MAP)
		return MIN(r, 0);
	if (record->type == PERF_RECORD_MMAP2 && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
		noted.build_id = perf_build_id_of(bytes + MMAP2_BUILD_ID_AT, bytes[MMAP2_BUILD_ID_SIZE_AT]);
	if (ARRAY_RESERVE(journal->maps, journal->map_capacity, journal->map_count + 1) < 0)
		return -ENOMEM;
	journal->maps[journal->map_count++] = noted;
	journal->undated |= !layout->sample_id_all || !(layout->sample_type & PERF_SAMPLE_TIME);
	return 0;
}

void perf_journal_done(struct perf_journal *journal)
{
	buffer_done(&journal->records);
	free(journal->maps);
	*journal = (struct perf_journal){0};
}

static void *make_ahead(void *argument)
{
	struct perf_code *code = argument;

	/* If it fails, it is tried again when it is needed. */
	perf_kcore_image(code->kcore, code->first.start, code->first.size, &code->first.build_id,
			 &code->first_image);
	return NULL;
}

/* The kernel proper is the first source, if it is one. */
static void start_ahead(struct perf_code *code)
{
	if (!code->kcore || !code->source_count)
		return;
	code->first = code->sources[0];
	code->building = pthread_create(&code->builder, NULL, make_ahead, code) == 0;
}

static struct blob *take_ahead(struct perf_code *code)
{
	if (code->building)
		pthread_join(code->builder, NULL);
	code->building = false;
	return TAKE_PTR(code->first_image);
}

static int make_image(const struct perf_code *code, const struct source *source, struct blob **blob)
{
	CLEANUP(buffer_done) struct buffer image = {0};

	if (!source->binary.path)
		return perf_kcore_image(code->kcore, source->start, source->size, &source->build_id, blob);

	int r = binary_image(&source->binary, &image);

	return r < 0 ? r : blob_from_buffer(&image, blob);
}

static int open_object(struct recording_input *input, const struct mapping *mapping, struct object **object)
{
	struct perf_code *code = (struct perf_code *)input;
	struct blob *blob = mapping->code->id == 1 ? take_ahead(code) : NULL;
	int r = blob ? 0 : make_image(code, &code->sources[mapping->code->id - 1], &blob);

	return r < 0 ? r : object_open(blob, object, NULL);
}

static void code_free(struct recording_input *input)
{
	struct perf_code *code = (struct perf_code *)input;

	blob_free(take_ahead(code));
	for (size_t i = 0; i < code->source_count; i++)
		free(code->sources[i].binary.path);
	free(code->sources);
	perf_kcore_free(code->kcore);
	free(code);
}

/* Takes over the source's path, also when it fails. */
static int add_source(struct resolver *resolver, struct journal_map *map, const struct source *source)
{
	struct perf_code *code = resolver->code;
	struct journal_code record = {.header.type = JOURNAL_CODE, .id = code->source_count + 1};

	if (ARRAY_RESERVE(code->sources, code->source_capacity, code->source_count + 1) < 0) {
		free(source->binary.path);
		return -ENOMEM;
	}
	code->sources[code->source_count++] = *source;
	map->code_id = record.id;
	memcpy(record.digest, &record.id, sizeof(record.id));
	return journal_append(&resolver->codes, &record, sizeof(record), NULL, 0);
}

/* perf names the kernel after a symbol, whose address it gives as the offset. */
static int resolve_kernel(struct resolver *resolver, struct journal_map *map, bool *has_code)
{
	struct perf_code *code = resolver->code;
	const char *symbol = startswith(map->name, KERNEL_NAME);
	uint64_t end = saturating_add(map->start, map->size);
	int r = 0;

	*has_code = code->kcore && symbol && map->offset &&
		    perf_kcore_has_symbol(code->kcore, symbol, map->offset);
	if (code->kcore && !*has_code) {
		perf_kcore_free(TAKE_PTR(code->kcore));
		r = manifest_warn(resolver->manifest,
				  "ignored " KCORE_FOLDER ": its symbols are not those of the recorded boot");
	}
	if (symbol)
		memcpy(map->name, "[kernel]", sizeof("[kernel]"));
	/* Old versions of perf start it at 0, or at a physical address. Hidden addresses are all 0. */
	if (map->start < resolver->manifest->kernel_start)
		map->start = map->offset;
	map->size = map->start ? saturating_sub(end, map->start) : 0;
	return r;
}

static int resolve_kernel_code(struct resolver *resolver, const struct noted_map *noted)
{
	struct journal_map *map = noted->map;
	bool has_code = resolver->code->kcore && perf_kcore_has(resolver->code->kcore, map);
	int r = map->kind == MAP_KIND_KERNEL ? resolve_kernel(resolver, map, &has_code) : 0;

	map->offset = map->start;
	if (r < 0 || !has_code)
		return r;
	return add_source(
		resolver, map,
		&(struct source){.start = map->start, .size = map->size, .build_id = noted->build_id});
}

static int resolve_binary(struct resolver *resolver, const struct noted_map *noted)
{
	struct source source = {0};
	int finding = binary_find(&resolver->from->search, noted->map, &noted->build_id, &source.binary);

	if (finding < 0)
		return finding;
	if (!resolver->findings[finding].count++)
		resolver->findings[finding].first = noted->map->name;
	return source.binary.path ? add_source(resolver, noted->map, &source) : 0;
}

static int compare_binaries(const void *a, const void *b)
{
	return strcmp(((const struct perf_binary *)a)->path, ((const struct perf_binary *)b)->path);
}

/* A path that the header lists with two build ids is left with one that no file has. */
static void sort_binaries(struct perf_header *header)
{
	struct perf_binary *all = header->binaries;

	if (header->binary_count)
		qsort(all, header->binary_count, sizeof(*all), compare_binaries);
	for (size_t first = 0, next; first < header->binary_count; first = next) {
		bool differ = false;

		for (next = first + 1; next < header->binary_count && streq(all[first].path, all[next].path);
		     next++)
			differ |=
				memcmp(&all[first].build_id, &all[next].build_id, sizeof(all->build_id)) != 0;
		for (size_t i = first; differ && i < next; i++)
			memset(&all[i].build_id, 0xff, sizeof(all->build_id));
	}
}

static void find_build_id(const struct perf_header *header, struct noted_map *noted)
{
	const struct perf_binary key = {.path = noted->map->kind == MAP_KIND_KERNEL ? (char *)KERNEL_NAME
										    : noted->map->name},
				 *found;

	if (perf_build_id_is_set(&noted->build_id) || !header->binary_count)
		return;
	found = bsearch(&key, header->binaries, header->binary_count, sizeof(key), compare_binaries);
	if (found)
		noted->build_id = found->build_id;
}

/* Those of one file end up side by side. The kernel proper comes first, since it vouches for the kcore. */
static int compare_maps(const void *a, const void *b)
{
	const struct noted_map *x = a, *y = b;
	int order = COMPARE(y->map->kind == MAP_KIND_KERNEL, x->map->kind == MAP_KIND_KERNEL);

	if (!order)
		order = COMPARE(x->map->kind, y->map->kind);
	if (!order)
		order = strcmp(x->map->name, y->map->name);
	if (!order)
		order = memcmp(&x->build_id, &y->build_id, sizeof(x->build_id));
	if (!order)
		order = COMPARE(x->map->device, y->map->device);
	if (!order)
		order = COMPARE(x->map->inode, y->map->inode);
	return order ? order : COMPARE(x->map->generation, y->map->generation);
}

/* A 32-bit kernel has the top of the 4 GiB, from wherever it was built to, and may put modules below itself.
 */
static uint64_t find_kernel_start(const struct perf_journal *journal)
{
	uint64_t lowest = KERNEL_START_64;

	for (size_t i = 0; i < journal->map_count; i++) {
		const struct journal_map *map = journal->maps[i].map;
		uint64_t address = map->kind == MAP_KIND_KERNEL ? MAX(map->start, map->offset) : map->start;

		if (map->pid != KERNEL_PID || !address)
			continue;
		if (address > UINT32_MAX)
			return KERNEL_START_64;
		lowest = MIN(lowest, address);
	}
	return lowest;
}

static int resolve_maps(struct resolver *resolver, struct perf_journal *journal)
{
	struct noted_map *maps = journal->maps;
	int r = 0;

	sort_binaries(resolver->from->header);
	for (size_t i = 0; i < journal->map_count; i++) {
		maps[i].map = (struct journal_map *)(journal->records.data + maps[i].position);
		find_build_id(resolver->from->header, &maps[i]);
	}
	if (journal->map_count)
		qsort(maps, journal->map_count, sizeof(*maps), compare_maps);
	resolver->manifest->kernel_start = find_kernel_start(journal);

	for (size_t i = 0; i < journal->map_count && r >= 0; i++) {
		struct journal_map *map = maps[i].map;

		if (map->pid == KERNEL_PID)
			r = resolve_kernel_code(resolver, &maps[i]);
		else if (i && compare_maps(&maps[i - 1], &maps[i]) == 0)
			map->code_id = maps[i - 1].map->code_id;
		else if (map->kind == MAP_KIND_FILE || map->kind == MAP_KIND_VDSO)
			r = resolve_binary(resolver, &maps[i]);
		/* Until the last of these, the kcore may be found false and freed. */
		if (map->kind == MAP_KIND_KERNEL &&
		    (i + 1 == journal->map_count || maps[i + 1].map->kind != MAP_KIND_KERNEL))
			start_ahead(resolver->code);
	}
	return r;
}

static int compare_places(const void *a, const void *b)
{
	const struct journal_map *x = ((const struct noted_map *)a)->map,
				 *y = ((const struct noted_map *)b)->map;

	if (x->header.time != y->header.time)
		return COMPARE(x->header.time, y->header.time);
	return x->pid != y->pid ? COMPARE(x->pid, y->pid) : COMPARE(x->start, y->start);
}

/*
 * Where records have no time, nothing tells which of two objects at one address ran. Neither is used. In a
 * file that has times, those at 0 describe its start, and the later one holds.
 */
static void drop_rivals(struct perf_journal *journal)
{
	const struct noted_map *maps = journal->maps;

	if (journal->map_count)
		qsort(journal->maps, journal->map_count, sizeof(*maps), compare_places);
	for (size_t i = 0, next; i < journal->map_count && !maps[i].map->header.time; i = next) {
		const struct journal_map *first = maps[i].map;
		uint64_t end = saturating_add(first->start, first->size);
		bool differ = false;

		for (next = i + 1; next < journal->map_count; next++) {
			const struct journal_map *map = maps[next].map;

			if (map->header.time || map->pid != first->pid || map->start >= end)
				break;
			differ |= map->code_id != first->code_id ||
				  map->start - map->offset != first->start - first->offset;
			end = MAX(end, saturating_add(map->start, map->size));
		}
		for (size_t j = i; differ && first->pid != KERNEL_PID && j < next; j++)
			maps[j].map->code_id = 0;
	}
}

static int report_findings(const struct resolver *resolver)
{
	static const char *const texts[BINARY_FINDINGS] = {
		[BINARY_UNPROVEN] =
			"ignored, for want of a recorded build id or inode that matches (see --symfs)",
		[BINARY_DIFFERENT] = "ignored, because the build id is not the recorded one",
		[BINARY_ASSUMED] = "taken from --symfs unchecked, because no build id was recorded",
	};
	struct manifest *manifest = resolver->manifest;

	for (size_t i = 0; i < BINARY_FINDINGS; i++) {
		size_t count = resolver->findings[i].count;
		char others[48] = "";

		if (!count || !texts[i])
			continue;
		if (count > 1)
			snprintf(others, sizeof(others), " and %zu more", count - 1);
		if (manifest_warn(manifest, "%s: %s%s", texts[i], resolver->findings[i].first, others) < 0)
			return -ENOMEM;
		/* Every command's output rests on this, and not all of them show the warnings. */
		if (i == BINARY_ASSUMED && resolver->from->warn)
			resolver->from->warn("%s", manifest->warnings[manifest->warning_count - 1]);
	}
	return 0;
}

int perf_code_new(struct perf_journal *journal, const struct perf_code_sources *sources,
		  struct manifest *manifest, struct recording_input **input)
{
	struct resolver resolver = {
		.code = malloc(sizeof(struct perf_code)), .from = sources, .manifest = manifest};

	if (!resolver.code) {
		perf_kcore_free(sources->kcore);
		return -ENOMEM;
	}
	*resolver.code = (struct perf_code){.base = {.open_object = open_object, .free = code_free},
					    .kcore = sources->kcore};

	int r = resolve_maps(&resolver, journal);

	if (r >= 0 && journal->undated)
		drop_rivals(journal);
	if (r >= 0 && (manifest->recorder.user || resolver.findings[BINARY_ASSUMED].count))
		r = report_findings(&resolver);
	if (r >= 0 && resolver.codes.size)
		r = buffer_append(&journal->records, resolver.codes.data, resolver.codes.size);
	buffer_done(&resolver.codes);
	if (r < 0) {
		code_free(&resolver.code->base);
		return r;
	}
	*input = &resolver.code->base;
	return 0;
}

const struct binary *perf_code_binary(const struct recording_input *input, uint64_t code_id)
{
	const struct perf_code *code = (const struct perf_code *)input;

	return code_id && code->sources[code_id - 1].binary.path ? &code->sources[code_id - 1].binary : NULL;
}
