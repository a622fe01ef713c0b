#include <inttypes.h>

#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/calls/study.h"

/* A longer path keeps its innermost frames. */
enum { PATH_FRAMES_MAX = 64 };

struct path {
	const char *names[PATH_FRAMES_MAX];
	size_t count;
};

/* The frames below `above` that say something, down to `node`. For the call itself, its own name. */
static struct path path_between(const struct call_profile *profile, uint32_t above, uint32_t node)
{
	const char *names[PATH_FRAMES_MAX], **first = names + PATH_FRAMES_MAX;
	struct path path = {0};

	if (!node)
		*--first = path_name(profile->nodes);
	for (uint32_t at = node; at != above; at = profile->nodes[at].parent) {
		const struct path_node *frame = &profile->nodes[at];

		if (first == names) {
			*first = "...";
			break;
		}
		if (at == node || (!path_is_plumbing(frame) && frame->kind != CALL_SYSCALL))
			*--first = path_name(frame);
	}
	path.count = names + PATH_FRAMES_MAX - first;
	memcpy(path.names, first, path.count * sizeof(*first));
	return path;
}

/* Names the task that had the CPU for the longest stretch while the call was preempted, if that is known. */
static bool find_rival(const struct reading *reading, const struct studied_call *studied,
		       const struct cause *cause, struct task_name *name)
{
	const struct path_node *stop = &studied->profile.nodes[cause->stop];
	const struct recording_cpu *cpu = reading->recording->cpus,
				   *end = cpu + reading->recording->manifest.cpu_count;
	const struct task_switch *rival = NULL;
	uint64_t longest = 0;

	while (cpu < end && cpu->info->cpu != stop->cpu)
		cpu++;
	if (cause->kind != CAUSE_PREEMPTED || cpu == end)
		return false;
	for (size_t i = recording_switch_at(cpu, stop->longest.from);
	     i < cpu->switch_count && cpu->switches[i].in_time < stop->longest.until; i++) {
		uint64_t until = i + 1 < cpu->switch_count ? cpu->switches[i + 1].out_time : TIME_NEVER;
		uint64_t time = saturating_sub(MIN(until, stop->longest.until),
					       MAX(cpu->switches[i].in_time, stop->longest.from));

		if (time > longest && cpu->switches[i].task.tid != studied->record->task.tid) {
			longest = time;
			rival = &cpu->switches[i];
		}
	}
	if (!rival || rival->task.tid <= 0)
		return false;
	task_name_at(reading->recording, rival->task, MAX(rival->in_time, stop->longest.from) + longest,
		     name);
	return true;
}

static json_t *path_json(struct path path)
{
	json_t *names = json_array();

	for (size_t i = 0; i < path.count; i++)
		names = array_with(names, text_json(path.names[i]));
	return names;
}

static const char *const cause_names[] = {
	[CAUSE_CODE] = "code",
	[CAUSE_OFF_CPU] = "off-cpu",
	[CAUSE_PREEMPTED] = "preempted",
	[CAUSE_IDLE] = "idle",
};

static json_t *cause_json(const struct reading *reading, const struct studied_call *studied,
			  const struct cause *cause)
{
	const struct call_profile *profile = &studied->profile;
	const struct path_node *node = &profile->nodes[cause->node];
	bool interrupt = cause->kind == CAUSE_INTERRUPT;
	struct task_name rival;

	return json_pack(
		"{s:s, s:I, s:o, s:o, s:o, s:o, s:I, s:I, s:I}", "kind",
		interrupt ? call_kind_name(node->kind) : cause_names[cause->kind], "extra",
		(json_int_t)cause->extra, "event", text_json(interrupt ? path_name(node) : NULL), "path",
		path_json(path_between(profile, 0, interrupt ? node->parent : cause->node)), "mostly_in",
		cause->inner == cause->node ? json_array()
					    : path_json(path_between(profile, cause->node, cause->inner)),
		"by", find_rival(reading, studied, cause, &rival) ? task_json(&rival) : json_null(), "count",
		(json_int_t)cause->count, "median_count", (json_int_t)cause->usual_count, "places",
		(json_int_t)cause->places);
}

static json_t *studied_json(const struct reading *reading, const struct studied_call *studied)
{
	if (!studied->record)
		return json_null();

	json_t *causes = json_array();

	for (size_t i = 0; i < studied->cause_count; i++)
		causes = array_with(causes, cause_json(reading, studied, &studied->causes[i]));
	return object_with(call_record_json(reading, studied->record), json_pack("{s:o}", "causes", causes));
}

static json_t *percentile_json(const struct call_records *list, size_t percent)
{
	return list->count ? json_integer((json_int_t)percentile(list, percent)->wall) : json_null();
}

static int print_json(const struct function_study *study)
{
	const struct reading *reading = study->pass.reading;
	const struct call_records *whole = &study->whole;
	const struct call_record *median = study->calls[STUDY_MEDIAN].record;

	return output_json(json_pack("{s:s, s:I, s:o, s:I, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
				     "from", "trace", "gaps", (json_int_t)study->pass.gaps, "function",
				     text_json(reading->cli->function), "calls", (json_int_t)whole->count,
				     "cut", (json_int_t)study->cut.count, "min", percentile_json(whole, 0),
				     "p50", percentile_json(whole, 50), "p90", percentile_json(whole, 90),
				     "p99", percentile_json(whole, 99), "max", percentile_json(whole, 100),
				     "median", median ? call_record_json(reading, median) : json_null(),
				     "slowest", studied_json(reading, &study->calls[STUDY_SLOWEST]),
				     "longest_cut", studied_json(reading, &study->calls[STUDY_LONGEST_CUT])),
			   false);
}

