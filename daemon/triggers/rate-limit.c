#include "daemon/triggers/rate-limit.h"

/* An incident is over after this long without an event. */
#define INCIDENT_GAP (3600 * NSEC_PER_SEC)

/* Suppressed events that are logged in an interval. */
enum { LINES_OF_A_PROGRAM = 10, LINES_OF_A_USER = 100 };

/* A new origin takes the place of the one that has been quiet longest. */
static struct allowance *find(struct allowance table[static ALLOWANCES_MAX],
			      const struct event_origin *origin)
{
	struct allowance *oldest = table;

	for (struct allowance *entry = table; entry < table + ALLOWANCES_MAX; entry++) {
		if (entry->origin.user == origin->user &&
		    strncmp(entry->origin.program, origin->program, PROGRAM_NAME_SIZE) == 0)
			return entry;
		if (entry->seen_at < oldest->seen_at)
			oldest = entry;
	}
	*oldest = (struct allowance){.origin = *origin};
	return oldest;
}

static void advance(const struct rate_limit *limit, struct allowance *allowance, uint64_t now)
{
	if (!allowance->seen_at || now - allowance->interval_start >= limit->interval) {
		allowance->interval_start = now;
		allowance->fired = allowance->logged = 0;
	}
	/* A trigger that rests sees no event for up to an interval. */
	if (now - allowance->seen_at >= MAX(INCIDENT_GAP, 2 * limit->interval))
		allowance->incident = 0;
	allowance->seen_at = now;
}

static uint64_t spent_until(const struct rate_limit *limit, const struct allowance *allowance, uint64_t max)
{
	return allowance->fired < max ? 0 : allowance->interval_start + limit->interval;
}

/* What the next event of this program would meet. */
static struct rate_verdict foresee(const struct rate_limit *limit, const struct allowance *program,
				   const struct allowance *user, uint64_t now)
{
	/* Repeats leave half of the larger bounds to programs that have no snapshot yet. */
	uint64_t divisor = program->incident ? 2 : 1;
	uint64_t of_machine = limit->burst * BURSTS_OF_THE_MACHINE, of_user = limit->burst * BURSTS_OF_A_USER;
	const struct {
		uint64_t until;
		const char *refusal;
	} bounds[] = {
		{program->hold_off_until, "the snapshot just before"},
		{spent_until(limit, &limit->machine, of_machine / divisor), "the machine's rate limit"},
		{spent_until(limit, user, of_user / divisor), "its user's rate limit"},
		{spent_until(limit, program, limit->burst), "the rate limit"},
	};
	struct rate_verdict verdict = {.user_retry_at = spent_until(limit, user, of_user),
				       .machine_retry_at = spent_until(limit, &limit->machine, of_machine)};

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++) {
		if (bounds[i].until <= now)
			continue;
		verdict.refusal = bounds[i].refusal;
		verdict.retry_at = MAX(verdict.retry_at, bounds[i].until);
	}
	return verdict;
}

struct rate_verdict rate_limit_judge(struct rate_limit *limit, const struct event_origin *origin,
				     uint64_t now)
{
	struct allowance *program = find(limit->programs, origin);
	struct allowance *user = find(limit->users, &(struct event_origin){.user = origin->user});

	advance(limit, program, now);
	advance(limit, user, now);
	advance(limit, &limit->machine, now);

	struct rate_verdict verdict = foresee(limit, program, user, now);

	if (verdict.refusal) {
		verdict.worth_logging =
			program->logged++ < LINES_OF_A_PROGRAM && user->logged++ < LINES_OF_A_USER;
		return verdict;
	}
	limit->machine.fired++;
	user->fired++;
	program->fired++;
	program->hold_off_until = now + limit->hold_off;
	program->incident = program->incident ?: now;
	verdict = foresee(limit, program, user, now);
	verdict.refusal = NULL;
	verdict.incident = program->incident;
	return verdict;
}
