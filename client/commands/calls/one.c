/* `lookback calls FUNCTION` */
#include <inttypes.h>

#include "client/commands/calls/command.h"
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

static const struct task_name *rival_of(const struct studied_call *studied, const struct cause *cause)
{
	const struct task_name *rival = &studied->rivals[cause - studied->causes];

	return rival->length ? rival : NULL;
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

static json_t *cause_json(const struct studied_call *studied, const struct cause *cause)
{
	const struct call_profile *profile = &studied->profile;
	const struct path_node *node = &profile->nodes[cause->node];
	bool interrupt = cause->kind == CAUSE_INTERRUPT;
	const struct task_name *rival = rival_of(studied, cause);

	return json_pack(
		"{s:s, s:I, s:o, s:o, s:o, s:o, s:I, s:I, s:I}", "kind",
		interrupt ? call_kind_name(node->kind) : cause_names[cause->kind], "extra",
		(json_int_t)cause->extra, "event", text_json(interrupt ? path_name(node) : NULL), "path",
		path_json(path_between(profile, 0, interrupt ? node->parent : cause->node)), "mostly_in",
		cause->inner == cause->node ? json_array()
					    : path_json(path_between(profile, cause->node, cause->inner)),
		"by", rival ? task_details_json(rival) : json_null(), "count", (json_int_t)cause->count,
		"median_count", (json_int_t)cause->usual_count, "places", (json_int_t)cause->places);
}

static json_t *studied_json(const struct reading *reading, const struct studied_call *studied)
{
	if (!studied->record || !call_view_is_timed(reading))
		return json_null();

	json_t *causes = json_array();

	for (size_t i = 0; i < studied->cause_count; i++)
		causes = array_with(causes, cause_json(studied, &studied->causes[i]));
	return object_with(call_record_json(reading, reading->cli->function, studied->record),
			   json_pack("{s:o}", "causes", causes));
}

static uint64_t percentile(const struct call_ranking *ranking, size_t percent)
{
	return call_record_wall(call_percentile(ranking->whole, ranking->whole_count, percent));
}

static json_t *percentile_json(const struct reading *reading, const struct call_ranking *ranking,
			       size_t percent)
{
	return ranking->whole_count ? call_duration_json(reading, percentile(ranking, percent)) : json_null();
}

static int print_json(const struct reading *reading, const struct function_study *study)
{
	const struct call_ranking *ranking = &study->ranking;
	const struct call_record *median = study->median.record;
	const char *function = reading->cli->function;

	// clang-format off
	return call_view_print_json(reading, study->list.gaps, json_pack("{s:o, s:I, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}",
		"function", text_json(function),
		"calls", (json_int_t)ranking->whole_count,
		"cut", (json_int_t)ranking->cut_count,
		"min", percentile_json(reading, ranking, 0),
		"p50", percentile_json(reading, ranking, 50),
		"p90", percentile_json(reading, ranking, 90),
		"p99", percentile_json(reading, ranking, 99),
		"max", percentile_json(reading, ranking, 100),
		"median", median && call_view_is_timed(reading) ? call_record_json(reading, function, median) : json_null(),
		"slowest", studied_json(reading, &study->slowest),
		"longest_cut", studied_json(reading, &study->longest_cut)));
	// clang-format on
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

static int print_cause(const struct studied_call *studied, const struct cause *cause, bool compared)
{
	const struct call_profile *profile = &studied->profile;
	const struct path_node *node = &profile->nodes[cause->node];
	struct path path = path_between(profile, 0, cause->inner);
	char extra[40], what[2 * LABEL_MAX + 32] = "", count[80] = "";
	const struct task_name *rival = rival_of(studied, cause);

	snprintf(extra, sizeof(extra), "%s%s", compared ? "+" : "", TEXT_DURATION(cause->extra));
	describe_count(count, sizeof(count), cause, compared);
	if (cause->kind == CAUSE_INTERRUPT) {
		path = path_between(profile, cause->node, cause->inner);
		snprintf(what, sizeof(what), "%s in %s%s", path_name(node),
			 path_name(&profile->nodes[node->parent]), path.count ? " > " : "");
	} else if (rival) {
		snprintf(what, sizeof(what), "preempted by %s%s in ", rival->text, recorder_mark(rival));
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
		      record->flags & CALL_CUT ? ">=" : "", TEXT_DURATION(call_record_wall(record)),
		      TEXT_DURATION(call_record_own_time(record)), TEXT_DURATION(record->off_cpu),
		      TEXT_DURATION(record->interrupted), record->idle ? " + " : "",
		      record->idle ? TEXT_DURATION(record->idle) : "", record->idle ? " idle" : "");
}

static int print_studied(const struct reading *reading, const char *title, const struct studied_call *studied,
			 bool compared)
{
	const struct call_record *record = studied->record;
	const struct cli *cli = reading->cli;
	CLEANUP(freep) char *name = call_name_for_shell(cli->function, record);

	if (!name)
		return -ENOMEM;
	terminal_line(
		"%s%s:%s %s at %s on cpu%d%s", STYLED(STYLE_BOLD, title), CALL_TASK_TEXT(reading, record),
		record->id.start ? TEXT_DURATION(recording_time(reading->recording, record->id.start)) : "?",
		record->id.cpu, describe_cut(record->flags));
	print_times(record);
	for (size_t i = 0; i < studied->cause_count; i++)
		if (print_cause(studied, &studied->causes[i], compared) < 0)
			return -ENOMEM;
	/* Not cut to the terminal's width, since it is there to be pasted. */
	printf("  for tree, dump or export: %s%s--call %s\n", cli->recorder ? "--recorder " : "",
	       cli->syscalls ? "--syscalls " : "", name);
	return 0;
}

static void print_distribution(const struct function_study *study)
{
	const struct call_ranking *ranking = &study->ranking;
	size_t whole = ranking->whole_count, cut = ranking->cut_count;

	if (whole)
		terminal_line("%zu call%s  min %s  p50 %s  p90 %s  p99 %s  max %s", whole, plural(whole),
			      TEXT_DURATION(percentile(ranking, 0)), TEXT_DURATION(percentile(ranking, 50)),
			      TEXT_DURATION(percentile(ranking, 90)), TEXT_DURATION(percentile(ranking, 99)),
			      TEXT_DURATION(percentile(ranking, 100)));
	if (cut)
		terminal_line("%s%zu call%s cut by the window or a gap, %s>=%s", whole ? "and " : "", cut,
			      plural(cut), cut > 1 ? "the longest " : "",
			      TEXT_DURATION(call_record_wall(ranking->cut)));
}

static int print_text(const struct reading *reading, const struct function_study *study)
{
	const struct call_record *slowest = study->slowest.record, *cut = study->longest_cut.record;
	int r = 0;

	if (!call_view_is_timed(reading)) {
		terminal_line("%zu call%s of unknown duration, since the trace has no timestamps",
			      study->list.count, plural(study->list.count));
		call_view_print_coverage(reading, study->list.gaps);
		return 0;
	}
	print_distribution(study);
	call_view_print_coverage(reading, study->list.gaps);
	if (slowest)
		r = print_studied(reading, "slowest", &study->slowest, study->ranking.whole_count > 1);
	/* The call that hangs at the trigger is one of these. */
	if (r >= 0 && cut && (!slowest || call_record_wall(cut) > call_record_wall(slowest)))
		r = print_studied(reading, "longest cut", &study->longest_cut, slowest);
	return r;
}

int calls_of_one(struct reading *reading)
{
	const struct cli *cli = reading->cli;
	CLEANUP(function_study_done) struct function_study study = {0};
	int r = function_study_make(reading->reader, &reading->query,
				    (struct call_subject){cli->function, cli->syscalls}, &study,
				    &reading->error);

	if (r < 0)
		return r;
	return cli->json ? print_json(reading, &study) : print_text(reading, &study);
}
