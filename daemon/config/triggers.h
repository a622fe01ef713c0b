/* The [Trigger NAME] sections, and the built-in ones. docs/triggers.md has each key. */
#pragma once

#include "common/ini/keys.h"

enum { OWN_TRIGGERS_MAX = 32, BUILT_IN_TRIGGERS = 8, TRIGGERS_MAX = OWN_TRIGGERS_MAX + BUILT_IN_TRIGGERS };
enum { TRIGGER_NAME_MAX = 32, TRIGGER_TEXT_MAX = 1023 };

enum trigger_type {
	TRIGGER_NONE,
	TRIGGER_KERNEL_LOG,
	TRIGGER_PROCESS_CRASH,
	TRIGGER_TRACEPOINT,
	TRIGGER_FUNCTION,
	TRIGGER_PRESSURE,
	TRIGGER_HUNG_TASK,
	TRIGGER_OOM_KILL,
	TRIGGER_SERVICE_FAILURE,
};
enum pressure_resource { PRESSURE_NONE, PRESSURE_CPU, PRESSURE_MEMORY, PRESSURE_IO };
enum pressure_stall { STALL_SOME, STALL_FULL };

/* A plain value. Texts are empty if not set; times are in ns. */
struct trigger_config {
	char name[TRIGGER_NAME_MAX + 1];
	enum trigger_type type;
	bool enabled, enabled_given, max_files_given, max_use_given, pattern_given, built_in;
	uint64_t delay, limit_interval, limit_burst, max_files, max_use;

	char pattern[TRIGGER_TEXT_MAX + 1]; /* also of a built-in one that reads the log only if it must */
	char tracepoint[TRIGGER_TEXT_MAX + 1], filter[TRIGGER_TEXT_MAX + 1];
	char function[TRIGGER_TEXT_MAX + 1], program[TRIGGER_TEXT_MAX + 1];
	uint64_t slower_than;
	enum pressure_resource resource;
	enum pressure_stall stall;
	uint64_t threshold, window;
	char cgroup[TRIGGER_TEXT_MAX + 1];
};

struct config;

extern const struct key trigger_keys[];

void trigger_config_add_built_in(struct config *config);
/* In a struct config, as struct ini_schema wants it. Adds the trigger if it is new. */
int trigger_config_find(void *settings, const char *name, void **trigger, struct error *error);
/* Once all is read: completes the built-in ones, and checks that each trigger's keys fit its type. */
int trigger_config_finish(struct config *config, struct error *error);
bool trigger_config_equal(const struct trigger_config *a, const struct trigger_config *b);

/* The words of the file: "kernel-log", "memory", "some". */
const char *trigger_type_name(enum trigger_type type);
const char *pressure_resource_name(enum pressure_resource resource);
const char *pressure_stall_name(enum pressure_stall stall);
