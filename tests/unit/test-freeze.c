/* Machines of fake CPUs, some of which do not answer, through the daemon's own snapshot path. */
#include "tests/unit/scratch.h"

#include <fcntl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "common/format/archive/archive.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/triggers/queue.h"

enum { HANG_SECONDS = 120, FILES_MAX = 16 };
#define MEMORY_MAX (96 * MIB)

static struct machine {
	struct source_ops samples, switches;
	struct capture capture;
	struct snapshot_context context;
	struct event_base *base;
	struct trigger_queue *queue;
	struct snapshot_job files[FILES_MAX];
	size_t file_count;

	struct {
		atomic_int freezes, resumes;
		atomic_bool deaf;
		_Atomic pthread_t frozen_by;
	} cpus[CPUS_MAX];
	atomic_int copies, early_copies, writes;
	atomic_bool disk_hangs;
	_Atomic uint8_t traced; /* every byte of the rings */
} machine;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

#define AWAIT(condition)                                                                                     \
	do {                                                                                                 \
		LOCKED(&lock);                                                                               \
		while (!(condition))                                                                         \
			pthread_cond_wait(&changed, &lock);                                                  \
	} while (0)

#define ANNOUNCE(change)                                                                                     \
	do {                                                                                                 \
		LOCKED(&lock);                                                                               \
		change;                                                                                      \
		pthread_cond_broadcast(&changed);                                                            \
	} while (0)

static int fake_probe(struct source *source, struct error *error UNUSED)
{
	source->attr.type = PERF_TYPE_SOFTWARE;
	source->wanted_size = 4 * MIB;
	source->record_max = KIB;
	return 0;
}

static void trace_layout(uint64_t size, uint64_t sizes[STREAM_KINDS])
{
	sizes[STREAM_TRACE] = size;
}

static int fake_open(struct source *source UNUSED, struct source_cpu *cpu UNUSED, uint64_t size UNUSED,
		     struct error *error UNUSED)
{
	return 0;
}

static int fake_freeze(struct source_cpu *cpu)
{
	machine.cpus[cpu->cpu].frozen_by = pthread_self();
	ANNOUNCE(machine.cpus[cpu->cpu].freezes++);
	AWAIT(!machine.cpus[cpu->cpu].deaf);
	return 0;
}

static int fake_resume(struct source_cpu *cpu)
{
	ANNOUNCE(machine.cpus[cpu->cpu].resumes++);
	return 0;
}

static void trace_copy(const struct source *source, struct source_cpu *cpu, bool frozen)
{
	struct ring_copy *copy = &cpu->copies[STREAM_TRACE];
	CLEANUP(freep) uint8_t *ring = malloc(copy->capacity);

	memset(ring, machine.traced, copy->capacity);
	for (int other = 0; frozen && other < 256; other++)
		machine.early_copies += cpu_mask_has(&source->settings.cpus, other) &&
					!machine.cpus[other].deaf &&
					machine.cpus[other].freezes != machine.cpus[cpu->cpu].freezes;
	if (frozen)
		ring_copy_trace(copy, ring, 0);
	else
		ring_copy_unfrozen(copy, ring);
	ANNOUNCE(machine.copies++);
}

static void empty_copy(const struct source *source UNUSED, struct source_cpu *cpu, bool frozen UNUSED)
{
	for (int kind = 0; kind < STREAM_KINDS; kind++)
		cpu->copies[kind].backward = true;
}

static struct source_ops fake_of(struct source_ops ops)
{
	ops.probe = fake_probe;
	ops.open = fake_open;
	ops.copy = empty_copy;
	return ops;
}

static int fake_describe(const struct source *source UNUSED, struct manifest *manifest)
{
	manifest->trace_format = TRACE_INTEL_PT;
	return 0;
}

static const struct source_ops trace_source = {
	.name = "test",
	.smallest_ring = 16 * KIB,
	.probe = fake_probe,
	.layout = trace_layout,
	.open = fake_open,
	.close = source_close_ring,
	.freeze = fake_freeze,
	.resume = fake_resume,
	.copy = trace_copy,
	.describe = fake_describe,
};

/* The writer is held up here as it would be by its disk. */
static void on_saved(void *argument UNUSED, const struct snapshot_job *job UNUSED)
{
	ANNOUNCE(machine.writes++);
	AWAIT(!machine.disk_hangs);
}

static void on_finished(void *argument UNUSED, const struct snapshot_job *job)
{
	assert_string_equal(job->status < 0 ? job->error.text : "", "");
	assert_in_range(machine.file_count, 0, FILES_MAX - 1);
	machine.files[machine.file_count++] = *job;
}

