#include "tests/unit/scripted-calls.h"

#include <sys/mman.h>

#include "common/format/snapshot-parts.h"
#include "tests/unit/pt-fixture.h"

#define KERNEL 0xffffffff81000000
#define USER 0x400000
#define TRIGGER (NSEC_PER_SEC + 10 * NSEC_PER_MSEC)

enum { FIRST_TID = 100, THREADS = 100, FUNCTIONS_MAX = 64, FRAMES_MAX = 64, SYNC_PERIOD = 2048 };

/* Every function has this code, and waits at DISPATCH for the trace to say what it does next. */
enum { DISPATCH = 2, CALL = 4, RETURN = 8, SYSCALL = 9, IRET = 13, SYSRET = 15, SETJMP = 18, SIZE = 32 };
// clang-format off
static const uint8_t body[SIZE] = {
	0xeb, 0x00,                         /* jmp DISPATCH */
	[DISPATCH] = 0xff, 0xe0,            /* jmp *%rax */
	[CALL] = 0xff, 0xd0, 0xeb, 0xfa,    /* call *%rax; jmp DISPATCH */
	[RETURN] = 0xc3,
	[SYSCALL] = 0x0f, 0x05, 0xeb, 0xf5, /* syscall; jmp DISPATCH */
	[IRET] = 0x48, 0xcf,
	[SYSRET] = 0x48, 0x0f, 0x07,
	[SETJMP] = 0xff, 0xd0, 0xeb, 0xec,  /* call *%rax; jmp DISPATCH */
};
// clang-format on

struct frame {
	uint64_t function;
	uint8_t leaves_by;  /* RETURN, IRET or SYSRET; 0 for a tail call */
	uint8_t returns_to; /* in the function below */
	bool has_set_jump;
};

struct stack {
	struct frame frames[FRAMES_MAX];
	size_t depth;
};

struct thread {
	struct stack stack, other;
};

struct cpu {
	struct fixture trace;
	struct snapshot_streams streams;
	struct thread idle;
	int32_t tid;
	uint64_t stamped_at, started_at, stopped_at;
	size_t synced_at;
	bool losing;
};

static struct script {
	struct snapshot_parts parts;
	const char *names[2][FUNCTIONS_MAX]; /* of user code, and of the kernel */
	size_t name_counts[2];
	struct thread threads[THREADS];
	struct cpu cpus[SCRIPT_CPUS_MAX], *cpu;
	uint64_t now;
} s;

static uint64_t address_of(const char *name)
{
	bool kernel = startswith(name, "k:");
	const char **names = s.names[kernel], *label = kernel ? name + 2 : name;
	size_t i = 0;

	while (i < s.name_counts[kernel] && !streq(names[i], label))
		i++;
	assert_true(i < FUNCTIONS_MAX);
	names[i] = label;
	s.name_counts[kernel] = MAX(s.name_counts[kernel], i + 1);
	return (kernel ? KERNEL : USER) + i * SIZE;
}

static struct task_id task_of(int32_t tid)
{
	return (struct task_id){tid / 10 * 10, tid};
}

static struct thread *thread_of(int32_t tid)
{
	return tid ? &s.threads[tid - FIRST_TID] : &s.cpu->idle;
}

static struct stack *stack(void)
{
	return &thread_of(s.cpu->tid)->stack;
}

static struct frame *top(void)
{
	return &stack()->frames[stack()->depth - 1];
}

static void push(struct stack *onto, const char *name, uint8_t leaves_by, uint8_t returns_to)
{
	assert_true(onto->depth < FRAMES_MAX);
	onto->frames[onto->depth++] = (struct frame){address_of(name), leaves_by, returns_to, false};
}

int32_t running_thread(void)
{
	return s.cpu->tid;
}

size_t stack_depth(void)
{
	return stack()->depth;
}

bool is_in_kernel(void)
{
	return top()->function >= KERNEL;
}

static bool is_traced(uint64_t address)
{
	return address < KERNEL || s.parts.manifest.recorder.kernel;
}

/* Where the CPU waits, if that is traced. */
static uint64_t traced_position(void)
{
	return is_traced(top()->function) ? top()->function + DISPATCH : 0;
}

static void stamp(void)
{
	if (s.cpu->stamped_at != s.now)
		put_tsc(&s.cpu->trace, s.now);
	s.cpu->stamped_at = s.now;
}

static void synchronize(void)
{
	s.cpu->stamped_at = s.now;
	s.cpu->synced_at = s.cpu->trace.size;
	put_sync(&s.cpu->trace, s.now, traced_position());
}

