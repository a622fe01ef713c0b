/* The exact output of `tree` and `calls`, on calls whose times can be added up by eye. */
#include "tests/unit/scripted-calls.h"

#include <sys/mman.h>

#include "client/cli-table.h"
#include "lib/analysis/near-names.h"

enum { THREAD = 130, RIVAL = 131 };

static const char *snapshot;
static size_t output_size; /* of the last run */

/* Returns standard output and standard error. */
static const char *run_lookback(int expected_status, char **argv)
{
	CLEANUP(closep) int captured = memfd_create("output", MFD_CLOEXEC);
	CLEANUP(closep) int out = dup(STDOUT_FILENO), err = dup(STDERR_FILENO);
	static char text[16384];
	struct cli cli;

	assert_int_equal(cli_parse(1, argv, &cli), 0);
	fflush(stdout);
	dup2(captured, STDOUT_FILENO);
	dup2(captured, STDERR_FILENO);

	int status = cli.command->run(&cli);

	fflush(stdout);
	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	memset(text, 0, sizeof(text));
	output_size = pread(captured, text, sizeof(text) - 1, 0);
	assert_in_range(output_size, 0, sizeof(text) - 2);
	if (status != expected_status)
		fail_msg("exit status %d: %s", status, text);
	return text;
}
#define RUN(status, command, ...)                                                                            \
	run_lookback(status, (char *[]){"lookback", command, (char *)snapshot, ##__VA_ARGS__, NULL})

/* It starts on cpu1 at -10 ms, in main of sample-program/130, whose callers are unknown. */
static void script_use(void (*script)(void))
{
	script_begin(true);
	THREAD_IS_IN(THREAD, "main");
	THREAD_IS_IN(RIVAL, "k:start", "k:worker", "k:__switch_to_asm");
	start_cpu(1, THREAD);
	script();
	snapshot = script_end();
}

static void timer_interrupt(uint64_t time)
{
	enter_interrupt("k:asm_sysvec_apic_timer_interrupt");
	enter("k:sysvec_timer");
	enter("k:handle_softirqs");
	call_for("k:rcu_core", time);
	leave();
	leave();
	leave();
}

static void schedule_for(uint64_t time)
{
	enter("k:schedule");
	switch_to(RIVAL);
	work(time);
	switch_to(THREAD);
	leave();
}

static void enter_read(void)
{
	enter_syscall();
	enter("k:do_syscall_64");
	enter("k:__x64_sys_read");
	tail_call("k:pipe_read");
	work(5);
}

static void leave_read(void)
{
	leave();
	leave();
	leave();
}

static void read_blocking(uint64_t time)
{
	enter_read();
	if (time)
		schedule_for(time);
	leave_read();
}

static void a_bit_of_everything(void)
{
	work(10);
	enter("walk");
	work(20);
	enter("walk");
	work(30);
	timer_interrupt(40);
	leave();
	leave();
	enter_read();
	enter("k:schedule");
	switch_to(RIVAL);

	enter("k:a\"b");
	work(3);
	take_sample();
	work(4);
	leave();
	stop_cpu();

	work(992);
	start_cpu(0, 0);
	work(1);
	switch_to(THREAD);
	leave();
	leave_read();
	work(100);
	lose_trace();
}

#define COLUMNS "     start us   duration us"
#define GAP_LINE "    -8795.000                -- gap on cpu0: overflow: the CPU dropped trace packets\n"
#define SECOND_THREAD                                                                                        \
	"?/131  first on cpu1\n" COLUMNS "\n"                                                                \
	"    -9895.000       >=7.000  start  (sampled)\n"                                                    \
	"    -9895.000       >=7.000    worker\n"                                                            \
	"    -9895.000       >=0.000      __switch_to\n"                                                     \
	"    -9895.000         7.000      a\"b\n"
#define IDLE_THREAD                                                                                          \
	"idle/0  first on cpu0\n" COLUMNS "  (callers unknown)\n"                                            \
	"    -8896.000       >=1.000  do_idle\n"                                                             \
	"    -8895.000       >=0.000    __switch_to_asm\n"

TEST(tree_marks_what_is_cut_sampled_interrupted_and_lost)
{
	script_use(a_bit_of_everything);
	assert_string_equal(
		RUN(0, "tree"),
		"sample-program/130  first on cpu1\n" COLUMNS "  (callers unknown)\n"
		"   -10000.000    >=1205.000  main  off-cpu 1000.000  irq/fault 40.000\n"
		"    -9990.000        90.000    walk  irq/fault 40.000\n"
		"    -9970.000        70.000      walk  irq/fault 40.000\n"
		"    -9940.000        40.000        asm_sysvec_apic_timer_interrupt  [timer interrupt]\n"
		"    -9940.000        40.000          sysvec_timer\n"
		"    -9940.000        40.000            handle_softirqs\n"
		"    -9940.000        40.000              rcu_core\n"
		"    -9900.000      1005.000    entry_SYSCALL_64  [read]  off-cpu 1000.000\n"
		"    -9900.000      1005.000      do_syscall_64  off-cpu 1000.000\n"
		"    -9900.000      1005.000        __x64_sys_read  off-cpu 1000.000\n"
		"    -9900.000      1005.000          pipe_read  (tail call)  off-cpu 1000.000\n"
		"    -9895.000      1000.000            schedule  off-cpu 1000.000\n"
		"    -9895.000      1000.000              __switch_to_asm  off-cpu 1000.000\n"
		"    -9895.000      1000.000                -- off-cpu, then on cpu0\n" GAP_LINE
		"\n" SECOND_THREAD "\n" IDLE_THREAD);
}

TEST(tree_filters_shorten_no_stack_and_hide_no_gap)
{
	script_use(a_bit_of_everything);
	assert_string_equal(
		RUN(0, "tree", "--last", "9ms", "--depth", "2"),
		"sample-program/130  first on cpu1\n" COLUMNS "  (callers unknown)\n"
		"   -10000.000    >=1205.000  main  off-cpu 1000.000  irq/fault 40.000\n"
		"    -9900.000      1005.000    entry_SYSCALL_64  [read]  off-cpu 1000.000\n" GAP_LINE
		"\n" IDLE_THREAD);
	assert_string_equal(RUN(0, "tree", "--pid", "131"),
			    SECOND_THREAD "\ngaps outside these threads\n" COLUMNS "\n" GAP_LINE);
}

#define TASK "\"task\":{\"pid\":130,\"tid\":130,\"comm\":\"sample-program\"},"
#define TASK_DETAILS                                                                                         \
	"\"task\":{\"pid\":130,\"tid\":130,\"comm\":\"sample-program\",\"cgroup\":null,\"unit\":null,"       \
	"\"container\":null,\"ns_pid\":null,\"ns_tid\":null},"

TEST(tree_json_has_an_object_a_line)
{
	static const char *const lines[] = {
		"{\"type\":\"thread\"," TASK_DETAILS "\"callers_unknown\":true}\n",
		"{\"type\":\"call\"," TASK "\"cpu\":1,\"depth\":0,\"start\":-10000000,\"duration\":1205000,"
		"\"function\":\"main\",\"kind\":\"function\",\"event\":null,\"off_cpu\":1000000,"
		"\"interrupted\":40000,\"idle\":0,\"flags\":[\"entered-before\",\"unfinished\"]}\n",
		"\"function\":\"entry_SYSCALL_64\",\"kind\":\"syscall\",\"event\":\"read\",",
		"{\"type\":\"off-cpu\"," TASK "\"cpu\":0,\"depth\":7,\"start\":-9895000,\"duration\":1000000,"
		"\"flags\":[]}\n",
		"{\"type\":\"gap\"," TASK "\"cpu\":0,\"time\":-8795000,\"cause\":\"overflow\",",
		"\"function\":\"a\\\"b\",",
	};

	script_use(a_bit_of_everything);

	const char *output = RUN(0, "tree", "--json");

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_non_null(output = strstr(output, lines[i]));
}

#define ONE_GAP "the trace has 1 gap, in which calls are missing or cut\n"
#define WHOLE_TRACE "trace: -10 ms to -8.79 ms\n"
#define TABLE_HEAD "    self          total   off-cpu     calls  function\n"

TEST(recursion_counts_once_and_interrupts_are_not_their_victims)
{
	script_use(a_bit_of_everything);
	assert_string_equal(RUN(0, "calls", "--top", "5"),
			    "19 calls of 17 functions, 213 us on a CPU\n" WHOLE_TRACE ONE_GAP TABLE_HEAD
			    "  110 us  51.6%   165 us      1 ms         1  main\n"
			    "   50 us  23.5%    50 us         -         2  walk\n"
			    "   40 us  18.8%    40 us         -         1  rcu_core\n"
			    "    7 us   3.3%     7 us         -         1  a\"b\n"
			    "    5 us   2.3%     5 us      1 ms         1  pipe_read\n"
			    "... and 12 more; --top 17 shows all\n");
}

TEST(the_table_counts_only_the_time_that_last_asks_for)
{
	script_use(a_bit_of_everything);
	assert_string_equal(
		RUN(0, "calls", "--last", "9ms", "--top", "1", "--comm", "sample-program"),
		"7 calls of 7 functions, 100 us on a CPU\n"
		"trace: -9 ms to -8.79 ms\n"
		"missing: trace: the file does not say why (on cpu1, -9 ms to -8.79 ms)\n" ONE_GAP TABLE_HEAD
		"  100 us 100.0%   100 us    105 us         1  main\n"
		"... and 6 more; --top 7 shows all\n");
}

TEST(system_calls_are_listed_with_where_they_spent_their_time)
{
	script_use(a_bit_of_everything);
	assert_string_equal(
		RUN(0, "calls", "--syscalls"), WHOLE_TRACE ONE_GAP
		"                            wall ms    own  off-cpu  irq/fault        at  mostly in\n"
		"read@1  sample-program/130     1.00   0.01     1.00       0.00   -9.9 ms  pipe_read\n"
		"for tree, dump or export: --syscalls --call NAME@N\n");
}

static void (*trouble)(void);

/* The 61st of 100 meets the trouble. They take 20 us, and every tenth 21 us. */
static void requests(void)
{
	for (int i = 0; i < 100; i++) {
		enter("handle");
		work(5 + (i % 10 == 9));
		enter("parse");
		work(10);
		if (i == 60)
			trouble();
		leave();
		read_blocking(0);
		leave();
	}
}

#define PASTE(name) "  for tree, dump or export: --call " name "\n"

static void assert_explained(void (*what)(void), const char *expected)
{
	const char *head = "100 calls  min 20 us  p50 20 us  p90 21 us  p99 21 us  max 1.02 ms\n"
			   "trace: -10 ms to -6.99 ms\n"
			   "slowest: sample-program/130 at -8.79 ms on cpu1\n";
	char whole[1024];

	trouble = what;
	script_use(requests);
	snprintf(whole, sizeof(whole), "%s%s" PASTE("handle@61"), head, expected);
	assert_string_equal(RUN(0, "calls", "handle"), whole);
}

static void rehash(void)
{
	enter("rehash");
	work(100);
	call_for("memcpy", 900);
	leave();
}

static void spin(void)
{
	work(1000);
}

static void interrupt_and_block(void)
{
	timer_interrupt(300);
	read_blocking(695);
}

static void preempt(void)
{
	enter_interrupt("k:asm_sysvec_apic_timer_interrupt");
	enter("k:sysvec_timer");
	enter("k:irqentry_exit");
	schedule_for(1000);
	leave();
	leave();
	leave();
}

#define ALL_OWN "  1.02 ms = 1.02 ms own + 0 ns off-cpu + 0 ns irq/fault\n"

TEST(the_slow_call_is_named_with_its_cause)
{
	assert_explained(rehash, ALL_OWN "     +1 ms  parse > rehash > memcpy  (not in the median)\n");
	assert_explained(spin, ALL_OWN "     +1 ms  longer in parse\n");
	assert_explained(interrupt_and_block,
			 "  1.02 ms = 25 us own + 695 us off-cpu + 300 us irq/fault\n"
			 "   +695 us  off-cpu in parse > __x64_sys_read > pipe_read\n"
			 "   +300 us  timer interrupt in parse > handle_softirqs > rcu_core\n");
	assert_explained(preempt, "  1.02 ms = 20 us own + 1 ms off-cpu + 0 ns irq/fault\n"
				  "     +1 ms  preempted by ?/131 in parse\n");
}

TEST(causes_are_in_the_json)
{
	trouble = interrupt_and_block;
	script_use(requests);

	json_auto_t *result = json_loads(RUN(0, "calls", "handle", "--json"), 0, NULL);
	json_t *causes = json_object_get(json_object_get(result, "slowest"), "causes");
	CLEANUP(freep) char *text = json_dumps(json_array_get(causes, 1), JSON_COMPACT);

	assert_int_equal(json_integer_value(json_object_get(result, "p90")), 21000);
	assert_string_equal(text, "{\"kind\":\"interrupt\",\"extra\":300000,\"event\":\"timer interrupt\","
				  "\"path\":[\"parse\"],\"mostly_in\":[\"handle_softirqs\",\"rcu_core\"],"
				  "\"by\":null,\"count\":1,\"median_count\":0,\"places\":1}");
}

/* The third retries, and the fourth never returns. */
static void retries_and_a_hang(void)
{
	for (int i = 0; i < 3; i++) {
		enter("send.isra.0");
		for (int attempt = 0; attempt < (i == 2 ? 9 : 1); attempt++)
			call_for("attempt", 10);
		leave();
	}
	enter("send.isra.0");
	call_for("attempt", 10);
	enter("spin_lock");
	work(5000);
}

TEST(cut_calls_are_kept_apart_and_a_hang_is_explained)
{
	script_use(retries_and_a_hang);
	assert_string_equal(
		RUN(0, "calls", "send"),
		"3 calls  min 10 us  p50 10 us  p90 90 us  p99 90 us  max 90 us\n"
		"and 1 call cut by the window or a gap, >=5.01 ms\n"
		"trace: -10 ms to -4.88 ms\n"
		"slowest: sample-program/130 at -9.98 ms on cpu1\n"
		"  90 us = 90 us own + 0 ns off-cpu + 0 ns irq/fault\n"
		"    +80 us  attempt  (9 calls; median 1)\n" PASTE(
			"send@3") "longest cut: sample-program/130 at -9.89 ms on cpu1, end not seen\n"
				  "  >=5.01 ms = 5.01 ms own + 0 ns off-cpu + 0 ns irq/fault\n"
				  "     +5 ms  spin_lock  (not in the median)\n" PASTE("send@4"));
}

TEST(a_function_that_did_not_run_is_an_error_with_near_matches)
{
	script_use(a_bit_of_everything);
	assert_string_equal(RUN(1, "calls", "pipe_raed"),
			    "lookback: the trace shows no call of pipe_raed; did you mean pipe_read?\n");
	assert_string_equal(RUN(1, "calls", "timer"),
			    "lookback: the trace shows no call of timer; did you mean sysvec_timer or "
			    "asm_sysvec_apic_timer_interrupt?\n");
	assert_string_equal(RUN(1, "calls", "walk", "--pid", "131"),
			    "lookback: walk ran, but no call of it passes the filters\n");
	assert_string_equal(RUN(1, "calls", "--syscalls", "rea"),
			    "lookback: the trace shows no system call rea; did you mean read?\n");
	assert_string_equal(RUN(1, "tree", "--call", "unrelated@1"),
			    "lookback: the trace shows no call of unrelated: it may be inlined, or have run "
			    "in a gap or outside the trace; `calls --samples` looks further back\n");
}

/*
 * Three calls, with no time between them or around them. The second is the slowest, and moves to cpu0 while
 * its first CPU runs other calls.
 */
static void calls_that_share_their_times(void)
{
	call_for("before", 0);
	call_for("serve", 10);
	call_for("before", 0);
	enter("serve");
	call_for("parse", 5);
	enter_syscall();
	enter("k:__x64_sys_read");
	switch_to(RIVAL);
	call_for("k:elsewhere", 10);
	start_cpu(0, 0);
	work(10);
	switch_to(THREAD);
	work(2);
	leave();
	leave();
	leave();
	call_for("after", 0);
	call_for("serve", 20);
	call_for("after", 1);
}

/* The options that the output of `calls` ends with. */
static const char *pasted_name(const char *output)
{
	static char name[64];

	assert_int_equal(sscanf(strstr(output, "--call "), "--call %63s", name), 1);
	return name;
}

/* The CPU and the places of each line, all of which must be of the one thread. Jumps are left out. */
static const char *places_of(const char *listing)
{
	static char text[4096];
	char *at = text;

	for (const char *line = listing; *line; line = strchr(line, '\n') + 1) {
		const char *task = strstr(line, "/130 "), *end = strchr(line, '\n');

		assert_true(task && task < end);

		const char *rest = task + strlen("/130 "), *instruction = memmem(rest, end - rest, "  ", 2);

		if (!startswith(rest, "jmp")) {
			at = mempcpy(mempcpy(at, line, strlen("[000] ")), rest, (instruction ?: end) - rest);
			*at++ = '\n';
		}
	}
	*at = '\0';
	return text;
}

TEST(the_slowest_call_pasted_into_tree_dump_and_export_is_that_call_alone)
{
	script_use(calls_that_share_their_times);

	char *name = (char *)pasted_name(RUN(0, "calls", "serve"));

	assert_string_equal(name, "serve@2");
	assert_string_equal(RUN(0, "tree", "--call", name),
			    "sample-program/130  first on cpu1\n" COLUMNS "\n"
			    "    -9990.000        27.000  serve  off-cpu 20.000\n"
			    "    -9990.000         5.000    parse\n"
			    "    -9985.000        22.000    entry_SYSCALL_64  [read]  off-cpu 20.000\n"
			    "    -9985.000        22.000      __x64_sys_read  off-cpu 20.000\n"
			    "    -9985.000        20.000        __switch_to_asm  off-cpu 20.000\n"
			    "    -9985.000        20.000          -- off-cpu, then on cpu0\n");
	assert_string_equal(places_of(RUN(0, "dump", "--branches", "--call", name)),
			    "[001] call* main+0x4 => serve+0x0\n"
			    "[001] call* serve+0x4 => parse+0x0\n"
			    "[001] return parse+0x8 => serve+0x6\n"
			    "[001] syscall serve+0x9 => entry_SYSCALL_64+0x0\n"
			    "[001] call* entry_SYSCALL_64+0x4 => __x64_sys_read+0x0\n"
			    "[001] call* __x64_sys_read+0x4 => __switch_to_asm+0x0\n"
			    "[000] return __switch_to+0x8 => __x64_sys_read+0x6\n"
			    "[000] return __x64_sys_read+0x8 => entry_SYSCALL_64+0x6\n"
			    "[000] sysret entry_SYSCALL_64+0xf => serve+0xb\n"
			    "[000] return serve+0x8 => main+0x6\n");
	assert_string_equal(places_of(RUN(0, "dump", "--instructions", "--call", "parse@1")),
			    "[001] parse+0x0\n"
			    "[001] parse+0x2\n"
			    "[001] parse+0x8\n");
	assert_string_equal(RUN(0, "export", "--format", "folded", "-o", "-", "--call", name),
			    "sample-program;serve;entry_SYSCALL_64;__x64_sys_read 2000\n"
			    "sample-program;serve;parse 5000\n");

	static char *const formats[] = {"svg", "perfetto"};
	static const char *const others[] = {"before", "after", "elsewhere", "main", "/131"};

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		const char *output = RUN(0, "export", "--format", formats[i], "-o", "-", "--call", name);

		assert_non_null(memmem(output, output_size, "parse", strlen("parse")));
		for (size_t k = 0; k < ARRAY_SIZE(others); k++)
			assert_null(memmem(output, output_size, others[k], strlen(others[k])));
	}
}

#define LIST_HEAD "     start us   duration us  cpu  task                call\n"
#define THIRD_CALL "    -9963.000        20.000    0  sample-program/130  serve@3\n"

TEST(calls_are_numbered_before_any_filter)
{
	script_use(calls_that_share_their_times);
	assert_string_equal(RUN(0, "calls", "serve", "--list"),
			    "trace: -10 ms to -9.94 ms; on every CPU from -9.97 ms\n" LIST_HEAD
			    "   -10000.000        10.000    1  sample-program/130  serve@1\n"
			    "    -9990.000        27.000    1  sample-program/130  serve@2\n" THIRD_CALL);
	assert_string_equal(RUN(0, "calls", "serve", "--list", "--last", "9950us"),
			    "trace: -9.95 ms to -9.94 ms\n" LIST_HEAD THIRD_CALL);
	assert_non_null(startswith(RUN(0, "calls", "serve", "--list", "--json", "--last", "9950us"),
				   "{\"call\":\"serve@3\"," TASK_DETAILS
				   "\"cpu\":0,\"start\":-9963000,\"duration\":20000,"));
	assert_string_equal(RUN(1, "calls", "before", "--list", "--call", "serve@2"),
			    "lookback: before ran, but no call of it passes the filters\n");
	assert_non_null(strstr(RUN(0, "calls", "parse", "--list", "--call", "serve@2"), "  parse@1\n"));
}

static void assert_call(const char *output, const char *line)
{
	assert_non_null(startswith(strchr(strchr(output, '\n') + 1, '\n') + 1, line));
}

TEST(a_call_is_chosen_by_its_number_or_by_a_word)
{
	script_use(calls_that_share_their_times);
	assert_call(RUN(0, "tree", "--call", "serve@1"), "   -10000.000        10.000  serve\n");
	assert_call(RUN(0, "tree", "--call", "serve@slowest"), "    -9990.000        27.000  serve ");
	assert_call(RUN(0, "tree", "--call", "serve@median"), "    -9963.000        20.000  serve\n");
	assert_call(RUN(0, "tree", "--call", "after@last"), "    -9943.000         1.000  after\n");
	assert_call(RUN(0, "tree", "--call", "serve@slowest", "--last", "9950us"),
		    "    -9963.000        20.000  serve\n");
	assert_call(RUN(0, "tree", "--syscalls", "--call", "read@1"),
		    "    -9985.000        22.000  entry_SYSCALL_64  [read]");
	assert_string_equal(RUN(1, "tree", "--call", "serve@4"),
			    "lookback: there is no serve@4: the trace shows 3 calls of serve\n");
	assert_string_equal(RUN(1, "tree", "--call", "serve@1", "--cpu", "0"),
			    "lookback: serve@1 does not pass the filters\n");
	assert_string_equal(RUN(1, "tree", "--call", "serv@1"),
			    "lookback: the trace shows no call of serv; did you mean serve?\n");
}

TEST(a_name_may_hold_an_at_sign_and_what_a_shell_would_read)
{
	static const char *const wrong[] = {"serve",   "serve@",          "@1", "serve@0", "serve@-1",
					    "foo@plt", "serve@4294967296"};
	struct call_name name;

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(call_name_parse(wrong[i], &name), -EINVAL);
	assert_int_equal(call_name_parse("foo@plt@12", &name), 0);
	assert_true(name.length == strlen("foo@plt") && name.number == 12);

	script_begin(true);
	THREAD_IS_IN(THREAD, "main");
	start_cpu(1, THREAD);
	call_for("it's <$f@v1>", 1);
	snapshot = script_end();
	assert_non_null(strstr(RUN(0, "calls", "it's <$f@v1>"), " --call 'it'\\''s <$f@v1>@1'\n"));
	assert_call(RUN(0, "tree", "--call", "it's <$f@v1>@1"),
		    "   -10000.000         1.000  it's <$f@v1>\n");
}

TEST(tree_keeps_to_long_calls_or_to_one_side_of_the_kernels_entry)
{
	script_use(a_bit_of_everything);
	assert_string_equal(RUN(0, "tree", "--call", "main@1", "--min", "91us", "--depth", "3"),
			    "sample-program/130  first on cpu1\n" COLUMNS "\n"
			    "   -10000.000    >=1205.000  main  off-cpu 1000.000  irq/fault 40.000\n"
			    "    -9900.000      1005.000    entry_SYSCALL_64  [read]  off-cpu 1000.000\n"
			    "    -9900.000      1005.000      do_syscall_64  off-cpu 1000.000\n" GAP_LINE);
	assert_string_equal(RUN(0, "tree", "--user"),
			    "sample-program/130  first on cpu1\n" COLUMNS "  (callers unknown)\n"
			    "   -10000.000    >=1205.000  main  off-cpu 1000.000  irq/fault 40.000\n"
			    "    -9990.000        90.000    walk  irq/fault 40.000\n"
			    "    -9970.000        70.000      walk  irq/fault 40.000\n"
			    "    -9895.000      1000.000    -- off-cpu, then on cpu0\n" GAP_LINE);
	assert_string_equal(
		RUN(0, "tree", "--kernel", "--depth", "1", "--comm", "sample-program"),
		"sample-program/130  first on cpu1\n" COLUMNS "\n"
		"    -9940.000        40.000  asm_sysvec_apic_timer_interrupt  [timer interrupt]\n"
		"    -9900.000      1005.000  entry_SYSCALL_64  [read]  off-cpu 1000.000\n" GAP_LINE);
}

TEST(only_the_nearest_names_are_kept)
{
	static const char *const names[] = {"ab12345", "ab123", "ab123456", "x",        "ab1",
					    "ab1234",  "ab1",   "AB12",     "ab1234567"};
	struct near_names near = {.wanted = "ab"};
	char text[128];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		near_names_offer(&near, names[i]);
	assert_string_equal(near_names_text(&near, text, sizeof(text)),
			    "; did you mean ab1, AB12, ab123, ab1234 or ab12345?");
	assert_false(name_matches("send", "send.part.0") || name_matches("send", "sendto"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tree_marks_what_is_cut_sampled_interrupted_and_lost),
		cmocka_unit_test(tree_filters_shorten_no_stack_and_hide_no_gap),
		cmocka_unit_test(tree_json_has_an_object_a_line),
		cmocka_unit_test(recursion_counts_once_and_interrupts_are_not_their_victims),
		cmocka_unit_test(the_table_counts_only_the_time_that_last_asks_for),
		cmocka_unit_test(system_calls_are_listed_with_where_they_spent_their_time),
		cmocka_unit_test(the_slow_call_is_named_with_its_cause),
		cmocka_unit_test(causes_are_in_the_json),
		cmocka_unit_test(cut_calls_are_kept_apart_and_a_hang_is_explained),
		cmocka_unit_test(a_function_that_did_not_run_is_an_error_with_near_matches),
		cmocka_unit_test(the_slowest_call_pasted_into_tree_dump_and_export_is_that_call_alone),
		cmocka_unit_test(calls_are_numbered_before_any_filter),
		cmocka_unit_test(a_call_is_chosen_by_its_number_or_by_a_word),
		cmocka_unit_test(a_name_may_hold_an_at_sign_and_what_a_shell_would_read),
		cmocka_unit_test(tree_keeps_to_long_calls_or_to_one_side_of_the_kernels_entry),
		cmocka_unit_test(only_the_nearest_names_are_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
