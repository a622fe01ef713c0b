/* The tables behind the command line: a new command or flag is one more row in cli-table.c. */
#pragma once

#include "client/cli.h"

enum flag_id {
	FLAG_BRANCHES,
	FLAG_INSTRUCTIONS,
	FLAG_SAMPLES,
	FLAG_PACKETS,
	FLAG_BY_TIME,
	FLAG_SYSCALLS,
	FLAG_WAITS,
	FLAG_CPU,
	FLAG_PID,
	FLAG_COMM,
	FLAG_CGROUP,
	FLAG_UNIT,
	FLAG_CONTAINER,
	FLAG_LAST,
	FLAG_FROM,
	FLAG_UNTIL,
	FLAG_CALL,
	FLAG_LIST,
	FLAG_MIN,
	FLAG_USER,
	FLAG_KERNEL,
	FLAG_DEPTH,
	FLAG_TOP,
	FLAG_INLINED,
	FLAG_RECORDER,
	FLAG_CORE,
	FLAG_PT,
	FLAG_CPU_MODEL,
	FLAG_TSC_MHZ,
	FLAG_ELF,
	FLAG_RAW,
	FLAG_CACHE,
	FLAG_KEEP_FREE,
	FLAG_TEMPFAIL,
	FLAG_REASON,
	FLAG_SIZE,
	FLAG_FOR,
	FLAG_FORMAT,
	FLAG_OUTPUT,
	FLAG_JSON,
	FLAG_NO_PAGER,
	FLAG_SYMFS,
	FLAG_SOURCE,
	FLAG_DECODER,
	FLAG_THREADS,
	FLAG_SOCKET,
	FLAG_HOST,
	FLAG_CERT,
	FLAG_KEY,
	FLAG_CA,
	FLAG_TIMEOUT,
	FLAG_HELP,
	FLAG_VERSION,
	FLAG_COUNT,
};

#define FLAG_BIT(id) (1ULL << (id))
/* --host, and those that need it. */
#define REMOTE_FLAGS                                                                                         \
	(FLAG_BIT(FLAG_HOST) | FLAG_BIT(FLAG_CERT) | FLAG_BIT(FLAG_KEY) | FLAG_BIT(FLAG_CA) |                \
	 FLAG_BIT(FLAG_TIMEOUT))
#define REPEATABLE_FLAGS (FLAG_BIT(FLAG_ELF) | FLAG_BIT(FLAG_RAW) | FLAG_BIT(FLAG_CALL))

struct flag {
	const char *name;
	const char *value; /* what the help calls it; NULL if it takes none */
	const char *help;
	/* Returns NULL, or what was expected in place of value. */
	const char *(*set)(struct cli *cli, const char *value);
	char letter;
};

struct command {
	const char *name;
	const char *argument; /* "NAME", "[FILE]" if it is optional, or NULL */
	const char *summary, *description;
	uint64_t flags;      /* besides --help and --version */
	uint64_t one_of;     /* exactly one of these is needed */
	bool takes_function; /* as a second argument */
	bool takes_two_calls;
	bool passes_on; /* the words after "--" */
	int (*run)(const struct cli *cli);
};

extern const struct flag cli_flags[FLAG_COUNT];
/* Ends with a row that has no name. */
extern const struct command cli_commands[];

/* Of one command, or of them all if it is NULL. */
void cli_print_help(const struct command *command);
