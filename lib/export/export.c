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

static int write_file(struct view *view)
{
	const struct cli *cli = view->cli;
	CLEANUP(out_file_done) struct out_file file = {0};
	int r = (cli->format->binary ? out_file_open : out_file_open_text)(cli->output, &file, &view->error);

	if (r < 0)
		return r;
	r = cli->format->write(view, file.stream);
	if (r < 0 && ferror(file.stream))
		return error_set(&view->error, r, "cannot write %s: %m", cli->output);
	if (r >= 0)
		r = view_check(view);
	return r < 0 ? r : out_file_commit(&file, &view->error);
}

static int export(struct view *view)
{
	const struct cli *cli = view->cli;
	int r = out_file_spare_input(cli->output, view->path, &view->error);

	if (r >= 0 && view_chooses_tasks(view))
		r = hide_other_tasks(&view->recording->manifest);
	if (r < 0)
		return r;
	return cli->format->create ? cli->format->create(view) : write_file(view);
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
	return view_run(cli, export);
}
