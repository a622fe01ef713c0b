/* Each way of losing a kind of knowledge, and what the views then claim. */
#include "tests/unit/journal-builder.h"
#include "tests/unit/run-command.h"
#include "tests/unit/scratch.h"

#include "common/format/snapshot-parts.h"
#include "lib/calls/continuity.h"
#include "lib/model/coverage.h"
#include "lib/model/perf-records.h"

/*
 * For ten seconds, a worker on each of two CPUs runs for half of each 100 ms, is sampled once, and sleeps.
 * The one on cpu1 sleeps through the seconds from -6 to -3.
 */
enum { WORKER = 7, CODE = 0x4000, SLOTS = 100, NAP_FROM = 40, NAP_UNTIL = 70 };

#define END (100 * NSEC_PER_SEC)
#define SLOT (100 * NSEC_PER_MSEC)
#define AT(slot) (END - (SLOTS - (slot)) * SLOT)
#define OF(kind) KNOWLEDGE_BIT(KNOWLEDGE_##kind)

/* Slots. Empty if all zeros. */
struct stretch {
	unsigned from, until;
};

struct scene {
	/* What the ring of this kind lacks on cpu0, and the record that says so, if any. */
	enum stream_kind kind;
	struct stretch lacks;
	uint32_t record;
	enum hole_cause before; /* if it lacks its start */
	bool undated;           /* as in format 1 */
	struct recorded_hole hole;
	unsigned horizon;
	struct stretch journal_lost;
	unsigned thinned_at; /* the journal keeps no earlier past of the worker on cpu0 */
	bool cpus_left_out, isolated_left_out;
	bool waits_twice;
	uint64_t joins_cgroup_at; /* if not 0, only that is recorded, and its rings open in a run of each
				     worker */
	/* That worker runs a JIT's code, but for this while. */
	struct {
		struct stretch during;
		enum map_kind kind; /* 0 if nothing is mapped */
		enum code_status status;
	} code;
};

static bool is_in(struct stretch stretch, unsigned slot)
{
	return slot >= stretch.from && slot < stretch.until;
}

static void add_stack(struct buffer *out, int cpu, uint64_t time)
{
	const uint64_t chain[] = {PERF_CONTEXT_USER, CODE};

	record_sample(
		&(struct record_writer){.out = out}, 0, cpu,
		&(struct perf_sample){.origin = {.pid = WORKER + cpu, .tid = WORKER + cpu, .time = time},
				      .misc = PERF_RECORD_MISC_USER,
				      .ip = CODE,
				      .period = SLOT,
				      .chain = chain,
				      .chain_count = 2});
}

static void add_notice(struct buffer *out, uint32_t type, uint64_t time)
{
	struct record_writer writer = {.out = out};

	record_begin(&writer, type, 0);
	record_put(&writer, NULL, type == PERF_RECORD_LOST ? 16 : 24);
	record_end(&writer, &(struct record_origin){{WORKER, WORKER}, time, 0});
}

static void add_slot(struct buffer *out, enum stream_kind kind, int cpu, unsigned slot, bool runs_already)
{
	const struct task_id idle = {0}, task = {WORKER + cpu, WORKER + cpu};
	uint64_t from = AT(slot) + SLOT / 4, until = from + SLOT / 2;
	struct record_writer writer = {.out = out};

	if (kind != STREAM_SWITCHES) {
		add_stack(out, cpu, kind == STREAM_WAITS ? until : from + SLOT / 4);
		return;
	}
	if (!runs_already)
		record_switch(&writer, cpu, idle, &(struct task_switch){from, from, task});
	record_switch(&writer, cpu, task, &(struct task_switch){until, until, idle});
}

static struct stream_info play(const struct scene *scene, int cpu, enum stream_kind kind, struct buffer *out)
{
	bool harmed = kind == scene->kind && (!cpu || scene->undated);
	struct stream_info info = {.present = true, .from = AT(0), .until = END, .before = HOLE_START};

