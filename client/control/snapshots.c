/* `lookback snapshot`, `list` and `fetch`. */
#include <limits.h>
#include <sys/stat.h>

#include "client/cli.h"
#include "client/control/request.h"
#include "client/out-file.h"
#include "common/snapshot-name.h"
#include "common/text.h"

#define TERMINAL_REFUSAL "a snapshot is not for a terminal: redirect the output, or use -o FILE"

static bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int download(const char *socket, const char *name, const char *path, struct error *error)
{
	CLEANUP(out_file_done) struct out_file file = {0};
	int r = out_file_open(path, &file, error);

	if (r >= 0)
		r = request_snapshot_file(socket, name, file.fd, error);
	return r < 0 ? r : out_file_commit(&file, error);
}

/* Copies a snapshot to where -o says, or to its own name. path gets the place. */
static int copy_out(const struct cli *cli, const char *name, char path[static PATH_MAX], struct error *error)
{
	const char *output = cli->output ? cli->output : name;
	struct snapshot_name parsed;
	int length;

	if (!snapshot_name_parse(name, &parsed))
		return error_set(error, -EINVAL, "%s is not a snapshot's name; `lookback list` shows them",
				 name);
	if (is_stdout(output))
		return request_snapshot_file(cli_socket(cli), name, STDOUT_FILENO, error);
	if (is_folder(output))
		length = snprintf(path, PATH_MAX, "%s%s%s", output,
				  output[strlen(output) - 1] == '/' ? "" : "/", name);
	else
		length = snprintf(path, PATH_MAX, "%s", output);
	if (length >= PATH_MAX)
		return error_set(error, -ENAMETOOLONG, "cannot create the file: %m");
	return download(cli_socket(cli), name, path, error);
}

/* Scripts need the path as it is; a terminal needs it harmless. */
static void print_path(const char *path)
{
	puts(isatty(STDOUT_FILENO) ? TEXT(path) : path);
}

int command_snapshot(const struct cli *cli)
{
	json_auto_t *body = json_pack("{s:o}", "reason", text_json(cli->reason)), *answer = NULL;
	char path[PATH_MAX];
	struct error error;

	if (is_stdout(cli->output) && cli->json)
		return cli_usage_error(cli, "--json and -o - cannot share standard output");
	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(cli, TERMINAL_REFUSAL);
	if (cli->size)
		json_object_set_new(body, "size", json_integer(MIN(cli->size, (uint64_t)INT64_MAX)));
	if (request_post(cli_socket(cli), "/v1/snapshots", body, &answer, &error) < 0)
		return cli_fail("%s", error.text);
	snprintf(path, sizeof(path), "%s", member_text(answer, "path", ""));
	if (cli->output) {
		if (copy_out(cli, member_text(answer, "name", ""), path, &error) < 0)
			return cli_fail("saved %s, but %s", member_text(answer, "path", "it"), error.text);
		json_object_set_new(answer, "path", text_json(path));
	}
	if (cli->json)
		print_answer(answer);
	else if (!is_stdout(cli->output))
		print_path(path);
	return EXIT_SUCCESS;
}

int command_fetch(const struct cli *cli)
{
	const char *slash = strrchr(cli->argument, '/');
	char path[PATH_MAX];
	struct error error;

	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(cli, TERMINAL_REFUSAL);
	/* The path that `snapshot` printed will do as a name. */
	if (copy_out(cli, slash ? slash + 1 : cli->argument, path, &error) < 0)
		return cli_fail("%s", error.text);
	if (!is_stdout(cli->output))
		print_path(path);
	return EXIT_SUCCESS;
}

int command_list(const struct cli *cli)
{
	json_auto_t *answer = NULL;
	struct error error;

	if (request_get(cli_socket(cli), "/v1/snapshots", &answer, &error) < 0)
		return cli_fail("%s", error.text);
	if (cli->json) {
		print_answer(answer);
		return EXIT_SUCCESS;
	}
	const json_t *snapshots = json_object_get(answer, "snapshots");

	for (size_t i = 0; i < json_array_size(snapshots); i++) {
		const json_t *snapshot = json_array_get(snapshots, i);

		printf("%s  %9s  %s\n", TEXT(member_text(snapshot, "time", "?")),
		       TEXT_SIZE(member_number(snapshot, "size")), TEXT(member_text(snapshot, "name", "?")));
	}
	if (!json_array_size(snapshots))
		cli_warn("the store has no snapshots");
	return EXIT_SUCCESS;
}
