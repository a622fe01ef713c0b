#include "daemon/code/code-set.h"

#include "common/base/hashmap.h"
#include "common/base/text.h"
#include "common/elf/filter-event.h"
#include "common/format/missing-code.h"
#include "daemon/code/journal-budget.h"
#include "daemon/code/late-capture.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"

struct code_set {
	struct cache *cache;
	struct buffer journal;
	struct kernel_capture kernel;
	struct digest *objects; /* each is held in the cache */
	size_t object_count, object_capacity;
};

/* A code id that the snapshot needs. */
struct need {
	const struct journal_map *map;
	int32_t pid; /* one that used it */
	struct code_result result;
	bool included;
	bool optional; /* nothing is amiss without it */
};

struct collection {
	const struct code_sources *sources;
	const struct code_request *request;
	int32_t culprit; /* the process in which the trigger fired, if any */
	struct code_set *set;
	struct journal_copy copy;
	struct history *history;
	struct need *needs; /* the most important first */
	size_t need_count, need_capacity;
	struct hashmap need_numbers;   /* by code id; each is an index plus 1 */
	struct hashmap object_numbers; /* by digest, likewise */
	uint64_t room;
	struct late_capture *late;
	struct buffer memory_records, file_records; /* of the late capture */
};

static void collection_done(struct collection *collection)
{
	live_journal_detach(collection->sources->journal, &collection->copy);
	late_capture_free(collection->late);
	buffer_done(&collection->memory_records);
	buffer_done(&collection->file_records);
	history_free(collection->history);
	buffer_done(&collection->copy.records);
	buffer_done(&collection->copy.later_code);
	free(collection->needs);
	hashmap_done(&collection->need_numbers);
	hashmap_done(&collection->object_numbers);
}

static struct need *need_of(const struct collection *collection, uint64_t id)
{
	uintptr_t number = (uintptr_t)hashmap_get(&collection->need_numbers, id);

	return number ? &collection->needs[number - 1] : NULL;
}

static bool is_new(const struct collection *collection, uint64_t id)
{
	return id && id != collection->set->kernel.code_id && !need_of(collection, id);
}

static int add_need(struct collection *collection, const struct need *need)
{
	uint64_t id = need->map->code_id;

	if (!is_new(collection, id))
		return 0;
	if (ARRAY_RESERVE(collection->needs, collection->need_capacity, collection->need_count + 1) < 0)
		return -ENOMEM;
	collection->needs[collection->need_count++] = *need;
	return hashmap_put(&collection->need_numbers, id, (void *)collection->need_count);
}

static bool is_wanted(void *context, const struct mapping *mapping)
{
	struct collection *collection = context;

	return is_new(collection, mapping->map->code_id) || late_capture_wants(collection->late, mapping);
}

/* While kprobes are switched off, one filter can take the place of another unseen. */
static bool is_stale_filter(const struct collection *collection, const struct mapping *mapping)
{
	const struct journal_map *map = mapping->map;
	const struct code_result had = code_result_of(mapping->code);

	return map->pid == KERNEL_PID && streq(map->name, FILTER_NAME) && mapping->until == TIME_NEVER &&
	       had.status == CODE_COPIED && is_new(collection, map->code_id) &&
	       kernel_code_has_changed(collection->sources->kernel, map, &had.digest,
				       collection->request->window.until);
}

static int add_mapping(void *context, const struct code_use *use, const struct mapping *mapping)
{
	struct collection *collection = context;
	struct need need = {.map = mapping->map, .pid = use->pid, .result = code_result_of(mapping->code)};
	int r = late_capture_note(collection->late, use->pid, mapping, use->span.from, !use->address);

	need.optional = mapping->map->kind == MAP_KIND_SPECIAL;
	if (is_stale_filter(collection, mapping))
		need.result = (struct code_result){.status = CODE_CHANGED};
	return r < 0 ? r : add_need(collection, &need);
}