/* The function at `from` runs one of its instructions, or for 0 is interrupted, and that leads to the top. */
static void branch(uint64_t from, uint8_t instruction, uint8_t offset)
{
	struct fixture *trace = &s.cpu->trace;
	uint64_t to = top()->function + offset;

	if (s.cpu->losing || (!is_traced(from) && !is_traced(to)))
		return;
	stamp();
	if (!is_traced(from))
		put_mode(trace, ptem_64bit);
	else if (!instruction)
		put_ip(trace, ppt_fup, from + DISPATCH);
	else if (instruction != DISPATCH)
		put_ip(trace, ppt_tip, from + instruction);
	put_ip(trace,
	       !is_traced(to)    ? ppt_tip_pgd
	       : is_traced(from) ? ppt_tip
				 : ppt_tip_pge,
	       is_traced(to) ? to : 0);
	if (trace->size >= s.cpu->synced_at + SYNC_PERIOD)
		synchronize();
}

static void enter_by(uint8_t instruction, const char *name, uint8_t leaves_by, uint8_t returns_to)
{
	uint64_t from = top()->function;

	push(stack(), name, leaves_by, returns_to);
	branch(from, instruction, 0);
}

void enter(const char *name)
{
	enter_by(CALL, name, RETURN, CALL + 2);
}

void tail_call(const char *name)
{
	enter_by(DISPATCH, name, 0, 0);
}

void enter_syscall(void)
{
	enter_by(SYSCALL, "k:entry_SYSCALL_64", SYSRET, SYSCALL + 2);
}

void enter_interrupt(const char *entry)
{
	enter_by(0, entry, IRET, DISPATCH);
}

static void return_from(uint64_t function)
{
	while (!top()->leaves_by)
		stack()->depth--;

	struct frame left = *top();

	assert_true(--stack()->depth > 0);
	branch(function, left.leaves_by, left.returns_to);
}

void leave(void)
{
	return_from(top()->function);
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

static void record_switch(int32_t tid, uint64_t in_time)
{
	struct task_id from = task_of(s.cpu->tid), to = task_of(tid);
	const struct {
		struct perf_event_header header;
		struct task_id other, own;
		uint64_t time;
	} records[] = {
		{{PERF_RECORD_SWITCH_CPU_WIDE, PERF_RECORD_MISC_SWITCH_OUT, sizeof(records[0])},
		 to,
		 from,
		 s.now},
		{{PERF_RECORD_SWITCH_CPU_WIDE, 0, sizeof(records[0])}, from, to, in_time},
	};

	assert_int_equal(buffer_append(&s.cpu->streams.of[STREAM_SWITCHES], records, sizeof(records)), 0);
	s.cpu->tid = tid;
}

void switch_to(int32_t tid)
{
	enter("k:__switch_to_asm");
	tail_call("k:__switch_to");
	record_switch(tid, s.now + 1);
	return_from(address_of("k:__switch_to"));
}

void swap_context(void)
{
	struct thread *thread = thread_of(s.cpu->tid);
	struct stack other = thread->other;

	if (!other.depth) {
		push(&other, "coroutine", RETURN, 0);
		push(&other, "swapcontext", RETURN, CALL + 2);
	}
	enter("swapcontext");
	thread->other = thread->stack;
	thread->stack = other;
	leave();
}

void set_jump(void)
{
	top()->has_set_jump = true;
	enter_by(SETJMP, "_setjmp", RETURN, SETJMP + 2);
	leave();
}

void long_jump(void)
{
	for (size_t i = 0; i < stack_depth(); i++) {
		if (stack()->frames[i].has_set_jump) {
			enter("longjmp");
			stack()->depth = i + 1;
			branch(address_of("longjmp"), DISPATCH, SETJMP + 2);
		}
	}
}

void rename_thread(const char *name)
{
	add_task(&s.parts.journal, JOURNAL_COMM, s.now, task_of(s.cpu->tid).pid, s.cpu->tid, name);
}

void take_sample(void)
{
	struct {
		struct perf_event_header header;
		uint64_t ip;
		struct task_id task;
		uint64_t time, depth, chain[FRAMES_MAX];
	} record = {{PERF_RECORD_SAMPLE, is_in_kernel() ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER, 0},
		    top()->function + DISPATCH,
		    task_of(s.cpu->tid),
		    s.now,
		    1,
		    {top()->function + DISPATCH}};

	for (const struct frame *frame = top(); frame > stack()->frames; frame--)
		if (frame->leaves_by)
			record.chain[record.depth++] = frame[-1].function + frame->returns_to;
	record.header.size = sizeof(record) - sizeof(uint64_t) * (FRAMES_MAX - record.depth);
	assert_int_equal(buffer_append(&s.cpu->streams.of[STREAM_SAMPLES], &record, record.header.size), 0);
}

/* A jump that goes nowhere, so that the trace shows the CPU at this time. */
static void mark_time(void)
{
	branch(top()->function, DISPATCH, DISPATCH);
}

void lose_trace(void)
{
	mark_time();
	s.cpu->losing = true;
}

void regain_trace(void)
{
	if (!s.cpu->losing)
		return;
	s.cpu->losing = false;
	PUT(&s.cpu->trace, ppt_ovf);
	stamp();
	if (traced_position())
		put_ip(&s.cpu->trace, ppt_fup, traced_position());
}

void thread_is_in(int32_t tid, const char *const *names)
{
	for (; *names; names++) {
		bool is_syscall = streq(*names, "k:entry_SYSCALL_64");

		push(&thread_of(tid)->stack, *names, is_syscall ? SYSRET : RETURN,
		     (is_syscall ? SYSCALL : CALL) + 2);
	}
}

void on_cpu(int cpu)
{
	s.cpu = &s.cpus[cpu];
}

void start_cpu(int cpu, int32_t tid)
{
	on_cpu(cpu);
	fixture_init(&s.cpu->trace);
	s.cpu->started_at = s.now;
	THREAD_IS_IN(0, "k:do_idle", tid ? "k:__switch_to_asm" : NULL);
	record_switch(tid, s.now);
	synchronize();
}

void stop_cpu(void)
{
	s.cpu->stopped_at = s.now;
	if (s.cpu->losing) {
		PUT(&s.cpu->trace, ppt_ovf);
	} else if (traced_position()) {
		stamp();
		put_stop(&s.cpu->trace, traced_position());
	}
}

static void add_image(bool kernel)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	struct buffer image = {0};

	assert_int_equal(object_builder_new(&(struct object_info){.word_size = 8}, &builder), 0);
	for (size_t i = 0; i < s.name_counts[kernel]; i++) {
		if (!strstr(s.names[kernel][i], "missing"))
			assert_int_equal(
				object_add_extent(builder, EXTENT_CODE, i * SIZE, i * SIZE, body, SIZE), 0);
		assert_int_equal(object_add_symbol(builder, i * SIZE, SIZE, s.names[kernel][i], RANK_GLOBAL),
				 0);
	}
	object_builder_name_absent_code(builder);
	assert_int_equal(object_builder_finish(builder, &image), 0);
	assert_int_equal(snapshot_add_image(&s.parts, &image,
					    add_code(&s.parts.journal, 1, 1 + kernel, CODE_COPIED)->digest),
			 0);
}

