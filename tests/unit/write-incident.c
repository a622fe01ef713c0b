/*
 * usage: write-incident intel_pt|sampling [cgroups [samples]] >FILE
 *
 * A snapshot of two CPUs that is small enough to follow by eye. In microseconds, with the trigger at 1000:
 *
 *   cpu0  idle, server/7 at 100, idle at 300, server/7 at 800, the recorder at 950. Traced from 820.
 *         server/7 spins in parse, where a sample at 830 shows its callers, until an IPI preempts it.
 *   cpu2  worker/20, worker/21 at 200, idle at 500, worker/20 at 900. Traced from 900.
 *         Timer interrupts from 920 to 930 and from 960 to 964, and an overflow from 970 to 980.
 *
 * With `cgroups`, the server is web.service, the worker is in a container where its id is 1, and at 400 its
 * second thread moves to another container. Two more processes never run: "a,b", and "a", which moves to
 * /late at 990.
 *
 * With `samples`, the recorder is sampled at 960, and the worker's threads at 450 and 910.
 */
#include "tests/unit/pt-fixture.h"

#include "common/format/snapshot-parts.h"

#define AT(microseconds) (NSEC_PER_SEC + (microseconds)*NSEC_PER_USEC)
#define KERNEL 0xffffffff81000000

enum { START = 0x4000, MAIN = 0x4010, SERVE = 0x4020, PARSE = 0x4030, CALL_SIZE = 5, FUNCTION_SIZE = 16 };

static const struct task_id idle = {0, 0}, server = {7, 7}, recorder = {9, 9}, worker = {20, 20},
			    helper = {20, 21};

static bool more_samples;

// clang-format off
static const uint8_t program[] = {
	[0x00] = 0xe8, 0x0b, 0, 0, 0, /* _start: call main */
	[0x10] = 0xe8, 0x0b, 0, 0, 0, /* main: call serve */
	[0x20] = 0xe8, 0x0b, 0, 0, 0, /* serve: call parse */
	[0x30] = 0x90, 0x75, 0xfd, 0xc3, /* parse: nop; jne parse; ret */
	[0x3f] = 0,
};

static const uint8_t kernel[] = {
	[0x00] = 0x90, 0x48, 0xcf,                /* the timer's entry: nop; iretq */
	[0x10] = 0xe8, 0x0b, 0, 0, 0, 0x48, 0xcf, /* the IPI's entry: call __schedule; iretq */
	[0x20] = 0xe8, 0x0b, 0, 0, 0, 0xc3,       /* __schedule: call __switch_to; ret */
	[0x30] = 0xc3,                            /* __switch_to: ret */
	[0x3f] = 0,
};
// clang-format on

static void add_image(struct snapshot_parts *parts, uint64_t id, uint64_t offset, const uint8_t *code,
		      size_t size, const char *const *names)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	struct buffer image = {0};

	assert_int_equal(object_builder_new(&(struct object_info){.word_size = 8}, &builder), 0);
	assert_int_equal(object_add_extent(builder, EXTENT_CODE, offset, offset, code, size), 0);
	for (size_t at = 0; at < size; at += FUNCTION_SIZE)
		assert_int_equal(
			object_add_symbol(builder, offset + at, FUNCTION_SIZE, *names++, RANK_GLOBAL), 0);
	assert_int_equal(object_builder_finish(builder, &image), 0);
	assert_int_equal(
		snapshot_add_image(parts, &image, add_code(&parts->journal, 1, id, CODE_COPIED)->digest), 0);
}

static void add_process(struct buffer *journal, struct task_id task, const char *name)
{
	add_task(journal, JOURNAL_PROCESS, 1, task.pid, task.tid, name);
	add_map(journal, 1, task.pid, MAP_KIND_FILE, START, 4096, "/bin/program")->code_id = 1;
}

