#include "gateway/metrics.h"

#include <inttypes.h>

#include "common/base/util.h"

enum { LABELS_MAX = 4 };

enum form {
	NUMBER,  /* the member itself; a boolean is 0 or 1, and a list its length */
	SECONDS, /* the member is in milliseconds */
	INFO,    /* 1, for the sake of the labels */
};

/* A name that ends in _total is a counter's. */
static const struct metric {
	const char *name, *help;
	const char *member; /* "a.b" is b of the object a */
	enum form form;
	const char *list;               /* if set, one sample for each of its objects */
	const char *labels[LABELS_MAX]; /* members, too */
} metrics[] = {
	{"info", "The daemon's version and sources.", "version", INFO,
	 .labels = {"version", "source", "sampler", "trace"}},
	{"recording", "Whether the daemon records.", .member = "recording"},
	{"paused", "Whether hardware trace is paused.", .member = "paused"},
	{"resumes_in_seconds", "Time until a pause ends by itself.", "resumes_in_ms", .form = SECONDS},
	{"waiting_for_pmu", "Whether another program holds the trace hardware.", .member = "waiting_for_pmu"},
	{"warnings", "Warnings that lookback status shows.", .member = "warnings"},
	{"memory_used_bytes", "Memory that counts against MemoryMax.", .member = "memory.used"},
	{"memory_max_bytes", "MemoryMax.", .member = "memory.max"},
	{"cpu_state", "The state of each recorded CPU.", "state", INFO, "cpus", {"cpu", "state"}},
	{"cpu_trace_interruptions_total",
	 "Times that a CPU's trace was stopped from outside.",
	 "trace_interruptions",
	 NUMBER,
	 "cpus",
	 {"cpu"}},
	{"snapshots_taken_total", "Snapshots saved.", .member = "snapshots.taken"},
	{"snapshots_failed_total", "Snapshots that could not be saved.", .member = "snapshots.failed"},
	{"snapshots_suppressed_total", "Snapshots that a rate limit refused.",
	 .member = "snapshots.suppressed"},
	{"store_files", "Snapshots in the store.", .member = "store.files"},
	{"store_bytes", "Size of the snapshots in the store.", .member = "store.size"},
	{"trigger_state", "The state of each trigger.", "state", INFO, "triggers", {"name", "type", "state"}},
	{"trigger_fired_total", "Times that a trigger fired.", "fired", NUMBER, "triggers", {"name"}},
	{"trigger_suppressed_total",
	 "Firings that the trigger's rate limit refused.",
	 "suppressed",
	 NUMBER,
	 "triggers",
	 {"name"}},
	{"trigger_saved_total", "Snapshots saved for a trigger.", "saved", NUMBER, "triggers", {"name"}},
	{"hook_runs_total", "Runs of ExecOnSnapshot.", .member = "hook.run"},
	{"hook_failed_total", "Runs of ExecOnSnapshot that failed.", .member = "hook.failed"},
	{"hook_dropped_total", "Snapshots that ExecOnSnapshot was not run for.", .member = "hook.dropped"},
	{"journal_bytes", "Size of the journal of mappings.", .member = "code.journal.bytes"},
	{"code_cache_bytes", "Size of the code cache.", .member = "code.cache.bytes"},
	{"lost_records_total", "Records of mappings and tasks that the kernel dropped.",
	 .member = "code.lost_records"},
};

static const json_t *find_member(const json_t *object, const char *path)
{
	char copy[64], *rest = copy;

	snprintf(copy, sizeof(copy), "%s", path);
	while (rest)
		object = json_object_get(object, strsep(&rest, "."));
	return object;
}

static void write_heading(struct evbuffer *out, const char *name, const char *help)
{
	evbuffer_add_printf(out, "# HELP lookback_%s %s\n# TYPE lookback_%s %s\n", name, help, name,
			    streq(name + saturating_sub(strlen(name), strlen("_total")), "_total") ? "counter"
												   : "gauge");
}

static void write_label_value(struct evbuffer *out, const json_t *value)
{
	if (json_is_integer(value))
		evbuffer_add_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	for (const char *c = json_string_value(value); c && *c; c++) {
		if (strchr("\\\"\n", *c))
			evbuffer_add(out, "\\", 1);
		evbuffer_add(out, *c == '\n' ? "n" : c, 1);
	}
}

static void write_labels(struct evbuffer *out, const struct metric *metric, const json_t *object)
{
	for (size_t i = 0; i < LABELS_MAX && metric->labels[i]; i++) {
		evbuffer_add_printf(out, "%c%s=\"", i ? ',' : '{', metric->labels[i]);
		write_label_value(out, json_object_get(object, metric->labels[i]));
		evbuffer_add(out, "\"", 1);
	}
	if (metric->labels[0])
		evbuffer_add(out, "}", 1);
}

static bool read_value(const struct metric *metric, const json_t *member, json_int_t *value)
{
	if (metric->form == INFO ? json_is_string(member) : json_is_boolean(member))
		*value = !json_is_false(member);
	else if (json_is_array(member))
		*value = (json_int_t)json_array_size(member);
	else if (json_is_integer(member))
		*value = json_integer_value(member);
	else
		return false;
	return true;
}

static void write_metric(struct evbuffer *out, const struct metric *metric, const json_t *status)
{
	const json_t *list = metric->list ? json_object_get(status, metric->list) : NULL;
	bool headed = false;

	for (size_t i = 0; i < (metric->list ? json_array_size(list) : 1); i++) {
		const json_t *object = metric->list ? json_array_get(list, i) : status;
		json_int_t value;

		if (!read_value(metric, find_member(object, metric->member), &value))
			continue;
		if (!headed)
			write_heading(out, metric->name, metric->help);
		headed = true;
		evbuffer_add_printf(out, "lookback_%s", metric->name);
		write_labels(out, metric, object);
		if (metric->form == SECONDS)
			evbuffer_add_printf(out, " %.3f\n", (double)value / 1000);
		else
			evbuffer_add_printf(out, " %" JSON_INTEGER_FORMAT "\n", value);
	}
}

static void write_own(struct evbuffer *out, const char *name, const char *help, int64_t value)
{
	write_heading(out, name, help);
	evbuffer_add_printf(out, "lookback_%s %" PRId64 "\n", name, value);
}

void metrics_write(struct evbuffer *out, const json_t *status, const struct gateway_figures *own)
{
	write_own(out, "up", "Whether the daemon answered the gateway.", status != NULL);
	write_own(out, "gateway_certificate_expiry_timestamp_seconds", "When the gateway's certificate ends.",
		  own->certificate_expiry);
	if (own->crl_expiry)
		write_own(out, "gateway_crl_expiry_timestamp_seconds", "When the first revocation list ends.",
			  own->crl_expiry);
	write_own(out, "gateway_reload_failed", "Whether the last reload left the old settings in force.",
		  own->reload_failed);
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		write_metric(out, &metrics[i], status);
}