	for (unsigned slot = 0; slot < SLOTS; slot++) {
		if (harmed && scene->record == PERF_RECORD_THROTTLE && slot == scene->lacks.from)
			add_notice(out, PERF_RECORD_THROTTLE, AT(slot));
		if (harmed && scene->record && slot == scene->lacks.until)
			add_notice(out,
				   scene->record == PERF_RECORD_LOST ? scene->record : PERF_RECORD_UNTHROTTLE,
				   AT(slot));
		if (!(harmed && is_in(scene->lacks, slot)) &&
		    !(cpu && is_in((struct stretch){NAP_FROM, NAP_UNTIL}, slot)))
			for (int n = kind == STREAM_WAITS && scene->waits_twice ? 2 : 1; n; n--)
				add_slot(out, kind, cpu, slot, scene->joins_cgroup_at && !slot);
	}
	if (harmed && scene->before) {
		info.before = scene->before;
		info.wrapped = !hole_is_loss(scene->before);
		info.from = info.wrapped ? 0 : AT(scene->lacks.until);
	}
	return scene->undated ? (struct stream_info){.present = true} : info;
}

static void describe(const struct scene *scene, struct manifest *manifest)
{
	*manifest = (struct manifest){
		.architecture = strdup("x86_64"),
		.kernel_start = 1ULL << 63,
		.trigger.time = END,
		.recorder = {.sampler = strdup("cpu-clock"),
			     .scope = scene->joins_cgroup_at ? strdup("/service") : NULL,
			     .wait_frequency = 1000,
			     .cpus_left_out = scene->cpus_left_out,
			     .isolated_left_out = scene->isolated_left_out,
			     .kernel = true,
			     .user = true},
		.layouts[STREAM_SAMPLES] = {.sample_type = RECORD_SAMPLE_FIELDS, .sample_id_all = true},
		.layouts[STREAM_WAITS] = {.sample_type = RECORD_SAMPLE_FIELDS, .sample_id_all = true},
		.layouts[STREAM_SWITCHES] = {.sample_type = RECORD_TRAILER_FIELDS, .sample_id_all = true},
	};
	if (scene->hole.kinds)
		assert_int_equal(manifest_add_hole(manifest, scene->hole), 0);
}

static void add_changes(const struct scene *scene, struct buffer *journal)
{
	const struct journal_omission omission = {{.type = JOURNAL_THINNED, .time = AT(scene->thinned_at)},
						  .pid = WORKER};
	uint64_t from = AT(scene->code.during.from);

	if (scene->thinned_at)
		add_record(journal, &omission, sizeof(omission), NULL, 0);
	if (!scene->code.during.until)
		return;
	if (scene->code.kind)
		add_map(journal, from, WORKER, scene->code.kind, CODE, 4096, "/bin/worker")->code_id = 1;
	else
		add_unmap(journal, from, WORKER, CODE, 4096);
	add_code(journal, from, 1, scene->code.status);
	add_map(journal, AT(scene->code.during.until), WORKER, MAP_KIND_ANONYMOUS, CODE, 4096, "");
}

