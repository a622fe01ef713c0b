#include "daemon/sideband/cgroup-watch.h"

#include <bpf/bpf.h>
#include <limits.h>

#include "common/base/hashmap.h"
#include "common/base/pid-namespace.h"
#include "common/format/journal/cgroup-event.h"
#include "daemon/sideband/bpf-outputs.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"

enum { NAME_ROOM = NAME_MAX + 1, SCRATCH_SIZE = sizeof(struct cgroup_event) + CGROUP_PATH_MAX + NAME_ROOM };

/* The registers that outlive a call. Once the ids are read, the task's holds the size of the names. */
enum { CONTEXT = 6, EVENT, CGROUP, TASK, NAMES_SIZE = TASK };

struct frame {
	uint64_t word, pid, parent, depth;
};

struct program {
	struct listing listing;
	const struct task_members *kernel;
	size_t exits[4], exit_count; /* jumps to its end */
};

#define FIELD(name) offsetof(struct cgroup_event, name)
#define ARGUMENT(to, index) LOAD(to, CONTEXT, (index) * sizeof(uint64_t))
/* Loads a member of the kernel structure at `base`; 0 if that cannot be read. */
#define READ(to, base, member)                                                                               \
	WITH_REGISTER(MOV, R3, base), WITH_VALUE(ADD, R3, (member).offset), CLEAR(FRAME, AT(word)),          \
		SET_ADDRESS(R1, word), SET(R2, (member).size), HELPER(probe_read_kernel),                    \
		LOAD(to, FRAME, AT(word))
#define SET_FIELD(name, value) SET(R0, value), STORE_HALF(EVENT, FIELD(name), R0)

static void exit_by(struct program *program, size_t jump)
{
	assert(program->exit_count < ARRAY_SIZE(program->exits));
	program->exits[program->exit_count++] = jump;
}

/* Of the task in R0. Its struct pid has a number for each level of namespaces, and the last is its own. */
static void emit_namespace_id(struct program *program, size_t field)
{
	const struct task_members *kernel = program->kernel;

	EMIT(&program->listing, READ(R0, R0, kernel->thread_pid), STORE(FRAME, AT(pid), R0),
	     READ(R0, R0, kernel->pid_level), WITH_VALUE(MUL, R0, kernel->upid.size),
	     LOAD(R1, FRAME, AT(pid)), WITH_REGISTER(ADD, R0, R1),
	     WITH_VALUE(ADD, R0, kernel->pid_numbers.offset), READ(R0, R0, kernel->upid_number),
	     STORE_HALF(EVENT, field, R0));
}

static void emit_ids(struct program *program)
{
	const struct task_members *kernel = program->kernel;
	struct listing *listing = &program->listing;

	EMIT(listing, READ(R0, TASK, kernel->pid), STORE_HALF(EVENT, FIELD(pid), R0),
	     READ(R0, TASK, kernel->tid), STORE_HALF(EVENT, FIELD(tid), R0), WITH_REGISTER(MOV, R0, TASK));
	emit_namespace_id(program, FIELD(ns_tid));
	EMIT(listing, READ(R0, TASK, kernel->leader));
	emit_namespace_id(program, FIELD(ns_pid));
	EMIT(listing, READ(R0, CGROUP, kernel->cgroup_node), READ(R0, R0, kernel->node_id),
	     STORE(EVENT, FIELD(cgroup_id), R0), SET_FIELD(names_size, CGROUP_UNNAMED), SET(NAMES_SIZE, 0));
}

/* Only a walk that reaches the root sets the event's names_size. */
static void emit_names(struct program *program)
{
	const struct task_members *kernel = program->kernel;
	struct listing *listing = &program->listing;
	size_t loop = EMIT(listing, SET(R0, CGROUP_DEPTH_MAX + 1), STORE(FRAME, AT(depth), R0)) + 1;
	size_t at_root = EMIT(listing, READ(R0, CGROUP, kernel->cgroup_parent), IF_ZERO(R0));
	size_t unreadable = EMIT(listing, WITH_VALUE(SUB, R0, kernel->cgroup_self.offset),
				 STORE(FRAME, AT(parent), R0), READ(R0, CGROUP, kernel->cgroup_node),
				 READ(R3, R0, kernel->node_name), WITH_REGISTER(MOV, R1, EVENT),
				 WITH_VALUE(ADD, R1, FIELD(names)), WITH_REGISTER(ADD, R1, NAMES_SIZE),
				 SET(R2, NAME_ROOM), HELPER(probe_read_kernel_str), IF_VALUE(JSLE, R0, 0));
	size_t too_long =
		EMIT(listing, WITH_REGISTER(ADD, NAMES_SIZE, R0), IF_VALUE(JGT, NAMES_SIZE, CGROUP_PATH_MAX));

	jump_back(listing,
		  EMIT(listing, LOAD(CGROUP, FRAME, AT(parent)), LOAD(R0, FRAME, AT(depth)),
		       WITH_VALUE(SUB, R0, 1), STORE(FRAME, AT(depth), R0), UNLESS_ZERO(R0)),
		  loop);
	land(listing, unreadable);
	land(listing, too_long);

	size_t unnamed = EMIT(listing, SET(NAMES_SIZE, 0), ALWAYS);

	land(listing, at_root);
	EMIT(listing, STORE_HALF(EVENT, FIELD(names_size), NAMES_SIZE));
	land(listing, unnamed);
}

