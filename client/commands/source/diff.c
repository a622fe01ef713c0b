/* `lookback diff` */
#include "lib/analysis/source/diff.h"

#include <inttypes.h>

#include "client/commands/json.h"
#include "client/commands/source-view.h"
#include "client/commands/source/heading.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/source/choice.h"

enum { PARTINGS_SHOWN = 4, PLACE_TEXT_MAX = 4096, LEGS_TO_NEXT_LINE_MAX = 16 };

/* An instruction on a path. */
struct point {
	const struct leg *leg; /* NULL if there is none */
	uint64_t address;
};

static const struct place *place_of(const struct call_diff *diff, struct point point)
{
	return symbolize(diff->paths->reader->symbolizer, point.leg->pid, point.address,
			 point.leg->range.time);
}

static struct source_place source_of(const struct call_diff *diff, struct point point)
{
	return leg_source(diff->paths, point.leg, point.address);
}

static struct point branch_of(const struct call_diff *diff, const struct parting *parting)
{
	const struct leg *leg = path_leg(diff->paths, diff->both[0], parting->sides[0].branch);

	return (struct point){leg, leg->range.from};
}

static struct point meeting_of(const struct call_diff *diff, const struct parting *parting)
{
	if (parting->sides[0].meeting == diff->both[0]->count)
		return (struct point){0};

	const struct leg *first = path_leg(diff->paths, diff->both[0], parting->sides[0].meeting);
	const struct leg *second = path_leg(diff->paths, diff->both[1], parting->sides[1].meeting);
	const struct leg *shorter = first->range.instructions < second->range.instructions ? first : second;

	return (struct point){shorter, shorter->range.start};
}

/* The first instruction after the branch that is of another line, or else the very first. */
static struct point target_of(const struct call_diff *diff, const struct parting *parting, int side)
{
	const struct path *path = diff->both[side];
	const struct source_line from = source_of(diff, branch_of(diff, parting)).line;
	size_t first = parting->sides[side].branch + 1;

	if (first == path->count)
		return (struct point){0};
	for (size_t i = first; from.file && i < MIN(path->count, first + LEGS_TO_NEXT_LINE_MAX) &&
			       path->steps[i].depth == path->steps[first - 1].depth;
	     i++) {
		const struct leg *leg = path_leg(diff->paths, path, i);

		for (struct range_walk walk = leg_walk(diff->paths, leg); range_walk_next(&walk) > 0;) {
			const struct source_line line = leg_source(diff->paths, leg, walk.address).line;

			if (line.file && !source_line_equal(line, from))
				return (struct point){leg, walk.address};
		}
	}

	const struct leg *leg = path_leg(diff->paths, path, first);

	return (struct point){leg, leg->range.start};
}

static const struct function *first_callee(const struct call_diff *diff, const struct detour *detour,
					   int side)
{
	const struct path *path = diff->both[side];

	for (size_t i = detour->branch + 1; i < detour->meeting; i++)
		if (path->steps[i].depth > path->steps[i - 1].depth)
			return path_leg(diff->paths, path, i)->function;
	return NULL;
}

/* "outer > inner (inlined), inner.h:3, from outer.c:20", or "outer+0x1c" */
static const char *point_text(char out[static PLACE_TEXT_MAX], const struct call_diff *diff,
			      struct point point)
{
	const struct source_place place = source_of(diff, point);
	struct source_place outer = place;

	if (!place.line.file) {
		const struct place *named = place_of(diff, point);

		snprintf(out, PLACE_TEXT_MAX, "%s+0x%" PRIx64, named->label->text, named->offset);
		return out;
	}
	while (source_place_is_inlined(&outer))
		outer = source_place_outward(outer);

	bool is_inlined = source_place_is_inlined(&place),
	     is_elsewhere = outer.line.file && outer.line.file != place.line.file;

	snprintf(out, PLACE_TEXT_MAX, "%.900s%s%.900s, %s%s%s", point.leg->function->label,
		 !is_inlined              ? ""
		 : place.scope->depth > 1 ? " > ... > "
					  : " > ",
		 is_inlined ? symbolize_inlined(diff->paths->reader->symbolizer, place.scope)->text : "",
		 SOURCE_LINE(place.line), is_elsewhere ? ", from " : "",
		 is_elsewhere ? SOURCE_LINE(outer.line) : "");
	return out;
}

/* Shorter, if it is in the branch's own function. */
static const char *near_point_text(char out[static PLACE_TEXT_MAX], const struct call_diff *diff,
				   struct point branch, struct point point)
{
	struct source_place from = source_of(diff, branch), to = source_of(diff, point);

	while (to.line.file != from.line.file && source_place_is_inlined(&to))
		to = source_place_outward(to);
	if (point.leg->function != branch.leg->function || !to.line.file)
		return point_text(out, diff, point);
	if (to.line.file != from.line.file)
		return source_line_text(out, to.line);
	snprintf(out, PLACE_TEXT_MAX, "line %d", to.line.number);
	return out;
}

