#include "daemon/config/triggers.h"

#include <regex.h>

#include "daemon/config/config.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static const char *const type_words[] = {"kernel-log", "process-crash",   "tracepoint",
					 "function",   "pressure",        "hung-task",
					 "oom-kill",   "service-failure", NULL};
static const char *const resource_words[] = {"cpu", "memory", "io", NULL};
static const char *const stall_words[] = {"some", "full", NULL};

const char *trigger_type_name(enum trigger_type type)
{
	return type_words[type - 1];
}

const char *pressure_resource_name(enum pressure_resource resource)
{
	return resource_words[resource - 1];
}

const char *pressure_stall_name(enum pressure_stall stall)
{
	return stall_words[stall];
}

/* For an enum whose 0 says that there is no value. */
static int read_optional_choice(const struct key *key, const char *text, void *field, struct error *error)
{
	unsigned index = 0;
	int r = *text ? read_choice(key, text, &index, error) : 0;

	if (r == 0)
		*(unsigned *)field = *text ? index + 1 : 0;
	return r;
}

static int read_pattern(const struct key *key, const char *text, void *field, struct error *error)
{
	char problem[128];
	regex_t compiled;
	int r = read_text(key, text, field, error);

	if (r < 0)
		return r;
	r = regcomp(&compiled, text, REG_EXTENDED | REG_NOSUB);
	if (r == 0) {
		regfree(&compiled);
		return 0;
	}
	regerror(r, &compiled, problem, sizeof(problem));
	return error_set(error, -EINVAL, "not a regular expression: %s", problem);
}

static int read_tracepoint(const struct key *key, const char *text, void *field, struct error *error)
{
	size_t group = strspn(text, WORD_CHARACTERS "_-");
	size_t name = text[group] == ':' ? strspn(text + group + 1, WORD_CHARACTERS "_-") : 0;

	if (*text && (!group || !name || text[group + 1 + name]))
		return error_set(error, -EINVAL, "expected GROUP:NAME, such as oom:mark_victim");
	return read_text(key, text, field, error);
}

#define AT(member) .offset = offsetof(struct trigger_config, member)
#define GUARD(member) AT(member), .given = offsetof(struct trigger_config, member##_given), .guard = true
#define TEXT_AT(member) AT(member), .max = TRIGGER_TEXT_MAX

const struct key trigger_keys[] = {
	{"Type", "", read_optional_choice, AT(type), .words = type_words},
	{"Enabled", "yes", read_bool, AT(enabled), .given = offsetof(struct trigger_config, enabled_given)},
	{"Delay", "0", read_duration, AT(delay), .max = 60 * NSEC_PER_SEC},
	{"RateLimitInterval", "10min", read_duration, AT(limit_interval), .min = NSEC_PER_SEC, .max = DAY},
	{"RateLimitBurst", "3", read_count, AT(limit_burst), .min = 1, .max = 1000},
	{"MaxFiles", "10", read_count, GUARD(max_files), .min = 1, .max = 1000000},
	{"MaxUse", "512M", read_size, GUARD(max_use), .min = 64 * KIB, .max = 512 * TIB},
	{"Pattern", "", read_pattern, TEXT_AT(pattern),
	 .given = offsetof(struct trigger_config, pattern_given)},
	{"Tracepoint", "", read_tracepoint, TEXT_AT(tracepoint)},
	{"Filter", "", read_text, TEXT_AT(filter)},
	{"Function", "", read_text, TEXT_AT(function)},
	{"Program", "", read_path, TEXT_AT(program)},
	{"SlowerThan", "0", read_duration, AT(slower_than), .max = DAY},
	{"Resource", "", read_optional_choice, AT(resource), .words = resource_words},
	{"Stall", "some", read_choice, AT(stall), .words = stall_words},
	{"Threshold", "0", read_duration, AT(threshold), .max = 10 * NSEC_PER_SEC},
	{"Window", "2s", read_duration, AT(window), .min = 500 * NSEC_PER_MSEC, .max = 10 * NSEC_PER_SEC},
	{"CGroup", "", read_text, TEXT_AT(cgroup)},
	{0},
};

static struct trigger_config *add_trigger(struct config *config, const char *name)
{
	struct trigger_config *trigger = &config->triggers[config->trigger_count++];

	snprintf(trigger->name, sizeof(trigger->name), "%s", name);
	keys_set_defaults(trigger_keys, trigger);
	return trigger;
}

static const struct built_in {
	const char *name;
	enum trigger_type type;
	const char *pattern;
	/* Its name was free in release 1.0.0, so a section of that name with a Type= is the user's own
	 * trigger. */
	bool gives_way;
} built_ins[BUILT_IN_TRIGGERS] = {
	{"oops", TRIGGER_KERNEL_LOG,
	 .pattern = "^(BUG: |Oops|kernel BUG at |Unable to handle kernel |Internal error: )|"
		    ": [0-9a-f]{4} \\[#[0-9]+\\]"},
	{"warning", TRIGGER_KERNEL_LOG, .pattern = "^WARNING: "},
	{"lockup", TRIGGER_KERNEL_LOG, .pattern = "soft lockup - CPU#|detected hard LOCKUP"},
	{"hung-task", TRIGGER_HUNG_TASK, .pattern = "^INFO: task .* blocked .*for more than "},
	{"process-crash", TRIGGER_PROCESS_CRASH, .pattern = ""},
	{"rcu-stall", TRIGGER_KERNEL_LOG,
	 .pattern = "^(rcu: )?INFO: rcu_[a-z_]+ (self-)?detected (expedited )?stall", .gives_way = true},
	{"oom-kill", TRIGGER_OOM_KILL, .pattern = ": Killed process [0-9]+ ", .gives_way = true},
	{"service-failure", TRIGGER_SERVICE_FAILURE, .pattern = "", .gives_way = true},
};

