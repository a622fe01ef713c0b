/* The report for people, made from its JSON so that the two cannot differ. */
#include <inttypes.h>

#include "client/control/request.h"
#include "client/selftest/report.h"
#include "client/tty/output.h"
#include "common/base/text.h"

#define LABEL "%-13s"

static void print_machine(const json_t *json)
{
	const char *label = "mitigations", *name, *why = member_text(json, "why", NULL);
	json_t *state;

	printf(LABEL "%s, with %s samples", "source", TEXT(member_text(json, "source", "?")),
	       TEXT(member_text(json, "sampler", "?")));
	if (why)
		printf("; no hardware trace: %s", TEXT(why));
	if (streq(member_text(json, "traced_by", ""), "daemon"))
		printf("; traced by the running lookbackd");
	printf("\n" LABEL "%s\n", "cpu", TEXT(member_text(json, "cpu", "unknown")));
	printf(LABEL "%s\n", "kernel", TEXT(member_text(json, "kernel", "unknown")));
	json_object_foreach(json_object_get(json, "mitigations"), name, state)
	{
		printf(LABEL "%s: %s\n", label, TEXT(name), TEXT(json_string_value(state)));
		label = "";
	}
	if (*label)
		printf(LABEL "the kernel names none\n", label);
}

static void print_trace(const json_t *json)
{
	const json_t *path = json_object_get(json, "path"), *branches = json_object_get(json, "branches");
	const char *separator = "", *cause;
	json_t *count;

	printf(LABEL "%" PRIu64 " calls, %" PRIu64 " indirect branches, %" PRIu64 " system calls, %" PRIu64
		     " signals, %" PRIu64 " faults, %s\n",
	       "path", member_number(path, "calls"), member_number(path, "indirect_branches"),
	       member_number(path, "system_calls"), member_number(path, "signals"),
	       member_number(path, "faults"),
	       member_number(path, "migrations") ? "a migration" : "no migration on a single CPU");
	printf(LABEL "%" PRIu64 " of %" PRIu64 " right, %" PRIu64 " wrong, %" PRIu64 " missing", "branches",
	       member_number(branches, "right"), member_number(branches, "expected"),
	       member_number(branches, "wrong"), member_number(branches, "missing"));
	if (member_number(branches, "excused"))
		printf(" (%" PRIu64 " in gaps that could not be helped)", member_number(branches, "excused"));
	printf("\n" LABEL, "gaps");
	json_object_foreach(json_object_get(json, "gaps"), cause, count)
	{
		printf("%s%" JSON_INTEGER_FORMAT " %s", separator, json_integer_value(count), cause);
		separator = ", ";
	}
	printf("%s\n" LABEL "%" PRIu64 "\n", *separator ? "" : "none", "overflows",
	       member_number(json, "overflows"));
}

static void print_tally(const json_t *json, const char *name, const char *about)
{
	const json_t *tally = json_object_get(json, name);

	printf(LABEL "%" PRIu64 " right, of %s%" PRIu64 "; %" PRIu64 " wrong\n", name,
	       member_number(tally, "right"), about, member_number(tally, "expected"),
	       member_number(tally, "wrong"));
}

static void print_costs(const json_t *json)
{
	const json_t *window = json_object_get(json, "window"), *slowdown = json_object_get(json, "slowdown");
	const json_t *delay = json_object_get(json, "freeze_delay");

	if (json_is_object(window))
		printf(LABEL "a ring of %s holds %s%s of the workload's loop\n", "window",
		       TEXT_SIZE(member_number(window, "ring_size")),
		       json_is_true(json_object_get(window, "extrapolated")) ? "about " : "",
		       TEXT_DURATION((int64_t)member_number(window, "duration")));
	else
		printf(LABEL "not known\n", "window");
	printf(LABEL "%s\n", "freeze delay",
	       json_is_integer(delay) ? TEXT_DURATION(json_integer_value(delay)) : "not known");
	if (json_is_object(slowdown))
		printf(LABEL "%.1f%%; two unrecorded runs differ by %.1f%%\n", "slowdown",
		       json_real_value(json_object_get(slowdown, "percent")),
		       json_real_value(json_object_get(slowdown, "noise")));
	else
		printf(LABEL "not measured, since lookbackd never stops tracing\n", "slowdown");
}

void report_print(const json_t *json)
{
	const json_t *problems = json_object_get(json, "problems");
	const char *file = member_text(json, "file", NULL);

	print_machine(json);
	if (json_is_object(json_object_get(json, "branches")))
		print_trace(json);
	print_tally(json, "samples", "about ");
	print_tally(json, "waits", "");
	print_costs(json);
	puts(report_has_passed(json) ? "\npassed" : "");
	for (size_t i = 0; i < json_array_size(problems); i++)
		printf("failed: %s\n", json_string_value(json_array_get(problems, i)));
	if (file)
		printf("Please send us %s. It holds this report and the workload's recording, and none of "
		       "your data.\n",
		       TEXT(file));
}
