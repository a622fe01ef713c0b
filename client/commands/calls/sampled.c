/* The three forms of `lookback calls`, from samples. */
#include <inttypes.h>

#include "client/commands/call-view.h"
#include "client/commands/calls/waits.h"
#include "client/commands/coverage-view.h"
#include "client/commands/json.h"
#include "client/commands/sampled.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "common/base/text.h"
#include "lib/analysis/samples/tally.h"
#include "lib/model/sample-weight.h"

enum { NEIGHBOURS_SHOWN = 5 };

static uint64_t mean_weight(const struct reading *reading, const struct profile *profile)
{
	uint32_t frequency = reading->recording->manifest.recorder.sample_frequency;

	if (profile->root.samples)
		return profile->root.total / profile->root.samples;
	return frequency ? NSEC_PER_SEC / frequency : 0;
}

/* Takes over the fields. */
static int print_json(const struct reading *reading, const struct profile *profile, json_t *fields)
{
	fields = coverage_view_add_shares_json(reading, fields);
	return output_json(
		object_with(json_pack("{s:s, s:I, s:o, s:b}", "from", "samples", "busy_samples",
				      (json_int_t)profile->root.samples, "sample_time",
				      sampled_time_json(reading, mean_weight(reading, profile)),
				      "lower_bounds", sample_times_are_lower_bounds(reading->recording)),
			    fields),
		false);
}

static json_t *total_json(const struct reading *reading, const struct profile *profile,
			  const struct tally_row *row)
{
	return json_pack("{s:I, s:f, s:o}", "samples", (json_int_t)row->samples, "share",
			 sampled_share(profile, row->total), "estimate",
			 sampled_time_json(reading, row->total));
}

static json_t *self_json(const struct reading *reading, const struct profile *profile,
			 const struct tally_row *row)
{
	return json_pack("{s:I, s:f, s:o}", "self_samples", (json_int_t)row->self_samples, "self_share",
			 sampled_share(profile, row->self), "self_estimate",
			 sampled_time_json(reading, row->self));
}

typedef json_t *row_fields(const struct reading *reading, const struct profile *profile,
			   const struct tally_row *row);

/* `key` is that of each row's name, or NULL if the rows are threads. `more` may be NULL. */
static json_t *rows_json(const struct reading *reading, const struct profile *profile,
			 const struct tally *tally, size_t count, const char *key, row_fields *more)
{
	json_t *list = json_array();

	for (const struct tally_row *row = tally->rows; count-- > 0; row++) {
		json_t *fields = object_with(key ? json_pack("{s:o}", key, text_json(row->name))
						 : sampled_thread_json(profile_thread_of(row->largest)->name),
					     total_json(reading, profile, row));

		list = array_with(list, more ? object_with(fields, more(reading, profile, row)) : fields);
	}
	return list;
}

static int print_functions(const struct reading *reading, const struct profile *profile)
{
	CLEANUP(tally_done) struct tally tally = {0};

	if (tally_functions(profile, &tally) < 0)
		return -ENOMEM;

	size_t shown = call_view_rows(reading, tally.count);

	if (reading->cli->json)
		return print_json(
			reading, profile,
			json_pack("{s:o}", "functions",
				  rows_json(reading, profile, &tally, shown, "function", self_json)));
	sampled_print_heading(reading, profile);
	if (shown)
		terminal_line("%s%s%s", STYLED(STYLE_BOLD, "     self            total         function"));
	for (size_t i = 0; i < shown; i++) {
		const struct tally_row *row = &tally.rows[i];

		terminal_line("%9s %5.1f%% %9s %5.1f%%  %s", SAMPLED_TIME(reading, row->self),
			      sampled_percent(profile, row->self), SAMPLED_TIME(reading, row->total),
			      sampled_percent(profile, row->total), row->name);
	}
	call_view_print_rest(shown, tally.count);
	return 0;
}

static json_t *mostly_in_json(const struct reading *reading UNUSED, const struct profile *profile UNUSED,
			      const struct tally_row *row)
{
	return json_pack("{s:o}", "mostly_in", text_json(tally_mostly_in(row)));
}

static int print_syscalls(const struct reading *reading, const struct profile *profile)
{
	CLEANUP(tally_done) struct tally tally = {0};

	if (tally_syscalls(profile, &tally) < 0)
		return -ENOMEM;

	size_t shown = call_view_rows(reading, tally.count);

	if (reading->cli->json)
		return print_json(
			reading, profile,
			json_pack("{s:b, s:o}", "kernel_sampled",
				  reading->recording->manifest.recorder.kernel, "syscalls",
				  rows_json(reading, profile, &tally, shown, "syscall", mostly_in_json)));
	sampled_print_heading(reading, profile);
	if (shown)
		terminal_line("%s%s%s",
			      STYLED(STYLE_BOLD, "                           total         mostly in"));
	else if (profile->root.total)
		terminal_line(
			"%s",
			reading->recording->manifest.recorder.kernel
				? "none of them is in a system call"
				: "the kernel was not sampled, so the time in system calls is not known");
	for (size_t i = 0; i < shown; i++)
		terminal_line("%-22s %9s %5.1f%%  %s", tally.rows[i].name,
			      SAMPLED_TIME(reading, tally.rows[i].total),
			      sampled_percent(profile, tally.rows[i].total), tally_mostly_in(&tally.rows[i]));
	call_view_print_rest(shown, tally.count);
	for (size_t i = 0; i < shown; i++)
		if (streq(tally.rows[i].name, UNKNOWN_SYSCALL))
			terminal_line(
				"%s is in system calls that neither the stack nor the program's code names",
				UNKNOWN_SYSCALL);
	return 0;
}

