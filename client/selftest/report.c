#include "client/selftest/report.h"

#include <inttypes.h>

#include "client/control/request.h"
#include "client/selftest/platform.h"
#include "client/tty/output.h"
#include "common/base/text.h"

/* Some samples fall outside the loop: in its callee, and in reading the clock. */
enum { SAMPLES_NEEDED_ONE_IN = 3 };

#define ADD_PROBLEM(problems, ...) json_array_append_new(problems, json_sprintf(__VA_ARGS__))

static void find_trace_problems(const struct report *report, json_t *problems)
{
	const struct path_difference *path = &report->trace.path;
	uint64_t errors = 0;

	if (report->trace_unreadable) {
		ADD_PROBLEM(problems, "the snapshot of the trace cannot be read whole");
		return;
	}
	for (enum gap_cause cause = 0; cause < (enum gap_cause)GAP_CAUSES; cause++)
		errors += gap_is_error(cause) ? report->trace.gaps[cause] : 0;
	if (path_differs(path))
		ADD_PROBLEM(problems, "the decoded path leaves the true one after %" PRIu64 " branches",
			    path->first);
	else if (path->right < path->expected / 2)
		ADD_PROBLEM(problems, "more than half of the path is lost in gaps");
	if (path_differs(path) && report->trace.overwritten)
		ADD_PROBLEM(
			problems,
			"a ring no longer held the path: try idler CPUs with taskset, or a larger RingSize");
	if (errors)
		ADD_PROBLEM(problems, "the decoder met %" PRIu64 " error%s", errors, plural(errors));
}

static void find_sample_problems(const struct report *report, json_t *problems)
{
	const struct sample_findings *found = &report->samples;

	if (report->samples_unreadable) {
		ADD_PROBLEM(problems, "the snapshot of the samples cannot be read whole");
		return;
	}
	for (int i = 0; i < LOAD_PHASES; i++) {
		const struct tally *phase = &found->phases[i];

		if (phase->wrong)
			ADD_PROBLEM(problems,
				    "in loop %d, %" PRIu64 " of the samples have a wrong stack, task or CPU",
				    i + 1, phase->wrong);
		else if (!phase->right || phase->right < phase->expected / SAMPLES_NEEDED_ONE_IN)
			ADD_PROBLEM(problems, "loop %d has too few samples: %" PRIu64 " of about %" PRIu64,
				    i + 1, phase->right, phase->expected);
	}
	if (found->waits.wrong || found->waits.right < found->waits.expected)
		ADD_PROBLEM(problems, "%" PRIu64 " of the %" PRIu64 " waits have the right stack",
			    found->waits.right, found->waits.expected);
	if (found->mistimed)
		ADD_PROBLEM(problems, "the waits are not as long as the workload's sleeps");
}

bool report_blames_trace(const struct report *report)
{
	json_auto_t *problems = json_array();

	if (report->has_trace)
		find_trace_problems(report, problems);
	return json_array_size(problems);
}

static json_t *tally_json(struct tally tally)
{
	return json_pack("{s:I, s:I, s:I}", "expected", (json_int_t)tally.expected, "right",
			 (json_int_t)tally.right, "wrong", (json_int_t)tally.wrong);
}

static json_t *samples_json(const struct sample_findings *found)
{
	struct tally sum = {0};

	for (const struct tally *phase = found->phases; phase < found->phases + LOAD_PHASES; phase++)
		sum = (struct tally){sum.expected + phase->expected, sum.right + phase->right,
				     sum.wrong + phase->wrong};
	return tally_json(sum);
}

static json_t *branches_json(const struct path_difference *path)
{
	json_t *json = tally_json((struct tally){path->expected, path->right, path->wrong});

	json_object_set_new(json, "missing", json_integer((json_int_t)path->missing));
	json_object_set_new(json, "excused", json_integer((json_int_t)path->excused));
	return json;
}

