#include "lib/analysis/view.h"

#include <fcntl.h>

#include "client/commands/locate.h"
#include "client/heap.h"
#include "client/tty/output.h"
#include "client/tty/pager.h"
#include "client/tty/progress.h"
#include "lib/model/shortage.h"

enum { DAMAGE_LINES_MAX = 20 };

static void view_done(struct view *view)
{
	symbolizer_free(view->symbolizer);
	debug_info_free(view->debug);
	recording_free(view->recording);
	free(view->cpus);
	free(view->path);
}

static int choose_cpus(struct view *view)
{
	const struct manifest *manifest = &view->recording->manifest;
	const struct filter *filter = &view->cli->filter;
	bool any = false;

	view->cpus = calloc(manifest->cpu_count + 1, sizeof(*view->cpus));
	if (!view->cpus)
		return -ENOMEM;
	for (size_t i = 0; i < manifest->cpu_count; i++) {
		view->cpus[i] = !filter->by_cpu || cpu_mask_has(&filter->cpus, manifest->cpus[i].cpu);
		any |= view->cpus[i];
	}
	if (filter->by_cpu && !any)
		return error_set(&view->error, -ENOENT, "%s holds none of the CPUs that --cpu names",
				 view->path);
	return 0;
}

static uint64_t time_from(uint64_t trigger, int64_t distance)
{
	return distance < 0 ? saturating_sub(trigger, -(uint64_t)distance)
			    : saturating_add(trigger, distance);
}

static void choose_time(struct view *view)
{
	const struct filter *filter = &view->cli->filter;
	uint64_t trigger = view->recording->manifest.trigger.time;

	if (filter->by_time)
		view->since = saturating_sub(trigger, filter->last);
	if (filter->has_from)
		view->since = time_from(trigger, filter->from);
	view->until = filter->has_until ? time_from(trigger, filter->until) : TIME_NEVER;
}

