#include <sysexits.h>

#include "client/cli-table.h"
#include "client/selftest/workload.h"
#include "client/time-limit.h"
#include "client/tty/output.h"

static struct cli cli;

/* jansson takes a failed allocation for a syntax error, or goes on without some of the text. */
static void *allocate_or_exit(size_t size)
{
	void *memory = malloc(size);

	if (memory)
		return memory;
	cli_warn("%s", strerror(ENOMEM));
	_exit(cli.tempfail ? EX_TEMPFAIL : EXIT_FAILURE);
}

int main(int argc, char **argv)
{
	workload_run_if_asked(argc, argv);
	output_init();
	time_limit_install();
	json_set_alloc_funcs(allocate_or_exit, free);

	int status = cli_parse(argc, argv, &cli);

	if (cli.command)
		status = cli.command->run(&cli);

	int r = output_finish();

	/* A reader that has seen enough, such as head, is no failure. */
	if (r < 0 && r != -EPIPE)
		return cli_fail("cannot write to standard output: %s", strerror(-r));
	return status;
}
