#include "daemon/code/tracker.h"

#include <malloc.h>
#include <stdatomic.h>

#include "daemon/code/code-set.h"
#include "daemon/code/first-scan.h"
#include "daemon/sideband/exec-bell.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/proc-scan.h"

#define RESCAN_REST_MIN (100 * NSEC_PER_MSEC)

/*
 * Lock order, for all that follows tasks and code. Two locks of one level are never held together.
 *
 *   kernel_code.image_lock, kernel_generated.storing, cgroup_watch.scan_lock
 *     sideband_rings.lock, cache.lock, file_memos.lock
 *       tracker.lock, first_scan.lock, user_code.lock, kernel_code.lock, kernel_generated.lock,
 *       kernel_modules.lock
 *         live_journal.lock, helper.lock, holds.lock, write_watch.lock
 *           background_job.lock
 *
 * A drain calls into the third level, so nobody there may drain. The cache's lock is held across the disk, so
 * a drain never touches the cache. An append to a full journal waits for the compaction, with all of the
 * caller's locks held, so the compaction takes none above the journal's. A real-time thread drains too, so
 * the locks that every drain takes lend its priority to their holder.
 */
struct tracker {
	struct code_sources code;
	struct sideband_rings *rings;
	struct exec_bell *exec_bell;
	struct background_job scanner;
	struct first_scan *first_scan;
	_Atomic bool first_scan_due; /* until it has ended */
	_Atomic int first_scan_error;
	pid_t command;
	_Atomic bool afresh; /* the journal has started afresh, and no rescan has begun since */
	_Atomic uint64_t
		overflowed_at; /* the start of a lost span that the journal has opened since then, or 0 */
	_Atomic uint64_t scanned_at; /* what a scan has yet to append is no older; TIME_NEVER between scans */

	pthread_mutex_t lock;
	uint64_t lost_since; /* the start of the loss that no rescan has ended yet, or 0 */
	uint64_t losses;     /* atomic */
};

static void journal_span(struct tracker *tracker, enum journal_type type, int cpu, struct time_span span)
{
	struct journal_span record = {{type, sizeof(record), span.from}, .until = span.until, .cpu = cpu};

	live_journal_append(tracker->code.journal, &record, sizeof(record));
}

static void take_records(void *context, struct buffer *records)
{
	struct tracker *tracker = context;

	user_code_notice(tracker->code.user, records, false);
	first_scan_notice(tracker->first_scan, records);
	kernel_code_notice(tracker->code.kernel, records);
	live_journal_append(tracker->code.journal, records->data, records->size);
}

static void take_module_event(void *context, const struct journal_module *event)
{
	kernel_code_notice_module(((struct tracker *)context)->code.kernel, event);
}

static void note_loss(void *context, uint64_t since)
{
	struct tracker *tracker = context;

	first_scan_note_loss(tracker->first_scan);

	LOCKED(&tracker->lock);

	__atomic_add_fetch(&tracker->losses, 1, __ATOMIC_RELAXED);
	/* Another CPU's loss can turn out to have begun before the one that is open. */
	if (tracker->lost_since && since < tracker->lost_since)
		journal_span(tracker, JOURNAL_LOST, -1, (struct time_span){since, tracker->lost_since});
	if (!tracker->lost_since) {
		tracker->lost_since = since;
		journal_span(tracker, JOURNAL_LOST, -1, (struct time_span){since, TIME_NEVER});
	}
	background_job_wake(&tracker->scanner);
}

static void note_drained(void *context, uint64_t time)
{
	struct tracker *tracker = context;
	uint64_t scanned_at = tracker->scanned_at;

	live_journal_settle(tracker->code.journal, MIN(time, scanned_at));
}

static void note_overflow(void *context, uint64_t since, bool afresh)
{
	struct tracker *tracker = context;

	if (afresh)
		tracker->afresh = true;
	tracker->overflowed_at = since;
	background_job_wake(&tracker->scanner);
}