static void print_tally(const struct reading *reading, const char *title, const struct tally *tally,
			uint64_t total)
{
	if (tally->count)
		terminal_line("%s%s%s", STYLED(STYLE_BOLD, title));
	for (size_t i = 0; i < MIN(tally->count, reading->cli->top ? reading->cli->top : NEIGHBOURS_SHOWN);
	     i++)
		terminal_line("%9s %5.1f%%  %s", SAMPLED_TIME(reading, tally->rows[i].total),
			      100.0 * (double)tally->rows[i].total / (double)total, tally->rows[i].name);
}

static json_t *neighbours_json(struct reading *reading, const struct profile *profile,
			       const struct neighbours *n, const struct waits *waits)
{
	// clang-format off
	json_t *fields = json_pack("{s:o, s:o, s:o, s:o, s:o}",
		"function", text_json(reading->cli->function),
		"threads", rows_json(reading, profile, &n->threads, n->threads.count, NULL, NULL),
		"callers", rows_json(reading, profile, &n->callers, n->callers.count, "function", NULL),
		"callees", rows_json(reading, profile, &n->callees, n->callees.count, "function", NULL),
		"waits", waits_json(reading, waits, waits->count));
	// clang-format on

	return object_with(object_with(fields, total_json(reading, profile, &n->own)),
			   self_json(reading, profile, &n->own));
}

static int print_one(struct reading *reading, const struct profile *profile)
{
	CLEANUP(neighbours_done) struct neighbours n = {0};
	CLEANUP(waits_done) struct waits waits = {0};
	const struct cli *cli = reading->cli;
	char near[400];
	int r = neighbours_find(profile, cli->function, cli->syscalls, &n);

	if (r >= 0)
		r = waits_find(reading->reader, &reading->query,
			       (struct call_subject){cli->function, cli->syscalls}, &waits);
	if (r < 0)
		return r;
	if (!n.own.total && !waits.count)
		return error_set(&reading->error, -ENOENT, "no sample%s shows %s%s",
				 call_view_filter_note(reading), cli->function,
				 near_names_text(&n.near, near, sizeof(near)));
	if (reading->cli->json)
		return print_json(reading, profile, neighbours_json(reading, profile, &n, &waits));
	sampled_print_heading(reading, profile);
	terminal_line("%" PRIu64 " sample%s  total %s (%.1f%%)  self %s (%.1f%%)", n.own.samples,
		      plural(n.own.samples), SAMPLED_TIME(reading, n.own.total),
		      sampled_percent(profile, n.own.total), SAMPLED_TIME(reading, n.own.self),
		      sampled_percent(profile, n.own.self));
	print_tally(reading, "threads:", &n.threads, n.own.total);
	print_tally(reading, "callers:", &n.callers, n.own.total);
	print_tally(reading, "callees:", &n.callees, n.own.total);
	if (!waits.count)
		return 0;
	terminal_line("%s%s%s", STYLED(STYLE_BOLD, "asleep:"));
	coverage_view_print(reading, KNOWLEDGE_WAITS);
	return waits_print(reading, &waits,
			   MIN(waits.count, reading->cli->top ? reading->cli->top : NEIGHBOURS_SHOWN));
}

/* A function that only ran inlined needs no flag. */
static int print_one_even_inlined(struct reading *reading, const struct profile *profile)
{
	CLEANUP(profile_done) struct profile inlined = {0};
	int r = print_one(reading, profile);

	if (r != -ENOENT || reading->query.inlined || reading->cli->syscalls)
		return r;
	reading->query.inlined = true;
	reading->error = (struct error){0};
	r = profile_of_samples(reading->reader, &reading->query, &inlined);
	return r < 0 ? r : print_one(reading, &inlined);
}

int sampled_calls(struct reading *reading)
{
	CLEANUP(profile_done) struct profile profile = {0};
	int r = reading->cli->syscalls ? profile_of_syscalls(reading->reader, &reading->query, &profile)
				       : profile_of_samples(reading->reader, &reading->query, &profile);

	if (r < 0)
		return r;
	if (reading->cli->function)
		return print_one_even_inlined(reading, &profile);
	return reading->cli->syscalls ? print_syscalls(reading, &profile)
				      : print_functions(reading, &profile);
}
