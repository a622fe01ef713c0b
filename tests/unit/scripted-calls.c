#include "tests/unit/scripted-calls.h"

#include <sys/mman.h>

#include "client/cli-table.h"

enum { PID = 130, THREADS = 2, FUNCTIONS_MAX = 64, DEPTH_MAX = 16, SWITCHES_MAX = 16 };

static struct {
	void (*script)(void);
	struct recording *recording;
	const struct call_visitor *visitor;
	struct function functions[FUNCTIONS_MAX];
	size_t function_count;
	struct thread threads[THREADS], *thread;
	struct call stacks[THREADS][DEPTH_MAX];
	uint64_t now, running_since, serial;
} s;

#define VISIT(callback, ...)                                                                                 \
	assert_int_equal(s.visitor->callback ? s.visitor->callback(s.visitor->context, __VA_ARGS__) : 0, 0)

void script_use(void (*script)(void))
{
	s.script = script;
}

static const struct function *function_named(const char *name)
{
	const char *label = startswith(name, "k:") ? name + 2 : name;

	for (size_t i = 0; i < s.function_count; i++)
		if (streq(s.functions[i].label, label))
			return &s.functions[i];
	assert_true(s.function_count < FUNCTIONS_MAX);
	s.functions[s.function_count] = (struct function){.index = s.function_count,
							  .label = label,
							  .length = strlen(label),
							  .in_kernel = label != name};
	return &s.functions[s.function_count++];
}

struct call *enter_event(enum call_kind kind, const char *name, const char *event)
{
	unsigned depth = s.thread->top ? s.thread->top->depth + 1 : 0;
	struct call *call = &s.stacks[s.thread->index][depth];

	assert_true(depth < DEPTH_MAX);
	*call = (struct call){
		.function = function_named(name),
		.parent = s.thread->top,
		.serial = ++s.serial,
		.start = s.now,
		.depth = depth,
		.cpu = s.thread->cpu,
		.kind = kind,
		.event = event,
	};
	s.thread->top = call;
	VISIT(enter, s.thread, call);
	return call;
}

struct call *enter(const char *name)
{
	return enter_event(CALL_FUNCTION, name, NULL);
}

void leave(void)
{
	struct call *call = s.thread->top, *parent = call->parent;

	call->end = s.now;
	VISIT(leave, s.thread, call);
	s.thread->top = parent;
	if (!parent)
		return;
	parent->off_cpu += call->off_cpu;
	parent->interrupted += call->interrupted;
	if (call->kind == CALL_INTERRUPT || call->kind == CALL_FAULT)
		parent->interrupted += call_own_time(call);
}

static void end_run(void)
{
	VISIT(run, s.thread, ((struct time_span){s.running_since, s.now}));
	s.running_since = s.now;
}

void leave_all_unfinished(void)
{
	end_run();
	while (s.thread->top) {
		s.thread->top->flags |= CALL_UNFINISHED;
		leave();
	}
}

void work(uint64_t time)
{
	s.now += time * NSEC_PER_USEC;
}

void call_for(const char *name, uint64_t time)
{
	enter(name);
	work(time);
	leave();
}

static struct recording_cpu *cpu1(void)
{
	return &s.recording->cpus[s.recording->manifest.cpu_count - 1];
}

static void note_switch(int32_t tid)
{
	assert_true(cpu1()->switch_count < SWITCHES_MAX);
	cpu1()->switches[cpu1()->switch_count++] = (struct task_switch){s.now, s.now, {PID, tid}};
}

void stop_for(uint64_t time, int next_cpu)
{
	end_run();
	note_switch(PID + 1);
	work(time);
	note_switch(PID);
	s.thread->top->off_cpu += time * NSEC_PER_USEC;
	s.thread->cpu = next_cpu;
	s.running_since = s.now;
}

void switch_thread(size_t index, int cpu)
{
	s.thread = &s.threads[index];
	s.thread->cpu = cpu;
}

void lose_trace(void)
{
	leave_all_unfinished();
	VISIT(gap, s.thread->cpu, s.now, &(struct gap){.cause = GAP_OVERFLOW});
}

int __wrap_calls_open(struct recording *recording, struct symbolizer *symbolizer,
		      const struct call_options *options, struct calls **result, struct error *error);
int __wrap_calls_replay(struct calls *calls, const struct call_visitor *visitor, struct error *error);
size_t __wrap_calls_function_count(const struct calls *calls);
size_t __wrap_calls_thread_count(const struct calls *calls);
const struct function *__wrap_calls_function(const struct calls *calls, size_t index);

int __wrap_calls_replay(struct calls *calls UNUSED, const struct call_visitor *visitor,
			struct error *error UNUSED)
{
	s.visitor = visitor;
	s.serial = 0;
	s.now = s.running_since = s.recording->manifest.trigger.time - 10 * NSEC_PER_MSEC;
	cpu1()->switch_count = 1;
	for (size_t i = 0; i < THREADS; i++) {
		s.threads[i] = (struct thread){.index = i, .callers_unknown = i == 0};
		task_name_at(s.recording, (struct task_id){PID, PID + (int32_t)i}, s.now, &s.threads[i].name);
	}
	switch_thread(0, 1);
	s.script();
	return 0;
}

int __wrap_calls_open(struct recording *recording, struct symbolizer *symbolizer UNUSED,
		      const struct call_options *options UNUSED, struct calls **result, struct error *error)
{
	static const struct call_visitor nobody;

	s.recording = recording;
	s.function_count = 0;
	cpu1()->switches = reallocarray(cpu1()->switches, SWITCHES_MAX, sizeof(struct task_switch));
	assert_non_null(cpu1()->switches);
	*result = NULL;
	return __wrap_calls_replay(NULL, &nobody, error);
}

size_t __wrap_calls_function_count(const struct calls *calls UNUSED)
{
	return s.function_count;
}

size_t __wrap_calls_thread_count(const struct calls *calls UNUSED)
{
	return THREADS;
}

const struct function *__wrap_calls_function(const struct calls *calls UNUSED, size_t index)
{
	return &s.functions[index];
}

const char *run_lookback(int expected_status, char **argv)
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

	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	assert_int_equal(status, expected_status);
	memset(text, 0, sizeof(text));
	assert_in_range(pread(captured, text, sizeof(text) - 1, 0), 0, sizeof(text) - 2);
	return text;
}