static void boot(int first_cpu, int count, uint64_t answer_timeout)
{
	struct capture_request request = {
		.sources = {&trace_source, &machine.samples, &machine.switches},
		.settings = {.user = true, .sample_frequency = 99},
		.ring_size = 4 * MIB,
		.memory_max = count > 8 ? MEMORY_MAX : 4 * MIB,
		.memory_taken = 2 * MIB,
		.answer_timeout = answer_timeout,
	};
	const struct tracker_settings settings = {.cache = "cache",
						  .cache_max = GIB,
						  .object_max = GIB,
						  .journal_size = MIB,
						  .sideband_ring = 16 * KIB,
						  .command = getppid()};
	struct error error;

	SKIP_IF_EMULATED("qemu-user has no perf_event_open");
	memset(&machine, 0, sizeof(machine));
	machine.samples = fake_of(sampling_source);
	machine.switches = fake_of(switches_source);
	machine.context = (struct snapshot_context){&machine.capture, .code_wait = 10 * NSEC_PER_SEC,
						    .journal_size = MIB};
	machine.traced = 1;
	for (int i = 0; i < count; i++)
		cpu_mask_add(&request.settings.cpus, first_cpu + i);

	int r = tracker_new(&settings, &machine.context.tracker, &error);

	if (r == -EACCES || r == -EPERM) {
		print_message("%s\n", error.text);
		skip();
	}
	assert_int_equal(r, 0);
	assert_int_equal(
		store_open("store", STORE_OWNED, &(struct store_limits){0}, &machine.context.store, &error),
		0);
	assert_int_equal(capture_configure(&machine.capture, &request, &error), 0);
	machine.base = event_base_new();
	assert_int_equal(trigger_queue_new(machine.base, &machine.context,
					   &(struct queue_handlers){on_saved, on_finished, NULL},
					   &machine.queue),
			 0);
	trigger_queue_release(machine.queue);
}

static void finish_snapshots(void)
{
	ANNOUNCE(machine.disk_hangs = false);
	while (!trigger_queue_is_empty(machine.queue))
		event_base_loop(machine.base, EVLOOP_ONCE);
}

/* Afterwards, all calls that were due have been made. */
static void shut_down(void)
{
	finish_snapshots();
	trigger_queue_free(machine.queue);
	event_base_free(machine.base);
	while (machine.capture.freezer)
		capture_done(&machine.capture);
	tracker_free(machine.context.tracker);
	store_free(machine.context.store);
}

/* An automatic trigger's reason starts with "auto". */
static void fire(const char *reason)
{
	struct trigger trigger = {.kind = "test"};

	snprintf(trigger.reason, sizeof(trigger.reason), "%s", reason);
	if (startswith(reason, "auto"))
		snprintf(trigger.name, sizeof(trigger.name), "%s", reason);
	assert_int_equal(trigger_queue_submit(machine.queue, &trigger, 0, NULL), 0);
}

/* Waits for the round, which must begin. All that the rings get from then on is another byte. */
static void fire_and_await_copies(const char *reason)
{
	int copies = machine.copies + (int)capture_cpu_count(&machine.capture);

	fire(reason);
	AWAIT(machine.copies == copies);
	machine.traced++;
}

/* Leaves memory for so many more snapshots. */
static void hang_the_disk(const char *reason, uint64_t spares)
{
	machine.context.spare_memory =
		spares * capture_copy_size(&machine.capture) + saturating_sub(spares, 1) * MIB;
	machine.disk_hangs = true;
	fire_and_await_copies(reason);
	AWAIT(machine.writes == 1);
}

static struct buffer read_member(const char *reason, const char *member)
{
	const struct snapshot_job *job = machine.files;
	CLEANUP(archive_freep) struct archive *archive = NULL;
	CLEANUP(blob_freep) struct blob *blob = NULL;
	struct buffer bytes = {0};

	while (!streq(job->trigger.reason, reason))
		assert_true(++job < machine.files + machine.file_count);

	CLEANUP(closep) int fd = open(job->file.path, O_RDONLY | O_CLOEXEC);

	assert_int_equal(archive_open(fd, &archive, NULL), 0);
	assert_int_equal(archive_member(archive, member, &blob), 0);
	assert_int_equal(blob_load(blob, 0, blob->size), 0);
	assert_int_equal(buffer_append(&bytes, blob->data, blob->size), 0);
	return bytes;
}

static void read_manifest(const char *reason, struct manifest *manifest)
{
	CLEANUP(buffer_done) struct buffer text = read_member(reason, MANIFEST_MEMBER);

	assert_int_equal(manifest_parse((const char *)text.data, text.size, manifest, NULL), 0);
}

