#include "client/commands/reading.h"

#include "client/commands/call-view.h"
#include "client/commands/locate.h"
#include "client/heap.h"
#include "client/tty/output.h"
#include "client/tty/pager.h"
#include "client/tty/progress.h"

enum { DAMAGE_LINES_MAX = 20 };

static void reading_done(struct reading *reading)
{
	task_choice_done(&reading->tasks);
	reader_free(reading->reader);
}

static uint64_t time_from(uint64_t trigger, int64_t distance)
{
	return distance < 0 ? saturating_sub(trigger, -(uint64_t)distance)
			    : saturating_add(trigger, distance);
}

static bool holds_chosen_cpu(const struct query *query)
{
	for (size_t i = 0; i < query->recording->manifest.cpu_count; i++)
		if (query_has_cpu_index(query, i))
			return true;
	return false;
}

static void warn_of_time(const struct reading *reading)
{
	const struct time_span held = coverage_of_all(reading->recording);

	if (reading->query.from > held.until)
		cli_warn("%s ends before --from: times before the trigger are negative",
			 reading->reader->path);
	else if (reading->query.until < held.from)
		cli_warn("%s starts after --until", reading->reader->path);
}

static int make_query(struct reading *reading)
{
	const struct filter *filter = &reading->cli->filter;
	const struct task_wishes wishes = {filter->pids,    filter->pid_count, filter->comms,
					   filter->cgroups, filter->units,     filter->containers};
	uint64_t trigger = reading->recording->manifest.trigger.time;
	struct query *query = &reading->query;

	*query = query_all(reading->recording);
	if (filter->by_time)
		query->from = saturating_sub(trigger, filter->last);
	if (filter->has_from)
		query->from = time_from(trigger, filter->from);
	if (filter->has_until)
		query->until = time_from(trigger, filter->until);
	query->inlined = reading->cli->inlined;
	query->cpus = filter->by_cpu ? &filter->cpus : NULL;
	if (filter->by_cpu && !holds_chosen_cpu(query))
		return error_set(&reading->error, -ENOENT, "%s holds none of the CPUs that --cpu names",
				 reading->reader->path);
	warn_of_time(reading);

	int r = task_choice_make(reading->reader, &wishes, &reading->tasks, &reading->error);

	query->tasks = reading->tasks.filter;
	return r;
}

/* What knows nothing of calls, such as an export's tracks of the CPUs, keeps to the call's thread and time.
 */
static int choose_call(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	struct query *query = &reading->query;
	int r = call_view_need_trace(reading, "--call");

	if (r >= 0)
		r = call_name_find(reading->reader, query, &cli->call, cli->syscalls, &reading->call,
				   &reading->error);
	if (r < 0)
		return r;
	query->call = &reading->call.id;
	query->from = MAX(query->from, query->call->start);
	query->until = MIN(query->until, query->call->end);
	query->tasks =
		(struct task_filter){.pids = &reading->call.task.tid, .pid_count = 1, .only_threads = true};
	return 0;
}

static int open_input(struct reading *reading, bool holds_samples)
{
	const struct cli *cli = reading->cli;
	const struct reader_options options = {
		.symfs = cli->symfs,
		.source = cli->source,
		.decoder = cli->decoder,
		.threads = cli->threads,
		.holds_samples = holds_samples,
		.keeps_recorder = cli->recorder,
		.warn = cli_warn,
		.progress = progress_report,
		.is_cancelled = output_failed,
	};
	CLEANUP(freep) char *path = NULL;
	int r = locate_input(cli, &path, &reading->error);

	if (r >= 0)
		r = reader_open(path, &options, &reading->reader, &reading->error);
	if (r < 0)
		return r;
	reading->recording = reading->reader->recording;
	return make_query(reading);
}

static void report_damage(const struct reader *reader)
{
	const struct recording *recording = reader->recording;

	for (size_t i = 0; i < MIN(recording->damage_count, (size_t)DAMAGE_LINES_MAX); i++)
		cli_warn("%s: damage: %s", reader->path, recording->damage[i]);
	if (recording->damage_count > DAMAGE_LINES_MAX)
		cli_warn("%s: damage in %zu more places", reader->path,
			 recording->damage_count - DAMAGE_LINES_MAX);
}

/* JSON has null for a line, and its reader is no person. */
void reading_advise_on_lines(struct reading *reading)
{
	char advice[1024];

	if (!reading->cli->json && !reading->has_advised &&
	    debug_info_advise(reading->reader->debug, advice, sizeof(advice)))
		cli_warn("for more source lines, %s", advice);
	reading->has_advised = true;
}

enum way_of_reading { READS_PLAINLY, HOLDS_SAMPLES, FINDS_CALLS };

static int run(const struct cli *cli, enum way_of_reading way, int (*print)(struct reading *reading))
{
	CLEANUP(reading_done) struct reading reading = {.cli = cli};

	heap_prepare();
	progress_start();
	pager_open(!cli->no_pager && !cli->output);

	int status = open_input(&reading, way == HOLDS_SAMPLES);

	if (status >= 0 && cli->call.text && way != FINDS_CALLS)
		status = choose_call(&reading);
	if (status >= 0)
		status = print(&reading);

	int incomplete = reading.reader ? reader_check(reading.reader, &reading.error) : 0;

	if (incomplete < 0)
		status = incomplete;

	/* main() reports a failed write, which is also what ends a listing early. */
	bool written = output_finish() >= 0;

	progress_stop();
	pager_close();
	/* Where lines are only an extra, it would nag. */
	if (reading.reader && written && status >= 0 &&
	    (way == FINDS_CALLS || cli->inlined || reading.needs_lines))
		reading_advise_on_lines(&reading);
	if (status < 0)
		status =
			written ? cli_fail("%s", *reading.error.text ? reading.error.text : strerror(-status))
				: EXIT_SUCCESS;
	if (!reading.reader || incomplete < 0 || !reading.recording->damage_count)
		return status;
	report_damage(reading.reader);
	return EXIT_FAILURE;
}

int reading_run(const struct cli *cli, int (*print)(struct reading *reading))
{
	return run(cli, READS_PLAINLY, print);
}

int reading_run_with_samples(const struct cli *cli, int (*print)(struct reading *reading))
{
	return run(cli, HOLDS_SAMPLES, print);
}

int reading_run_on_calls(const struct cli *cli, int (*print)(struct reading *reading))
{
	return run(cli, FINDS_CALLS, print);
}
