/* `lookback snapshot`, `list` and `fetch`. */
#include <limits.h>

#include "client/cli.h"
#include "client/control/download.h"
#include "client/control/query.h"
#include "client/control/request.h"
#include "client/out-file.h"
#include "common/base/text.h"
#include "common/format/snapshot-name.h"

#define TERMINAL_REFUSAL "a snapshot is not for a terminal: redirect the output, or use -o FILE"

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
	int r = download_check_name(name, error);

	if (r < 0)
		return r;
	if (is_stdout(output))
		return request_snapshot_file(cli_socket(cli), name, STDOUT_FILENO, error);
	r = download_path(output, name, path, error);
	return r < 0 ? r : download(cli_socket(cli), name, path, error);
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
	if (cli->remote.hosts)
		return fleet_run(
			cli, &(struct fleet_task){
				     .route = "/v1/snapshots", .post = true, .body = body, .download = true});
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
	/* The path that `snapshot` printed will do as a name. */
	const char *slash = strrchr(cli->argument, '/'), *name = slash ? slash + 1 : cli->argument;
	char path[PATH_MAX];
	struct error error;

	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(cli, TERMINAL_REFUSAL);
	if (download_check_name(name, &error) < 0)
		return cli_fail("%s", error.text);
	if (cli->remote.hosts)
		return fleet_run(cli, &(struct fleet_task){.download = true, .name = name});
	if (copy_out(cli, name, path, &error) < 0)
		return cli_fail("%s", error.text);
	if (!is_stdout(cli->output))
		print_path(path);
	return EXIT_SUCCESS;
}

static void print_list(const char *host, const json_t *answer)
{
	const json_t *snapshots = json_object_get(answer, "snapshots");

	for (size_t i = 0; i < json_array_size(snapshots); i++) {
		const json_t *snapshot = json_array_get(snapshots, i);

		if (host)
			printf("%s  ", host);
		printf("%s  %9s  %s\n", TEXT(member_text(snapshot, "time", "?")),
		       TEXT_SIZE(member_number(snapshot, "size")), TEXT(member_text(snapshot, "name", "?")));
	}
	if (!json_array_size(snapshots))
		cli_warn("%s%sthe store has no snapshots", host ? host : "", host ? ": " : "");
}

int command_list(const struct cli *cli)
{
	return query_run(cli, &(struct fleet_task){.route = "/v1/snapshots", .print = print_list});
}