/* "  (3 calls; median 1)" */
static void describe_count(char *out, size_t size, const struct cause *cause, bool compared)
{
	const char *noun = cause->kind == CAUSE_CODE ? "call" : "time";

	if (cause->places > 1)
		snprintf(out, size, "  (and %" PRIu32 " other place%s)", cause->places - 1,
			 plural(cause->places - 1));
	else if (compared && cause->count == 1 && !cause->usual_count)
		snprintf(out, size, "%s", cause->kind == CAUSE_CODE ? "  (not in the median)" : "");
	else if (compared && cause->count != cause->usual_count)
		snprintf(out, size, "  (%" PRIu64 " %s%s; median %" PRIu64 ")", cause->count, noun,
			 plural(cause->count), cause->usual_count);
	else if (cause->count > 1)
		snprintf(out, size, "  (%" PRIu64 " %ss)", cause->count, noun);
}

static int print_cause(const struct reading *reading, const struct studied_call *studied,
		       const struct cause *cause, bool compared)
{
	const struct call_profile *profile = &studied->profile;
	const struct path_node *node = &profile->nodes[cause->node];
	struct path path = path_between(profile, 0, cause->inner);
	char extra[40], what[2 * LABEL_MAX + 32] = "", count[80] = "";
	struct task_name rival;

	snprintf(extra, sizeof(extra), "%s%s", compared ? "+" : "", TEXT_DURATION(cause->extra));
	describe_count(count, sizeof(count), cause, compared);
	if (cause->kind == CAUSE_INTERRUPT) {
		path = path_between(profile, cause->node, cause->inner);
		snprintf(what, sizeof(what), "%s in %s%s", path_name(node),
			 path_name(&profile->nodes[node->parent]), path.count ? " > " : "");
	} else if (find_rival(reading, studied, cause, &rival)) {
		snprintf(what, sizeof(what), "preempted by %s in ", rival.text);
	} else if (cause->kind != CAUSE_CODE) {
		snprintf(what, sizeof(what), "%s in ", cause_names[cause->kind]);
	} else if (cause->count == cause->usual_count || !cause->node) {
		snprintf(what, sizeof(what), "%s in ", compared ? "longer" : "running");
	}

	CLEANUP(freep)
	char *stack = terminal_stack(path.names, path.count,
				     terminal_room(12 + terminal_columns(what) + strlen(count)));

	if (!stack)
		return -ENOMEM;
	terminal_line("%s%10s%s  %s%s%s%s%s", STYLED(STYLE_WARNING, extra), what, stack,
		      STYLED(STYLE_DIM, count));
	return 0;
}

static const char *describe_cut(unsigned flags)
{
	if ((flags & CALL_CUT) == CALL_CUT)
		return ", start and end not seen";
	if (flags & CALL_CUT)
		return flags & CALL_UNFINISHED ? ", end not seen" : ", start not seen";
	return "";
}

static void print_times(const struct call_record *record)
{
	terminal_line("  %s%s = %s own + %s off-cpu + %s irq/fault%s%s%s",
		      record->flags & CALL_CUT ? ">=" : "", TEXT_DURATION(record->wall),
		      TEXT_DURATION(call_record_own_time(record)), TEXT_DURATION(record->off_cpu),
		      TEXT_DURATION(record->interrupted), record->idle ? " + " : "",
		      record->idle ? TEXT_DURATION(record->idle) : "", record->idle ? " idle" : "");
}

static int print_studied(const struct reading *reading, const char *title, const struct studied_call *studied,
			 bool compared)
{
	const struct call_record *record = studied->record;
	struct task_name task;

	terminal_line("%s%s:%s %s at %s on cpu%d%s", STYLED(STYLE_BOLD, title),
		      call_record_task(reading, record, &task)->text,
		      record->start ? TEXT_DURATION(recording_time(reading->recording, record->start)) : "?",
		      record->cpu, describe_cut(record->flags));
	print_times(record);
	for (size_t i = 0; i < studied->cause_count; i++)
		if (print_cause(reading, studied, &studied->causes[i], compared) < 0)
			return -ENOMEM;
	return 0;
}

static void print_distribution(const struct function_study *study)
{
	const struct call_records *whole = &study->whole, *cut = &study->cut;

	if (whole->count)
		terminal_line("%zu call%s  min %s  p50 %s  p90 %s  p99 %s  max %s", whole->count,
			      plural(whole->count), TEXT_DURATION(percentile(whole, 0)->wall),
			      TEXT_DURATION(percentile(whole, 50)->wall),
			      TEXT_DURATION(percentile(whole, 90)->wall),
			      TEXT_DURATION(percentile(whole, 99)->wall),
			      TEXT_DURATION(percentile(whole, 100)->wall));
	if (cut->count)
		terminal_line("%s%zu call%s cut by the window or a gap, %s>=%s", whole->count ? "and " : "",
			      cut->count, plural(cut->count), cut->count > 1 ? "the longest " : "",
			      TEXT_DURATION(cut->records->wall));
	call_pass_print_gaps(&study->pass);
}

int function_study_print(const struct function_study *study)
{
	const struct reading *reading = study->pass.reading;
	const struct studied_call *slowest = &study->calls[STUDY_SLOWEST],
				  *cut = &study->calls[STUDY_LONGEST_CUT];
	int r = 0;

	if (reading->cli->json)
		return print_json(study);
	print_distribution(study);
	if (slowest->record)
		r = print_studied(reading, "slowest", slowest, study->whole.count > 1);
	/* The call that hangs at the trigger is one of these. */
	if (r >= 0 && cut->record && (!slowest->record || cut->record->wall > slowest->record->wall))
		r = print_studied(reading, "longest cut", cut, slowest->record);
	return r;
}
