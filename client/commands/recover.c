/* `lookback recover` */
#include "lib/input/vmcore/recover.h"

#include <sysexits.h>

#include "client/cli.h"
#include "client/out-file.h"

static void mention_other(const void *path, int32_t pid)
{
	cli_warn("%s: another lookbackd was recording too, which --pid %d chooses", (const char *)path, pid);
}

/* The others come of this machine, such as a lack of room or memory, or of this build. */
static bool is_the_dumps_fault(int code)
{
	return code == -EBADMSG || code == -ENOEXEC || code == -EFBIG || code == -ENODATA ||
	       code == -ENOENT || code == -ESRCH || code == -EINVAL;
}

static int failure_status(const struct cli *cli, bool lasting)
{
	return cli->tempfail && !lasting ? EX_TEMPFAIL : EXIT_FAILURE;
}

int command_recover(const struct cli *cli)
{
	CLEANUP(recovered_freep) struct recovered *recovered = NULL;
	CLEANUP(out_file_done) struct out_file out = {0};
	const struct recover_options options = {
		.cache = cli->cache,
		.keep_free = cli->keep_free,
		.ring_max = cli->size,
		.by_pid = cli->filter.pid_count,
		.pid = cli->filter.pids[0],
		.passed_over = mention_other,
		.context = cli->argument,
	};
	struct error error;

	if (!cli->output)
		return cli_usage_error(cli, "recover needs -o");
	if (cli->filter.pid_count > 1)
		return cli_usage_error(cli, "recover takes one --pid");
	if (is_stdout(cli->output) && isatty(STDOUT_FILENO))
		return cli_usage_error(cli, "a snapshot is not written to a terminal");
	if (cli->cache && access(cli->cache, R_OK | X_OK) < 0)
		return cli_fail("--cache %s: %m", cli->cache);
	if (out_file_spare_input(cli->output, cli->argument, &error) < 0 ||
	    (cli->cache && out_file_spare_input(cli->output, cli->cache, &error) < 0))
		return cli_fail("%s", error.text);

	int r = vmcore_recover(cli->argument, &options, &recovered, &error);

	if (r < 0) {
		cli_warn("%s: %s", cli->argument, error.text);
		return failure_status(cli, is_the_dumps_fault(r));
	}

	const struct manifest *manifest = recovered_manifest(recovered);

	for (size_t i = 0; i < manifest->warning_count; i++)
		cli_warn("%s: warning: %s", cli->argument, manifest->warnings[i]);
	if (out_file_open(cli->output, &out, &error) < 0 || recovered_write(recovered, out.fd, &error) < 0 ||
	    out_file_commit(&out, &error) < 0) {
		cli_warn("%s", error.text);
		return failure_status(cli, false);
	}
	return EXIT_SUCCESS;
}