/* Makes the lost span that the journal has opened the one that this rescan can end. */
static void take_over_overflow(struct tracker *tracker)
{
	LOCKED(&tracker->lock);
	uint64_t since = atomic_exchange(&tracker->overflowed_at, 0);

	if (since && tracker->lost_since && tracker->lost_since != since)
		journal_span(tracker, JOURNAL_LOST, -1,
			     (struct time_span){tracker->lost_since, perf_clock_now()});
	if (since)
		tracker->lost_since = since;
}

/* A scan can fill the journal many times over, and only what has settled can be made to fit. */
static bool pace_scan(struct tracker *tracker)
{
	tracker->scanned_at = perf_clock_now();
	sideband_rings_drain(tracker->rings);
	live_journal_await_room(tracker->code.journal);
	return !background_job_stopping(&tracker->scanner);
}

static int scan_process(void *context, int32_t pid)
{
	struct tracker *tracker = context;
	CLEANUP(buffer_done) struct buffer records = {0};
	int r = proc_scan_process(pid, &records);

	if (r < 0 && r != -ESRCH)
		return r;
	if (first_scan_is_behind(tracker->first_scan)) {
		sideband_rings_drain(tracker->rings);
		first_scan_backdate(tracker->first_scan, pid, &records);
	}
	if (r >= 0 && (!tracker->command || proc_descends_from(pid, tracker->command))) {
		user_code_notice(tracker->code.user, &records, true);
		live_journal_append(tracker->code.journal, records.data, records.size);
	}
	return pace_scan(tracker) ? 0 : -ECANCELED;
}

static bool take_memberships(void *context, struct buffer *records)
{
	struct tracker *tracker = context;

	live_journal_append(tracker->code.journal, records->data, records->size);
	live_journal_await_room(tracker->code.journal);
	return !background_job_stopping(&tracker->scanner);
}

/* In this order, because compaction keeps the cgroups only of threads that it knows. */
static int scan_tasks(struct tracker *tracker, bool first)
{
	tracker->scanned_at = perf_clock_now();

	int r = first ? first_scan_run(tracker->first_scan, scan_process, tracker)
		      : proc_for_each(scan_process, tracker);

	tracker->scanned_at = TIME_NEVER;
	if (r >= 0)
		sideband_rings_scan_cgroups(tracker->rings, take_memberships, tracker);
	return r;
}

/* Only a scan during which nothing more was lost ends a loss. */
static void end_loss(struct tracker *tracker, uint64_t losses_before)
{
	LOCKED(&tracker->lock);

	if (!tracker->lost_since || tracker->losses != losses_before || tracker->overflowed_at ||
	    sideband_rings_miss_a_cpu(tracker->rings))
		return;
	journal_span(tracker, JOURNAL_LOST, -1, (struct time_span){tracker->lost_since, perf_clock_now()});
	tracker->lost_since = 0;
}

static void rescan(struct tracker *tracker)
{
	uint64_t losses = __atomic_load_n(&tracker->losses, __ATOMIC_RELAXED), start = perf_clock_now();

	take_over_overflow(tracker);
	kernel_code_rescan(tracker->code.kernel, atomic_exchange(&tracker->afresh, false));

	int r = scan_tasks(tracker, false);

	sideband_rings_drain(tracker->rings);
	if (r >= 0)
		end_loss(tracker, losses);
	else
		background_job_wake(&tracker->scanner);
	background_job_rest(&tracker->scanner,
			    MAX(RESCAN_REST_MIN, RESCAN_REST_FACTOR * (perf_clock_now() - start)));
}

static bool has_open_loss(struct tracker *tracker)
{
	LOCKED(&tracker->lock);

	return tracker->lost_since || tracker->overflowed_at;
}

