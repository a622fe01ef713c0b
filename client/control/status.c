/* `lookback status`, `pause` and `resume`: what the daemon is doing. */
#include <inttypes.h>
#include <stdarg.h>

#include "client/cli.h"
#include "client/control/query.h"
#include "client/control/request.h"
#include "client/tty/output.h"
#include "common/base/text.h"

static PRINTF_LIKE(2, 3) void print_row(const char *label, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	printf("%-10s %s\n", label, TEXT(text));
}

static void print_member(const char *label, const json_t *object, const char *key)
{
	if (member_text(object, key, NULL))
		print_row(label, "%s", member_text(object, key, NULL));
}

static void print_texts(const char *label, const char *prefix, const json_t *texts)
{
	for (size_t i = 0; i < json_array_size(texts); i++)
		if (json_is_string(json_array_get(texts, i)))
			print_row(label, "%s%s", prefix, json_string_value(json_array_get(texts, i)));
}

static void print_sources(const json_t *status)
{
	const char *source = member_text(status, "source", "none");
	const char *why = member_text(status, "why", NULL), *trace = member_text(status, "trace", NULL);
	const json_t *cgroup = json_object_get(status, "cgroup");
	const char *state = member_text(cgroup, "state", "");

	if (why)
		print_row("source", "%s (%s)", source, why);
	else if (!streq(source, "sampling") && member_number(status, "ring_size"))
		print_row("source", "%s, %s for each CPU", source,
			  TEXT_SIZE(member_number(status, "ring_size")));
	else
		print_row("source", "%s", source);
	if (member_text(status, "sampler", NULL))
		print_row("samples", "%s at %" PRIu64 " Hz", member_text(status, "sampler", NULL),
			  member_number(status, "sample_frequency"));
	if (trace)
		print_row("code", "%s", streq(trace, "both") ? "kernel and user" : trace);
	if (json_is_object(cgroup))
		print_row("scope", "the cgroup %s, %s", member_text(cgroup, "path", "?"),
			  streq(state, "recorded") ? "which is recorded"
			  : streq(state, "absent") ? "which does not exist at present"
						   : "which is not recorded yet");
	else
		print_member("scope", status, "scope");
}

/* One row for each run of neighbours in the same state. */
static void print_cpus(const json_t *cpus)
{
	for (size_t i = 0, end; i < json_array_size(cpus); i = end) {
		const char *state = member_text(json_array_get(cpus, i), "state", "");
		uint64_t first = member_number(json_array_get(cpus, i), "cpu"), last = first;

		for (end = i + 1; member_number(json_array_get(cpus, end), "cpu") == last + 1 &&
				  streq(member_text(json_array_get(cpus, end), "state", ""), state);
		     end++)
			last++;
		if (first == last)
			print_row(i ? "" : "cpus", "%" PRIu64 " %s", first, state);
		else
			print_row(i ? "" : "cpus", "%" PRIu64 "-%" PRIu64 " %s", first, last, state);
	}
}

static void print_interruptions(const json_t *cpus)
{
	for (size_t i = 0; i < json_array_size(cpus); i++) {
		const json_t *cpu = json_array_get(cpus, i);
		uint64_t count = member_number(cpu, "trace_interruptions");

		if (count)
			print_row("", "%" PRIu64 " had its trace interrupted %" PRIu64 " time%s",
				  member_number(cpu, "cpu"), count, plural(count));
	}
}

static void print_triggers(const json_t *triggers)
{
	for (size_t i = 0; i < json_array_size(triggers); i++) {
		const json_t *trigger = json_array_get(triggers, i);
		const char *why = member_text(trigger, "why", NULL);
		char counts[128] = "";

		if (member_number(trigger, "fired") || member_number(trigger, "suppressed"))
			snprintf(counts, sizeof(counts),
				 ", %" PRIu64 " fired, %" PRIu64 " suppressed, %" PRIu64 " saved",
				 member_number(trigger, "fired"), member_number(trigger, "suppressed"),
				 member_number(trigger, "saved"));
		print_row(i ? "" : "triggers", "%s (%s) %s%s%s%s%s", member_text(trigger, "name", "?"),
			  member_text(trigger, "type", "?"), member_text(trigger, "state", "?"),
			  json_is_true(json_object_get(trigger, "stops_trace")) ? ", stops the trace" : "",
			  counts, why ? ": " : "", why ? why : "");
	}
}