static void write_scene(struct scene scene)
{
	CLEANUP(closep) int fd = open("in.lbk", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts = {0};
	uint64_t horizon = AT(scene.horizon);

	describe(&scene, &parts.manifest);
	add_horizon(&parts.journal, horizon);
	if (scene.journal_lost.until)
		add_span(&parts.journal, JOURNAL_LOST, AT(scene.journal_lost.from),
			 AT(scene.journal_lost.until), -1);
	for (int cpu = 0; cpu < 2; cpu++) {
		struct cpu_info info = {.cpu = cpu, .started_at = AT(0), .frozen_at = END};
		struct snapshot_streams streams = {0};

		add_task(&parts.journal, JOURNAL_PROCESS, horizon, WORKER + cpu, WORKER + cpu, "worker");
		add_map(&parts.journal, horizon, WORKER + cpu, MAP_KIND_ANONYMOUS, CODE, 4096, "");
		if (scene.joins_cgroup_at)
			add_membership(&parts.journal, MEMBERSHIP_THREAD, scene.joins_cgroup_at, WORKER + cpu,
				       WORKER + cpu, 5);
		for (enum stream_kind kind = STREAM_SAMPLES; kind <= STREAM_WAITS; kind++)
			info.streams[kind] = play(&scene, cpu, kind, &streams.of[kind]);
		assert_int_equal(snapshot_add_cpu(&parts, &info, &streams), 0);
	}
	add_changes(&scene, &parts.journal);
	assert_int_equal(snapshot_write(&parts, fd, NULL), 0);
}

#define TRIM(out, ...) (unlink(out), RUN("trim", "-o", out, __VA_ARGS__))

static void assert_verdict(char *file, const char *verdict, const char *missing)
{
	char line[256];

	snprintf(line, sizeof(line), "\n%s\n%s", verdict, missing ?: "");
	assert_has(RUN("show", file), line);
	assert_has(RUN("check", "--json", file), missing ? "\"complete\": false" : "\"complete\": true");
	snprintf(line, sizeof(line), ">%s<", verdict);
	assert_has(RUN("export", "--format=svg", "-o-", file), line);
}

static const struct {
	struct scene scene;
	const char *verdict, *missing;
} cases[] = {
	{{0}, "complete: samples 10 s, waits 10 s", NULL},
	{{STREAM_SAMPLES, {0, 50}, .before = HOLE_LAPPED}, "complete: samples 4.95 s, waits 10 s", NULL},
	{{STREAM_WAITS, {0, 50}, .before = HOLE_SIZE}, "complete: samples 10 s, waits 4.92 s", NULL},
	{{STREAM_SWITCHES, {0, 90}, .before = HOLE_LAPPED},
	 "complete: samples 10 s, switches 975 ms, waits 975 ms",
	 NULL},
	{{STREAM_SAMPLES, {0, SLOTS}, .before = HOLE_SIZE},
	 "incomplete: samples 10 s (size), waits 10 s",
	 "missing: samples: the snapshot was cut to size (on cpu0, the last 10 s)\n"},
	{{STREAM_WAITS, {0, SLOTS}, .before = HOLE_LAPPED},
	 "incomplete: samples 10 s, waits 10 s (lapped)",
	 "missing: waits: the ring was overwritten (on cpu0, the last 10 s)\n"},
	{{STREAM_SWITCHES, {0, 90}, .before = HOLE_RELOAD},
	 "incomplete: samples 10 s, switches 10 s (reload), waits 1 s (reload)",
	 "missing: switches: a reload restarted the rings (on cpu0, -10 s to -1 s)\n"
	 "missing: waits: a reload restarted the rings (-10 s to -1 s)\n"},
	{{STREAM_SAMPLES,
	  {20, 30},
	  PERF_RECORD_THROTTLE,
	  .hole = {AT(50), AT(55), 0, OF(SAMPLES), HOLE_THROTTLED}},
	 "incomplete: samples 10 s (throttled), waits 10 s",
	 "missing: samples: the kernel throttled the sampler (on cpu0, 2 times, 1.5 s in all, within -8 s to "
	 "-4.5 s)\n"},
	{{STREAM_SAMPLES, {0, 80}, .before = HOLE_HOTPLUG},
	 "incomplete: samples 10 s (hotplug), waits 10 s",
	 "missing: samples: a CPU went offline or came online (on cpu0, -10 s to -2 s)\n"},
	{{.hole = {0, AT(50), HOLE_OTHER_CPU, KNOWLEDGE_OF_RINGS, HOLE_HOTPLUG}},
	 "incomplete: samples 10 s (hotplug), switches 10 s (hotplug), waits 5 s (hotplug)",
	 "missing: samples: a CPU went offline or came online (-10 s to -5 s)\n"},
	{{STREAM_SAMPLES, {0, SLOTS}, .before = HOLE_TICKLESS},
	 "incomplete: samples 10 s (tickless), waits 10 s",
	 "missing: samples: a nohz_full CPU"},
	{{.hole = {0, TIME_NEVER, HOLE_ALL_CPUS, OF(TRACE), HOLE_PAUSED}},
	 "incomplete: trace none (paused), samples 10 s, waits 10 s",
	 "missing: trace: "},
	{{.hole = {0, TIME_NEVER, HOLE_ALL_CPUS, OF(TRACE), HOLE_PMU_BUSY}},
	 "incomplete: trace none (pmu-busy), samples 10 s, waits 10 s",
	 "missing: trace: "},
	{{.hole = {AT(50), AT(60), HOLE_ALL_CPUS, KNOWLEDGE_OF_RINGS, HOLE_SUSPEND}},
	 "incomplete: samples 10 s (suspend), switches 10 s (suspend), waits 10 s (suspend)",
	 "missing: samples: the machine was suspended (-5 s to -4 s)\n"},
	{{.hole = {AT(99), TIME_NEVER, HOLE_ALL_CPUS, KNOWLEDGE_OF_RINGS, HOLE_CGROUP}},
	 "incomplete: samples 10 s (cgroup), switches 10 s (cgroup), waits 10 s (cgroup)",
	 "missing: samples: the cgroup was new, and not recorded yet (the last 100 ms)\n"},
	{{STREAM_SAMPLES, {20, 30}, .record = PERF_RECORD_LOST},
	 "incomplete: samples 10 s (lost), waits 10 s",
	 "missing: samples: records were dropped (on cpu0, -8.05 s to -7 s)\n"},
	{{STREAM_SWITCHES, {20, 30}, .record = PERF_RECORD_LOST},
	 "incomplete: samples 10 s, switches 10 s (lost), waits 10 s (lost)",
	 "missing: switches: records were dropped (on cpu0, -8.02 s to -7 s)\n"},
	{{STREAM_SAMPLES, {20, 30}, .record = PERF_RECORD_THROTTLE},
	 "incomplete: samples 10 s (throttled), waits 10 s",
	 "missing: samples: the kernel throttled the sampler (on cpu0, -8 s to -7 s)\n"},
	{{.hole = {AT(20), AT(30), 1, OF(SAMPLES), HOLE_MULTIPLEXED}},
	 "incomplete: samples 10 s (multiplexed), waits 10 s",
	 "missing: samples: other users of the PMU had the counter (on cpu1, -8 s to -7 s)\n"},
	{{STREAM_WAITS, .lacks = {20, 31}},
	 "incomplete: samples 10 s, waits 10 s (thinned)",
	 "missing: waits: they came faster than WaitFrequency=, so only some were taken (on cpu0, -7.93 s to "
	 "-6.92 s)\n"},
	{{.horizon = 50}, "incomplete: samples 10 s, waits 10 s, names (journal)", "missing: names: "},
	{{.journal_lost = {20, 30}},
	 "incomplete: samples 10 s, waits 10 s, names (lost)",
	 "missing: names: "},
	{{.hole = {0, TIME_NEVER, HOLE_ALL_CPUS, OF(NAMES), HOLE_NAMESPACE}},
	 "incomplete: samples 10 s, waits 10 s, names (pid-namespace)",
	 "missing: names: "},
	{{.thinned_at = 50},
	 "incomplete: samples 10 s, waits 10 s, names (journal-full)",
	 "missing: names: the process took too much of the journal (of process 7, -10 s to -5 s)\n"},
	{{.code = {{20, 30}, MAP_KIND_FILE, CODE_GONE}},
	 "incomplete: samples 10 s, waits 10 s, names (no-code)",
	 "missing: names: some stacks are in code that the file lacks (of process 7, -7.95 s to -7.02 s)\n"},
	{{.code = {{20, 30}, MAP_KIND_ANONYMOUS, CODE_EVICTED}},
	 "incomplete: samples 10 s, waits 10 s, names (no-code)",
	 "missing: names: "},
	{{.code = {{20, 30}}}, "incomplete: samples 10 s, waits 10 s, names (no-code)", "missing: names: "},
	{{.code = {{20, 30}, MAP_KIND_ANONYMOUS, CODE_GONE}}, "complete: samples 10 s, waits 10 s", NULL},
	{{STREAM_SAMPLES, {0, SLOTS}, .before = HOLE_DAMAGED},
	 "incomplete: samples 10 s (damaged), waits 10 s",
	 "missing: samples: the file or the dump lacks the records (on cpu0, the last 10 s)\n"},
	{{.hole = {0, TIME_NEVER, 1, OF(TRACE), HOLE_DAMAGED}},
	 "incomplete: trace none (damaged), samples 10 s, waits 10 s",
	 "missing: trace: "},
	{{.hole = {0, END + 1, HOLE_OTHER_CPU, KNOWLEDGE_OF_RINGS, HOLE_DAMAGED}},
	 "incomplete: samples 10 s (damaged), switches 10 s (damaged), waits none (damaged)",
	 "missing: samples: "},
	{{STREAM_SAMPLES, {0, SLOTS}, .before = HOLE_TRIMMED},
	 "incomplete: samples 10 s (trimmed), waits 10 s",
	 "missing: samples: "},
};

TEST(each_loss_costs_the_word_complete_and_a_short_ring_only_shortens_its_span)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_scene(cases[i].scene);
		assert_verdict("in.lbk", cases[i].verdict, cases[i].missing);
	}
}

