/* The daemon's settings: defaults, then lookbackd.conf, then --set. docs/configuration.md has each key. */
#pragma once

#include <limits.h>

#include "common/base/disk-space.h"
#include "common/base/parse.h"
#include "common/ini/ini.h"
#include "common/ini/words.h"
#include "daemon/config/triggers.h"

#define CONFIG_DEFAULT_PATH SYSCONFDIR "/lookback/lookbackd.conf"

enum source_choice { SOURCE_AUTO, SOURCE_INTEL_PT, SOURCE_CORESIGHT, SOURCE_SAMPLING };
enum trace_choice { TRACE_BOTH, TRACE_KERNEL, TRACE_USER };
enum unwind_choice { UNWIND_FRAME_POINTERS, UNWIND_DWARF };
enum waits_choice { WAITS_AUTO, WAITS_YES, WAITS_NO };

/* A plain value, which may be copied. Texts are empty if not set; sizes are in bytes. */
struct config {
	enum source_choice source;
	enum trace_choice trace;
	struct cpu_mask cpus; /* only if given.cpus; else all but the isolated ones */
	uint64_t ring_size;   /* a power of two */
	uint64_t memory_max, journal_size;
	uint64_t sample_frequency, wait_frequency, stack_size;
	enum unwind_choice unwind;
	enum waits_choice wait_stacks;
	bool precise;
	bool return_compression, cycle_accurate;
	char sink[NAME_MAX + 1];
	char address_filter[PATH_MAX]; /* SYMBOL or START-END (hexadecimal), joined by commas; no blanks */
	char cgroup[PATH_MAX];

	char store[PATH_MAX], cache[PATH_MAX], socket[PATH_MAX];
	uint64_t max_files, max_use, keep_free; /* as in struct store_limits */
	uint64_t max_snapshot, cache_max, max_object;
	uint64_t code_wait; /* ns */
	bool snapshot_on_exit;
	int log_level; /* LOG_ERR, LOG_WARNING, LOG_INFO or LOG_DEBUG */
	char exec_on_snapshot[PATH_MAX];
	uint64_t exec_timeout; /* ns */

	bool default_triggers;
	struct trigger_config triggers[TRIGGERS_MAX]; /* the built-in ones first */
	size_t trigger_count;

	/* Whether the file or --set chose the value. */
	struct {
		bool cpus, ring_size, store, cache, socket, snapshot_on_exit;
		bool max_files, max_use, keep_free, cache_max;
		bool file; /* whether one was read at all */
	} given;
};

/* The error names the file, the line and the key. config is untouched on failure. */
int config_load(const struct config_origin *origin, struct config *config, struct error *error);
/* Likewise, but it also fails if the file is gone, or if a limit would delete more by accident. */
int config_reload(const struct config_origin *origin, const struct config *old, struct config *config,
		  struct error *error);

enum { HOOK_WORDS_MAX = 64 };

/* words_split() for ExecOnSnapshot=: a program's absolute path, and its arguments. */
int hook_command_parse(const char *line, struct words *command, struct error *error);

/* The words of the file: "intel_pt", "both". */
const char *source_choice_name(enum source_choice source);
const char *trace_choice_name(enum trace_choice trace);
