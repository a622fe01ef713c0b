/* What every command that reads a file shares: the pager, the progress bar, the query, the damage report. */
#pragma once

#include "client/cli.h"
#include "lib/analysis/task-choice.h"

struct reading {
	const struct cli *cli;
	struct reader *reader;
	struct recording *recording; /* the reader's */
	struct query query;          /* what the filters choose */
	struct call_record call;     /* the one that --call names */
	struct task_choice tasks;    /* what the query points to */
	struct error error;
	bool needs_lines, has_advised;
};

/*
 * Opens the file and calls print, which returns an exit status or a negative errno (with reading->error, if
 * it has more to say). Returns the exit status, which is a failure for a damaged file.
 * On a terminal, what is written to stdout goes through a pager, unless the command has an --output.
 */
int reading_run(const struct cli *cli, int (*print)(struct reading *reading));
/* For one that needs the samples of all CPUs at once. */
int reading_run_with_samples(const struct cli *cli, int (*print)(struct reading *reading));
/* For one that compares calls, so that --call must not narrow the query. */
int reading_run_on_calls(const struct cli *cli, int (*print)(struct reading *reading));
/* Says once what would give the source lines that were missed. The end of a command does so by itself. */
void reading_advise_on_lines(struct reading *reading);
