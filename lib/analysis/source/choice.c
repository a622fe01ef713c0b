#include "lib/analysis/source/choice.h"

#include "lib/analysis/source/results.h"

void chosen_calls_done(struct chosen_calls *chosen)
{
	paths_done(&chosen->paths);
	call_list_done(&chosen->list);
}

static size_t index_of(const struct call_list *list, const struct call_record *record)
{
	const struct call_record *found =
		bsearch(record, list->records, list->count, sizeof(*record), call_record_compare_start);

	return (size_t)(found - list->records);
}

/* Programs may each have a function of the name. A system call is one whatever its entry. */
static void keep_calls_like(struct call_list *list, const struct call_record *record)
{
	size_t count = 0;

	for (size_t i = 0; i < list->count; i++)
		if (record->event || list->records[i].id.function == record->id.function)
			list->records[count++] = list->records[i];
	list->count = count;
}

static int record_around(struct reader *reader, struct call_record record, size_t limit,
			 struct chosen_calls *chosen, struct error *error)
{
	keep_calls_like(&chosen->list, &record);

	size_t index = index_of(&chosen->list, &record), count = MIN(chosen->list.count, limit);
	size_t first = MIN(saturating_sub(index, count / 2), chosen->list.count - count);
	int r = paths_record(reader, chosen->list.records + first, count, &chosen->paths, error);

	chosen->all_count = chosen->list.count;
	chosen->subject = r < 0 ? NULL : &chosen->paths.all[index - first];
	return r;
}

int choose_call_and_neighbours(struct reader *reader, const struct query *query, const struct call_name *name,
			       bool is_syscall, struct chosen_calls *chosen, struct error *error)
{
	struct call_record record;
	int r = call_name_find_among(reader, query, name, is_syscall, &record, &chosen->list, error);

	return r < 0 ? r : record_around(reader, record, COMPARED_CALLS_MAX, chosen, error);
}

/* In how many calls its rarest decision is: in the function's own code, and then anywhere. */
static uint64_t commonness(const struct paths *paths, const struct path *path)
{
	uint32_t own = UINT32_MAX, any = UINT32_MAX;

	for (const struct step *step = path->steps; step < path->steps + path->count; step++) {
		const struct decision *decision = step->decision ? &paths->decisions[step->decision] : NULL;

		if (!decision || decision->calls == paths->site_calls[decision->site])
			continue;
		any = MIN(any, decision->calls);
		own = step->depth ? own : MIN(own, decision->calls);
	}
	return (uint64_t)own << 32 | any;
}

int choose_rarest_call(struct reader *reader, const struct query *query, struct call_subject subject,
		       struct chosen_calls *chosen, struct error *error)
{
	uint64_t least = UINT64_MAX;
	int r = call_list_find(reader, query, subject, &chosen->list, error);

	if (r >= 0)
		r = paths_record(reader, chosen->list.records, chosen->list.count, &chosen->paths, error);
	chosen->all_count = chosen->list.count;
	for (size_t i = 0; r >= 0 && i < chosen->paths.count; i++) {
		uint64_t found = commonness(&chosen->paths, &chosen->paths.all[i]);

		if (found <= least) {
			least = found;
			chosen->subject = &chosen->paths.all[i];
		}
	}
	for (size_t i = 0; r >= 0 && i < chosen->list.count; i++)
		if (chosen->list.records[i].id.function != chosen->subject->record->id.function) {
			const struct call_record record = *chosen->subject->record;

			paths_done(&chosen->paths);
			return record_around(reader, record, SIZE_MAX, chosen, error);
		}
	return r;
}

int choose_two_calls(struct reader *reader, const struct query *query, const struct call_name names[static 2],
		     bool is_syscall, struct chosen_calls *chosen, struct error *error)
{
	struct call_record records[2];
	int r = call_names_find(reader, query, names, is_syscall, records, error);

	if (r < 0)
		return r;

	int order = call_record_compare_start(&records[0], &records[1]);

	if (!order)
		return error_set(error, -EINVAL, "%s and %s are the same call", names[0].text, names[1].text);
	if (ARRAY_RESERVE(chosen->list.records, chosen->list.capacity, 2) < 0)
		return -ENOMEM;
	chosen->list.records[order > 0] = records[0];
	chosen->list.records[order < 0] = records[1];
	chosen->all_count = chosen->list.count = 2;
	r = paths_record(reader, chosen->list.records, 2, &chosen->paths, error);
	chosen->subject = r < 0 ? NULL : &chosen->paths.all[order > 0];
	return r;
}

/* Marks its decisions. Returns how many different ones it has, and counts those that the subject has too. */
static size_t mark_decisions(const struct path *path, const struct path **marks, const struct path **subjects,
			     size_t *shared)
{
	size_t count = 0;

	for (const struct step *step = path->steps; step < path->steps + path->count; step++) {
		if (!step->decision || marks[step->decision] == path)
			continue;
		marks[step->decision] = path;
		*shared += subjects[step->decision] != NULL;
		count++;
	}
	return count;
}

static bool is_other_result(const struct tracked_value *a, const struct tracked_value *b)
{
	return value_is_error(a) != value_is_error(b) || (value_is_error(a) && a->constant != b->constant);
}

int find_most_similar(const struct chosen_calls *chosen, const struct path **found)
{
	const struct paths *paths = &chosen->paths;
	CLEANUP(freep)
	const struct path **subjects = calloc(paths->decision_count, sizeof(const struct path *));
	CLEANUP(freep) const struct path **marks = calloc(paths->decision_count, sizeof(const struct path *));
	const struct tracked_value result = path_result(paths, chosen->subject);
	uint64_t best = UINT64_MAX;

	if (!subjects || !marks)
		return -ENOMEM;

	size_t own = mark_decisions(chosen->subject, subjects, subjects, &(size_t){0});

	*found = NULL;
	for (const struct path *path = paths->all; path < paths->all + paths->count; path++) {
		size_t shared = 0, count = mark_decisions(path, marks, subjects, &shared);
		const struct tracked_value other = path_result(paths, path);
		uint64_t distance = own + count - 2 * shared;
		uint64_t rank = (uint64_t)(!distance || !shared) << 63 |
				(uint64_t) !!(path->record->flags & CALL_CUT) << 62 |
				(uint64_t)!is_other_result(&result, &other) << 61 |
				(uint64_t)value_is_error(&other) << 60 | distance << 20 |
				(uint64_t)labs(path - chosen->subject);

		if (path != chosen->subject && path->count && rank < best) {
			best = rank;
			*found = path;
		}
	}
	return 0;
}
