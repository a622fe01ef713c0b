#include "client/commands/calls/waits.h"

#include <inttypes.h>

#include "client/commands/call-view.h"
#include "client/commands/coverage-view.h"
#include "client/commands/json.h"
#include "client/tty/output.h"
#include "client/tty/terminal.h"
#include "lib/analysis/samples/busy.h"

enum { KERNEL_FRAMES_SHOWN = 2, COLUMNS_BEFORE_STACK = 42 };

/* The program's frames, and of the kernel's those that say what it waited for. */
static char *reason_text(const struct reading *reading, const struct perf_sample *sample, size_t columns)
{
	struct frame frames[FRAMES_MAX];
	const char *names[FRAMES_MAX];
	size_t count = symbolize_sample(reading->reader->symbolizer, sample, frames), first = 0, used = 0;

	while (first + 1 < count && is_kernel_address(reading->recording, frames[first].address) &&
	       traits_of_name(frames[first].place.label->text, true, NAME_SCHEDULES))
		first++;
	for (size_t i = first; i < count; i++)
		if (i < first + KERNEL_FRAMES_SHOWN ||
		    !is_kernel_address(reading->recording, frames[i].address))
			frames[used++] = frames[i];
	used = symbolize_add_inlined(reading->reader->symbolizer, sample, frames, used);
	for (size_t i = 0; i < used; i++)
		names[used - 1 - i] = frames[i].place.label->text;
	return terminal_stack(names, used, columns);
}

int waits_print(const struct reading *reading, const struct waits *waits, size_t count)
{
	const char *bound = waits->at_most ? "<=" : "";
	struct task_name name;

	if (waits->at_most)
		terminal_line("each may have ended sooner, on a CPU that was not recorded");
	terminal_line("%s%s%s",
		      STYLED(STYLE_BOLD, "   longest         at    count     total  who, and where"));
	for (const struct wait_group *group = waits->groups; group < waits->groups + count; group++) {
		char longest[48], total[48];

		task_name_of_sample(reading->recording, group->sample, &name);

		const char *tag = TASK_TAG(&name);
		CLEANUP(freep)
		char *reason = reason_text(reading, group->sample,
					   terminal_room(COLUMNS_BEFORE_STACK + terminal_columns(name.text) +
							 terminal_columns(tag) + 2));

		if (!reason)
			return -ENOMEM;
		snprintf(longest, sizeof(longest), "%s%s", group->ongoing && !waits->at_most ? ">=" : bound,
			 TEXT_DURATION((int64_t)group->longest));
		snprintf(total, sizeof(total), "%s%s", bound, TEXT_DURATION((int64_t)group->total));
		terminal_line("%10s %10s %8" PRIu64 " %9s  %s%s  %s", longest,
			      TEXT_DURATION(recording_time(reading->recording, group->sample->origin.time)),
			      group->count, total, name.text, tag, reason);
	}
	return 0;
}

json_t *waits_json(const struct reading *reading, const struct waits *waits, size_t count)
{
	json_t *list = json_array();
	struct task_name name;

	for (const struct wait_group *group = waits->groups; group < waits->groups + count; group++) {
		task_name_of_sample(reading->recording, group->sample, &name);
		// clang-format off
		list = array_with(list, json_pack("{s:I, s:I, s:I, s:o, s:b, s:b, s:o, s:o, s:o}",
			"count", (json_int_t)group->count,
			"total", (json_int_t)group->total,
			"longest", (json_int_t)group->longest,
			"start", time_json(reading, group->sample->origin.time),
			"ongoing", group->ongoing,
			"at_most", waits->at_most,
			"task", task_details_json(&name),
			"syscall", text_json(group->syscall),
			"stack", stack_json(reading, group->sample)));
		// clang-format on
	}
	return list;
}

int waits_command(struct reading *reading)
{
	const struct manifest *manifest = &reading->recording->manifest;
	CLEANUP(waits_done) struct waits waits = {0};

	if (!manifest->recorder.wait_frequency)
		return error_set(&reading->error, -ENODATA, "%s has no stacks of waits, which %s",
				 reading->reader->path,
				 manifest->trimmed.cpus ? "trimming to some CPUs drops"
							: "lookbackd takes with WaitStacks=yes");

	int r = waits_find(reading->reader, &reading->query,
			   (struct call_subject){.name = reading->cli->function}, &waits);
	size_t shown = call_view_rows(reading, waits.count);

	if (r < 0)
		return r;
	if (reading->cli->json)
		return output_json(coverage_view_add_json(
					   reading, KNOWLEDGE_WAITS,
					   json_pack("{s:o}", "waits", waits_json(reading, &waits, shown))),
				   false);
	coverage_view_print(reading, KNOWLEDGE_WAITS);
	if (!waits.count) {
		terminal_line("no waits%s", call_view_filter_note(reading));
		return 0;
	}
	if (!waits.at_most)
		terminal_line("each lasts until its task ran again");
	r = waits_print(reading, &waits, shown);
	call_view_print_rest(shown, waits.count);
	return r;
}
