/* Runs a command of `lookback` in the test's own process. It must succeed; its output lasts until the next.
 */
#pragma once

#include <sys/mman.h>

#include "client/cli-table.h"
#include "tests/unit/test.h"

static inline const char *run(char **argv)
{
	CLEANUP(closep) int captured = memfd_create("output", MFD_CLOEXEC), saved = dup(STDOUT_FILENO);
	static char text[1 << 20];
	struct cli cli;
	int argc = 0;

	while (argv[argc])
		argc++;
	assert_int_equal(cli_parse(argc, argv, &cli), 0);
	fflush(stdout);
	dup2(captured, STDOUT_FILENO);

	int status = cli.command->run(&cli);

	fflush(stdout);
	dup2(saved, STDOUT_FILENO);
	assert_int_equal(status, 0);
	memset(text, 0, sizeof(text));
	assert_in_range(pread(captured, text, sizeof(text) - 1, 0), 0, sizeof(text) - 2);
	return text;
}

#define RUN(...) run((char *[]){"lookback", __VA_ARGS__, NULL})

static inline void assert_has(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("no \"%s\" in:\n%s", part, text);
}