static json_t *path_json(const struct workload_order *order)
{
	CLEANUP(buffer_done) struct buffer edges = {0};
	json_int_t kinds[BRANCH_ABORT + 1] = {0}, signals = 0;

	if (path_expect(&edges) < 0)
		return NULL;
	for (size_t i = 0; i < edges.size; i++) {
		kinds[edge_kind(edges.data[i])]++;
		signals += edges.data[i] == EDGE_KILL;
	}
	// clang-format off
	return json_pack("{s:I, s:I, s:I, s:I, s:i, s:I}",
		"calls", kinds[BRANCH_CALL] + kinds[BRANCH_INDIRECT_CALL],
		"indirect_branches", kinds[BRANCH_INDIRECT_CALL] + kinds[BRANCH_INDIRECT_JUMP],
		"system_calls", kinds[BRANCH_SYSCALL],
		"signals", signals,
		"migrations", order->cpus[0] != order->cpus[1],
		"faults", kinds[BRANCH_INTERRUPT]);
	// clang-format on
}

static json_t *gaps_json(const struct trace_findings *found)
{
	json_t *json = json_object();

	for (enum gap_cause cause = 0; cause < (enum gap_cause)GAP_CAUSES; cause++)
		if (found->gaps[cause])
			json_object_set_new(json, gap_cause_name(cause),
					    json_integer((json_int_t)found->gaps[cause]));
	return json;
}

static json_t *window_json(const struct report *report)
{
	const struct ring_use *use = report->has_trace ? &report->trace.ring : &report->samples.ring;
	uint64_t size = member_number(report->status, "ring_size");

	if (!use->bytes || !use->duration)
		return json_null();

	double scale = use->wrapped ? 1 : (double)size / (double)use->bytes;

	return json_pack("{s:I, s:I, s:b}", "ring_size", (json_int_t)size, "duration",
			 (json_int_t)((double)use->duration * scale), "extrapolated", !use->wrapped);
}

static double time_per_round(struct load load)
{
	return (double)load.cpu_time / (double)load.rounds;
}

static json_t *slowdown_json(const struct report *report)
{
	if (report->by_daemon)
		return json_null();

	double before = time_per_round(report->unrecorded[0]), after = time_per_round(report->unrecorded[1]);
	double mean = (before + after) / 2;

	return json_pack("{s:f, s:f}", "percent", 100 * (time_per_round(report->recorded) / mean - 1),
			 "noise", 100 * (MAX(before, after) - MIN(before, after)) / mean);
}

json_t *report_json(const struct report *report)
{
	const json_t *status = report->status;
	json_t *problems = json_array();
	bool traced = report->has_trace;

	if (traced)
		find_trace_problems(report, problems);
	find_sample_problems(report, problems);
	// clang-format off
	return json_pack("{s:s, s:s, s:s, s:s?, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
		"result", json_array_size(problems) ? "failed" : "passed",
		"version", PACKAGE_VERSION,
		"source", member_text(status, "source", "sampling"),
		"why", member_text(status, "why", NULL),
		"sampler", member_text(status, "sampler", "?"),
		"traced_by", !traced ? "none" : report->by_daemon ? "daemon" : "selftest",
		"cpu", platform_cpu(),
		"kernel", platform_kernel(),
		"mitigations", platform_mitigations(),
		"path", traced ? path_json(&report->order) : json_null(),
		"branches", traced ? branches_json(&report->trace.path) : json_null(),
		"gaps", traced ? gaps_json(&report->trace) : json_null(),
		"overflows", traced ? json_integer((json_int_t)report->trace.gaps[GAP_OVERFLOW]) : json_null(),
		"samples", samples_json(&report->samples),
		"waits", tally_json(report->samples.waits),
		"window", window_json(report),
		"freeze_delay", report->freeze_delay < 0 ? json_null() : json_integer(report->freeze_delay),
		"slowdown", slowdown_json(report),
		"problems", problems);
	// clang-format on
}

bool report_has_passed(const json_t *json)
{
	return streq(member_text(json, "result", ""), "passed");
}
