/* `lookback gdb`: chooses what to put on the tape, and where to stand. */
#include "client/commands/call-view.h"
#include "client/gdb/launch.h"
#include "lib/analysis/overview.h"

enum { PROCESSES_NAMED = 5 };

/* Those whose user code ran in the query. */
struct processes {
	struct task_name first[PROCESSES_NAMED];
	struct hashmap seen;
};

static void session_done(struct gdb_session *session)
{
	player_done(&session->player);
	tape_done(&session->tape);
	core_file_free(session->core);
}

static int note_process(void *context, struct thread *thread, struct time_span span UNUSED,
			bool halted UNUSED)
{
	struct processes *processes = context;
	uint32_t pid = (uint32_t)thread->name.task.pid;

	if (thread->top->function->in_kernel || thread->name.is_recorder ||
	    hashmap_get(&processes->seen, pid))
		return 0;
	if (processes->seen.count < PROCESSES_NAMED)
		processes->first[processes->seen.count] = thread->name;
	return hashmap_put(&processes->seen, pid, processes);
}

/* A trace without times spends none. */
static int note_entry(void *context, struct thread *thread, struct call *call)
{
	return call->flags & CALL_CUT && call->start
		       ? 0
		       : note_process(context, thread, (struct time_span){0}, false);
}

static int complain_of_choice(struct reading *reading, const struct processes *processes)
{
	char names[400] = "";
	size_t length = 0;

	for (size_t i = 0; i < MIN(processes->seen.count, (size_t)PROCESSES_NAMED) && length < sizeof(names);
	     i++)
		length += (size_t)snprintf(names + length, sizeof(names) - length, "%s%d (%s)", i ? ", " : "",
					   processes->first[i].task.pid, processes->first[i].comm ?: "?");
	return error_set(&reading->error, -EINVAL,
			 "the trace has %zu processes, and gdb takes one: choose with --pid, such as %s",
			 processes->seen.count, names);
}

/* One process, if that is all that there is or that the filters choose. Else the kernel. */
static int choose_by_trace(struct gdb_session *session)
{
	struct reading *reading = session->reading;
	struct tape_options *options = &session->options;
	struct processes processes = {0};
	int r = reader_replay(
		reading->reader, &reading->query,
		&(struct call_visitor){.context = &processes, .enter = note_entry, .spend = note_process},
		&reading->error);

	options->user = processes.seen.count == 1;
	options->pid = processes.first[0].task.pid;
	if (r >= 0 && processes.seen.count > 1 && !options->kernel &&
	    (query_chooses_tasks(&reading->query) || !reading->recording->manifest.recorder.kernel))
		r = complain_of_choice(reading, &processes);
	options->kernel |= !options->user;
	hashmap_done(&processes.seen);
	return r;
}

static int choose_crash(struct gdb_session *session, bool *has_chosen)
{
	struct reading *reading = session->reading;
	const struct manifest *manifest = &reading->recording->manifest;
	CLEANUP(overview_done) struct overview overview = {0};
	const struct query all = query_all(reading->recording);
	const struct crash_site *site = &overview.site;

	if (!manifest_is_of_process_crash(manifest) && manifest_reporting_cpu(manifest) < 0)
		return 0;

	int r = overview_take(reading->reader, &all, &overview, &reading->error);

	*has_chosen = r >= 0 && site->frame_count && query_has_task(&reading->query, &site->task);
	if (!*has_chosen)
		return r;
	session->options.pid = site->task.task.pid;
	session->options.user = true;
	session->options.kernel |= site->in_kernel;
	session->options.crashed_tid = site->task.task.tid;
	session->options.crashed_at = site->frames[0].address;
	session->registers = site->registers;
	return 0;
}

static int choose_call(struct gdb_session *session)
{
	struct reading *reading = session->reading;
	const struct cli *cli = reading->cli;
	int r = call_name_find(reading->reader, &reading->query, &cli->call, cli->syscalls, &reading->call,
			       &reading->error);

	if (r < 0)
		return r;
	session->options.call = &reading->call.id;
	session->options.pid = reading->call.task.pid;
	session->options.user = true;
	session->options.kernel |= reading->call.id.function->in_kernel;
	return 0;
}

static int open_core(struct gdb_session *session)
{
	struct reading *reading = session->reading;
	const struct crash_registers *recorded = &session->registers;
	int r = core_file_open(reading->cli->core, &session->core, &reading->error);

	if (r < 0)
		return r;
	if (!session->tape.marked || session->options.call ||
	    is_kernel_address(reading->recording, session->options.crashed_at))
		return error_set(&reading->error, -EINVAL,
				 "--core needs a trace that reaches a process's crash");

	const struct crash_registers *dumped = &session->core->registers;

	if (dumped->values[dumped->count - 1] != session->options.crashed_at ||
	    (recorded->count &&
	     memcmp(recorded->values, dumped->values, recorded->count * sizeof(uint64_t)) != 0))
		return error_set(&reading->error, -ESTALE,
				 "%s is of another crash, or of a later moment: its registers differ",
				 reading->cli->core);
	session->registers = *dumped;
	return 0;
}

static int check_tape(struct gdb_session *session)
{
	struct reading *reading = session->reading;
	const struct tape *tape = &session->tape;

	if (!tape->thread_count)
		return error_set(&reading->error, -ENOENT, "the trace has no instruction%s%s",
				 call_view_filter_note(reading),
				 session->options.kernel ? "" : " in user code; try --kernel");

	const struct tape_thread *thread = tape->marked ?: tape->threads;
	unsigned mode = thread->runs[saturating_sub(thread->count, 2)].block->range.flags;

	session->is_arm = reading->recording->manifest.trace_format == TRACE_CORESIGHT;
	if (mode & (FLOW_32BIT | FLOW_16BIT | FLOW_A32 | FLOW_T32))
		return error_set(&reading->error, -ENOTSUP, "gdb can be opened only on 64-bit code");
	return reading->cli->core ? open_core(session) : 0;
}

static int open_gdb(struct reading *reading)
{
	CLEANUP(session_done)
	struct gdb_session session = {.reading = reading, .options.kernel = reading->cli->only_kernel};
	bool has_chosen = reading->cli->call.text;
	struct query query = reading->query;
	int r = call_view_need_trace(reading, "gdb");

	if (r >= 0)
		r = has_chosen ? choose_call(&session) : choose_crash(&session, &has_chosen);
	if (r >= 0 && !has_chosen)
		r = choose_by_trace(&session);
	if (!session.options.kernel && !query_chooses_tasks(&query) && session.options.pid > 0)
		query.tasks = (struct task_filter){.pids = &session.options.pid, .pid_count = 1};
	if (r >= 0)
		r = tape_record(reading->reader, &query, &session.options, &session.tape, &reading->error);
	if (r >= 0)
		r = check_tape(&session);
	debug_info_forget_misses(reading->reader->debug);
	return r < 0 ? r : gdb_launch(&session);
}

int command_gdb(const struct cli *cli)
{
	struct cli own = *cli;

	if (cli->syscalls && !cli->call.text)
		return cli_usage_error(cli, "--syscalls needs --call");
	own.no_pager = true;
	return reading_run_on_calls(&own, open_gdb);
}