/* The code that the late capture brings along is needed too. It may also cover code that never ran. */
static int add_late_code(struct collection *collection, const struct buffer *records)
{
	const struct journal_code *code = NULL;
	const struct journal_header *record;
	int r = 0;

	for (size_t offset = 0; r >= 0 && journal_next(records->data, records->size, &offset, &record) > 0;) {
		const struct journal_map *map = (const struct journal_map *)record;

		if (record->type == JOURNAL_CODE) {
			code = (const struct journal_code *)record;

			struct need *overruled = need_of(collection, code->id);

			if (overruled)
				*overruled = (struct need){overruled->map, overruled->pid,
							   code_result_of(code), false, false};
		} else if (code && map->code_id == code->id) {
			bool optional = code->status == CODE_GONE || code->status == CODE_NOT_COPIED;

			r = add_need(collection,
				     &(struct need){map, map->pid, code_result_of(code), false, optional});
		}
	}
	return r;
}

/* The culprit's come first, so they are the last to miss the deadline or the size limit. */
static int visit_used(struct collection *collection, mapping_filter *wanted, code_use_visitor *visit)
{
	const struct code_request *request = collection->request;
	int r = 0;

	for (int others = 0; others < 2; others++)
		for (size_t i = 0; i < request->use_count && r >= 0; i++)
			if ((request->uses[i].pid != collection->culprit) == others)
				r = code_use_mappings(collection->history, &request->uses[i], wanted, visit,
						      collection);
	return r;
}

static int find_needs(struct collection *collection)
{
	struct code_use kernel = {KERNEL_PID, 0, collection->request->window};
	int r = visit_used(collection, is_wanted, add_mapping);

	return r < 0 ? r
		     : code_use_mappings(collection->history, &kernel, is_wanted, add_mapping, collection);
}

static bool has_object(const struct collection *collection, const struct digest *digest)
{
	uintptr_t number = (uintptr_t)hashmap_get(&collection->object_numbers, digest_key(digest));

	return number && digest_equal(&collection->set->objects[number - 1], digest);
}

/* -ENOSPC if the snapshot has no room for it. */
static int add_object(struct collection *collection, const struct digest *digest)
{
	struct code_set *set = collection->set;
	uint64_t size;

	if (has_object(collection, digest))
		return 0;
	if (ARRAY_RESERVE(set->objects, set->object_capacity, set->object_count + 1) < 0)
		return -ENOMEM;

	int r = cache_hold(set->cache, digest, &size);

	if (r < 0)
		return r;
	r = size > collection->room ? -ENOSPC
				    : hashmap_put(&collection->object_numbers, digest_key(digest),
						  (void *)(set->object_count + 1));
	if (r < 0) {
		cache_release(set->cache, digest);
		return r;
	}
	collection->room -= size;
	set->objects[set->object_count++] = *digest;
	return 0;
}

/* Takes what the cache has, and asks for the rest. */
static void include_or_demand(struct collection *collection)
{
	bool rescan = false;

	for (struct need *need = collection->needs; need < collection->needs + collection->need_count;
	     need++) {
		enum code_status status = need->result.status;
		/* Any process that has the same vDSO will do. */
		bool wanting = status == CODE_NOT_COPIED || status == CODE_TIMED_OUT ||
			       (need->map->kind == MAP_KIND_VDSO && status != CODE_COPIED);

		if (digest_is_set(&need->result.digest)) {
			int r = add_object(collection, &need->result.digest);

			need->included = r >= 0;
			wanting = r < 0 && r != -ENOSPC;
			rescan |= wanting && need->map->pid == KERNEL_PID;
		}
		if (wanting && need->map->pid != KERNEL_PID)
			user_code_demand(collection->sources->user, need->map, need->pid,
					 &need->result.digest);
	}
	if (rescan)
		kernel_code_rescan(collection->sources->kernel, false);
}