static void run_scanner(void *context)
{
	struct tracker *tracker = context;

	if (!tracker->first_scan_due) {
		rescan(tracker);
		return;
	}
	tracker->first_scan_error = scan_tasks(tracker, true);
	if (tracker->first_scan_error < 0)
		note_loss(tracker, perf_clock_now());
	tracker->first_scan_due = false;
	if (has_open_loss(tracker))
		background_job_wake(&tracker->scanner);
}

static int scan_machine(struct tracker *tracker, uint64_t wait)
{
	tracker->first_scan_due = true;
	background_job_flush(&tracker->scanner, saturating_add(perf_clock_now(), wait));
	/* They take no time in comparison. The scan repeats this at its end, for threads that it found late.
	 */
	if (tracker->first_scan_due)
		sideband_rings_scan_cgroups(tracker->rings, take_memberships, tracker);
	first_scan_fall_behind(tracker->first_scan);
	return tracker->first_scan_error;
}

static int list_present(void *context, struct buffer *records)
{
	return live_journal_present(context, records);
}

static enum kernel_need kernel_need_of(const struct tracker_settings *settings)
{
	if (!settings->kernel)
		return KERNEL_NEED_NOTHING;
	return settings->kernel_text ? KERNEL_NEED_TEXT : KERNEL_NEED_SYMBOLS;
}

static struct cache_limits cache_limits_of(const struct tracker_settings *settings)
{
	return (struct cache_limits){settings->cache_max, settings->keep_free};
}

static int start_threads(struct tracker *tracker, const struct tracker_settings *settings,
			 const struct kernel_layout *layout)
{
	struct code_sources *code = &tracker->code;
	int r = first_scan_new(&tracker->first_scan);

	if (r >= 0)
		r = user_code_new(code->journal, code->cache, settings->object_max, &code->user);
	if (r >= 0)
		r = kernel_code_new(code->journal, code->cache, layout, &code->kernel);
	return r < 0 ? r : background_job_start(&tracker->scanner, "lb-rescan", run_scanner, tracker);
}

int tracker_new(const struct tracker_settings *settings, struct tracker **result, struct error *error)
{
	CLEANUP(tracker_freep) struct tracker *tracker = calloc(1, sizeof(*tracker));

	if (!tracker)
		return error_set(error, -ENOMEM, "cannot follow tasks and code: %m");
	/* Left to itself, glibc raises this to the largest block freed so far, and then keeps such blocks. */
	mallopt(M_MMAP_THRESHOLD, MIB);
	tracker->command = settings->command;
	tracker->scanned_at = TIME_NEVER;
	pthread_mutex_init(&tracker->lock, NULL);

	struct code_sources *code = &tracker->code;
	struct sideband_sink sink = {take_records, note_loss, take_module_event, tracker, note_drained};
	int r = live_journal_new(settings->journal_size, note_overflow, tracker, &code->journal, error);

	if (r >= 0)
		r = cache_new(settings->cache, cache_limits_of(settings), list_present, code->journal,
			      &code->cache, error);
	if (r < 0)
		return r;

	struct kernel_layout layout = {0};

	kernel_layout_read(&layout);
	r = start_threads(tracker, settings, &layout);
	if (r < 0)
		return error_set(error, r, "cannot start the threads that follow code: %m");
	r = sideband_rings_new(settings->command, settings->sideband_ring, &sink, &tracker->rings, error);
	if (r < 0)
		return r;
	code->rings = tracker->rings;
	kernel_code_start(code->kernel, tracker->rings, kernel_need_of(settings));
	/* All that a command maps comes after its exec, and so through the rings. */
	if (!settings->command) {
		sideband_rings_watch_cgroups(tracker->rings, &layout);
		r = exec_bell_new(tracker->rings, &tracker->exec_bell);
		if (r < 0)
			log_debug("programs that live only for milliseconds may be missed: %s", strerror(-r));
		r = scan_machine(tracker, settings->scan_wait);
	}
	if (r < 0)
		return error_set(error, r, "cannot scan /proc: %m");
	*result = TAKE_PTR(tracker);
	return 0;
}