void script_begin(bool traces_kernel)
{
	const uint64_t who_and_when = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	struct buffer *journal = &s.parts.journal;
	CLEANUP(fixture_done) struct fixture model = {0};

	fixture_init(&model);
	memset(&s, 0, sizeof(s));
	s.now = TRIGGER - 10 * NSEC_PER_MSEC;
	s.parts.manifest = (struct manifest){
		.host = strdup("db1"),
		.kernel_start = KERNEL,
		.trigger = {strdup("signal"), strdup("signal"), strdup("SIGUSR2"), TRIGGER, 0},
		.recorder = {strdup("intel_pt"), .kernel = traces_kernel, .user = true},
		.trace_format = TRACE_INTEL_PT,
		.pt = model.manifest.pt,
		.tsc = {.mult = 1, .reference = TRIGGER},
		.layouts[STREAM_SWITCHES] = {.sample_type = who_and_when, .sample_id_all = true},
		.layouts[STREAM_SAMPLES] = {.sample_type =
						    who_and_when | PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN},
	};
	s.parts.manifest.pt.return_compression = false;
	add_horizon(journal, 1);
	add_map(journal, 1, KERNEL_PID, MAP_KIND_KERNEL, KERNEL, 4096, "[kernel]")->code_id = 2;
	for (int32_t pid = FIRST_TID; pid < FIRST_TID + THREADS; pid += 10) {
		add_task(journal, JOURNAL_PROCESS, 1, pid, pid, "sample-program");
		add_map(journal, 1, pid, MAP_KIND_FILE, USER, 4096, "/bin/program")->code_id = 1;
	}
}

const char *script_end(void)
{
	static char path[32];
	static int fd = -1;

	add_image(false);
	add_image(true);
	for (struct cpu *cpu = s.cpus; cpu < s.cpus + SCRIPT_CPUS_MAX; cpu++) {
		if (!cpu->started_at)
			continue;
		s.cpu = cpu;
		if (!cpu->stopped_at)
			stop_cpu();

		struct cpu_info info = {.cpu = (int)(cpu - s.cpus),
					.started_at = cpu->started_at,
					.frozen_at = cpu->stopped_at};

		assert_int_equal(
			buffer_append(&cpu->streams.of[STREAM_TRACE], cpu->trace.trace, cpu->trace.size), 0);
		assert_int_equal(snapshot_add_cpu(&s.parts, &info, &cpu->streams), 0);
		fixture_done(&cpu->trace);
	}
	closep(&fd);
	fd = memfd_create("snapshot", MFD_CLOEXEC);
	assert_int_equal(snapshot_write(&s.parts, fd, NULL), 0);
	snapshot_parts_done(&s.parts);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return path;
}
