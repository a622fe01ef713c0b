#include "daemon/snapshot/failures.h"

#include <signal.h>

#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

#define COMPLETION_WAIT NSEC_PER_SEC
/* How long after a death systemd may call it a failure: it waits for a core dump, and it too lacks memory. */
#define AFTER_OWN_DEATH (600 * NSEC_PER_SEC)
#define AFTER_OOM_KILL (60 * NSEC_PER_SEC)
#define AFTER_OTHER_DEATH (5 * NSEC_PER_SEC)
/* How long after systemd's signal a process may die of it, and how long it takes to signal them all. */
#define AFTER_SIGNAL (10 * NSEC_PER_SEC)
#define SIGNALLING NSEC_PER_SEC

enum { FAILURES_MAX = 32 };

struct failure {
	uint64_t id, time;
	struct victim victim; /* it has a result once systemd has spoken */
	struct trigger_cause cause;
};

static struct failure failures[FAILURES_MAX];
static uint64_t last_id;
static pthread_mutex_t lock;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void init_lock(void)
{
	init_urgent_mutex(&lock);
}

static pthread_mutex_t *the_lock(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, init_lock);
	return &lock;
}

static bool is_within(uint64_t time, uint64_t event, uint64_t before, uint64_t after)
{
	return saturating_sub(event, time) <= before && saturating_sub(time, event) <= after;
}

static bool is_same_process(const struct victim *a, const struct victim *b)
{
	return a->task.pid && a->task.pid == b->task.pid;
}

static bool is_same_service(const struct victim *a, const struct victim *b)
{
	char own[OWNER_NAME_MAX], other[OWNER_NAME_MAX];

	return victim_service(a, own) && victim_service(b, other) && streq(own, other);
}

/* Here systemd's verdict is the cause of the signal, and not its result. */
static bool is_hang(const struct victim *victim)
{
	return streq(victim->result, "watchdog") || streq(victim->result, "timeout");
}

static bool was_signalled_by_systemd(const struct victim *victim)
{
	char unit[OWNER_NAME_MAX];

	return streq(cgroup_owner(victim->sender.cgroup, OWNER_UNIT, unit) ?: "", "init.scope");
}

static bool explains(const struct failure *death, const struct failure *verdict)
{
	bool for_memory = death->victim.signal == SIGKILL && streq(verdict->victim.result, "oom-kill");

	if (is_same_process(&death->victim, &verdict->victim))
		return is_within(verdict->time, death->time, AFTER_SIGNAL, AFTER_OWN_DEATH);
	return !is_hang(&verdict->victim) && is_same_service(&death->victim, &verdict->victim) &&
	       is_within(verdict->time, death->time, 0, for_memory ? AFTER_OOM_KILL : AFTER_OTHER_DEATH);
}

static bool is_same_failure(const struct failure *old, const struct failure *new)
{
	/* A service fails once in a run. */
	if (*old->victim.result && *new->victim.result)
		return false;
	if (is_same_service(&old->victim, &new->victim) &&
	    (is_hang(&old->victim) || was_signalled_by_systemd(&old->victim)) &&
	    (is_hang(&new->victim) || was_signalled_by_systemd(&new->victim)) &&
	    is_within(new->time, old->time, SIGNALLING, SIGNALLING))
		return true;
	return *new->victim.result ? explains(old, new) : *old->victim.result &&explains(new, old);
}

static void merge(struct failure *old, const struct failure *new)
{
	struct victim *victim = &old->victim;

	/* The others only shared the fate of the one that hung. */
	if (is_hang(&new->victim) && new->victim.task.pid && !is_same_process(victim, &new->victim)) {
		*victim = new->victim;
		old->cause = new->cause;
	}
	if (*new->victim.result) {
		memcpy(victim->service, new->victim.service, sizeof(victim->service));
		memcpy(victim->result, new->victim.result, sizeof(victim->result));
	}
	if (!is_same_process(victim, &new->victim))
		return;
	if (!*victim->task.comm)
		victim->task = new->victim.task;
	if (!old->cause.has_task)
		old->cause = new->cause;
	victim->exit_status = victim->exit_status ?: new->victim.exit_status;
}

bool failure_join(struct trigger *hit, bool will_fire)
{
	struct failure new = {.time = hit->time, .victim = hit->victim, .cause = hit->cause};

	if (!new.victim.signal && !*new.victim.result)
		return false;

	LOCKED(the_lock());

	for (uint64_t id = last_id; id > saturating_sub(last_id, FAILURES_MAX); id--) {
		if (is_same_failure(&failures[id % FAILURES_MAX], &new)) {
			merge(&failures[id % FAILURES_MAX], &new);
			pthread_cond_broadcast(&changed);
			return true;
		}
	}
	if (will_fire) {
		hit->failure = new.id = ++last_id;
		failures[new.id % FAILURES_MAX] = new;
	}
	return false;
}

static bool awaits_cause(const struct failure *failure)
{
	return is_hang(&failure->victim) && failure->victim.task.pid && !failure->cause.has_task;
}

void failure_add_cause(const struct trigger_cause *cause)
{
	LOCKED(the_lock());

	for (struct failure *failure = failures; failure < failures + FAILURES_MAX; failure++)
		if (awaits_cause(failure) && failure->victim.task.pid == cause->pid)
			failure->cause = *cause;
	pthread_cond_broadcast(&changed);
}

static bool awaits_verdict(const struct failure *failure)
{
	return !*failure->victim.result && was_signalled_by_systemd(&failure->victim);
}

void failure_complete(struct trigger *trigger)
{
	const struct failure *failure = &failures[trigger->failure % FAILURES_MAX];

	if (!trigger->failure)
		return;

	LOCKED(the_lock());

	uint64_t deadline = perf_clock_now() + COMPLETION_WAIT;

	while (failure->id == trigger->failure && (awaits_cause(failure) || awaits_verdict(failure)) &&
	       cond_wait_until(&changed, &lock, deadline))
		;
	if (failure->id == trigger->failure) {
		trigger->victim = failure->victim;
		trigger->cause = failure->cause;
	}
}