/* why_late is part of the warning, or NULL if it must have none. */
static void assert_file(const char *reason, uint8_t traced, const char *why_late)
{
	CLEANUP(buffer_done) struct buffer trace = read_member(reason, "cpu0/trace");
	CLEANUP(manifest_done) struct manifest manifest = {0};
	const char *lateness = NULL;

	assert_int_equal(trace.data[0], traced);
	assert_memory_equal(trace.data, trace.data + 1, trace.size - 1);
	read_manifest(reason, &manifest);
	for (size_t i = 0; i < manifest.warning_count; i++)
		lateness = lateness ?: strstr(manifest.warnings[i], " late: ");
	/* The test goes on as soon as the trace is copied, which is before the round's end. */
	if (lateness && strstr(lateness, "being copied"))
		lateness = NULL;
	assert_true(why_late ? lateness && strstr(lateness, why_late) : !lateness);
}

static void assert_peak_memory(void)
{
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	assert_in_range((uint64_t)usage.ru_maxrss * KIB, 1, MEMORY_MAX);
#endif
}

TEST(a_cpu_that_never_answers_holds_up_nothing)
{
	enum { CPUS = 256, DEAF = 41 };
	const struct trigger second = {.kind = "request", .reason = "second"};

	boot(0, CPUS, NSEC_PER_SEC);
	assert_in_range(machine.capture.memory, MEMORY_MAX / 2, MEMORY_MAX);
	machine.cpus[DEAF].deaf = true;
	/* The first starts at once; the others come after its freeze, and share a second file. */
	fire("first");
	for (int i = 0; i < QUEUE_WAITERS_MAX; i++)
		assert_int_equal(trigger_queue_submit(machine.queue, &second, 0, &machine), 0);
	assert_int_equal(trigger_queue_submit(machine.queue, &second, 0, &machine), -EBUSY);
	finish_snapshots();
	assert_int_equal(machine.file_count, 2);
	assert_int_equal(machine.files[1].waiter_count, QUEUE_WAITERS_MAX);

	for (size_t file = 0; file < machine.file_count; file++) {
		CLEANUP(manifest_done) struct manifest manifest = {0};

		read_manifest(machine.files[file].trigger.reason, &manifest);
		assert_int_equal(manifest.cpu_count, CPUS);
		for (const struct cpu_info *cpu = manifest.cpus; cpu < manifest.cpus + CPUS; cpu++) {
			assert_int_equal(cpu->unfrozen, cpu->cpu == DEAF);
			assert_true(cpu->streams[STREAM_TRACE].size >= trace_source.smallest_ring);
			assert_true(cpu->unfrozen || cpu->frozen_at >= manifest.trigger.time);
		}
	}
	assert_peak_memory();
	assert_int_equal(machine.early_copies, 0);
	for (int cpu = 0; cpu < CPUS; cpu++) {
		assert_int_equal(machine.cpus[cpu].freezes, cpu == DEAF ? 1 : 2);
		assert_int_equal(machine.cpus[cpu].resumes, cpu == DEAF ? 0 : 2);
	}
	assert_int_equal(freezer_cpu_state(machine.capture.freezer, DEAF), CPU_UNRESPONSIVE);
	assert_int_equal(freezer_destroy(machine.capture.freezer), -EBUSY);

	ANNOUNCE(machine.cpus[DEAF].deaf = false);
	shut_down();
	assert_int_equal(machine.cpus[DEAF].resumes, 1);
}

static void *take_signal(void *reason)
{
	struct trigger trigger = {.kind = "signal"};

	snprintf(trigger.reason, sizeof(trigger.reason), "%s", (const char *)reason);
	trigger_queue_submit_and_freeze(machine.queue, &trigger, 0);
	return NULL;
}

static pthread_t signal_on(int cpu, const char *reason)
{
	struct cpu_mask cpus = {0};
	pthread_attr_t attr;
	pthread_t thread;

	cpu_mask_add(&cpus, cpu);
	pthread_attr_init(&attr);
	pthread_attr_setaffinity_np(&attr, sizeof(cpus), (cpu_set_t *)&cpus);
	assert_int_equal(pthread_create(&thread, &attr, take_signal, (void *)reason), 0);
	pthread_attr_destroy(&attr);
	return thread;
}