static void emit_own_cgroup(struct program *program, enum membership_change change)
{
	EMIT(&program->listing, READ(R0, TASK, program->kernel->css_set),
	     READ(CGROUP, R0, program->kernel->css_set_cgroup), SET_FIELD(change, change));
}

/* Sets TASK, CGROUP and the event's change from the program's arguments, or exits. */
static void emit_subject(struct program *program, enum cgroup_program which)
{
	const struct task_members *kernel = program->kernel;
	struct listing *listing = &program->listing;

	switch (which) {
	case CGROUP_AT_MOVE: /* (cgroup, path, task, whole process), for the hierarchies of v1 too */
		exit_by(program, EMIT(listing, ARGUMENT(CGROUP, 0), READ(R0, CGROUP, kernel->cgroup_root),
				      READ(R0, R0, kernel->hierarchy_id), UNLESS_ZERO(R0)));
		static_assert(MEMBERSHIP_THREAD == false && MEMBERSHIP_PROCESS == true,
			      "the argument is a bool");
		EMIT(listing, ARGUMENT(TASK, 2), ARGUMENT(R0, 3), STORE_HALF(EVENT, FIELD(change), R0));
		return;
	case CGROUP_AT_EXEC: /* (task, its old tid): a thread that takes its leader's place keeps its cgroup
			      */
		exit_by(program, EMIT(listing, ARGUMENT(TASK, 0), READ(R0, TASK, kernel->tid),
				      ARGUMENT(R1, 1), IF(JEQ, R0, R1)));
		break;
	case CGROUP_AT_FORK: /* (child), after its FORK record and before it runs */
		EMIT(listing, ARGUMENT(TASK, 0));
		break;
	default: /* a struct bpf_iter__task, which has no task at the end */
		exit_by(program, EMIT(listing, ARGUMENT(TASK, 1), IF_ZERO(TASK)));
	}
	emit_own_cgroup(program, which == CGROUP_AT_FORK ? MEMBERSHIP_FORK : MEMBERSHIP_THREAD);
}

static void emit_program(struct program *program, const struct cgroup_watch *watch, enum cgroup_program which)
{
	struct listing *listing = &program->listing;

	exit_by(program, EMIT(listing, WITH_REGISTER(MOV, CONTEXT, R1), SET(R0, which),
			      STORE(FRAME, AT(word), R0), SET_MAP(R1, watch->scratch), SET_ADDRESS(R2, word),
			      HELPER(map_lookup_elem), IF_ZERO(R0)));
	EMIT(listing, WITH_REGISTER(MOV, EVENT, R0), SET_FIELD(type, JOURNAL_MEMBERSHIP));
	emit_subject(program, which);
	emit_ids(program);
	if (which == CGROUP_AT_FORK) {
		/* But for CLONE_INTO_CGROUP, the path is in the journal already, for the parent's sake. */
		size_t inherited = EMIT(listing, HELPER(get_current_cgroup_id),
					LOAD(R1, EVENT, FIELD(cgroup_id)), IF(JEQ, R0, R1));

		emit_names(program);
		land(listing, inherited);
	} else {
		emit_names(program);
	}
	EMIT(listing, WITH_VALUE(ADD, NAMES_SIZE, sizeof(struct cgroup_event)));
	if (which == CGROUP_SCAN)
		EMIT(listing, ARGUMENT(R1, 0), LOAD(R1, R1, 0), WITH_REGISTER(MOV, R2, EVENT),
		     WITH_REGISTER(MOV, R3, NAMES_SIZE), HELPER(seq_write));
	else
		EMIT(listing, WITH_REGISTER(MOV, R1, CONTEXT), WITH_REGISTER(MOV, R4, EVENT),
		     WITH_REGISTER(MOV, R5, NAMES_SIZE), OUTPUT(watch->outputs));
	for (size_t i = 0; i < program->exit_count; i++)
		land(listing, program->exits[i]);
	EMIT(listing, SET(R0, 0), EXIT);
}