static const char *verb_of(const struct leg *leg)
{
	if (leg->range.branch == BRANCH_CALL || leg->range.branch == BRANCH_INDIRECT_CALL)
		return "calls";
	return leg->taken ? "jumps to" : "goes on to";
}

static void print_side(const struct call_diff *diff, const struct parting *parting, int side)
{
	const struct detour *detour = &parting->sides[side];
	const struct path *path = diff->both[side];
	const struct point branch = branch_of(diff, parting), target = target_of(diff, parting, side);
	const struct function *callee = first_callee(diff, detour, side);
	char place[PLACE_TEXT_MAX], loaded[PLACE_TEXT_MAX], error[PLACE_TEXT_MAX + 96] = "", length[48] = "",
										   value[48];

	if (!target.leg) {
		terminal_line("  @%" PRIu32 " ends", path->record->number);
		return;
	}
	if (value_is_error(&detour->error))
		snprintf(error, sizeof(error), ", and returns %s from %s",
			 error_value_text(value, diff->paths, path, &detour->error),
			 near_point_text(loaded, diff, branch,
					 (struct point){path_leg(diff->paths, path, detour->error.step),
							detour->error.loaded_at}));
	else if (detour->instructions)
		snprintf(length, sizeof(length), ", for %" PRIu64 " instruction%s", detour->instructions,
			 plural(detour->instructions));
	callee = *error || callee == target.leg->function ? NULL : callee;
	terminal_line("  @%" PRIu32 " %s %s%s%s%s%s%s%s", path->record->number,
		      verb_of(path_leg(diff->paths, path, detour->branch)),
		      near_point_text(place, diff, branch, target), length, callee ? " with a call of " : "",
		      callee ? callee->label : "", STYLED(STYLE_BAD, error));
}

static void print_parting(const struct reading *reading, const struct call_diff *diff,
			  const struct parting *parting, uint64_t same, size_t passed)
{
	const struct point branch = branch_of(diff, parting), meeting = meeting_of(diff, parting);
	const struct source_place source = source_of(diff, branch);
	const char *text = debug_info_text(reading->reader->debug, source.scope, source.line);
	char place[PLACE_TEXT_MAX], others[64] = "";

	if (passed)
		snprintf(others, sizeof(others), " but for %zu lesser parting%s", passed, plural(passed));
	terminal_line("the same for %" PRIu64 " instruction%s%s, then %sin %s%s%s", same, plural(same),
		      others, parting->is_loop ? "a loop runs longer " : "",
		      STYLED(STYLE_BOLD, point_text(place, diff, branch)));
	if (text)
		terminal_line("%7d  %s", source.line.number, TEXT(text));
	print_side(diff, parting, 0);
	print_side(diff, parting, 1);
	if (meeting.leg && !parting->is_loop)
		terminal_line("  they meet again at %s", near_point_text(place, diff, branch, meeting));
	else if (!parting->is_loop)
		terminal_line("  they do not meet again before the end");
}

static void add_count(char *text, uint64_t count, const char *one, const char *many)
{
	if (count)
		sprintf(strchr(text, '\0'), "%s%" PRIu64 " %s", *text ? ", " : "", count,
			count == 1 ? one : many);
}

static void print_end(const struct call_diff *diff, size_t shown, uint64_t same, size_t passed)
{
	size_t loops = diff->loops == diff->count ? 0 : diff->loops, left = diff->count - loops - shown;
	uint64_t interruptions = diff->both[0]->interruptions + diff->both[1]->interruptions;
	bool is_cut = (diff->both[0]->record->flags | diff->both[1]->record->flags) & CALL_UNFINISHED;
	char passed_over[256] = "";

	if (diff->is_cut_short)
		terminal_line("after %zu partings, the rest was not compared", diff->count);
	else if (same)
		terminal_line("%sthe same for %" PRIu64 " instruction%s%s, to the end%s",
			      shown ? "then " : "", same, plural(same),
			      passed ? " but for lesser partings" : "", is_cut ? " of the trace" : "");
	add_count(passed_over, loops, "loop that only ran longer", "loops that only ran longer");
	add_count(passed_over, interruptions, "interrupt or fault", "interrupts or faults");
	add_count(passed_over, diff->preemptions, "preemption", "preemptions");
	if (*passed_over)
		terminal_line("%spassed over: %s%s", STYLED(STYLE_DIM, passed_over));
	if (left)
		call_view_print_rest(shown, shown + left);
}

static int print_text(const struct reading *reading, const struct chosen_calls *chosen,
		      const struct call_diff *diff, const bool *is_chosen)
{
	size_t shown = 0, passed = 0;
	uint64_t same = 0;

	call_view_print_coverage(reading, chosen->list.gaps);

	int r = heading_print(reading, diff->paths, diff->both[0])
			?: heading_print(reading, diff->paths, diff->both[1]);

	if (r < 0)
		return r;
	if (!reading->cli->other_call.text && chosen->paths.count > 2)
		terminal_line("the second is the most similar of %zu other calls", chosen->paths.count - 1);
	for (size_t i = 0; i < diff->count; i++) {
		same += diff->partings[i].same_before;
		if (!is_chosen[i]) {
			passed += !diff->partings[i].is_loop || diff->loops == diff->count;
			continue;
		}
		print_parting(reading, diff, &diff->partings[i], same, passed);
		same = passed = 0;
		shown++;
	}
	print_end(diff, shown, same + diff->same_after, passed);
	return 0;
}

