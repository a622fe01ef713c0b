/* `lookback dump --samples` */
#include "client/commands/dump/dump.h"
#include "client/commands/json.h"

static void print_text(const struct reading *reading, int cpu, const struct perf_sample *sample,
		       const struct task_name *name)
{
	struct frame frames[FRAMES_MAX];
	size_t count = symbolize_sample(reading->reader->symbolizer, sample, frames);
	char *at = put_stamp(output_start_line(), reading, cpu, sample->origin.time);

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

static int print_json(const struct reading *reading, int cpu, const struct perf_sample *sample,
		      const struct task_name *name)
{
	return output_json(json_pack("{s:s, s:i, s:o, s:o, s:o, s:b, s:I}", "type", "sample", "cpu", cpu,
				     "time", time_json(reading, sample->origin.time), "task", task_json(name),
				     "stack", stack_json(reading, sample), "cut", sample_is_cut(sample),
				     "period", (json_int_t)MIN(sample->period, (uint64_t)INT64_MAX)),
			   true);
}

int dump_samples(struct reading *reading)
{
	struct task_name name;

	for (size_t i = 0; i < reading->recording->manifest.cpu_count; i++) {
		const struct recording_cpu *cpu = &reading->recording->cpus[i];

		for (size_t j = 0;
		     query_has_cpu_index(&reading->query, i) && j < cpu->sample_count && !output_failed();
		     j++) {
			if (!query_has_sample(&reading->query, &cpu->samples[j], &name))
				continue;
			if (!reading->cli->json)
				print_text(reading, cpu->info->cpu, &cpu->samples[j], &name);
			else if (print_json(reading, cpu->info->cpu, &cpu->samples[j], &name) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}
