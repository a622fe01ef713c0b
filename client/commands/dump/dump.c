/* `lookback dump`: chooses the listing. */
#include "client/commands/dump/dump.h"

#include <inttypes.h>

#include "client/tty/output.h"
#include "lib/trace/format.h"

static int print_packet(void *context, uint64_t offset, const char *text)
{
	const struct cpu_info *cpu = context;

	printf("[%03d] %08" PRIx64 " %s\n", cpu->cpu, offset, text);
	return output_failed() ? -EPIPE : 0;
}

static int dump_packets(struct reading *reading)
{
	struct recording *recording = reading->recording;
	int r = trace_load_library(recording->manifest.trace_format, &reading->error);

	if (r < 0)
		return r;
	for (size_t i = 0; i < recording->manifest.cpu_count && !output_failed(); i++) {
		struct cpu_info *info = &recording->manifest.cpus[i];

		if (!query_has_cpu_index(&reading->query, i))
			continue;
		r = trace_list_packets(recording, &recording->cpus[i],
				       &(struct packet_visitor){info, print_packet});
		if (r < 0 && r != -EBADMSG && !output_failed())
			return error_set(&reading->error, r, "%s: cpu%d: %m", reading->reader->path,
					 info->cpu);
	}
	return 0;
}

static int list(struct reading *reading)
{
	const char *why = reading->recording->manifest.recorder.why;

	if (reading->cli->listing == LISTING_SAMPLES)
		return dump_samples(reading);
	if (!recording_has_trace(reading->recording))
		return error_set(&reading->error, -ENODATA, "%s holds samples only; try --samples (%s)",
				 reading->reader->path, why ? why : "no hardware trace was recorded");
	if (reading->cli->listing == LISTING_PACKETS)
		return dump_packets(reading);
	return reading->cli->listing == LISTING_BRANCHES ? dump_branches(reading)
							 : dump_instructions(reading);
}

static int dump(struct reading *reading)
{
	int r = list(reading);

	if (r >= 0 && reading->cli->listing != LISTING_PACKETS && output_is_empty() &&
	    !query_is_all(&reading->query))
		cli_warn("%s: nothing passes the filters", reading->reader->path);
	return r;
}

int command_dump(const struct cli *cli)
{
	const struct filter *filter = &cli->filter;

	if (cli->listing == LISTING_PACKETS &&
	    (cli->json || filter_chooses_tasks(filter) || filter_chooses_time(filter)))
		return cli_usage_error(cli, "--packets does not go with --json, a task or a time");
	if (cli->listing == LISTING_PACKETS && cli->by_time)
		return cli_usage_error(cli, "--packets does not go with --by-time");
	if (cli->call.text && (cli->listing == LISTING_PACKETS || cli->by_time))
		return cli_usage_error(cli, "--call does not go with --packets or --by-time");
	if (!cli->call.text && (cli->syscalls || cli->recorder))
		return cli_usage_error(cli, "%s needs --call", cli->syscalls ? "--syscalls" : "--recorder");
	return reading_run(cli, dump);
}