static void add_code_and_tasks(struct snapshot_parts *parts)
{
	add_horizon(&parts->journal, 1);
	add_image(parts, 1, 0, program, sizeof(program),
		  (const char *[]){"_start", "main", "serve", "parse"});
	add_image(parts, 2, KERNEL, kernel, sizeof(kernel),
		  (const char *[]){"asm_sysvec_apic_timer_interrupt", "asm_sysvec_reschedule_ipi",
				   "__schedule", "__switch_to"});

	struct journal_map *map =
		add_map(&parts->journal, 1, KERNEL_PID, MAP_KIND_KERNEL, KERNEL, sizeof(kernel), "[kernel]");

	map->code_id = 2;
	map->offset = KERNEL;
	add_process(&parts->journal, server, "server");
	add_process(&parts->journal, recorder, "lookbackd");
	add_process(&parts->journal, worker, "worker");
	add_fork(&parts->journal, 2, helper.pid, helper.tid, worker.pid);
}

#define SCOPE(start)                                                                                         \
	"/system.slice/docker-" start "000000000000000000000000000000000000000000000000000000000000.scope"

static void add_cgroups(struct buffer *journal)
{
	static const char *const paths[] = {"/system.slice/web.service", "/system.slice/lookbackd.service",
					    SCOPE("abc1"), SCOPE("abc2")};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		add_cgroup(journal, 1, i + 1, paths[i]);
	add_task(journal, JOURNAL_PROCESS, 1, 30, 30, "a,b");
	add_task(journal, JOURNAL_PROCESS, 1, 31, 31, "a");
	add_membership(journal, MEMBERSHIP_THREAD, 1, server.pid, server.tid, 1);
	add_membership(journal, MEMBERSHIP_THREAD, 1, recorder.pid, recorder.tid, 2);

	struct journal_membership *inside =
		add_membership(journal, MEMBERSHIP_THREAD, 1, worker.pid, worker.tid, 3);

	inside->ns_pid = inside->ns_tid = 1;
	add_membership(journal, MEMBERSHIP_FORK, 2, helper.pid, helper.tid, 3);
	add_membership(journal, MEMBERSHIP_THREAD, AT(400), helper.pid, helper.tid, 4);
	add_cgroup(journal, AT(990), 5, "/late");
	add_membership(journal, MEMBERSHIP_PROCESS, AT(990), 31, 31, 5);
}

static void add_switch(struct snapshot_streams *streams, uint64_t time, struct task_id from,
		       struct task_id to)
{
	const struct {
		struct perf_event_header header;
		struct task_id other, own;
		uint64_t time;
	} records[] = {
		{{PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT, sizeof(records[0])},
		 to,
		 from,
		 time},
		{{PERF_RECORD_SWITCH_CPU_WIDE, 0, sizeof(records[0])}, from, to, time},
	};

	assert_int_equal(buffer_append(&streams->of[STREAM_SWITCHES], records, sizeof(records)), 0);
}

static void add_sample(struct snapshot_streams *streams, uint64_t time, struct task_id task)
{
	const struct {
		struct perf_event_header header;
		uint64_t ip;
		struct task_id task;
		uint64_t time, depth, chain[5];
	} record = {
		{PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof(record)},
		PARSE,
		task,
		time,
		5,
		{PERF_CONTEXT_USER, PARSE, SERVE + CALL_SIZE, MAIN + CALL_SIZE, START + CALL_SIZE},
	};

	assert_int_equal(buffer_append(&streams->of[STREAM_SAMPLES], &record, sizeof(record)), 0);
}

static void spin_until(struct fixture *trace, uint64_t time)
{
	put_tnt(trace, "T");
	put_tsc(trace, time);
	put_tnt(trace, "T");
}

static void interrupt(struct fixture *trace, uint64_t from, uint64_t until)
{
	spin_until(trace, from);
	put_ip(trace, ppt_fup, PARSE);
	put_ip(trace, ppt_tip, KERNEL);
	put_tsc(trace, until);
	put_ip(trace, ppt_tip, PARSE);
}

