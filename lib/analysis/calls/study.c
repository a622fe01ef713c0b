/* One replay finds a function's calls, and a second what the slowest and the median did. */
#include "lib/analysis/calls/study.h"

#include "client/commands/calls/command.h"
#include "lib/analysis/near-names.h"

struct search {
	struct function_study study;
	bool *matches; /* by function */
	bool *ran;     /* by function: it passed the filters */
	bool filtered; /* a call matched, and did not pass them */
	struct near_names near;
};

static void search_done(struct search *search)
{
	for (size_t i = 0; i < STUDIES; i++)
		call_profile_done(&search->study.calls[i].profile);
	free(search->study.whole.records);
	free(search->study.cut.records);
	free(search->matches);
	free(search->ran);
}

static bool is_sought(struct search *search, const struct call *call)
{
	const struct cli *cli = search->study.pass.reading->cli;

	if (cli->syscalls) {
		if (call->kind == CALL_SYSCALL)
			near_names_offer(&search->near, call->event);
		return call->kind == CALL_SYSCALL && streq(call->event, cli->function);
	}
	if (!search->ran[call->function->index]) {
		search->ran[call->function->index] = true;
		near_names_offer(&search->near, call->function->label);
	}
	return search->matches[call->function->index];
}

static int collect(void *context, struct thread *thread, struct call *call)
{
	struct search *search = context;
	struct call_records *list = call->flags & CALL_CUT ? &search->study.cut : &search->study.whole;

	if (!is_sought(search, call))
		return 0;
	if (!call_view_wants(search->study.pass.reading, thread, call)) {
		search->filtered = true;
		return 0;
	}
	if (ARRAY_RESERVE(list->records, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->records[list->count++] = call_record_of(thread, call);
	return 0;
}

static int find_calls(struct search *search, struct calls *calls)
{
	struct reading *reading = search->study.pass.reading;
	const char *wanted = reading->cli->function;
	size_t count = calls_function_count(calls);

	search->matches = calloc(count + 1, sizeof(bool));
	search->ran = calloc(count + 1, sizeof(bool));
	if (!search->matches || !search->ran)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const struct function *function = calls_function(calls, i);

		search->matches[i] = name_matches(wanted, function->label) ||
				     (function->symbol && name_matches(wanted, function->symbol));
	}
	return calls_replay(
		calls,
		&(struct call_visitor){.context = search, .leave = collect, .gap = call_pass_count_gap},
		&reading->error);
}

static int complain(const struct search *search)
{
	struct reading *reading = search->study.pass.reading;
	const char *what = reading->cli->syscalls ? "system call " : "";
	char near[400];

	if (search->filtered)
		return error_set(&reading->error, -ENOENT, "%s%s ran, but no call of it passes the filters",
				 what, reading->cli->function);
	if (search->near.count || reading->cli->syscalls)
		return error_set(&reading->error, -ENOENT, "the trace shows no %s%s%s",
				 reading->cli->syscalls ? what : "call of ", reading->cli->function,
				 near_names_text(&search->near, near, sizeof(near)));
	return error_set(&reading->error, -ENOENT,
			 "the trace shows no call of %s: it did not run then, or is inlined; --samples looks "
			 "further back",
			 reading->cli->function);
}

static int enter(void *context, struct thread *thread, struct call *call)
{
	struct function_study *study = context;

	for (struct studied_call *studied = study->calls; studied < study->calls + STUDIES; studied++) {
		if (studied->record && studied->record->serial == call->serial)
			studied->thread = thread;
		if (studied->thread == thread && call_profile_enter(&studied->profile, call) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int leave(void *context, struct thread *thread, struct call *call)
{
	struct function_study *study = context;

	for (struct studied_call *studied = study->calls; studied < study->calls + STUDIES; studied++) {
		if (studied->thread != thread)
			continue;
		call_profile_leave(&studied->profile, call);
		if (studied->record->serial == call->serial)
			studied->thread = NULL;
	}
	return 0;
}

static void choose_calls(struct function_study *study)
{
	if (study->whole.count) {
		qsort(study->whole.records, study->whole.count, sizeof(struct call_record),
		      call_record_compare);
		study->calls[STUDY_SLOWEST].record = study->whole.records;
		study->calls[STUDY_MEDIAN].record = percentile(&study->whole, 50);
	}
	if (study->cut.count) {
		qsort(study->cut.records, study->cut.count, sizeof(struct call_record), call_record_compare);
		study->calls[STUDY_LONGEST_CUT].record = study->cut.records;
	}
}

static int explain(struct function_study *study, struct studied_call *studied)
{
	static const struct call_profile nothing;
	/* A single call is its own median, and is explained as a whole. */
	bool alone = studied == &study->calls[STUDY_SLOWEST] && study->whole.count == 1;
	int r = call_causes_find(&studied->profile, alone ? &nothing : &study->calls[STUDY_MEDIAN].profile,
				 studied->causes);

	studied->cause_count = MAX(r, 0);
	return r;
}

int calls_of_one(struct reading *reading, struct calls *calls)
{
	CLEANUP(search_done)
	struct search search = {.study.pass.reading = reading, .near.wanted = reading->cli->function};
	struct function_study *study = &search.study;
	int r = find_calls(&search, calls);

	if (r < 0)
		return r;
	if (!study->whole.count && !study->cut.count)
		return complain(&search);
	choose_calls(study);
	r = calls_replay(calls, &(struct call_visitor){.context = study, .enter = enter, .leave = leave},
			 &reading->error);
	if (r >= 0)
		r = explain(study, &study->calls[STUDY_SLOWEST]);
	if (r >= 0)
		r = explain(study, &study->calls[STUDY_LONGEST_CUT]);
	return r < 0 ? r : function_study_print(study);
}
