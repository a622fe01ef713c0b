/* `lookback trim` */
#include "lib/export/trim/trim.h"
#include "client/commands/coverage-view.h"
#include "client/out-file.h"

static int trim(struct reading *reading)
{
	const char *output = reading->cli->output;
	CLEANUP(snapshot_parts_done) struct snapshot_parts parts = {0};
	CLEANUP(out_file_done) struct out_file file = {0};
	int r = out_file_spare_input(output, reading->reader->path, &reading->error);

	if (r >= 0)
		r = trim_recording(reading->reader, &reading->query, 0, &parts, &reading->error);
	if (r >= 0)
		r = out_file_open(output, &file, &reading->error);
	if (r >= 0)
		r = snapshot_write(&parts, file.fd, &reading->error);
	if (r >= 0)
		r = out_file_commit(&file, &reading->error);
	/* The new file states its own coverage. */
	for (enum knowledge kind = 0; r >= 0 && isatty(STDERR_FILENO) && kind < KNOWLEDGE_NAMES; kind++)
		if (coverage_is_asked(reading->recording, kind) &&
		    (kind != KNOWLEDGE_WAITS || trim_keeps_waits(&reading->query)))
			coverage_view_note(reading, kind, false);
	return r;
}

int command_trim(const struct cli *cli)
{
	if (!cli->output)
		return cli_usage_error(cli, "trim needs -o OUT, or -o - for standard output");
	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(
			cli, "a snapshot is not for a terminal: redirect the output, or use -o FILE");
	return reading_run(cli, trim);
}
