/* `lookback export` */
#include "lib/export/export.h"
#include "client/commands/coverage-view.h"
#include "client/out-file.h"

static int write_file(struct reading *reading, const struct export_job *job)
{
	const struct cli *cli = reading->cli;
	CLEANUP(out_file_done) struct out_file file = {0};
	int r = (cli->format->binary ? out_file_open : out_file_open_text)(cli->output, &file,
									   &reading->error);

	if (r < 0)
		return r;
	r = cli->format->write(job, file.stream);
	if (r < 0 && ferror(file.stream))
		return error_set(&reading->error, r, "cannot write %s: %m", cli->output);
	if (r >= 0)
		r = reader_check(reading->reader, &reading->error);
	return r < 0 ? r : out_file_commit(&file, &reading->error);
}

static int write_folder(const struct cli *cli, const struct export_job *job)
{
	int r = cli->format->create(job, cli->output);

	if (r >= 0)
		cli_warn("read it with: perf script -i %s --symfs %s/" SYMFS_FOLDER "%s", cli->output,
			 cli->output, export_is_sampled(job) ? "" : " --itrace=be");
	return r;
}

static int export(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	const struct export_job job = {
		.reader = reading->reader,
		.query = &reading->query,
		.samples = cli->listing == LISTING_SAMPLES,
		.whole_window = cli->filter.by_time || cli->filter.has_from,
		.error = &reading->error,
	};
	int r = out_file_spare_input(cli->output, reading->reader->path, &reading->error);

	if (r >= 0)
		r = cli->format->create ? write_folder(cli, &job) : write_file(reading, &job);
	if (r >= 0 && !cli->format->states_coverage)
		coverage_view_note(reading, export_is_sampled(&job) ? KNOWLEDGE_SAMPLES : KNOWLEDGE_TRACE,
				   export_is_sampled(&job) && !cli->format->create);
	return r;
}

int command_export(const struct cli *cli)
{
	if (!cli->output)
		return cli_usage_error(cli, "export needs -o OUT, or -o - for standard output");
	if (cli->syscalls && !cli->call.text)
		return cli_usage_error(cli, "--syscalls needs --call");
	if ((cli->call.text || cli->recorder) && cli->format->create)
		return cli_usage_error(
			cli, "--format %s holds raw trace, and does not go with --call or --recorder",
			cli->format->name);
	if (cli->inlined && cli->format->create)
		return cli_usage_error(cli, "--inlined has no effect with --format %s", cli->format->name);
	if (is_stdout(cli->output) && cli->format->create)
		return cli_usage_error(cli, "--format %s cannot go to standard output", cli->format->name);
	if (is_stdout(cli->output) && cli->format->binary && isatty(STDOUT_FILENO))
		return cli_usage_error(
			cli, "--format %s is not for a terminal: redirect the output, or use -o FILE",
			cli->format->name);
	return reading_run(cli, export);
}
