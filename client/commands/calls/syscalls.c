/* `lookback calls --syscalls`: the slowest system calls. */
#include "client/commands/calls/command.h"
#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/calls/paths.h"

/* What the columns after the task take, with the start and most functions' names. */
enum { WIDE_COLUMNS = 76 };

struct row {
	struct call_record record;
	const char *name, *mostly_in;
};

/* The system call that a thread is in. */
struct open_syscall {
	struct call_profile profile;
	uint64_t serial; /* 0 if there is none */
};

struct syscalls {
	struct call_pass pass;
	struct open_syscall *threads;
	size_t thread_count;
	struct row *rows;
	size_t count, capacity;
};

static void syscalls_done(struct syscalls *s)
{
	for (size_t i = 0; s->threads && i < s->thread_count; i++)
		call_profile_done(&s->threads[i].profile);
	free(s->threads);
	free(s->rows);
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct open_syscall *open = &((struct syscalls *)context)->threads[thread->index];

	if (!open->serial && call->kind == CALL_SYSCALL)
		open->serial = call->serial;
	return open->serial ? call_profile_enter(&open->profile, call) : 0;
}

/* NULL if no function below its entry has most of the time. */
static const char *mostly_in(const struct call_profile *profile)
{
	bool preempted;
	uint32_t node = call_profile_stopped_in(profile, call_profile_mostly_in(profile, 0, MEASURE_WALL),
						&preempted);

	if (preempted)
		return "(preempted)";
	return node ? path_name(&profile->nodes[node]) : NULL;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct syscalls *s = context;
	struct open_syscall *open = &s->threads[thread->index];
	bool outermost = open->serial == call->serial;

	if (open->serial)
		call_profile_leave(&open->profile, call);
	if (call->kind == CALL_SYSCALL && call_view_wants(s->pass.reading, thread, call)) {
		if (ARRAY_RESERVE(s->rows, s->capacity, s->count + 1) < 0)
			return -ENOMEM;
		s->rows[s->count++] = (struct row){call_record_of(thread, call), call->event,
						   outermost ? mostly_in(&open->profile) : NULL};
	}
	if (outermost) {
		call_profile_done(&open->profile);
		open->serial = 0;
	}
	return 0;
}

static int print_json(const struct syscalls *s)
{
	json_t *list = json_array();

	for (const struct row *row = s->rows; row < s->rows + call_view_rows(s->pass.reading, s->count);
	     row++)
		list = array_with(list, object_with(json_pack("{s:o, s:o}", "syscall", text_json(row->name),
							      "mostly_in", text_json(row->mostly_in)),
						    call_record_json(s->pass.reading, &row->record)));
	return output_json(json_pack("{s:s, s:I, s:o}", "from", "trace", "gaps", (json_int_t)s->pass.gaps,
				     "syscalls", list),
			   false);
}

struct layout {
	size_t name, task;
	bool milliseconds;
	bool start; /* there is room for it */
};

static struct layout lay_out(const struct syscalls *s, size_t shown)
{
	struct layout layout = {.milliseconds = s->rows->record.wall >= NSEC_PER_MSEC};
	struct task_name task;

	for (const struct row *row = s->rows; row < s->rows + shown; row++) {
		size_t columns =
			terminal_columns(call_record_task(s->pass.reading, &row->record, &task)->text);

		layout.task = MAX(layout.task, columns);
		layout.name = MAX(layout.name, terminal_columns(row->name));
	}
	layout.start = terminal_width() >= layout.name + layout.task + WIDE_COLUMNS;
	return layout;
}

static void print_row(const struct reading *reading, const struct layout *layout, const struct row *row)
{
	const struct call_record *record = &row->record;
	double unit = layout->milliseconds ? NSEC_PER_MSEC : NSEC_PER_USEC;
	struct task_name task;
	char wall[32], start[40] = "";

	snprintf(wall, sizeof(wall), "%s%.2f", record->flags & CALL_CUT ? ">=" : "",
		 (double)record->wall / unit);
	if (layout->start)
		snprintf(start, sizeof(start), "%10s",
			 record->start ? TEXT_DURATION(recording_time(reading->recording, record->start))
				       : "?");
	terminal_line("%s  %s %8s %6.2f %8.2f %10.2f%s  %s", PADDED(row->name, layout->name),
		      PADDED(call_record_task(reading, record, &task)->text, layout->task), wall,
		      (double)call_record_own_time(record) / unit,
		      (double)(record->off_cpu + record->idle) / unit, (double)record->interrupted / unit,
		      start, row->mostly_in ? row->mostly_in : "-");
}

static void print_text(const struct syscalls *s)
{
	size_t shown = call_view_rows(s->pass.reading, s->count);

	call_pass_print_gaps(&s->pass);
	if (!shown) {
		terminal_line("the trace shows no system calls%s", call_view_filter_note(s->pass.reading));
		return;
	}

	struct layout layout = lay_out(s, shown);

	terminal_line("%s%*s  wall %s    own  off-cpu  irq/fault%s  mostly in%s", terminal_style(STYLE_BOLD),
		      (int)(layout.name + 2 + layout.task), "", layout.milliseconds ? "ms" : "us",
		      layout.start ? "        at" : "", terminal_style(STYLE_PLAIN));
	for (size_t i = 0; i < shown && !output_failed(); i++)
		print_row(s->pass.reading, &layout, &s->rows[i]);
	call_view_print_rest(shown, s->count);
}

int calls_syscalls(struct reading *reading, struct calls *calls)
{
	CLEANUP(syscalls_done)
	struct syscalls s = {
		.pass.reading = reading,
		.threads = calloc(calls_thread_count(calls) + 1, sizeof(*s.threads)),
		.thread_count = calls_thread_count(calls),
	};
	const struct call_visitor visitor = {
		.context = &s, .enter = enter, .leave = leave, .gap = call_pass_count_gap};
	int r = s.threads ? calls_replay(calls, &visitor, &reading->error) : -ENOMEM;

	if (r < 0)
		return r;
	if (s.count)
		qsort(s.rows, s.count, sizeof(*s.rows), call_record_compare);
	if (reading->cli->json)
		return print_json(&s);
	print_text(&s);
	return 0;
}
