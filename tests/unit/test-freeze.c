/* A machine of 256 CPUs, one of which never answers, through the daemon's own snapshot path. */
#include "tests/unit/test.h"

#include <fcntl.h>
#include <ftw.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "common/format/archive/archive.h"
#include "daemon/sys/clock.h"
#include "daemon/triggers/queue.h"

enum { CPUS = 256, DEAF_CPU = 41, HANG_SECONDS = 120 };
#define MEMORY_MAX (96 * MIB)

static atomic_int freezes[CPUS], resumes[CPUS], early_copies;
static sem_t wake_deaf, deaf_resumed;
static uint8_t ring_bytes[MIB];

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

static int fake_open(struct source *source UNUSED, struct source_cpu *cpu UNUSED, uint64_t size,
		     struct error *error UNUSED)
{
	assert_true(size <= sizeof(ring_bytes));
	return 0;
}

static int fake_freeze(struct source_cpu *cpu)
{
	freezes[cpu->cpu]++;
	return cpu->cpu == DEAF_CPU ? sem_wait(&wake_deaf) : 0;
}

static int fake_resume(struct source_cpu *cpu)
{
	resumes[cpu->cpu]++;
	return cpu->cpu == DEAF_CPU ? sem_post(&deaf_resumed) : 0;
}

static void trace_copy(const struct source *source UNUSED, struct source_cpu *cpu, bool frozen)
{
	if (!frozen) {
		ring_copy_unfrozen(&cpu->copies[STREAM_TRACE], ring_bytes);
		return;
	}
	for (int other = 0; other < CPUS; other++)
		early_copies += other != DEAF_CPU && freezes[other] != freezes[cpu->cpu];
	ring_copy_trace(&cpu->copies[STREAM_TRACE], ring_bytes, 0);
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

static void check_file(void *argument, const struct snapshot_job *job)
{
	CLEANUP(closep) int fd = open(job->file.path, O_RDONLY | O_CLOEXEC);
	CLEANUP(archive_freep) struct archive *archive = NULL;
	CLEANUP(blob_freep) struct blob *text = NULL;
	CLEANUP(manifest_done) struct manifest manifest = {0};

	assert_string_equal(job->status < 0 ? job->error.text : "", "");
	assert_int_equal(archive_open(fd, &archive, NULL), 0);
	assert_int_equal(archive_member(archive, MANIFEST_MEMBER, &text), 0);
	assert_int_equal(blob_load(text, 0, text->size), 0);
	assert_int_equal(manifest_parse((const char *)text->data, text->size, &manifest, NULL), 0);
	assert_int_equal(manifest.cpu_count, CPUS);
	for (int cpu = 0; cpu < CPUS; cpu++) {
		assert_int_equal(manifest.cpus[cpu].unfrozen, cpu == DEAF_CPU);
		assert_true(manifest.cpus[cpu].streams[STREAM_TRACE].size >= trace_source.smallest_ring);
		assert_true(cpu == DEAF_CPU || manifest.cpus[cpu].frozen_at >= manifest.trigger.time);
	}
	*(size_t *)argument += job->waiter_count;
}

static void leave_alone(void *argument UNUSED, const struct snapshot_job *job UNUSED)
{
}

static void take_snapshots(const struct snapshot_context *context)
{
	struct event_base *base = event_base_new();
	struct trigger trigger = {.kind = "request", .reason = "test"};
	struct trigger_queue *queue;
	size_t answered = 0;
	const struct queue_handlers handlers = {leave_alone, check_file, &answered};

	assert_int_equal(trigger_queue_new(base, context, &handlers, &queue), 0);
	trigger_queue_release(queue);
	/* The first starts at once; the others come after its freeze, and share a second file. */
	assert_int_equal(trigger_queue_submit(queue, &trigger, 0, &answered), 0);
	trigger_queue_hold(queue);
	for (int i = 0; i < QUEUE_WAITERS_MAX; i++)
		assert_int_equal(trigger_queue_submit(queue, &trigger, 0, &answered), 0);
	assert_int_equal(trigger_queue_submit(queue, &trigger, 0, &answered), -EBUSY);
	trigger_queue_release(queue);
	while (!trigger_queue_is_empty(queue))
		event_base_loop(base, EVLOOP_ONCE);
	assert_int_equal(answered, 1 + QUEUE_WAITERS_MAX);
	trigger_queue_free(queue);
	event_base_free(base);
}

static int remove_entry(const char *path, const struct stat *st UNUSED, int type UNUSED,
			struct FTW *walk UNUSED)
{
	return remove(path);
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
	struct source_ops samples = fake_of(sampling_source), switches = fake_of(switches_source);
	struct capture_request request = {
		.sources = {&trace_source, &samples, &switches},
		.settings = {.user = true, .sample_frequency = 99},
		.ring_size = 4 * MIB,
		.memory_max = MEMORY_MAX,
		.memory_taken = 2 * MIB,
		.answer_timeout = 2 * NSEC_PER_SEC,
	};
	char folder[] = "/tmp/lookback-test-XXXXXX", cache[64];
	struct tracker_settings settings = {.cache = cache,
					    .cache_max = GIB,
					    .object_max = GIB,
					    .journal_size = MIB,
					    .sideband_ring = 16 * KIB,
					    .command = getppid()};
	struct capture capture = {0};
	struct snapshot_context context = {.capture = &capture, .code_wait = 10 * NSEC_PER_SEC};
	struct error error;
	int r;

	SKIP_IF_EMULATED("qemu-user has no perf_event_open");
	memset(ring_bytes, 0xa5, sizeof(ring_bytes));
	for (int cpu = 0; cpu < CPUS; cpu++)
		cpu_mask_add(&request.settings.cpus, cpu);
	assert_non_null(mkdtemp(folder));
	snprintf(cache, sizeof(cache), "%s/cache", folder);
	r = tracker_new(&settings, &context.tracker, &error);
	if (r == -EACCES || r == -EPERM) {
		print_message("%s\n", error.text);
		nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
		skip();
	}
	assert_int_equal(r, 0);
	assert_int_equal(store_open(folder, STORE_OWNED, &(struct store_limits){0}, &context.store, &error),
			 0);
	assert_int_equal(capture_configure(&capture, &request, &error), 0);
	assert_in_range(capture.memory, MEMORY_MAX / 2, MEMORY_MAX);

	take_snapshots(&context);
	assert_peak_memory();
	assert_int_equal(early_copies, 0);
	for (int cpu = 0; cpu < CPUS; cpu++) {
		assert_int_equal(freezes[cpu], cpu == DEAF_CPU ? 1 : 2);
		assert_int_equal(resumes[cpu], cpu == DEAF_CPU ? 0 : 2);
	}
	assert_int_equal(freezer_cpu_state(capture.freezer, DEAF_CPU), CPU_UNRESPONSIVE);
	capture_done(&capture);

	/* When it does answer, its trace is started again. */
	sem_post(&wake_deaf);
	sem_wait(&deaf_resumed);
	while (capture.freezer)
		capture_done(&capture);
	tracker_free(context.tracker);
	store_free(context.store);
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(a_cpu_that_never_answers_holds_up_nothing)};

	tracker_run_helper_if_asked(argc, argv);
	alarm(HANG_SECONDS);
	sem_init(&wake_deaf, 0, 0);
	sem_init(&deaf_resumed, 0, 0);
	perf_clock_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