static int start_symbolizer(struct view *view)
{
	const struct debug_options options = {
		.symfs = view->cli->symfs,
		.kernel_release = view->recording->manifest.kernel_release,
		.warn = cli_warn,
	};
	CLEANUP(closep) int symfs = -1;

	if (options.symfs && (symfs = open(options.symfs, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
		return error_set(&view->error, negative_errno(), "--symfs %s: %m", options.symfs);

	int r = debug_info_new(&options, &view->debug);

	if (r >= 0)
		r = symbolizer_new(view->recording, &view->symbolizer);
	if (r >= 0)
		symbolizer_use_debug_info(view->symbolizer, view->debug);
	return r;
}

int view_check(struct view *view)
{
	struct recording_input *input = view->recording->input;
	int r = shortage_check(&view->error);

	if (r >= 0 && input && input->check_limits)
		r = input->check_limits(input, &view->error);
	return r < 0 ? error_wrap(&view->error, r, "%s", view->path) : 0;
}

static int view_open(struct view *view, bool without_stacks)
{
	const struct cli *cli = view->cli;
	const struct recording_options options = {cli->symfs, cli_warn, cli->threads, without_stacks};
	int r = locate_input(cli, &view->path, &view->error);

	if (r >= 0)
		r = recording_open_with(view->path, &options, &view->recording, &view->error);
	/* All of it, so that no view passes off a damaged file as sound for having read only a part. */
	if (r >= 0)
		r = recording_verify(view->recording);
	if (r >= 0)
		r = view_check(view);
	if (r >= 0)
		r = start_symbolizer(view);
	if (r < 0)
		return r;
	choose_time(view);
	return choose_cpus(view);
}

static void report_damage(const struct view *view)
{
	const struct recording *recording = view->recording;

	for (size_t i = 0; i < MIN(recording->damage_count, (size_t)DAMAGE_LINES_MAX); i++)
		cli_warn("%s: damage: %s", view->path, recording->damage[i]);
	if (recording->damage_count > DAMAGE_LINES_MAX)
		cli_warn("%s: damage in %zu more places", view->path,
			 recording->damage_count - DAMAGE_LINES_MAX);
}

static int run(const struct cli *cli, bool without_stacks, int (*print)(struct view *view))
{
	CLEANUP(view_done) struct view view = {.cli = cli};

	heap_prepare();
	progress_start();
	pager_open(!cli->no_pager && !cli->output);

	int status = view_open(&view, without_stacks);

	if (status >= 0)
		status = print(&view);

	int incomplete = view.recording ? view_check(&view) : 0;

	if (incomplete < 0)
		status = incomplete;

	/* main() reports a failed write, which is also what ends a listing early. */
	bool written = output_finish() >= 0;

	progress_stop();
	pager_close();
	if (status < 0)
		status = written ? cli_fail("%s", view.error.text[0] ? view.error.text : strerror(-status))
				 : EXIT_SUCCESS;
	if (!view.recording || incomplete < 0 || !view.recording->damage_count)
		return status;
	report_damage(&view);
	return EXIT_FAILURE;
}

int view_run(const struct cli *cli, int (*print)(struct view *view))
{
	return run(cli, false, print);
}

int view_run_without_stacks(const struct cli *cli, int (*print)(struct view *view))
{
	return run(cli, true, print);
}

size_t view_cpu_index(const struct view *view, int cpu)
{
	const struct manifest *manifest = &view->recording->manifest;
	size_t index = 0;

	while (index < manifest->cpu_count && manifest->cpus[index].cpu != cpu)
		index++;
	return index;
}

struct task_id view_switched_task(const struct view *view, const struct recording_cpu *cpu, size_t index)
{
	const struct task_switch *change = &cpu->switches[index];

	/* Only the task before it says that it began. It is out of scope, so nothing would say that it ended.
	 */
	if (view->recording->manifest.recorder.scope && index && index + 1 == cpu->switch_count &&
	    change->in_time == change->out_time)
		return (struct task_id){TASK_UNKNOWN, TASK_UNKNOWN};
	return change->task;
}

bool view_wants_task(const struct view *view, const struct task_name *name)
{
	const struct filter *filter = &view->cli->filter;

	if (filter->by_pid && name->task.pid != filter->pid && name->task.tid != filter->pid)
		return false;
	/* The kernel cuts names short, so a longer one matches by what is left of it. */
	return !filter->comm || (name->comm && strncmp(name->comm, filter->comm, COMM_SIZE - 1) == 0);
}

bool view_wants_sample(const struct view *view, const struct perf_sample *sample, struct task_name *name)
{
	const struct perf_origin *origin = &sample->origin;

	task_name_at(view->recording, (struct task_id){origin->pid, origin->tid}, origin->time, name);
	return origin->time >= view->since && origin->time <= view->until && view_wants_task(view, name);
}

static int decode_cpu(struct flow *flow, size_t cpu_index, const struct flow_visitor *visitor)
{
	struct flow_batch batch;
	int r;

	while ((r = flow_next(flow, cpu_index, &batch)) > 0) {
		r = output_failed() ? -EPIPE : visitor->visit(visitor->context, cpu_index, &batch);
		if (r < 0)
			return r;
	}
	if (r >= 0 && visitor->totals)
		visitor->totals[cpu_index] = *flow_totals(flow, cpu_index);
	return r;
}

struct flow_options view_flow_options(const struct view *view)
{
	return (struct flow_options){
		.decoder = view->cli->decoder,
		.threads = view->cli->threads,
		.progress = progress_report,
	};
}

int view_decode(struct view *view, const struct flow_visitor *visitor)
{
	const struct manifest *manifest = &view->recording->manifest;
	CLEANUP(flow_freep) struct flow *flow = NULL;
	struct flow_options options = view_flow_options(view);

	options.skip_ranges = visitor->skip_ranges;
	options.cpus = view->cpus;

	int r = flow_open(view->recording, &options, &flow, &view->error);

	if (r < 0)
		return error_wrap(&view->error, r, "%s", view->path);
	for (size_t i = 0; i < manifest->cpu_count; i++)
		if (view->cpus[i] && (r = decode_cpu(flow, i, visitor)) < 0)
			return error_set(&view->error, r, "%s: cannot decode cpu%d: %m", view->path,
					 manifest->cpus[i].cpu);
	return 0;
}
