#include "lib/export/export.h"

#include "client/out-file.h"
#include "lib/export/other-tasks.h"

static const struct export_format formats[] = {
	{.name = "perfetto", .binary = true, .write = export_perfetto},
	{.name = "svg", .write = export_svg},
	{.name = "folded", .write = export_folded},
	{.name = "perf", .create = export_perf},
};

const struct export_format *export_format_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (streq(formats[i].name, name))
			return &formats[i];
	return NULL;
}

static int write_file(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	CLEANUP(out_file_done) struct out_file file = {0};
	int r = (cli->format->binary ? out_file_open : out_file_open_text)(cli->output, &file,
									   &reading->error);

	if (r < 0)
		return r;
	r = cli->format->write(reading, file.stream);
	if (r < 0 && ferror(file.stream))
		return error_set(&reading->error, r, "cannot write %s: %m", cli->output);
	if (r >= 0)
		r = reader_check(reading->reader, &reading->error);
	return r < 0 ? r : out_file_commit(&file, &reading->error);
}

static int export(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	int r = out_file_spare_input(cli->output, reading->reader->path, &reading->error);

	if (r >= 0 && query_chooses_tasks(&reading->query))
		r = hide_other_tasks(&reading->recording->manifest);
	if (r < 0)
		return r;
	return cli->format->create ? cli->format->create(reading) : write_file(reading);
}

int command_export(const struct cli *cli)
{
	if (!cli->output)
		return cli_usage_error(cli, "export needs -o OUT, or -o - for standard output");
	if (is_stdout(cli->output) && cli->format->create)
		return cli_usage_error(cli, "--format %s cannot go to standard output", cli->format->name);
	if (is_stdout(cli->output) && cli->format->binary && isatty(STDOUT_FILENO))
		return cli_usage_error(
			cli, "--format %s is not for a terminal: redirect the output, or use -o FILE",
			cli->format->name);
	return reading_run(cli, export);
}
