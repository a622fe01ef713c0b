/* What samples of cycles stand for, in each view and export. One CPU is always busy, and one a tenth of the
 * time. */
#include "tests/unit/journal-builder.h"
#include "tests/unit/run-command.h"
#include "tests/unit/scratch.h"

#include "common/format/archive/archive.h"
#include "lib/model/perf-records.h"

enum { HOG = 7, TENTH = 8, CODE = 0x4000, FREQUENCY = 100, SLOTS = 200 };

#define START (100 * NSEC_PER_SEC)
#define SLOT (NSEC_PER_SEC / FREQUENCY)
#define END (START + SLOTS * SLOT)
#define CYCLES_PER_NS 3

struct scene {
	bool fixed_period;
	bool no_switches;
	bool guests;      /* the hog is in one for nine tenths of its time */
	size_t hog_slots; /* that its ring still holds, if not all */
};

static void add_sample(struct buffer *out, int cpu, int32_t tid, uint64_t time, uint64_t ran)
{
	const uint64_t chain[] = {PERF_CONTEXT_USER, CODE};

	record_sample(&(struct record_writer){.out = out}, 0, cpu,
		      &(struct perf_sample){.origin = {.pid = tid, .tid = tid, .time = time},
					    .misc = PERF_RECORD_MISC_USER,
					    .ip = chain[1],
					    .period = ran * CYCLES_PER_NS,
					    .chain = chain,
					    .chain_count = 2});
}

static void add_run(struct buffer *out, int cpu, int32_t tid, uint64_t from, uint64_t until)
{
	struct record_writer writer = {.out = out};
	const struct task_id idle = {0}, task = {tid, tid};

	record_switch(&writer, cpu, idle, &(struct task_switch){from, from, task});
	record_switch(&writer, cpu, task, &(struct task_switch){until, until, idle});
}

/* In frequency mode the kernel gives both CPUs as many samples, and those of the idler one a shorter period.
 */
static void play(const struct scene *scene, struct buffer samples[2], struct buffer switches[2])
{
	add_run(&switches[0], 0, HOG, START, END);
	for (size_t slot = 0; slot < SLOTS; slot++) {
		uint64_t time = START + slot * SLOT;

		add_run(&switches[1], 1, TENTH, time, time + SLOT / 10);
		if ((!scene->hog_slots || slot >= SLOTS - scene->hog_slots) &&
		    (!scene->guests || slot % 10 == 9))
			add_sample(&samples[0], 0, HOG, time + 1000, SLOT);
		if (!scene->fixed_period || slot % 10 == 9)
			add_sample(&samples[1], 1, TENTH, time + 1000,
				   scene->fixed_period ? SLOT : SLOT / 10);
	}
}

static void add_member(struct archive_writer *writer, int cpu, enum stream_kind kind, struct buffer *records)
{
	assert_int_equal(
		archive_add(writer, stream_member((char[32]){0}, cpu, kind), records->data, records->size),
		0);
}