static void include_latecomers(struct collection *collection)
{
	const struct buffer *later = &collection->copy.later_code;
	const struct journal_header *record;

	for (size_t offset = 0; journal_next(later->data, later->size, &offset, &record) > 0;) {
		const struct journal_code *code = (const struct journal_code *)record;
		struct need *need = need_of(collection, code->id);

		if (need && !need->included)
			need->result = code_result_of(code);
	}
	for (struct need *need = collection->needs; need < collection->needs + collection->need_count;
	     need++) {
		if (need->included || !digest_is_set(&need->result.digest))
			continue;
		need->included = add_object(collection, &need->result.digest) >= 0;
		if (!need->included)
			need->result = (struct code_result){.status = CODE_EVICTED};
	}
}

static int append_code(struct buffer *journal, uint64_t id, const struct code_result *result)
{
	struct journal_code code = code_record(id, perf_clock_now(), result);

	return buffer_append(journal, &code, sizeof(code));
}

/* In the snapshot's journal, every digest names an object of the snapshot. */
static int write_journal(struct collection *collection)
{
	struct code_set *set = collection->set;
	uint64_t since = MAX(collection->request->window.from, history_horizon(collection->history));
	const struct journal_header *record;
	int r = history_compact(collection->history, since, &set->journal);

	if (r >= 0)
		r = buffer_append(&set->journal, collection->memory_records.data,
				  collection->memory_records.size);
	if (r >= 0)
		r = buffer_append(&set->journal, collection->file_records.data,
				  collection->file_records.size);
	for (size_t offset = 0;
	     r >= 0 && journal_next(set->journal.data, set->journal.size, &offset, &record) > 0;) {
		struct journal_code *code = (struct journal_code *)record;

		if (record->type != JOURNAL_CODE)
			continue;

		struct digest digest = digest_of_code(code);

		if (digest_is_set(&digest) && !has_object(collection, &digest)) {
			code->status = CODE_NOT_COPIED;
			memset(code->digest, 0, DIGEST_SIZE);
		}
	}
	for (size_t i = 0; i < collection->need_count && r >= 0; i++)
		r = append_code(&set->journal, collection->needs[i].map->code_id,
				&collection->needs[i].result);
	return r < 0 ? r : append_code(&set->journal, set->kernel.code_id, &set->kernel.result);
}

static void warn_of_missing_code(const struct collection *collection, struct manifest *manifest)
{
	struct missing_code missing = {0};

	for (const struct need *need = collection->needs; need < collection->needs + collection->need_count;
	     need++)
		if (!need->included && !need->optional)
			missing_code_warn(&missing, manifest, need->map->name, need->result.status);
	missing_code_finish(&missing, manifest);
}

static void warn_of_lost_records(const struct collection *collection, struct manifest *manifest)
{
	const struct buffer *journal = &collection->set->journal;
	const struct journal_header *record;
	uint64_t until = 0;

	/* Losses do not overlap, and each ends with a record of its own. */
	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;)
		if (record->type == JOURNAL_LOST)
			until = ((const struct journal_span *)record)->until;
	if (until > collection->request->window.from)
		manifest_warn(manifest, "records of tasks and mappings were lost, so some code is unknown");
}

static void take_kernel(struct collection *collection, struct manifest *manifest)
{
	struct kernel_capture *kernel = &collection->set->kernel;

	kernel_code_capture(collection->sources->kernel, collection->request->deadline, manifest, kernel);
	if (kernel->frames.size > collection->room) {
		buffer_done(&kernel->frames);
		kernel->result = (struct code_result){.status = CODE_EVICTED};
		manifest_warn(manifest, "kernel code is missing: %s", code_status_text(CODE_EVICTED));
	}
	collection->room -= kernel->frames.size;
}

static int choose_code(struct collection *collection)
{
	int r = late_capture_new(collection->sources, collection->history, collection->request->deadline,
				 &collection->late);

	if (r >= 0)
		r = find_needs(collection);
	if (r >= 0)
		r = late_capture_copy_memory(collection->late, &collection->memory_records);
	return r < 0 ? r : add_late_code(collection, &collection->memory_records);
}