TEST(a_signals_thread_stops_two_cpus_alone_and_may_get_stuck_at_the_second)
{
	int own = sched_getcpu(), other = own + 1;
	CLEANUP(manifest_done) struct manifest manifest = {0};

	boot(own, 2, 300 * NSEC_PER_MSEC);
	/* All workers have been to sleep after this. */
	fire("before");
	finish_snapshots();
	machine.cpus[other].deaf = true;

	pthread_t stuck = signal_on(own, "stuck");

	AWAIT(machine.cpus[other].freezes == 2);
	assert_int_equal(machine.cpus[own].freezes, 2);
	assert_true(pthread_equal(machine.cpus[own].frozen_by, stuck));
	assert_true(pthread_equal(machine.cpus[other].frozen_by, stuck));
	finish_snapshots();
	read_manifest("stuck", &manifest);
	assert_true(!manifest.cpus[0].unfrozen && manifest.cpus[1].unfrozen);

	pthread_join(signal_on(own, "next"), NULL);
	finish_snapshots();
	assert_int_equal(machine.file_count, 3);

	ANNOUNCE(machine.cpus[other].deaf = false);
	pthread_join(stuck, NULL);
	AWAIT(machine.cpus[other].resumes == 2);
	shut_down();
}

TEST(a_stop_without_a_snapshot_is_restarted_once_and_journalled)
{
	CLEANUP(history_freep) struct history *history = NULL;
	size_t count;

	boot(0, 2, 10 * NSEC_PER_SEC);

	uint64_t stopped_at = perf_clock_now();

	trigger_queue_restart_trace(machine.queue, 1, stopped_at);
	AWAIT(machine.cpus[1].resumes == 1);
	trigger_queue_restart_trace(machine.queue, 1, stopped_at);
	trigger_queue_restart_trace(machine.queue, 2, perf_clock_now());
	fire("after");
	shut_down();
	assert_int_equal(machine.cpus[0].freezes, 1);
	assert_int_equal(machine.cpus[1].freezes, 2);
	assert_int_equal(machine.cpus[1].resumes, 2);

	CLEANUP(buffer_done) struct buffer journal = read_member("after", JOURNAL_MEMBER);

	assert_int_equal(history_new(journal.data, journal.size, &history), 0);

	const struct time_span *pauses = history_pauses(history, 1, &count);

	assert_int_equal(count, 2);
	assert_int_equal(pauses[0].from, stopped_at);
	assert_in_range(pauses[0].until, stopped_at, pauses[1].from);
}

TEST(a_restart_outlasts_a_hold_and_waits_for_no_write_and_no_other_cpu)
{
	boot(0, 3, 60 * NSEC_PER_SEC);
	assert_true(trigger_queue_hold(machine.queue));
	trigger_queue_restart_trace(machine.queue, 0, perf_clock_now());
	assert_int_equal(machine.cpus[0].freezes, 0);
	trigger_queue_release(machine.queue);
	AWAIT(machine.cpus[0].resumes == 1);

	hang_the_disk("written", 0);
	fire("waiting");
	machine.cpus[1].deaf = true;
	trigger_queue_restart_trace(machine.queue, 1, perf_clock_now());
	AWAIT(machine.cpus[1].freezes == 2);
	trigger_queue_restart_trace(machine.queue, 2, perf_clock_now());
	AWAIT(machine.cpus[2].resumes == 2);

	/* The next round does not wait for that restart either, and takes its call over. */
	ANNOUNCE(machine.disk_hangs = false);
	AWAIT(machine.cpus[0].freezes == 3 && machine.cpus[2].freezes == 3);
	ANNOUNCE(machine.cpus[1].deaf = false);
	shut_down();
	assert_int_equal(machine.cpus[1].freezes, 2);
	assert_int_equal(machine.cpus[1].resumes, 2);
}

TEST(no_stop_is_left_standing_whenever_it_comes_in_a_round)
{
	boot(0, 4, 60 * NSEC_PER_SEC);
	machine.context.spare_memory = GIB;
	for (int i = 0; i < 2000; i++) {
		int cpu = i % 4, resumes = machine.cpus[cpu].resumes;

		if (i % 200 == 0)
			fire("auto");
		trigger_queue_restart_trace(machine.queue, cpu, perf_clock_now());
		AWAIT(machine.cpus[cpu].resumes > resumes);
	}
	shut_down();
	for (int cpu = 0; cpu < 4; cpu++)
		assert_int_equal(machine.cpus[cpu].resumes, machine.cpus[cpu].freezes);
}

TEST(a_ring_stays_stopped_for_an_automatic_trigger_that_waits)
{
	boot(0, 2, 10 * NSEC_PER_SEC);
	hang_the_disk("written", 0);
	fire("auto");
	trigger_queue_restart_trace(machine.queue, 1, perf_clock_now());
	shut_down();
	assert_int_equal(machine.cpus[1].freezes, 2);
	assert_int_equal(machine.cpus[1].resumes, 2);
}

