/* A snapshot that comes before the event loop has heard of a new cgroup, a new CPU or a suspend. */
#include "tests/unit/scratch.h"

#include <sched.h>
#include <sys/stat.h>

#include "daemon/snapshot/unnoticed.h"
#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/clock.h"

#define RECORDS (KNOWLEDGE_BIT(KNOWLEDGE_SAMPLES) | KNOWLEDGE_BIT(KNOWLEDGE_SWITCHES))

enum { OPENED = 100, SWITCHED = 500, MADE = 700 };

static struct {
	struct perf_event_header header;
	uint64_t time;
} record = {{PERF_RECORD_SWITCH, 0, sizeof(record)}, SWITCHED};

static struct source_cpu cpus[2];
static struct freeze_result results[2];
static struct ring_set samples, switches;
static struct capture capture = {.sets = {[ROLE_SAMPLES] = &samples, [ROLE_SWITCHES] = &switches}};

/* Only the second CPU has run a task. A folder stands for the cgroup. */
static void open_rings(const char *cgroup)
{
	uint64_t id = 0;
	CLEANUP(closep) int fd UNUSED = cgroup_path_open(cgroup, &id);

	perf_clock_init();
	cpus[0] = (struct source_cpu){.cpu = 0, .opened_at = OPENED};
	cpus[1] = (struct source_cpu){.cpu = 3, .opened_at = OPENED};
	results[1].copies[STREAM_SWITCHES] =
		(struct ring_copy){.data = (uint8_t *)&record,
				   .size = sizeof(record),
				   .layout = {.sample_type = PERF_SAMPLE_TIME, .sample_id_all = true}};
	switches = (struct ring_set){
		.cgroup_id = id, .clock_epoch = perf_clock_epoch(), .cpu_count = 2, .cpus = cpus};
	snprintf(switches.source.settings.cgroup, sizeof(switches.source.settings.cgroup), "%s", cgroup);
	samples = switches;
}

static void assert_holes(uint64_t made_at, size_t count, const struct recorded_hole *expected)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};

	assert_int_equal(unnoticed_holes_describe(&capture, results, made_at, &manifest), 0);
	assert_int_equal(manifest.hole_count, count);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(manifest.holes[i].from, expected[i].from + 1);
		assert_int_equal(manifest.holes[i].until, TIME_NEVER);
		assert_int_equal(manifest.holes[i].cpu, expected[i].cpu);
		assert_int_equal(manifest.holes[i].kinds & RECORDS, RECORDS);
		assert_int_equal(manifest.holes[i].cause, expected[i].cause);
	}
}

TEST(a_new_cgroup_is_a_hole_from_its_making_or_else_from_the_last_switch_in_the_old_one)
{
	const struct recorded_hole dated = {.from = MADE, .cpu = HOLE_ALL_CPUS, .cause = HOLE_CGROUP},
				   undated = {.from = SWITCHED, .cpu = HOLE_ALL_CPUS, .cause = HOLE_CGROUP};

	assert_int_equal(mkdir("service", 0700), 0);
	open_rings("service");
	assert_holes(0, 0, NULL);

	assert_int_equal(rename("service", "old"), 0);
	assert_holes(0, 0, NULL);
	assert_holes(MADE, 1, &dated);

	assert_int_equal(mkdir("service", 0700), 0);
	assert_holes(MADE, 1, &dated);
	assert_holes(0, 1, &undated);

	open_rings("service");
	assert_holes(0, 0, NULL);
}

TEST(a_suspend_is_a_hole_from_the_last_switch_of_each_cpu)
{
	open_rings("");
	assert_holes(0, 0, NULL);

	samples.clock_epoch--;
	assert_holes(0, 2,
		     (const struct recorded_hole[]){{.from = OPENED, .cpu = 0, .cause = HOLE_SUSPEND},
						    {.from = SWITCHED, .cpu = 3, .cause = HOLE_SUSPEND}});

	switches.source.settings.command = 1;
	assert_holes(0, 0, NULL);
}

TEST(a_cpu_that_is_wanted_and_online_but_has_no_rings_is_a_hole)
{
	CLEANUP(manifest_done) struct manifest manifest = {0};
	int cpu = sched_getcpu();

	open_rings("");
	cpu_mask_add(&capture.wanted_cpus, cpu);
	assert_int_equal(unnoticed_holes_describe(&capture, results, 0, &manifest), 0);
	assert_int_equal(manifest.hole_count, 1);
	assert_int_equal(manifest.holes[0].cpu, HOLE_OTHER_CPU);
	assert_int_equal(manifest.holes[0].cause, HOLE_HOTPLUG);

	cpu_mask_add(&switches.source.settings.cpus, cpu);
	assert_holes(0, 0, NULL);
	capture.wanted_cpus = (struct cpu_mask){0};
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(
			a_new_cgroup_is_a_hole_from_its_making_or_else_from_the_last_switch_in_the_old_one),
		SCRATCH_TEST(a_suspend_is_a_hole_from_the_last_switch_of_each_cpu),
		SCRATCH_TEST(a_cpu_that_is_wanted_and_online_but_has_no_rings_is_a_hole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
