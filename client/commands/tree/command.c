/* `lookback tree` */
#include "client/commands/coverage-view.h"
#include "client/commands/sampled.h"
#include "client/commands/tree/print.h"
#include "client/heap.h"

static int print_traced(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	const struct tree_options options = {
		.depth = cli->depth,
		.min_duration = cli->min_duration,
		.without_user = cli->only_kernel,
		.without_kernel = cli->only_user,
		.after_spill = heap_give_back,
	};
	bool is_narrowed = cli->min_duration || cli->only_kernel || cli->only_user;
	CLEANUP(call_tree_freep) struct call_tree *tree = NULL;
	int r = call_tree_make(reading->reader, &reading->query, &options, &tree, &reading->error);

	if (r < 0)
		return r;
	if (!tree->count || !tree->sections->name)
		cli_warn("%s: the trace shows no calls%s", reading->reader->path,
			 is_narrowed ? " that the filters let through" : call_view_filter_note(reading));
	coverage_view_note(reading, KNOWLEDGE_TRACE, false);
	return tree_print(reading, tree->sections, tree->count);
}

static int print_tree(struct reading *reading)
{
	const struct cli *cli = reading->cli;

	if (!call_view_is_sampled(reading))
		return print_traced(reading);
	if (cli->min_duration || cli->only_user || cli->only_kernel)
		return call_view_need_trace(reading, cli->min_duration ? "--min"
						     : cli->only_user  ? "--user"
								       : "--kernel");
	return sampled_tree(reading);
}

int command_tree(const struct cli *cli)
{
	if (cli->only_user && cli->only_kernel)
		return cli_usage_error(cli, "--user does not go with --kernel");
	if (cli->syscalls && !cli->call.text)
		return cli_usage_error(cli, "--syscalls needs --call");
	return reading_run(cli, print_tree);
}