/* Until all is read, it has only what its section says. */
void trigger_config_add_built_in(struct config *config)
{
	for (size_t i = 0; i < ARRAY_SIZE(built_ins); i++)
		add_trigger(config, built_ins[i].name);
}

static void finish_built_in(const struct built_in *built_in, bool by_default, struct trigger_config *trigger)
{
	if (built_in->gives_way && trigger->type)
		return;
	snprintf(trigger->name, sizeof(trigger->name), "%s", built_in->name);
	trigger->built_in = true;
	if (!trigger->enabled_given)
		trigger->enabled = by_default;
	if (!trigger->type)
		trigger->type =
			trigger->pattern_given && *built_in->pattern ? TRIGGER_KERNEL_LOG : built_in->type;
	if (!trigger->pattern_given &&
	    (trigger->type == built_in->type || trigger->type == TRIGGER_KERNEL_LOG))
		snprintf(trigger->pattern, sizeof(trigger->pattern), "%s", built_in->pattern);
}

/* It must come through a file's name unchanged, or two triggers could share their files. */
static bool is_sound_name(const char *name)
{
	size_t length = strlen(name);

	return length && length <= TRIGGER_NAME_MAX && strspn(name, WORD_CHARACTERS "-") == length &&
	       name[0] != '-' && name[length - 1] != '-' && !strstr(name, "--");
}

int trigger_config_find(void *settings, const char *name, void **trigger, struct error *error)
{
	struct config *config = settings;

	if (!is_sound_name(name))
		return error_set(error, -EINVAL,
				 "\"%.64s\": a trigger's name is up to %d letters and digits, with single "
				 "dashes between them",
				 name, TRIGGER_NAME_MAX);
	for (size_t i = 0; i < config->trigger_count; i++) {
		if (strcasecmp(config->triggers[i].name, name) == 0) {
			/* It may prove to be the user's own, whose files are named as it is written. */
			if (i < BUILT_IN_TRIGGERS && !config->triggers[i].type)
				memcpy(config->triggers[i].name, name, strlen(name));
			*trigger = &config->triggers[i];
			return 0;
		}
	}
	if (config->trigger_count == TRIGGERS_MAX)
		return error_set(error, -EINVAL, "more than %d triggers beside the built-in ones",
				 OWN_TRIGGERS_MAX);
	*trigger = add_trigger(config, name);
	return 0;
}

static int check(const struct trigger_config *trigger, struct error *error)
{
	enum trigger_type type = trigger->type;
	const struct {
		const char *key;
		bool set, allowed, needed;
	} uses[] = {
		{"Pattern", type == TRIGGER_KERNEL_LOG ? *trigger->pattern : trigger->pattern_given,
		 type == TRIGGER_KERNEL_LOG, true},
		{"Tracepoint", *trigger->tracepoint, type == TRIGGER_TRACEPOINT, true},
		{"Filter", *trigger->filter, type == TRIGGER_TRACEPOINT || type == TRIGGER_PROCESS_CRASH,
		 false},
		{"Function", *trigger->function, type == TRIGGER_FUNCTION, true},
		{"Program", *trigger->program, type == TRIGGER_FUNCTION, false},
		{"SlowerThan", trigger->slower_than, type == TRIGGER_FUNCTION, false},
		{"Resource", trigger->resource, type == TRIGGER_PRESSURE, true},
		{"Threshold", trigger->threshold, type == TRIGGER_PRESSURE, true},
		{"Stall", trigger->stall != STALL_SOME, type == TRIGGER_PRESSURE, false},
		{"CGroup", *trigger->cgroup, type == TRIGGER_PRESSURE, false},
	};

	if (type == TRIGGER_NONE)
		return error_set(error, -EINVAL, "Type= is missing");
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		if (uses[i].set && !uses[i].allowed)
			return error_set(error, -EINVAL, "Type=%s takes no %s=", trigger_type_name(type),
					 uses[i].key);
		if (!uses[i].set && uses[i].allowed && uses[i].needed)
			return error_set(error, -EINVAL, "Type=%s needs %s=", trigger_type_name(type),
					 uses[i].key);
	}
	if (trigger->threshold > trigger->window)
		return error_set(error, -EINVAL, "Threshold= is longer than Window=");
	return 0;
}

int trigger_config_finish(struct config *config, struct error *error)
{
	for (size_t i = 0; i < config->trigger_count; i++) {
		struct trigger_config *trigger = &config->triggers[i];

		if (i < BUILT_IN_TRIGGERS)
			finish_built_in(&built_ins[i], config->default_triggers, trigger);
		if (check(trigger, error) < 0)
			return error_wrap(error, -EINVAL, "[Trigger %s]", trigger->name);
	}
	return 0;
}

bool trigger_config_equal(const struct trigger_config *a, const struct trigger_config *b)
{
	return streq(a->name, b->name) && a->type == b->type && a->enabled == b->enabled &&
	       a->delay == b->delay && a->limit_interval == b->limit_interval &&
	       a->limit_burst == b->limit_burst && a->max_files == b->max_files && a->max_use == b->max_use &&
	       a->built_in == b->built_in && a->pattern_given == b->pattern_given &&
	       streq(a->pattern, b->pattern) && streq(a->tracepoint, b->tracepoint) &&
	       streq(a->filter, b->filter) && streq(a->function, b->function) &&
	       streq(a->program, b->program) && a->slower_than == b->slower_than &&
	       a->resource == b->resource && a->stall == b->stall && a->threshold == b->threshold &&
	       a->window == b->window && streq(a->cgroup, b->cgroup);
}