TEST(a_trimmed_copy_claims_no_more_and_no_less)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		write_scene(cases[i].scene);
		TRIM("once.lbk", "in.lbk");
		TRIM("twice.lbk", "once.lbk");
		assert_verdict("twice.lbk", cases[i].verdict, cases[i].missing);
	}
}

/* Of `calls --waits` or of `timeline`: the greatest `longest` in that list, in ms. */
static uint64_t longest_of(const char *text, const char *list)
{
	json_auto_t *json = json_loads(text, 0, NULL);
	json_int_t longest = 0;
	json_t *item;
	size_t i;

	assert_non_null(json);
	json_array_foreach(
		json_object_get(json, list), i,
		item) if (json_integer_value(json_object_get(json_object_get(item, "task"), "tid"))) longest =
		MAX(longest, json_integer_value(json_object_get(item, "longest")));
	return (uint64_t)longest / NSEC_PER_MSEC;
}

#define LONGEST_WAIT(...) longest_of(RUN("calls", "--waits", "--json", __VA_ARGS__), "waits")
#define LONGEST_RUN(...) longest_of(RUN("timeline", "--json", __VA_ARGS__), "tasks")

TEST(a_wait_is_not_measured_across_a_time_in_which_its_task_may_have_run_unseen)
{
	const struct scene scenes[] = {
		{STREAM_SWITCHES, {50, 52}, .record = PERF_RECORD_LOST},
		{STREAM_SWITCHES, {0, 50}, .before = HOLE_RELOAD},
		{STREAM_SWITCHES, {0, 50}, .before = HOLE_LAPPED},
		{.hole = {0, AT(50), HOLE_OTHER_CPU, KNOWLEDGE_OF_RINGS, HOLE_HOTPLUG}},
		{.hole = {AT(50), AT(51), HOLE_ALL_CPUS, KNOWLEDGE_OF_RINGS, HOLE_CGROUP}},
	};

	write_scene((struct scene){0});
	assert_int_equal(LONGEST_WAIT("in.lbk"), 3050);
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		write_scene(scenes[i]);
		assert_int_equal(LONGEST_WAIT("in.lbk"), 50);
		TRIM("trimmed.lbk", "in.lbk");
		assert_int_equal(LONGEST_WAIT("trimmed.lbk"), 50);
	}
}