static void print_counts(const json_t *counts, const json_t *hook)
{
	const json_t *due = json_object_get(counts, "under_way");
	char suppressed[48] = "";

	if (member_number(counts, "suppressed"))
		snprintf(suppressed, sizeof(suppressed), ", %" PRIu64 " suppressed",
			 member_number(counts, "suppressed"));
	if (counts)
		print_row("snapshots", "%" PRIu64 " taken, %" PRIu64 " failed%s",
			  member_number(counts, "taken"), member_number(counts, "failed"), suppressed);
	if (member_number(due, "freeze") || member_number(due, "collect") || member_number(due, "write"))
		print_row("",
			  "under way: %" PRIu64 " to freeze, %" PRIu64 " to get code, %" PRIu64 " to write",
			  member_number(due, "freeze"), member_number(due, "collect"),
			  member_number(due, "write"));
	print_member("last error", counts, "last_error");
	if (member_number(hook, "run") || member_number(hook, "failed") || member_number(hook, "dropped"))
		print_row("hook", "%" PRIu64 " run, %" PRIu64 " failed, %" PRIu64 " dropped",
			  member_number(hook, "run"), member_number(hook, "failed"),
			  member_number(hook, "dropped"));
}

/* Why the trace hardware is not ours for now, or NULL. */
static const char *describe_pause(const json_t *status, char out[static 64])
{
	const json_t *left = json_object_get(status, "resumes_in_ms");

	if (!json_is_true(json_object_get(status, "paused")))
		return json_is_true(json_object_get(status, "waiting_for_pmu"))
			       ? "waiting for another program to give up the PMU"
			       : NULL;
	if (!json_is_integer(left))
		return "paused until `lookback resume`";
	snprintf(out, 64, "paused for %s",
		 TEXT_DURATION(MIN((uint64_t)json_integer_value(left), INT64_MAX / NSEC_PER_MSEC) *
			       NSEC_PER_MSEC));
	return out;
}

static bool is_recording(const json_t *status)
{
	return json_is_true(json_object_get(status, "recording"));
}

static void print_summary(const char *host, const json_t *status)
{
	const json_t *store = json_object_get(status, "store"), *memory = json_object_get(status, "memory");
	uint64_t files = member_number(store, "files");
	char text[64];
	const char *pause = describe_pause(status, text);

	if (host)
		printf("%s: ", host);
	printf("lookbackd %s (pid %" PRIu64 ") is %s\n", TEXT(member_text(status, "version", "?")),
	       member_number(status, "pid"), is_recording(status) ? "recording" : "not recording");
	print_sources(status);
	if (pause)
		print_row("trace", "%s; sampling goes on", pause);
	print_cpus(json_object_get(status, "cpus"));
	print_interruptions(json_object_get(status, "cpus"));
	if (member_number(memory, "max"))
		print_row("memory", "%s of %s", TEXT_SIZE(member_number(memory, "used")),
			  TEXT_SIZE(member_number(memory, "max")));
	print_triggers(json_object_get(status, "triggers"));
	print_counts(json_object_get(status, "snapshots"), json_object_get(status, "hook"));
	print_row("store", "%s: %" PRIu64 " file%s, %s", member_text(store, "path", "?"), files,
		  plural(files), TEXT_SIZE(member_number(store, "size")));
	print_member("newest", store, "newest");
	print_texts("a crash", "would lose ", json_object_get(status, "crash_loses"));
	print_texts("warning", "", json_object_get(status, "warnings"));
	if (host)
		putchar('\n');
}

static const char *judge_status(const json_t *status)
{
	return is_recording(status) ? NULL : "lookbackd is not recording";
}

int command_status(const struct cli *cli)
{
	return query_run(cli, &(struct fleet_task){
				      .route = "/v1/status", .print = print_summary, .judge = judge_status});
}

static void print_trace_state(const char *host, const json_t *status)
{
	char text[64];
	const char *pause = describe_pause(status, text);

	if (host)
		printf("%s: ", host);
	if (pause)
		printf("hardware trace is %s; sampling goes on\n", pause);
	else if (is_recording(status))
		printf("recording with %s\n", TEXT(member_text(status, "source", "?")));
	else
		puts("not recording");
}

int command_pause(const struct cli *cli)
{
	json_int_t milliseconds = (json_int_t)((cli->pause_for - 1) / NSEC_PER_MSEC + 1);
	json_auto_t *body = cli->pause_for ? json_pack("{s:I}", "milliseconds", milliseconds) : NULL;

	if (cli->pause_for && !body)
		return cli_fail("out of memory");
	return query_run(
		cli, &(struct fleet_task){
			     .route = "/v1/pause", .post = true, .body = body, .print = print_trace_state});
}

int command_resume(const struct cli *cli)
{
	return query_run(
		cli, &(struct fleet_task){.route = "/v1/resume", .post = true, .print = print_trace_state});
}