void tracker_update(struct tracker *tracker, const struct tracker_settings *settings)
{
	cache_set_limits(tracker->code.cache, cache_limits_of(settings));
	user_code_set_limit(tracker->code.user, settings->object_max);
	kernel_code_set_need(tracker->code.kernel, kernel_need_of(settings));
}

uint64_t tracker_reclaim(void *tracker, dev_t device, uint64_t least, uint64_t most)
{
	return cache_reclaim(((struct tracker *)tracker)->code.cache, device, least, most);
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	/* These three drain the rings, and the rings feed all the rest. */
	exec_bell_free(tracker->exec_bell);
	background_job_stop(&tracker->scanner);
	kernel_code_stop(tracker->code.kernel);
	sideband_rings_free(tracker->rings);
	first_scan_free(tracker->first_scan);
	user_code_free(tracker->code.user);
	kernel_code_free(tracker->code.kernel);
	cache_free(tracker->code.cache);
	live_journal_free(tracker->code.journal);
	free(tracker);
}

int tracker_follow_cpus(struct tracker *tracker, const struct cpu_change *change, struct error *error)
{
	return sideband_rings_follow_cpus(tracker->rings, change, error);
}

uint64_t tracker_await_cgroup(struct tracker *tracker, const char *ending)
{
	return sideband_rings_await_cgroup(tracker->rings, ending);
}

uint64_t tracker_cgroup_made_at(struct tracker *tracker)
{
	return sideband_rings_cgroup_made_at(tracker->rings);
}

void tracker_note_pause(struct tracker *tracker, int cpu, struct time_span span)
{
	journal_span(tracker, JOURNAL_PAUSE, cpu, span);
}

json_t *tracker_status(struct tracker *tracker)
{
	/* In this order, so that work that is due shows at one stage or the next. */
	sideband_rings_drain(tracker->rings);

	bool rescanning = tracker->first_scan_due || has_open_loss(tracker);

	return json_pack("{s:b, s:s?, s:b, s:b, s:o, s:o, s:o, s:I, s:I}", "rescanning", rescanning,
			 "modules", sideband_rings_module_source(tracker->rings), "cgroups",
			 sideband_rings_see_cgroups(tracker->rings), "reading_kernel",
			 kernel_code_busy(tracker->code.kernel), "journal",
			 live_journal_status(tracker->code.journal), "cache",
			 cache_status(tracker->code.cache), "copying", user_code_status(tracker->code.user),
			 "losses", (json_int_t)__atomic_load_n(&tracker->losses, __ATOMIC_RELAXED),
			 "lost_records", (json_int_t)sideband_rings_lost(tracker->rings));
}

uint64_t tracker_instance(const struct tracker *tracker)
{
	return live_journal_area(tracker->code.journal)->instance;
}

bool tracker_has_code_in_memory(const struct tracker *tracker)
{
	return cache_uses_memory(tracker->code.cache);
}

void tracker_describe(const struct tracker *tracker, struct recorder_facts *facts)
{
	facts->journal_id = live_journal_map_id(tracker->code.journal);
	sideband_rings_describe(tracker->rings, facts);
}

int tracker_mark_rings(struct tracker *tracker, const struct ring_mark *template)
{
	return sideband_rings_mark(tracker->rings, template);
}

int tracker_collect(struct tracker *tracker, const struct code_request *request, struct manifest *manifest,
		    struct code_set **set, struct error *error)
{
	user_code_hurry(tracker->code.user, true);
	sideband_rings_drain(tracker->rings);
	first_scan_demand(tracker->first_scan, request);

	int r = first_scan_describe(tracker->first_scan, request->window, manifest);

	if (r >= 0)
		r = code_set_collect(&tracker->code, request, manifest, set);

	user_code_hurry(tracker->code.user, false);
	return r < 0 ? error_set(error, r, "cannot collect the snapshot's code: %m") : 0;
}