static json_t *point_json(const struct call_diff *diff, struct point point)
{
	struct symbolizer *symbolizer = diff->paths->reader->symbolizer;

	if (!point.leg)
		return json_null();

	json_t *place = place_json(point.address, place_of(diff, point));

	return object_with(
		place, source_place_json(symbolizer, symbolize_source(symbolizer, point.leg->pid,
								      point.address, point.leg->range.time)));
}

static json_t *side_json(const struct call_diff *diff, const struct parting *parting, int side)
{
	const struct detour *detour = &parting->sides[side];

	return json_pack("{s:b, s:o, s:I, s:o}", "taken",
			 path_leg(diff->paths, diff->both[side], detour->branch)->taken, "to",
			 point_json(diff, target_of(diff, parting, side)), "instructions",
			 (json_int_t)detour->instructions, "error",
			 error_value_json(diff->paths, diff->both[side], &detour->error));
}

static json_t *parting_json(const struct reading *reading, const struct call_diff *diff,
			    const struct parting *parting)
{
	const struct source_place source = source_of(diff, branch_of(diff, parting));

	// clang-format off
	return json_pack("{s:I, s:b, s:o, s:o, s:o, s:[o, o], s:o}",
		"same_before", (json_int_t)parting->same_before,
		"loop", parting->is_loop,
		"at", point_json(diff, branch_of(diff, parting)),
		"source", source_json(source.line),
		"text", text_json(debug_info_text(reading->reader->debug, source.scope, source.line)),
		"sides", side_json(diff, parting, 0), side_json(diff, parting, 1),
		"meeting", point_json(diff, meeting_of(diff, parting)));
	// clang-format on
}

static int print_json(const struct reading *reading, const struct chosen_calls *chosen,
		      const struct call_diff *diff, const bool *is_chosen)
{
	json_t *partings = json_array();

	for (size_t i = 0; i < diff->count; i++)
		if (is_chosen[i] || !reading->cli->top)
			partings = array_with(partings, parting_json(reading, diff, &diff->partings[i]));
	// clang-format off
	return call_view_print_json(reading, chosen->list.gaps, json_pack("{s:[o, o], s:o, s:I, s:I, s:I, s:b}",
		"calls", heading_json(reading, diff->paths, diff->both[0]), heading_json(reading, diff->paths, diff->both[1]),
		"partings", partings,
		"same_after", (json_int_t)diff->same_after,
		"interruptions", (json_int_t)diff->both[0]->interruptions + (json_int_t)diff->both[1]->interruptions,
		"preemptions", (json_int_t)diff->preemptions,
		"cut_short", diff->is_cut_short));
	// clang-format on
}

static int choose_pair(struct reading *reading, struct chosen_calls *chosen, const struct path **other)
{
	const struct cli *cli = reading->cli;
	int r;

	if (cli->other_call.text) {
		r = choose_two_calls(reading->reader, &reading->query,
				     (struct call_name[]){cli->call, cli->other_call}, cli->syscalls, chosen,
				     &reading->error);
		*other = r < 0 ? NULL : &chosen->paths.all[chosen->subject == chosen->paths.all];
		return r;
	}
	r = choose_call_and_neighbours(reading->reader, &reading->query, &cli->call, cli->syscalls, chosen,
				       &reading->error);
	if (r >= 0)
		r = find_most_similar(chosen, other);
	if (r >= 0 && !*other)
		return error_set(&reading->error, -ENOENT, "the trace has no other call%s to compare %s with",
				 call_view_filter_note(reading), cli->call.text);
	return r;
}

static int print_diff(struct reading *reading)
{
	CLEANUP(chosen_calls_done) struct chosen_calls chosen = {0};
	CLEANUP(call_diff_done) struct call_diff diff = {0};
	const struct path *other = NULL;
	int r = call_view_need_trace(reading, "diff");

	if (r < 0 || (r = choose_pair(reading, &chosen, &other)) < 0 ||
	    (r = call_diff_find(&chosen.paths, chosen.subject, other, &diff, &reading->error)) < 0)
		return r;

	CLEANUP(freep) bool *is_chosen = calloc(diff.count + 1, sizeof(*is_chosen));

	if (!is_chosen)
		return -ENOMEM;
	debug_info_forget_misses(reading->reader->debug);
	call_diff_choose(&diff, reading->cli->top ?: PARTINGS_SHOWN, is_chosen);
	return (reading->cli->json ? print_json : print_text)(reading, &chosen, &diff, is_chosen);
}

int command_diff(const struct cli *cli)
{
	const struct call_name *other = &cli->other_call;

	if (other->text &&
	    (other->length != cli->call.length || strncmp(other->text, cli->call.text, other->length) != 0))
		return cli_usage_error(cli, "diff compares two calls of one function");
	return reading_run_on_calls(cli, print_diff);
}
