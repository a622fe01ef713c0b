/* `lookback dump`: chooses the listing. */
#include "client/commands/dump/dump.h"

#include "lib/trace/coresight/library.h"
#include "lib/trace/pt/packet-dump.h"
#include "lib/trace/pt/packets.h"

static int dump_packets(struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	int r = pt_require_libipt(manifest->trace_format, &reading->error);

	if (r >= 0 && manifest->trace_format == TRACE_CORESIGHT)
		r = opencsd_load(&reading->error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < manifest->cpu_count && !output_failed(); i++) {
		if (!query_has_cpu_index(&reading->query, i) || !reading->recording->cpus[i].trace)
			continue;
		r = manifest->trace_format == TRACE_CORESIGHT
			    ? coresight_dump_packets(&reading->recording->cpus[i], stdout)
			    : packets_dump(reading->recording, i, stdout);
		if (r < 0 && r != -EBADMSG)
			return error_set(&reading->error, r, "%s: cpu%d: %m", reading->reader->path,
					 manifest->cpus[i].cpu);
	}
	return 0;
}

static int dump(struct reading *reading)
{
	const char *why = reading->recording->manifest.recorder.why;

	if (reading->cli->listing == LISTING_SAMPLES)
		return dump_samples(reading);
	if (!recording_has_trace(reading->recording))
		return error_set(&reading->error, -ENODATA, "%s holds samples only; try --samples (%s)",
				 reading->reader->path, why ? why : "no hardware trace was recorded");
	return reading->cli->listing == LISTING_PACKETS ? dump_packets(reading) : dump_flow(reading);
}

int command_dump(const struct cli *cli)
{
	const struct filter *filter = &cli->filter;

	if (cli->listing == LISTING_PACKETS && (cli->json || filter->by_pid || filter->comm ||
						filter->by_time || filter->has_from || filter->has_until))
		return cli_usage_error(cli, "--packets does not go with --json, --pid, --comm or a time");
	return cli->listing == LISTING_SAMPLES ? reading_run(cli, dump)
					       : reading_run_without_stacks(cli, dump);
}