static int recheck_files(struct collection *collection, struct manifest *manifest)
{
	int r = late_capture_recheck_files(collection->late, &collection->file_records);

	if (late_capture_overflowed(collection->late))
		manifest_warn(manifest,
			      "too many processes ran to check them all for patched or generated code");
	if (r == -ETIME)
		manifest_warn(manifest,
			      "some libraries could not be checked in time for having been overwritten");
	return r < 0 && r != -ETIME ? r : add_late_code(collection, &collection->file_records);
}

static int read_journal(struct collection *collection)
{
	const struct buffer *records = &collection->copy.records;
	int r = live_journal_attach(collection->sources->journal, &collection->copy);

	return r < 0 ? r : history_new(records->data, records->size, &collection->history);
}

static bool is_unchecked(void *context, const struct mapping *mapping)
{
	return !mapping->code && is_new(context, mapping->map->code_id);
}

static int add_unchecked(void *context, const struct code_use *use, const struct mapping *mapping)
{
	const struct need need = {.map = mapping->map, .pid = use->pid, .result.status = CODE_NOT_COPIED};

	return mapping->code ? 0 : add_need(context, &need);
}

/* The snapshot's journal is read after the kernel's image is made. Programs are copied meanwhile. */
static void demand_early(const struct collection *later)
{
	CLEANUP(collection_done)
	struct collection collection = {.sources = later->sources,
					.request = later->request,
					.culprit = later->culprit,
					.set = later->set};

	if (read_journal(&collection) >= 0 && visit_used(&collection, is_unchecked, add_unchecked) >= 0)
		include_or_demand(&collection);
}

int code_set_collect(const struct code_sources *sources, const struct code_request *request,
		     struct manifest *manifest, struct code_set **result)
{
	CLEANUP(code_set_freep) struct code_set *set = calloc(1, sizeof(*set));
	CLEANUP(collection_done)
	struct collection collection = {
		.sources = sources,
		.request = request,
		.culprit = manifest->cause.pid,
		.set = set,
		.room = request->size_limit,
	};

	if (!set)
		return -ENOMEM;
	set->cache = sources->cache;
	if (kernel_code_busy(sources->kernel))
		demand_early(&collection);
	take_kernel(&collection, manifest);

	int r = read_journal(&collection);

	if (r >= 0)
		r = choose_code(&collection);
	if (r < 0)
		return r;
	include_or_demand(&collection);
	user_code_wait(sources->user, request->deadline);
	live_journal_detach(sources->journal, &collection.copy);
	include_latecomers(&collection);
	r = recheck_files(&collection, manifest);
	if (r >= 0)
		r = write_journal(&collection);
	if (r >= 0 && request->journal_limit)
		r = journal_fit_budget(&set->journal, request, manifest);
	if (r < 0)
		return r;
	warn_of_missing_code(&collection, manifest);
	warn_of_lost_records(&collection, manifest);
	*result = TAKE_PTR(set);
	return 0;
}

const struct buffer *code_set_journal(const struct code_set *set)
{
	return &set->journal;
}

int code_set_write_objects(struct code_set *set, struct snapshot_writer *writer)
{
	int r = set->kernel.frames.size ? snapshot_writer_add_image(writer, set->kernel.result.digest.bytes,
								    &set->kernel.frames)
					: 0;

	for (size_t i = 0; i < set->object_count && r >= 0; i++) {
		CLEANUP(buffer_done) struct buffer frames = {0};
		int lost = cache_read(set->cache, &set->objects[i], &frames);

		/* It was whole a moment ago. The rest of the snapshot is still worth having. */
		if (lost < 0)
			log_warning(
				"an object is left out of the snapshot: cannot read it from the cache: %s",
				strerror(-lost));
		else
			r = snapshot_writer_add_image(writer, set->objects[i].bytes, &frames);
	}
	return r;
}

void code_set_free(struct code_set *set)
{
	if (!set)
		return;
	for (size_t i = 0; i < set->object_count; i++)
		cache_release(set->cache, &set->objects[i]);
	free(set->objects);
	buffer_done(&set->journal);
	buffer_done(&set->kernel.frames);
	free(set);
}
