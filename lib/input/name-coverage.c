#include "lib/input/name-coverage.h"

#include "common/format/digest.h"
#include "common/format/journal/call-chain.h"
#include "lib/model/code.h"

static bool has_lost_names(const struct mapping *mapping, uint64_t time)
{
	const struct journal_map *map = mapping->map;
	const struct code_result code = code_result_of(mapping->code);

	if (digest_is_set(&code.digest))
		return time < code_sure_from(mapping->code);
	/* Generated code has names only if its program lists them, which nothing shows once that has gone. */
	if (map->kind == MAP_KIND_ANONYMOUS || map->flags & MAP_FLAG_SHARED)
		return code.status == CODE_EVICTED;
	/* The other kinds go by the name of their map. */
	return code.status != CODE_DATA && (map->kind == MAP_KIND_FILE || map->kind == MAP_KIND_VDSO ||
					    map->kind == MAP_KIND_KERNEL || map->kind == MAP_KIND_MODULE);
}

struct scan {
	const struct recording *recording;
	struct chain_sieve sieve;
	struct track *nameless;
};

static int scan_address(struct scan *scan, const struct perf_origin *origin, uint64_t address, bool ran_there)
{
	const struct manifest *manifest = &scan->recording->manifest;
	bool kernel = is_kernel_address(scan->recording, address);

	if (kernel ? !manifest->recorder.kernel : !manifest->recorder.user || origin->pid <= 0)
		return 0;

	const struct region *region =
		chain_sieve_find(&scan->sieve, kernel ? KERNEL_PID : origin->pid, address, origin->time);
	/* The kernel does not list all that it generates, and a journal in doubt has a hole of its own. */
	bool lost = region->mapping ? has_lost_names(region->mapping, origin->time)
				    : ran_there && !kernel && !region->doubt && !manifest->trimmed.tasks;

	return lost ? track_add_hole(scan->nameless, (struct hole){{origin->time - 1, origin->time + 1},
								   HOLE_NO_CODE,
								   kernel ? 0 : origin->pid,
								   kernel ? 0 : origin->tid})
		    : 0;
}

static int scan_stack(struct scan *scan, const struct perf_sample *sample)
{
	unsigned mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	bool is_return = false, in_guest = false;

	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return 0;

	int r = sample->ip ? scan_address(scan, &sample->origin, sample->ip, mode == PERF_RECORD_MISC_USER)
			   : 0;

	for (size_t i = 0; i < sample->chain_count && r >= 0; i++) {
		uint64_t entry = sample->chain[i];

		if (entry == CHAIN_CUT || entry == CHAIN_SKIPPED)
			continue;
		if (entry >= (uint64_t)PERF_CONTEXT_MAX) {
			in_guest = entry != (uint64_t)PERF_CONTEXT_KERNEL &&
				   entry != (uint64_t)PERF_CONTEXT_USER;
			is_return = false;
		} else if (entry && !in_guest) {
			r = scan_address(scan, &sample->origin, entry - is_return, false);
			is_return = true;
		}
	}
	return r;
}

/* A trimmed file has some stacks from outside its span, without their code. */
static int scan_stacks(struct scan *scan, const struct perf_sample *samples, size_t count,
		       struct time_span held)
{
	int r = 0;

	for (size_t i = 0; i < count && r >= 0; i++)
		if (samples[i].origin.time >= held.from && samples[i].origin.time <= held.until)
			r = scan_stack(scan, &samples[i]);
	return r;
}

int name_coverage_scan(const struct recording *recording, struct recording_cpu *cpu)
{
	struct scan scan = {recording, {.history = recording->history}, &cpu->nameless};

	if (recording->journal_damaged)
		return 0;

	int r = scan_stacks(&scan, cpu->samples, cpu->sample_count, cpu->tracks[KNOWLEDGE_SAMPLES].span);

	return r < 0 ? r : scan_stacks(&scan, cpu->waits, cpu->wait_count, cpu->tracks[KNOWLEDGE_WAITS].span);
}

static int compare_threads(const void *left, const void *right)
{
	const struct hole *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

/* One hole for each thread, from its first stack that lacks names to its last. */
static int add_nameless(struct recording *recording)
{
	CLEANUP(track_done) struct track all = {0};
	int r = 0;

	for (size_t i = 0; i < recording->manifest.cpu_count; i++) {
		struct track *own = &recording->cpus[i].nameless;

		for (size_t k = 0; k < own->hole_count && r >= 0; k++)
			r = track_add_hole(&all, own->holes[k]);
		track_done(own);
	}
	sort_if_needed(all.holes, all.hole_count, sizeof(*all.holes), compare_threads);
	for (size_t i = 0; i < all.hole_count && r >= 0; i++) {
		if (i + 1 < all.hole_count && compare_threads(&all.holes[i], &all.holes[i + 1]) == 0)
			span_widen(&all.holes[i + 1].span, all.holes[i].span);
		else
			r = track_add_hole(&recording->names, all.holes[i]);
	}
	return r;
}

static int add_omission(void *names, int32_t pid, struct time_span span)
{
	return track_add_hole(names, (struct hole){span, HOLE_JOURNAL_FULL, .pid = pid});
}

int name_coverage_read(struct recording *recording)
{
	struct track *names = &recording->names;
	struct time_span lost;
	int r = add_nameless(recording);

	if (recording->journal_damaged) {
		names->before = HOLE_DAMAGED;
		return r;
	}
	names->span = (struct time_span){MAX(history_horizon(recording->history), 1), TIME_NEVER};
	names->before = HOLE_JOURNAL;
	for (size_t i = 0; r >= 0 && history_loss(recording->history, i, &lost); i++)
		r = track_add_hole(names, (struct hole){lost, .cause = HOLE_LOST});
	return r < 0 ? r : history_omissions(recording->history, add_omission, names);
}