/* Raw tracepoints need no tracefs, and no other tool's program can hide their hits. Returns the link. */
static int attach(const struct cgroup_watch *watch, const struct kernel_layout *layout,
		  enum cgroup_program which)
{
	static const char *const tracepoints[CGROUP_PROGRAMS] = {
		[CGROUP_AT_MOVE] = "cgroup_attach_task",
		[CGROUP_AT_EXEC] = "sched_process_exec",
		[CGROUP_AT_FORK] = "task_newtask",
	};
	LIBBPF_OPTS(bpf_prog_load_opts, iterator, .expected_attach_type = BPF_TRACE_ITER,
		    .attach_btf_id = layout->task_iterator);
	struct program program = {.kernel = &layout->task};
	bool scans = which == CGROUP_SCAN;

	emit_program(&program, watch, which);

	/* The kernel keeps the helpers for programs that declare this licence. */
	CLEANUP(closep)
	int fd =
		bpf_prog_load(scans ? BPF_PROG_TYPE_TRACING : BPF_PROG_TYPE_RAW_TRACEPOINT, "lookback_cgroup",
			      "GPL", program.listing.code, program.listing.count, scans ? &iterator : NULL);

	if (fd < 0)
		return fd;
	return scans ? bpf_link_create(fd, 0, BPF_TRACE_ITER, NULL)
		     : bpf_raw_tracepoint_open(tracepoints[which], fd);
}

int cgroup_watch_open(struct cgroup_watch *watch)
{
	if (in_pid_namespace())
		return -EXDEV;
	watch->outputs = bpf_outputs_new("lookback_cgroup");
	if (watch->outputs < 0)
		return watch->outputs;
	watch->scratch = bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "lookback_cgroup", sizeof(uint32_t),
					SCRATCH_SIZE, CGROUP_PROGRAMS, NULL);
	return MIN(watch->scratch, 0);
}

int cgroup_watch_start(struct cgroup_watch *watch, const struct kernel_layout *layout)
{
	if (!layout->task_iterator)
		return -EOPNOTSUPP;
	/* In this order, so that no thread is seen whose move could be missed. */
	for (int which = 0; which < CGROUP_PROGRAMS; which++)
		if ((watch->links[which] = attach(watch, layout, which)) < 0)
			return watch->links[which];
	return 0;
}

/* Each cgroup's path is journalled once in a scan. */
static int convert_scanned(const char *events, size_t size, uint64_t time, struct hashmap *named,
			   struct buffer *records)
{
	struct cgroup_event event;
	int r = 0;

	for (size_t at = 0; at < size && r >= 0;) {
		if (size - at < sizeof(event))
			return -EBADMSG;
		memcpy(&event, events + at, sizeof(event));

		const char *names = events + at + sizeof(event);

		at += sizeof(event) + MAX(event.names_size, 0);
		if (at > size)
			return -EBADMSG;
		if (hashmap_get(named, event.cgroup_id))
			event.names_size = CGROUP_UNNAMED;
		r = hashmap_put(named, event.cgroup_id, named);
		if (r >= 0)
			r = cgroup_event_append(&event, names, time, records);
	}
	return r;
}

int cgroup_watch_scan(struct cgroup_watch *watch, bool (*visit)(void *context, struct buffer *records),
		      void *context)
{
	/* As large as the kernel's own buffer, so that each read ends with a whole event and leaves none to
	 * age. */
	const size_t room = 8 * (size_t)getpagesize();
	LOCKED(&watch->scan_lock);
	CLEANUP(closep) int fd = bpf_iter_create(watch->links[CGROUP_SCAN]);
	CLEANUP(freep) char *events = malloc(room);
	CLEANUP(hashmap_done) struct hashmap named = {0};
	CLEANUP(buffer_done) struct buffer records = {0};

	if (fd < 0 || !events)
		return fd < 0 ? fd : -ENOMEM;
	for (;;) {
		/* Dated before the reading, so that whatever the rings report meanwhile is replayed on top.
		 */
		uint64_t time = perf_clock_now();
		ssize_t size = read(fd, events, room);

		if (size <= 0)
			return size < 0 ? negative_errno() : 0;
		records.size = 0;

		int r = convert_scanned(events, (size_t)size, time, &named, &records);

		if (r < 0)
			return r;
		if (!visit(context, &records))
			return -ECANCELED;
	}
}

void cgroup_watch_close(struct cgroup_watch *watch)
{
	for (int which = CGROUP_PROGRAMS - 1; which >= 0; which--)
		closep(&watch->links[which]);
	closep(&watch->scratch);
	closep(&watch->outputs);
}
