/* `lookback dump`: chooses the listing. */
#include "client/commands/dump/dump.h"

#include "lib/trace/coresight/library.h"
#include "lib/trace/pt/packet-dump.h"
#include "lib/trace/pt/packets.h"

static int dump_packets(struct view *view)
{
	const struct manifest *manifest = &view->recording->manifest;
	int r = pt_require_libipt(manifest->trace_format, &view->error);

	if (r >= 0 && manifest->trace_format == TRACE_CORESIGHT)
		r = opencsd_load(&view->error);
	if (r < 0)
		return r;
	for (size_t i = 0; i < manifest->cpu_count && !output_failed(); i++) {
		if (!view->cpus[i] || !view->recording->cpus[i].trace)
			continue;
		r = manifest->trace_format == TRACE_CORESIGHT
			    ? coresight_dump_packets(&view->recording->cpus[i], stdout)
			    : packets_dump(view->recording, i, stdout);
		if (r < 0 && r != -EBADMSG)
			return error_set(&view->error, r, "%s: cpu%d: %m", view->path, manifest->cpus[i].cpu);
	}
	return 0;
}

static int dump(struct view *view)
{
	const char *why = view->recording->manifest.recorder.why;

	if (view->cli->listing == LISTING_SAMPLES)
		return dump_samples(view);
	if (!view_has_trace(view))
		return error_set(&view->error, -ENODATA, "%s holds samples only; try --samples (%s)",
				 view->path, why ? why : "no hardware trace was recorded");
	return view->cli->listing == LISTING_PACKETS ? dump_packets(view) : dump_flow(view);
}

int command_dump(const struct cli *cli)
{
	const struct filter *filter = &cli->filter;

	if (cli->listing == LISTING_PACKETS && (cli->json || filter->by_pid || filter->comm ||
						filter->by_time || filter->has_from || filter->has_until))
		return cli_usage_error(cli, "--packets does not go with --json, --pid, --comm or a time");
	return cli->listing == LISTING_SAMPLES ? view_run(cli, dump) : view_run_without_stacks(cli, dump);
}