TEST(where_a_task_may_have_woken_on_a_cpu_that_was_left_out_its_wait_is_only_bounded)
{
	const struct scene scenes[] = {{.cpus_left_out = true}, {.isolated_left_out = true}};

	write_scene((struct scene){0});
	assert_null(strstr(RUN("calls", "--waits", "in.lbk"), "<="));
	assert_has(RUN("calls", "--waits", "--json", "in.lbk"), "\"at_most\": false");
	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		write_scene(scenes[i]);
		assert_has(RUN("calls", "--waits", "in.lbk"), "\n  <=3.05 s ");
		assert_has(RUN("calls", "--waits", "--last=10ms", "in.lbk"), "\n   <=25 ms ");
		assert_has(RUN("calls", "--waits", "--json", "in.lbk"), "\"at_most\": true");
	}
}

TEST(lost_code_concerns_only_the_tasks_and_the_time_that_were_in_it)
{
	write_scene((struct scene){.code = {{20, 30}, MAP_KIND_FILE, CODE_TOO_LARGE}});
	assert_has(RUN("calls", "--pid=7", "in.lbk"), "\nmissing: names: ");
	assert_has(RUN("show", "--comm=worker", "in.lbk"), "\nincomplete: ");
	assert_has(RUN("show", "--pid=8", "in.lbk"), "\ncomplete: ");
	assert_null(strstr(RUN("calls", "--last=5s", "in.lbk"), "missing"));
	TRIM("part.lbk", "--last=5s", "in.lbk");
	assert_has(RUN("show", "part.lbk"), "\ncomplete: ");
}

TEST(a_trace_that_an_event_stopped_ends_there_and_only_the_triggers_own_cpu_lacks_nothing)
{
	for (int event_cpu = 0; event_cpu < 2; event_cpu++) {
		struct cpu_info info = {.frozen_at = END,
					.streams[STREAM_TRACE] = {.present = true, .size = 1, .from = AT(0)}};
		struct recording_cpu cpu = {.info = &info, .trace = &(struct blob){0}};
		struct recording recording = {.manifest = {.cpus = &info,
							   .cpu_count = 1,
							   .trigger.time = AT(70),
							   .cause = {.has_task = true, .cpu = event_cpu}},
					      .cpus = &cpu,
					      .names.span = {AT(0), END},
					      .asked = KNOWLEDGE_BIT(KNOWLEDGE_TRACE)};
		struct query query = query_all(&recording);
		CLEANUP(coverage_done) struct coverage coverage = {0};

		coverage_note_decoded(&recording, 0, (struct time_span){AT(50), AT(60)}, true);
		coverage_take(&query, ALL_TIME, KNOWLEDGE_ALL, &coverage);
		assert_int_equal(coverage.of[KNOWLEDGE_TRACE].common.until, AT(60));
		assert_int_equal(coverage.hole_count, event_cpu);
		if (event_cpu) {
			assert_int_equal(coverage.holes->hole.cause, HOLE_STOPPED);
			assert_int_equal(coverage.holes->hole.span.until, AT(70));
		}
	}
}

