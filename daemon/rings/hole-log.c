#include "daemon/rings/hole-log.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_same(const struct recorded_hole *a, const struct recorded_hole *b)
{
	return a->from == b->from && a->cpu == b->cpu && a->kinds == b->kinds && a->cause == b->cause;
}

/* One that lasts must stay as it is, to be ended. One from the beginning of time would swallow all others. */
static size_t next_joinable(const struct hole_log *log, size_t index)
{
	while (index < log->count && (!log->holes[index].from || log->holes[index].until == TIME_NEVER))
		index++;
	return index;
}

static void join_oldest(struct hole_log *log)
{
	size_t first = next_joinable(log, 0), second = next_joinable(log, first + 1);

	if (second >= log->count)
		first = 0, second = 1;

	struct recorded_hole *a = &log->holes[first], *b = &log->holes[second];

	*b = (struct recorded_hole){MIN(a->from, b->from), MAX(a->until, b->until),
				    a->cpu == b->cpu ? b->cpu : HOLE_ALL_CPUS, a->kinds | b->kinds, b->cause};
	memmove(a, a + 1, (--log->count - first) * sizeof(*a));
}

void hole_log_add(struct hole_log *log, struct recorded_hole hole)
{
	size_t at = 0;

	pthread_mutex_lock(&lock);
	while (at < log->count && !is_same(&log->holes[at], &hole))
		at++;
	if (at == HOLE_LOG_MAX) {
		join_oldest(log);
		at = log->count;
	}
	log->holes[at] = hole;
	log->count = MAX(log->count, at + 1);
	pthread_mutex_unlock(&lock);
}

int hole_log_describe(const struct hole_log *log, struct manifest *manifest)
{
	int r = 0;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < log->count && r >= 0; i++)
		r = manifest_add_hole(manifest, log->holes[i]);
	pthread_mutex_unlock(&lock);
	return r;
}
