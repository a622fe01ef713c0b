#include "lib/input/name-coverage.h"

static int add_omission(void *names, int32_t pid, struct time_span span)
{
	return track_add_hole(names, (struct hole){span, HOLE_JOURNAL_FULL, pid});
}

int name_coverage_read(struct recording *recording)
{
	struct track *names = &recording->names;
	struct time_span lost;
	int r = 0;

	if (recording->journal_damaged) {
		names->before = HOLE_DAMAGED;
		return 0;
	}
	names->span = (struct time_span){MAX(history_horizon(recording->history), 1), TIME_NEVER};
	names->before = HOLE_JOURNAL;
	for (size_t i = 0; r >= 0 && history_loss(recording->history, i, &lost); i++)
		r = track_add_hole(names, (struct hole){lost, HOLE_LOST, 0});
	return r < 0 ? r : history_omissions(recording->history, add_omission, names);
}