TEST(the_trace_of_a_cpu_that_did_not_stop_covers_only_what_was_decoded)
{
	const struct time_span decoded = {AT(50), AT(60)};

	for (int unfrozen = 0; unfrozen < 2; unfrozen++) {
		struct cpu_info info = {.unfrozen = unfrozen,
					.frozen_at = END,
					.streams[STREAM_TRACE] = {.present = true, .size = 1, .from = AT(0)}};
		struct recording_cpu cpu = {.info = &info, .trace = &(struct blob){0}};
		struct recording recording = {
			.manifest = {.cpus = &info, .cpu_count = 1, .recorder.scope = "service"},
			.cpus = &cpu};
		CLEANUP(continuity_done) struct continuity continuity = {0};

		coverage_note_decoded(&recording, 0, decoded, false);

		struct time_span held = coverage_of_cpu(&recording, 0, KNOWLEDGE_TRACE, ALL_TIME);

		assert_int_equal(held.from, unfrozen ? decoded.from : AT(0));
		assert_int_equal(held.until, unfrozen ? decoded.until : END);

		/* The worker had a turn there before the first packet. */
		cpu.switches = (struct task_switch[]){{0}, {AT(20), AT(20), {WORKER, WORKER}}};
		cpu.switch_count = 2;
		assert_int_equal(continuity_init(&continuity, &recording), 0);
		assert_int_equal(continuity_gather(&continuity, &recording, AT(0)), 0);
		continuity_start(&continuity, &recording, 0, decoded.from);
		assert_int_equal(continuity_holds(&continuity, WORKER, (struct time_span){AT(10), AT(55)}),
				 !unfrozen);
	}
}

TEST(no_cpu_is_idle_or_busy_for_a_time_that_its_switches_do_not_cover)
{
	write_scene((struct scene){STREAM_SWITCHES, {0, 90}, .before = HOLE_RELOAD});
	assert_has(RUN("timeline", "in.lbk"), "cpu0    switches: the last 1 s, 50% busy\n");
	assert_int_equal(LONGEST_RUN("in.lbk"), 50);

	write_scene((struct scene){STREAM_SWITCHES, {0, 90}, .undated = true});
	assert_has(RUN("timeline", "in.lbk"), "cpu0    switches: the last 975 ms, 51% busy\n");
	assert_verdict("in.lbk", "complete: samples 10 s, switches 975 ms, waits 975 ms", NULL);

	write_scene((struct scene){
		STREAM_SWITCHES, {20, 70}, .hole = {AT(20), AT(70), 0, OF(SWITCHES), HOLE_SUSPEND}});
	assert_has(RUN("timeline", "in.lbk"), "cpu0    switches: the last 10 s, 50% busy\n");
	assert_has(RUN("timeline", "--cpu=0", "--from=-7s", "--until=-4s", "in.lbk"),
		   "no task that was asked for is known");
}

TEST(a_view_names_the_holes_of_its_own_kind_time_and_cpus)
{
	const char *missing = "\nmissing: samples: the kernel throttled";

	write_scene((struct scene){STREAM_SAMPLES, {20, 30}, .record = PERF_RECORD_THROTTLE});
	assert_has(RUN("calls", "in.lbk"), missing);
	assert_has(RUN("tree", "in.lbk"), missing);
	assert_has(RUN("calls", "--json", "in.lbk"), "\"cause\": \"throttled\"");
	assert_has(RUN("export", "--format=svg", "-o-", "in.lbk"), "missing: throttled: ");
	assert_null(strstr(RUN("calls", "--last=5s", "in.lbk"), "missing"));
	assert_null(strstr(RUN("calls", "--cpu=1", "in.lbk"), "missing"));
	assert_null(strstr(RUN("timeline", "in.lbk"), "missing"));
	assert_non_null(startswith(RUN("calls", "--waits", "in.lbk"), "waits: the last 10 s\neach lasts"));
}

