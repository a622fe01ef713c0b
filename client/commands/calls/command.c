/* `lookback calls`: chooses the form. */
#include "client/commands/calls/command.h"

#include "client/commands/calls/waits.h"
#include "client/commands/sampled.h"

static int print_calls(struct reading *reading)
{
	const struct cli *cli = reading->cli;

	if (cli->waits)
		return waits_command(reading);
	if (call_view_is_sampled(reading))
		return cli->lists_calls ? call_view_need_trace(reading, "--list") : sampled_calls(reading);
	if (cli->function)
		return cli->lists_calls ? calls_list(reading) : calls_of_one(reading);
	return cli->syscalls ? calls_syscalls(reading) : calls_by_function(reading);
}

int command_calls(const struct cli *cli)
{
	struct cli own = *cli;

	cli_find_function(&own);
	if (own.function && !*own.function)
		return cli_usage_error(cli, "FUNCTION is empty");
	if (own.waits && own.syscalls)
		return cli_usage_error(cli, "--waits does not go with --syscalls");
	if (own.waits && (own.lists_calls || own.call.text))
		return cli_usage_error(cli, "--waits does not go with --list or --call");
	if (own.inlined && (own.waits || own.syscalls) && !own.call.text)
		return cli_usage_error(cli, "--inlined has no effect with --%s",
				       own.waits ? "waits" : "syscalls");
	if (own.lists_calls && !own.function)
		return cli_usage_error(cli, "--list needs FUNCTION");
	return reading_run(&own, print_calls);
}