static void fill_cpu0(struct snapshot_streams *streams, struct fixture *trace)
{
	add_switch(streams, AT(100), idle, server);
	add_switch(streams, AT(300), server, idle);
	add_switch(streams, AT(800), idle, server);
	add_switch(streams, AT(950), server, recorder);
	add_sample(streams, AT(830), server);
	if (more_samples)
		add_sample(streams, AT(960), recorder);

	put_sync(trace, AT(820), SERVE);
	spin_until(trace, AT(949));
	put_ip(trace, ppt_fup, PARSE);
	put_ip(trace, ppt_tip, KERNEL + 0x10);
	put_tsc(trace, AT(950));
	put_ip(trace, ppt_tip, KERNEL + 0x20 + CALL_SIZE);
	put_ip(trace, ppt_tip, KERNEL + 0x10 + CALL_SIZE);
	put_tsc(trace, AT(952));
	put_ip(trace, ppt_tip, MAIN);
}

static void fill_cpu2(struct snapshot_streams *streams, struct fixture *trace)
{
	add_switch(streams, AT(200), worker, helper);
	add_switch(streams, AT(500), helper, idle);
	add_switch(streams, AT(900), idle, worker);
	if (more_samples) {
		add_sample(streams, AT(450), helper);
		add_sample(streams, AT(910), worker);
	}

	put_sync(trace, AT(900), PARSE);
	interrupt(trace, AT(920), AT(930));
	interrupt(trace, AT(960), AT(964));
	spin_until(trace, AT(970));
	PUT(trace, ppt_ovf);
	put_tsc(trace, AT(980));
	put_ip(trace, ppt_fup, SERVE);
}

static void add_cpu(struct snapshot_parts *parts, int number,
		    void (*fill)(struct snapshot_streams *, struct fixture *))
{
	struct cpu_info info = {.cpu = number, .started_at = AT(0), .frozen_at = AT(1010)};
	CLEANUP(fixture_done) struct fixture trace;
	struct snapshot_streams streams = {0};

	fixture_init(&trace);
	fill(&streams, &trace);
	spin_until(&trace, AT(1010));
	put_stop(&trace, PARSE);
	if (parts->manifest.trace_format != TRACE_NONE) {
		assert_int_equal(buffer_append(&streams.of[STREAM_TRACE], trace.trace, trace.size), 0);
		info.streams[STREAM_TRACE].wrapped = true;
	}
	info.streams[STREAM_SAMPLES] = info.streams[STREAM_SWITCHES] =
		(struct stream_info){.present = true, .from = AT(0), .before = HOLE_START};
	assert_int_equal(snapshot_add_cpu(parts, &info, &streams), 0);
}

static void make_incident(struct snapshot_parts *parts, bool traced)
{
	const uint64_t who_and_when = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;

	*parts = (struct snapshot_parts){0};
	parts->manifest = (struct manifest){
		.host = strdup("db1"),
		.kernel_start = KERNEL,
		.trigger = {strdup("signal"), strdup("signal"), strdup("SIGUSR2"), AT(1000), 0},
		.recorder = {strdup(traced ? "intel_pt" : "sampling"), .kernel = true, .user = true,
			     .pid = recorder.pid},
		.trace_format = traced ? TRACE_INTEL_PT : TRACE_NONE,
		.pt = {.tsc = true, .tsc_ctc_numerator = TSC_PER_CTC, .tsc_ctc_denominator = 1},
		.tsc = {.mult = 1, .reference = AT(1000)},
		.layouts[STREAM_SWITCHES] = {.sample_type = who_and_when, .sample_id_all = true},
		.layouts[STREAM_SAMPLES] = {.sample_type =
						    who_and_when | PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN},
	};
	add_code_and_tasks(parts);
	add_cpu(parts, 0, fill_cpu0);
	add_cpu(parts, 2, fill_cpu2);
}

int main(int argc, char **argv)
{
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts;

	more_samples = argc > 3 && streq(argv[3], "samples");
	make_incident(&parts, argc > 1 && streq(argv[1], "intel_pt"));
	if (argc > 2 && streq(argv[2], "cgroups"))
		add_cgroups(&parts.journal);
	return snapshot_write(&parts, STDOUT_FILENO, NULL) < 0;
}