TEST(a_hole_from_before_the_stated_span_is_not_hidden_where_that_time_is_shown)
{
	write_scene((struct scene){STREAM_WAITS,
				   {0, 80},
				   .before = HOLE_LAPPED,
				   .hole = {AT(10), AT(20), 1, OF(WAITS), HOLE_THINNED}});
	assert_verdict("in.lbk", "complete: samples 10 s, waits 1.93 s", NULL);
	assert_has(RUN("calls", "--waits", "in.lbk"), "only some were taken (on cpu1, -9 s to -8 s)\n");
	assert_has(RUN("check", "in.lbk"), "cpu1: 70 samples in 10 s; switches 10 s; waits 8 s\n");

	write_scene((struct scene){STREAM_SWITCHES,
				   {0, 80},
				   .before = HOLE_LAPPED,
				   .hole = {AT(10), AT(20), 1, OF(SWITCHES), HOLE_SUSPEND}});
	assert_null(strstr(RUN("show", "in.lbk"), "missing"));
	assert_has(RUN("timeline", "in.lbk"), "(on cpu1, -9 s to -8 s)\n");
	assert_has(RUN("timeline", "--json", "in.lbk"), "\"cause\": \"suspend\"");
}

TEST(two_samples_of_one_switch_are_one_wait)
{
	write_scene((struct scene){.waits_twice = true});
	assert_has(RUN("calls", "--waits", "--pid=7", "--json", "in.lbk"), "\"count\": 100,");
}

TEST(the_run_in_which_the_rings_of_a_cgroup_open_counts_from_then_if_its_task_was_a_member)
{
	write_scene((struct scene){.joins_cgroup_at = AT(0) - SLOT / 2});
	assert_int_equal(LONGEST_RUN("in.lbk"), 75);

	write_scene((struct scene){.joins_cgroup_at = AT(0) + SLOT / 3});
	assert_int_equal(LONGEST_RUN("in.lbk"), 50);
}

TEST(a_trimmed_part_states_its_own_span)
{
	write_scene((struct scene){STREAM_WAITS, .lacks = {20, 31}});
	TRIM("part.lbk", "--from=-5s", "--until=-1s", "in.lbk");
	assert_has(RUN("show", "part.lbk"), "\ncomplete: samples 4 s, waits 4 s\n");
	assert_has(RUN("timeline", "part.lbk"), "cpu0    switches: -5 s to -1 s, 50% busy\n");
	TRIM("part.lbk", "--pid=8", "in.lbk");
	assert_has(RUN("show", "part.lbk"), "\nincomplete: samples 10 s, waits 10 s (thinned)\n");
	TRIM("part.lbk", "--cpu=1", "in.lbk");
	assert_has(RUN("show", "part.lbk"), "\ncomplete: samples 10 s\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(each_loss_costs_the_word_complete_and_a_short_ring_only_shortens_its_span),
		SCRATCH_TEST(a_trimmed_copy_claims_no_more_and_no_less),
		SCRATCH_TEST(a_wait_is_not_measured_across_a_time_in_which_its_task_may_have_run_unseen),
		SCRATCH_TEST(where_a_task_may_have_woken_on_a_cpu_that_was_left_out_its_wait_is_only_bounded),
		SCRATCH_TEST(lost_code_concerns_only_the_tasks_and_the_time_that_were_in_it),
		cmocka_unit_test(
			a_trace_that_an_event_stopped_ends_there_and_only_the_triggers_own_cpu_lacks_nothing),
		cmocka_unit_test(the_trace_of_a_cpu_that_did_not_stop_covers_only_what_was_decoded),
		SCRATCH_TEST(no_cpu_is_idle_or_busy_for_a_time_that_its_switches_do_not_cover),
		SCRATCH_TEST(a_view_names_the_holes_of_its_own_kind_time_and_cpus),
		SCRATCH_TEST(a_hole_from_before_the_stated_span_is_not_hidden_where_that_time_is_shown),
		SCRATCH_TEST(two_samples_of_one_switch_are_one_wait),
		SCRATCH_TEST(
			the_run_in_which_the_rings_of_a_cgroup_open_counts_from_then_if_its_task_was_a_member),
		SCRATCH_TEST(a_trimmed_part_states_its_own_span),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
