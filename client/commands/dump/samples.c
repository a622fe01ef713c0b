/* `lookback dump --samples` */
#include "client/commands/dump/dump.h"
#include "client/commands/json.h"

static void print_text(const struct view *view, int cpu, const struct perf_sample *sample,
		       const struct task_name *name)
{
	struct frame frames[FRAMES_MAX];
	size_t count = symbolize_sample(view->symbolizer, sample, frames);
	char *at = put_stamp(output_start_line(), view, cpu, sample->origin.time);

	output_end_line(put_text(at, name->text));
	for (size_t i = 0; i < count; i++) {
		if (frames[i].is_cut) {
			output_end_line(put_text(output_start_line(), "\t[cut]"));
			break;
		}
		at = put_hex(put_text(output_start_line(), "\t"), frames[i].address);
		output_end_line(put_place(put_text(at, " "), &frames[i].place));
	}
}

static int print_json(const struct view *view, int cpu, const struct perf_sample *sample,
		      const struct task_name *name)
{
	return output_json(json_pack("{s:s, s:i, s:o, s:o, s:o, s:b, s:I}", "type", "sample", "cpu", cpu,
				     "time", time_json(view, sample->origin.time), "task", task_json(name),
				     "stack", stack_json(view, sample), "cut", sample_is_cut(sample),
				     "period", (json_int_t)MIN(sample->period, (uint64_t)INT64_MAX)),
			   true);
}

int dump_samples(struct view *view)
{
	struct task_name name;

	for (size_t i = 0; i < view->recording->manifest.cpu_count; i++) {
		const struct recording_cpu *cpu = &view->recording->cpus[i];

		for (size_t j = 0; view->cpus[i] && j < cpu->sample_count && !output_failed(); j++) {
			if (!view_wants_sample(view, &cpu->samples[j], &name))
				continue;
			if (!view->cli->json)
				print_text(view, cpu->info->cpu, &cpu->samples[j], &name);
			else if (print_json(view, cpu->info->cpu, &cpu->samples[j], &name) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}