TEST(a_cpu_that_has_stopped_itself_is_waited_for_longer)
{
	enum { OOPSING = 1, DEAF = 2 };
	const struct trigger oops = {.kind = "test", .reason = "oops"};
	CLEANUP(manifest_done) struct manifest manifest = {0};

	boot(0, 6, 500 * NSEC_PER_MSEC);
	machine.cpus[OOPSING].deaf = machine.cpus[DEAF].deaf = true;
	assert_int_equal(trigger_queue_submit(machine.queue, &oops, 0, &machine), 0);
	AWAIT(machine.cpus[OOPSING].freezes == 1);
	trigger_queue_note_stop(machine.queue, OOPSING, perf_clock_now());
	while (freezer_cpu_state(machine.capture.freezer, DEAF) != CPU_UNRESPONSIVE)
		usleep(10000);
	assert_int_equal(machine.cpus[0].freezes, 1);
	assert_int_equal(machine.cpus[0].resumes, 0);
	ANNOUNCE(machine.cpus[OOPSING].deaf = false);
	finish_snapshots();
	read_manifest("oops", &manifest);
	assert_true(!manifest.cpus[OOPSING].unfrozen && manifest.cpus[DEAF].unfrozen);
	ANNOUNCE(machine.cpus[DEAF].deaf = false);
	shut_down();
}

TEST(the_first_of_a_cascade_keep_their_moments_behind_a_hung_disk)
{
	boot(0, 2, 10 * NSEC_PER_SEC);
	hang_the_disk("auto-1", 2);
	fire_and_await_copies("auto-2");
	fire_and_await_copies("auto-3");
	fire("auto-4");
	machine.traced = 9;
	shut_down();
	assert_file("auto-1", 1, NULL);
	assert_file("auto-2", 2, NULL);
	assert_file("auto-3", 3, NULL);
	assert_file("auto-4", 9, "MemoryMax");
}

TEST(requests_leave_room_for_an_automatic_trigger)
{
	boot(0, 2, 10 * NSEC_PER_SEC);
	hang_the_disk("first", 2);
	fire_and_await_copies("second");
	fire("third");
	fire_and_await_copies("auto");
	shut_down();
	assert_file("second", 2, NULL);
	assert_file("auto", 3, NULL);
	assert_file("third", 4, "MemoryMax");
}

TEST(an_automatic_trigger_that_must_wait_goes_ahead_of_requests)
{
	boot(0, 2, 10 * NSEC_PER_SEC);
	hang_the_disk("first", 0);
	fire("second");
	fire("auto");
	shut_down();
	assert_string_equal(machine.files[1].trigger.reason, "auto");
}

TEST(a_hold_that_waits_for_a_hung_disk_delays_no_freeze_and_is_not_starved)
{
	boot(0, 2, 10 * NSEC_PER_SEC);
	hang_the_disk("first", 8);
	assert_false(trigger_queue_hold(machine.queue));
	fire_and_await_copies("second");
	fire_and_await_copies("auto");
	fire("third");
	ANNOUNCE(machine.disk_hangs = false);
	while (!trigger_queue_hold(machine.queue))
		event_base_loop(machine.base, EVLOOP_ONCE);
	assert_int_equal(machine.writes, 3);
	trigger_queue_release(machine.queue);
	shut_down();
	assert_file("auto", 3, NULL);
	assert_file("third", 4, "earlier requests");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(a_cpu_that_never_answers_holds_up_nothing),
		SCRATCH_TEST(a_signals_thread_stops_two_cpus_alone_and_may_get_stuck_at_the_second),
		SCRATCH_TEST(a_stop_without_a_snapshot_is_restarted_once_and_journalled),
		SCRATCH_TEST(a_restart_outlasts_a_hold_and_waits_for_no_write_and_no_other_cpu),
		SCRATCH_TEST(no_stop_is_left_standing_whenever_it_comes_in_a_round),
		SCRATCH_TEST(a_ring_stays_stopped_for_an_automatic_trigger_that_waits),
		SCRATCH_TEST(a_cpu_that_has_stopped_itself_is_waited_for_longer),
		SCRATCH_TEST(the_first_of_a_cascade_keep_their_moments_behind_a_hung_disk),
		SCRATCH_TEST(requests_leave_room_for_an_automatic_trigger),
		SCRATCH_TEST(an_automatic_trigger_that_must_wait_goes_ahead_of_requests),
		SCRATCH_TEST(a_hold_that_waits_for_a_hung_disk_delays_no_freeze_and_is_not_starved),
	};

	tracker_run_helper_if_asked(argc, argv);
	alarm(HANG_SECONDS);
	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
