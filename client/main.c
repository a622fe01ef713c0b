#include "client/cli-table.h"
#include "client/output.h"

int main(int argc, char **argv)
{
	struct cli cli;

	output_init();

	int status = cli_parse(argc, argv, &cli);

	if (cli.command)
		status = cli.command->run(&cli);

	int r = output_finish();

	/* A reader that has seen enough, such as head, is no failure. */
	if (r < 0 && r != -EPIPE)
		return cli_fail("cannot write to standard output: %s", strerror(-r));
	return status;
}
