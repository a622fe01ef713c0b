/* The command line of `lookback`, parsed, and the commands that it can name. */
#pragma once

#include "common/base/parse.h"
#include "common/format/snapshot-name.h"
#include "lib/analysis/calls/list.h"

/* EXIT_SUCCESS: done. EXIT_FAILURE: failed, or the file is damaged. */
enum { EXIT_USAGE = 2 };

enum listing { LISTING_NONE, LISTING_BRANCHES, LISTING_INSTRUCTIONS, LISTING_SAMPLES, LISTING_PACKETS };

enum { PIDS_MAX = 1024 };

/* All zeros lets everything through. */
struct filter {
	bool by_cpu, by_time;
	struct cpu_mask cpus;
	int32_t pids[PIDS_MAX];
	size_t pid_count;
	const char *comms, *cgroups, *units, *containers; /* lists, joined by commas */
	uint64_t last;                                    /* ns before the trigger */
	bool has_from, has_until;
	int64_t from, until; /* ns after it */
};

static inline bool filter_chooses_tasks(const struct filter *filter)
{
	return filter->pid_count || filter->comms || filter->cgroups || filter->units || filter->containers;
}

static inline bool filter_chooses_time(const struct filter *filter)
{
	return filter->by_time || filter->has_from || filter->has_until;
}

enum { IMPORT_CODE_MAX = 256 };

struct import_options {
	const char *trace, *cpu_model;
	unsigned tsc_mhz;
	struct import_code {
		const char *text; /* FILE[@ADDRESS] */
		bool raw;
	} code[IMPORT_CODE_MAX];
	size_t code_count;
};

struct remote_options {
	const char *hosts; /* joined by commas */
	const char *certificate, *key, *ca;
	uint64_t timeout; /* ns; 0 if not given */
};

/* Strings point into argv, and are NULL if not given. */
struct cli {
	const struct command *command;
	const char *argument; /* FILE, VMCORE, or the NAME to fetch */
	const char *function;
	const char *socket;
	const char *output; /* "-" is standard output */
	const char *reason;
	const char *symfs, *source, *core;
	char *const *rest; /* the words after "--", for a command that passes them on; may be NULL */
	const char *cache;
	uint64_t keep_free;
	bool tempfail;
	uint64_t size;      /* 0 if not given */
	uint64_t pause_for; /* ns; 0 if not given */
	bool json;
	bool by_time; /* a listing merges the CPUs */
	bool no_pager;
	bool recorder;
	bool syscalls, waits, inlined;
	struct call_name call, other_call; /* the text is NULL if not given */
	bool lists_calls, only_user, only_kernel;
	uint64_t min_duration; /* ns */
	unsigned depth, top;   /* 0 if not given */
	unsigned threads;
	enum flow_decoder decoder;
	enum listing listing;
	const struct export_format *format;
	struct filter filter;
	struct import_options import;
	struct remote_options remote;
};

static inline const char *cli_socket(const struct cli *cli)
{
	return cli->socket ? cli->socket : DEFAULT_SOCKET;
}

/* Both print "lookback: MESSAGE" on standard error, all of it escaped. cli_fail() returns EXIT_FAILURE. */
void cli_warn(const char *format, ...) PRINTF_LIKE(1, 2);
int cli_fail(const char *format, ...) PRINTF_LIKE(1, 2);
/* As cli_fail(), with a pointer to the command's help. Returns EXIT_USAGE. */
int cli_usage_error(const struct cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);

/* Fills cli. Leaves cli->command NULL, and returns the exit status, if there is nothing more to do. */
int cli_parse(int argc, char **argv, struct cli *cli);

/* Takes a single argument for FUNCTION, unless it looks like a FILE. */
void cli_find_function(struct cli *cli);

/* Each returns the exit status. main() checks that standard output was written. */
int command_status(const struct cli *cli);
int command_snapshot(const struct cli *cli);
int command_list(const struct cli *cli);
int command_fetch(const struct cli *cli);
int command_pause(const struct cli *cli);
int command_resume(const struct cli *cli);
int command_doctor(const struct cli *cli);
int command_selftest(const struct cli *cli);
int command_show(const struct cli *cli);
int command_tree(const struct cli *cli);
int command_calls(const struct cli *cli);
int command_lines(const struct cli *cli);
int command_diff(const struct cli *cli);
int command_gdb(const struct cli *cli);
int command_timeline(const struct cli *cli);
int command_check(const struct cli *cli);
int command_dump(const struct cli *cli);
int command_export(const struct cli *cli);
int command_trim(const struct cli *cli);
int command_recover(const struct cli *cli);
int command_import(const struct cli *cli);