static void write_snapshot(struct scene scene)
{
	CLEANUP(closep) int fd = open("in.lbk", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	CLEANUP(archive_writer_freep) struct archive_writer *writer = NULL;
	CLEANUP(buffer_done) struct buffer journal = {0};
	struct buffer samples[2] = {0}, switches[2] = {0};
	struct cpu_info cpus[2] = {{.cpu = 0}, {.cpu = 1}};
	struct manifest manifest = {
		.host = "db1",
		.architecture = "x86_64",
		.kernel_start = 1ULL << 63,
		.trigger = {"signal", "signal", "SIGUSR2", END, 86400 * NSEC_PER_SEC},
		.recorder = {.source = "sampling",
			     .sampler = "cycles",
			     .sample_frequency = FREQUENCY,
			     .fixed_period = scene.fixed_period,
			     .guests_left_out = scene.guests,
			     .kernel = true,
			     .user = true},
		.layouts[STREAM_SAMPLES] = {.sample_type = RECORD_SAMPLE_FIELDS, .sample_id_all = true},
		.layouts[STREAM_SWITCHES] = {.sample_type = RECORD_TRAILER_FIELDS, .sample_id_all = true},
		.cpus = cpus,
		.cpu_count = 2,
	};

	play(&scene, samples, switches);
	for (int i = 0; i < 2; i++) {
		cpus[i].streams[STREAM_SAMPLES] = (struct stream_info){
			.present = true, .wrapped = !i && scene.hog_slots, .size = samples[i].size};
		if (!scene.no_switches)
			cpus[i].streams[STREAM_SWITCHES] = (struct stream_info){
				.present = true, .wrapped = false, .size = switches[i].size};
	}
	add_horizon(&journal, 10);
	add_task(&journal, JOURNAL_PROCESS, 10, HOG, HOG, "hog");
	add_task(&journal, JOURNAL_PROCESS, 10, TENTH, TENTH, "tenth");
	add_map(&journal, 10, HOG, MAP_KIND_FILE, CODE, 4096, "/bin/hog");
	add_map(&journal, 10, TENTH, MAP_KIND_FILE, CODE, 4096, "/bin/tenth");

	json_auto_t *json = manifest_to_json(&manifest);
	CLEANUP(freep) char *text = json_dumps(json, 0);

	assert_int_equal(archive_writer_new(fd, 0, &writer), 0);
	assert_int_equal(archive_add(writer, MANIFEST_MEMBER, text, strlen(text)), 0);
	assert_int_equal(archive_add(writer, JOURNAL_MEMBER, journal.data, journal.size), 0);
	for (int i = 0; i < 2; i++) {
		add_member(writer, i, STREAM_SAMPLES, &samples[i]);
		if (!scene.no_switches)
			add_member(writer, i, STREAM_SWITCHES, &switches[i]);
		buffer_done(&samples[i]);
		buffer_done(&switches[i]);
	}
	assert_int_equal(archive_finish(writer), 0);
}

#define FOLDED(...) RUN("export", "--format=folded", "-o-", __VA_ARGS__)
#define BOTH_IN_NANOSECONDS "hog;[hog] 2000000000\ntenth;[tenth] 200000000\n"

TEST(every_view_weighs_a_sample_by_its_period)
{
	write_snapshot((struct scene){0});
	assert_has(RUN("show", "in.lbk"), " 90.9%  hog  [hog]\n  9.1%  tenth  [tenth]\n");
	assert_has(RUN("tree", "in.lbk"), "~200 ms   9.1%       200  [tenth]\n");
	assert_has(RUN("calls", "in.lbk"), "~200 ms   9.1%");
	assert_has(RUN("calls", "in.lbk", "[tenth]"), "200 samples  total ~200 ms (9.1%)");
	assert_has(RUN("calls", "--json", "in.lbk", "[tenth]"), "\"estimate\": 200000000");
	assert_has(RUN("export", "--format=svg", "-o-", "in.lbk"), "tenth: 200 samples, 9.1%");
	assert_string_equal(FOLDED("in.lbk"), BOTH_IN_NANOSECONDS);
}

TEST(a_fixed_period_gives_the_same_times)
{
	write_snapshot((struct scene){.fixed_period = true});
	assert_string_equal(FOLDED("in.lbk"), BOTH_IN_NANOSECONDS);
}

TEST(a_trim_and_a_perf_export_keep_the_weights)
{
	write_snapshot((struct scene){0});
	RUN("trim", "--comm=tenth", "-o", "trimmed.lbk", "in.lbk");
	assert_string_equal(FOLDED("trimmed.lbk"), "tenth;[tenth] 200000000\n");
	RUN("export", "--format=perf", "-o", "perf", "in.lbk");
	assert_string_equal(FOLDED("perf"), BOTH_IN_NANOSECONDS);
}

TEST(without_switches_cycles_have_shares_and_no_time)
{
	write_snapshot((struct scene){.no_switches = true});
	assert_has(RUN("tree", "in.lbk"), "shares of cycles, whose time is not known");
	assert_has(RUN("tree", "in.lbk"), "?   9.1%       200  [tenth]\n");
	assert_string_equal(FOLDED("in.lbk"), "hog;[hog] 6000000000\ntenth;[tenth] 600000000\n");
}

TEST(time_in_a_guest_is_not_put_down_to_the_host)
{
	write_snapshot((struct scene){.fixed_period = true, .guests = true});
	assert_string_equal(FOLDED("in.lbk"), "hog;[hog] 200000000\ntenth;[tenth] 200000000\n");
	assert_has(RUN("calls", "in.lbk", "[hog]"), "total >=200 ms");
	assert_has(RUN("calls", "--json", "in.lbk"), "\"lower_bounds\": true");
	RUN("export", "--format=perf", "-o", "perf", "in.lbk");
	assert_has(RUN("tree", "perf"), "shares of cycles, whose time is not known");
}

TEST(a_ring_that_reaches_further_back_does_not_make_its_tasks_busier)
{
	write_snapshot((struct scene){.fixed_period = true, .hog_slots = SLOTS / 2});
	assert_string_equal(FOLDED("in.lbk"), "hog;[hog] 1000000000\ntenth;[tenth] 100000000\n");
	assert_has(RUN("show", "in.lbk"), "of 110 busy samples, the last 1 s:");
	assert_string_equal(FOLDED("--comm=tenth", "in.lbk"), "tenth;[tenth] 200000000\n");
	assert_has(RUN("calls", "--last=2s", "in.lbk"), "from 120 busy samples, the last 1.91 s:");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(every_view_weighs_a_sample_by_its_period),
		SCRATCH_TEST(a_fixed_period_gives_the_same_times),
		SCRATCH_TEST(a_trim_and_a_perf_export_keep_the_weights),
		SCRATCH_TEST(without_switches_cycles_have_shares_and_no_time),
		SCRATCH_TEST(time_in_a_guest_is_not_put_down_to_the_host),
		SCRATCH_TEST(a_ring_that_reaches_further_back_does_not_make_its_tasks_busier),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
