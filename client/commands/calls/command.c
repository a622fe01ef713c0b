/* `lookback calls`: tells FILE from FUNCTION, and chooses the form. */
#include "client/commands/calls/command.h"

#include "client/commands/calls/waits.h"
#include "client/commands/sampled.h"

static int print_calls(struct reading *reading)
{
	CLEANUP(calls_freep) struct calls *calls = NULL;

	if (reading->cli->waits)
		return waits_command(reading);
	if (call_view_is_sampled(reading))
		return sampled_calls(reading);

	int r = call_view_open(reading, &calls);

	if (r < 0)
		return r;
	if (reading->cli->function)
		return calls_of_one(reading, calls);
	return reading->cli->syscalls ? calls_syscalls(reading, calls) : calls_by_function(reading, calls);
}

/* A mistyped path should be reported as one. */
static bool names_file(const char *word)
{
	const char *suffix = strrchr(word, '.');

	return access(word, F_OK) == 0 || streq(word, "-") || (suffix && streq(suffix, ".lbk")) ||
	       (strchr(word, '/') && !strstr(word, "operator/"));
}

int command_calls(const struct cli *cli)
{
	struct cli own = *cli;

	if (own.argument && !own.function && !names_file(own.argument))
		own.function = TAKE_PTR(own.argument);
	if (own.function && !*own.function)
		return cli_usage_error(cli, "FUNCTION is empty");
	if (own.waits && own.syscalls)
		return cli_usage_error(cli, "--waits does not go with --syscalls");
	return reading_run(&own, print_calls);
}
