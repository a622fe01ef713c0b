#include "daemon/rings/freeze.h"

#include <assert.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

enum { CPUS_PER_WORKER = 2, WORKERS_MIN = 2 };
/* A CPU that has stopped its own trace may be printing an oops, with interrupts off and its ring safe. */
enum { STOPPED_PATIENCE = 10 };

/* What the round needs of a CPU next. */
enum step { STEP_FREEZE, STEP_COPY_TRACE, STEP_RESUME, STEP_COPY_RECORDS, STEP_DONE };

/*
 * A call disables or enables one CPU's trace, and lasts until that CPU takes an interrupt. Each CPU has at
 * most one. The lock guards all else, but a round's first calls do without it, so that no thread sleeps on
 * its way to them: they are offered, whoever moves one from OFFERED to MADE owns it until ANSWERED, and any
 * holder of the lock then takes note of the answer.
 */
enum call { CALL_NONE, CALL_OFFERED, CALL_MADE, CALL_ANSWERED };

struct slot {
	int cpu, node;
	size_t index;             /* among the sets' CPUs */
	struct source_cpu *trace; /* NULL if there is none */
	enum step step;
	bool copying;

	_Atomic enum call call;
	_Atomic uint64_t called_at; /* TIME_NEVER until it is made */
	bool enabling;
	int status;
	uint64_t answered_at;
	bool stuck; /* the call is overdue, and rounds go on without it */

	uint64_t off_since;   /* 0 unless it has been disabled */
	bool failed;          /* and could not be enabled */
	uint64_t restart_for; /* the latest stop that no snapshot follows */
};

struct worker {
	struct freezer *freezer;
	size_t home; /* the first slot that it looks at */
};

struct freezer {
	struct ring_set *sets[ROLES];
	uint64_t answer_timeout;
	size_t count;
	struct slot *slots;   /* by node */
	struct slot **by_cpu; /* up to the highest */
	int highest_cpu;
	_Atomic size_t offers;
	_Atomic uint32_t bell; /* a futex, on which idle workers sleep; it changes under the lock */
	pthread_t sentry;
	bool has_sentry;

	pthread_mutex_t lock;
	pthread_cond_t left, ended;
	const struct freeze_listener *listener;
	struct freeze_result *results;
	bool in_round, spare;
	size_t freezing, uncopied, unfinished; /* slots before STEP_COPY_TRACE, its start and STEP_DONE */
	size_t reporting;                      /* calls of paused() */
	int to_wake;                           /* workers, once the lock is given up */
	size_t workers, wanted_workers, helpers, stuck;
	bool closing, closed;
};

static struct slot *slot_of(const struct freezer *freezer, int cpu)
{
	return cpu >= 0 && cpu <= freezer->highest_cpu ? freezer->by_cpu[cpu] : NULL;
}

static void ring_bell(struct freezer *freezer, int workers)
{
	freezer->bell++;
	freezer->to_wake = MAX(freezer->to_wake, workers);
}

static void wake_workers(struct freezer *freezer, int count)
{
	if (count)
		syscall(SYS_futex, &freezer->bell, FUTEX_WAKE_PRIVATE, count);
}

static void lock(struct freezer *freezer)
{
	pthread_mutex_lock(&freezer->lock);
}

static void unlock(struct freezer *freezer)
{
	int count = freezer->to_wake;

	freezer->to_wake = 0;
	pthread_mutex_unlock(&freezer->lock);
	wake_workers(freezer, count);
}

/* For a worker or a helper that has done its last: the freezer may be gone as soon as it is unlocked. */
static void unlock_and_leave(struct freezer *freezer, size_t *threads)
{
	wake_workers(freezer, freezer->to_wake);
	freezer->to_wake = 0;
	--*threads;
	pthread_cond_broadcast(&freezer->left);
	pthread_mutex_unlock(&freezer->lock);
}

static bool is_since_enable(const struct slot *slot, uint64_t time)
{
	return slot->trace && time >= MAX(slot->trace->enabled_at, slot->trace->started_at);
}

/* When an event stopped the trace; 0 unless that still holds. */
static uint64_t stopped_at(const struct slot *slot)
{
	uint64_t time = slot->trace ? slot->trace->stopped_at : 0;

	return is_since_enable(slot, time) ? time : 0;
}

/* By the call's owner, without the lock. */
static void make_call(const struct freezer *freezer, struct slot *slot)
{
	const struct source_ops *ops = freezer->sets[ROLE_TRACE]->ops;
	uint64_t now = perf_clock_now();

	slot->called_at = now;
	if (!slot->enabling)
		perf_ring_mark_pause(&slot->trace->ring, slot->off_since ?: now);
	slot->status = slot->enabling ? ops->resume(slot->trace) : ops->freeze(slot->trace);
	slot->answered_at = perf_clock_now();
}

static bool take_offer(struct freezer *freezer, struct slot *slot)
{
	enum call offered = CALL_OFFERED;

	if (!slot || slot->call != offered ||
	    !atomic_compare_exchange_strong(&slot->call, &offered, CALL_MADE))
		return false;
	freezer->offers--;
	make_call(freezer, slot);
	slot->call = CALL_ANSWERED;
	return true;
}

/*
 * Without the lock. The CPU that a thread runs on stops soonest, since that needs no interrupt. Each thread
 * goes on to all others, so that one which is held up delays none.
 */
static bool take_offers(struct freezer *freezer, size_t home)
{
	const struct slot *own = freezer->offers ? slot_of(freezer, sched_getcpu()) : NULL;
	size_t first = own ? (size_t)(own - freezer->slots) : home;
	bool any = false;

	for (size_t i = 0; freezer->offers && i < freezer->count; i++)
		any |= take_offer(freezer, &freezer->slots[(first + i) % freezer->count]);
	return any;
}

static void end_freeze_step(struct freezer *freezer, struct slot *slot, bool frozen)
{
	freezer->results[slot->index] =
		(struct freeze_result){.unfrozen = !frozen, .frozen_at = frozen ? slot->answered_at : 0};
	slot->step = STEP_COPY_TRACE;
	if (--freezer->freezing == 0)
		ring_bell(freezer, INT_MAX);
}

static void end_call(struct freezer *freezer, struct slot *slot)
{
	slot->call = CALL_NONE;
	freezer->stuck -= slot->stuck;
	slot->stuck = false;
}

/* Whoever it was made for, a round that waits for this CPU has it frozen now. */
static void note_disabled(struct freezer *freezer, struct slot *slot)
{
	uint64_t called_at = slot->called_at;

	end_call(freezer, slot);
	slot->failed = false;
	slot->off_since = MIN(slot->off_since ?: called_at, stopped_at(slot) ?: TIME_NEVER);
	perf_ring_mark_pause(&slot->trace->ring, slot->off_since);
	if (slot->step == STEP_FREEZE)
		end_freeze_step(freezer, slot, slot->status >= 0);
}

static void note_answers(struct freezer *freezer)
{
	for (struct slot *slot = freezer->slots; slot < freezer->slots + freezer->count; slot++) {
		if (slot->call != CALL_ANSWERED)
			continue;
		/* Its round has gone on without it, and it must not be left stopped. */
		if (slot->stuck)
			ring_bell(freezer, 1);
		note_disabled(freezer, slot);
	}
}

static void prepare_call(struct slot *slot, bool enabling, enum call call)
{
	slot->enabling = enabling;
	slot->called_at = TIME_NEVER;
	slot->call = call;
}

/* The tasks of workers. Each is called with the lock, and gives it up meanwhile. */

static void answer_offers(struct freezer *freezer, struct slot *first)
{
	unlock(freezer);
	take_offers(freezer, (size_t)(first - freezer->slots));
	lock(freezer);
	note_answers(freezer);
}

static void disable(struct freezer *freezer, struct slot *slot)
{
	prepare_call(slot, false, CALL_MADE);
	unlock(freezer);
	make_call(freezer, slot);
	lock(freezer);
	note_disabled(freezer, slot);
}

static void report_pause(struct freezer *freezer, int cpu, struct time_span span)
{
	const struct freeze_listener *listener = freezer->listener;

	freezer->reporting++;
	unlock(freezer);
	if (listener)
		listener->paused(listener->context, cpu, span);
	lock(freezer);
	if (--freezer->reporting == 0)
		pthread_cond_broadcast(&freezer->left);
}

static void enable(struct freezer *freezer, struct slot *slot)
{
	struct time_span pause = {slot->off_since, TIME_NEVER};

	prepare_call(slot, true, CALL_MADE);
	slot->trace->enabled_at = perf_clock_now();
	unlock(freezer);
	make_call(freezer, slot);
	if (slot->status >= 0)
		perf_ring_mark_resumption(&slot->trace->ring, pause.until = slot->answered_at);
	lock(freezer);
	end_call(freezer, slot);
	slot->failed = slot->status < 0;
	slot->off_since = slot->failed ? slot->off_since : 0;
	if (slot->step == STEP_RESUME) {
		freezer->results[slot->index].resumed_at = slot->failed ? 0 : pause.until;
		slot->step = STEP_COPY_RECORDS;
	} else if (slot->step == STEP_FREEZE) {
		ring_bell(freezer, 1);
	}
	report_pause(freezer, slot->cpu, pause);
}

static void copy_rings(struct freezer *freezer, enum ring_role role, size_t index, bool frozen)
{
	struct ring_set *set = freezer->sets[role];
	struct freeze_result *result = &freezer->results[index];

	if (set && result->status == 0)
		result->status = ring_set_copy(set, index, frozen, freezer->spare, result->copies);
}

static void copy_trace(struct freezer *freezer, struct slot *slot)
{
	bool frozen = !freezer->results[slot->index].unfrozen;

	slot->copying = true;
	freezer->uncopied--;
	unlock(freezer);
	copy_rings(freezer, ROLE_TRACE, slot->index, frozen);
	lock(freezer);
	slot->copying = false;
	slot->step = frozen ? STEP_RESUME : STEP_COPY_RECORDS;
}

static void copy_records(struct freezer *freezer, struct slot *slot)
{
	struct freeze_result *result = &freezer->results[slot->index];

	slot->copying = true;
	unlock(freezer);
	if (!slot->trace)
		*result = (struct freeze_result){0};
	/* Before the switches, which then cover each wait's start. */
	copy_rings(freezer, ROLE_WAITS, slot->index, false);
	copy_rings(freezer, ROLE_SWITCHES, slot->index, false);
	copy_rings(freezer, ROLE_SAMPLES, slot->index, false);
	if (!slot->trace)
		result->frozen_at = result->resumed_at = perf_clock_now();
	lock(freezer);
	slot->copying = false;
	slot->step = STEP_DONE;
	freezer->unfinished--;
}

static void finish_round(struct freezer *freezer)
{
	const struct freeze_listener *listener = freezer->listener;

	freezer->in_round = false;
	unlock(freezer);
	listener->finished(listener->context, freezer->results);
	lock(freezer);
}

typedef void slot_task(struct freezer *freezer, struct slot *slot);

/* It goes by the slot's state alone, so nothing that is wanted can get lost, whenever it was asked for. */
static slot_task *task_of(const struct freezer *freezer, const struct slot *slot)
{
	bool stays_frozen = slot->step == STEP_COPY_TRACE && !freezer->results[slot->index].unfrozen;

	if (slot->call == CALL_OFFERED)
		return answer_offers;
	if (slot->call == CALL_NONE && !stays_frozen) {
		if (slot->step == STEP_FREEZE)
			return disable;
		if (slot->off_since && !slot->failed)
			return enable;
		if (is_since_enable(slot, slot->restart_for))
			return disable;
	}
	if (slot->copying)
		return NULL;
	if (slot->step == STEP_COPY_TRACE && !freezer->freezing)
		return copy_trace;
	return slot->step == STEP_COPY_RECORDS && !freezer->uncopied ? copy_records : NULL;
}

/* Does one thing, starting its search at *position. Returns false if there was nothing to do. */
static bool work(struct freezer *freezer, size_t *position)
{
	for (size_t i = 0; i < freezer->count; i++) {
		size_t at = (*position + i) % freezer->count;
		slot_task *task = task_of(freezer, &freezer->slots[at]);

		if (task) {
			*position = at;
			task(freezer, &freezer->slots[at]);
			return true;
		}
	}
	if (!freezer->in_round || freezer->unfinished || freezer->reporting)
		return false;
	finish_round(freezer);
	return true;
}

static int add_worker(struct freezer *freezer, size_t home);

/* A call cannot be interrupted, so its thread is left behind and another takes its place. */
static void give_up(struct freezer *freezer, struct slot *slot)
{
	slot->stuck = true;
	freezer->stuck++;
	add_worker(freezer, (size_t)(slot - freezer->slots));
	if (slot->step == STEP_FREEZE)
		end_freeze_step(freezer, slot, false);
	else if (slot->step == STEP_RESUME)
		slot->step = STEP_COPY_RECORDS;
	pthread_cond_broadcast(&freezer->left);
}

/* Returns when to look again. */
static uint64_t give_up_overdue(struct freezer *freezer)
{
	uint64_t now = perf_clock_now(), next = now + freezer->answer_timeout;

	note_answers(freezer);
	for (struct slot *slot = freezer->slots; slot < freezer->slots + freezer->count; slot++) {
		if (slot->call != CALL_MADE || slot->stuck)
			continue;

		uint64_t patience = !slot->enabling && stopped_at(slot) ? STOPPED_PATIENCE : 1;
		uint64_t due = saturating_add(slot->called_at, patience * freezer->answer_timeout);

		if (due > now) {
			next = MIN(next, due);
		} else {
			give_up(freezer, slot);
			ring_bell(freezer, INT_MAX);
		}
	}
	/* Replacements could not be started before. */
	if (freezer->workers <= freezer->stuck && !freezer->closing)
		add_worker(freezer, 0);
	return next;
}

/* It makes no calls, so it is never stuck. It looks unasked, so that whoever makes one need not wake it. */
static void *run_sentry(void *argument)
{
	struct freezer *freezer = argument;

	lock(freezer);
	while (!freezer->closed) {
		uint64_t next = give_up_overdue(freezer);

		if (freezer->offers)
			ring_bell(freezer, INT_MAX);
		unlock(freezer);
		lock(freezer);
		if (!freezer->closed)
			cond_wait_until(&freezer->ended, &freezer->lock, next);
	}
	unlock(freezer);
	return NULL;
}

/* During a round, idle workers keep watch too: the sentry's timer may be on the very CPU that is stuck. */
static void rest(struct freezer *freezer, size_t home)
{
	const struct timespec timeout = {(time_t)(freezer->answer_timeout / NSEC_PER_SEC),
					 (long)(freezer->answer_timeout % NSEC_PER_SEC)};
	bool watches = freezer->in_round;
	uint32_t bell = freezer->bell;

	unlock(freezer);

	bool timed_out =
		syscall(SYS_futex, &freezer->bell, FUTEX_WAIT_PRIVATE, bell, watches ? &timeout : NULL) < 0 &&
		errno == ETIMEDOUT;
	bool called = take_offers(freezer, home);

	lock(freezer);
	if (called)
		note_answers(freezer);
	if (timed_out)
		give_up_overdue(freezer);
}

/* Within the CPUs that the process may use; if the node has none of those, anywhere. */
static void stay_on_node(const struct freezer *freezer, int node)
{
	struct cpu_mask allowed = {0}, wanted = {0};

	if (sched_getaffinity(getpid(), sizeof(allowed), (cpu_set_t *)&allowed) < 0)
		return;
	if (freezer->slots[0].node == freezer->slots[freezer->count - 1].node)
		return;
	for (size_t i = 0; i < freezer->count; i++)
		if (freezer->slots[i].node == node && cpu_mask_has(&allowed, freezer->slots[i].cpu))
			cpu_mask_add(&wanted, freezer->slots[i].cpu);
	sched_setaffinity(0, sizeof(wanted), (cpu_set_t *)&wanted);
}

static void *run_worker(void *argument)
{
	CLEANUP(freep) struct worker *worker = argument;
	struct freezer *freezer = worker->freezer;
	size_t position = worker->home;

	stay_on_node(freezer, freezer->slots[worker->home].node);
	lock(freezer);
	for (;;) {
		if (work(freezer, &position))
			continue;
		if (freezer->closing || freezer->workers > freezer->wanted_workers + freezer->stuck)
			break;
		rest(freezer, position = worker->home);
	}
	unlock_and_leave(freezer, &freezer->workers);
	return NULL;
}

/* With the lock held. */
static int add_worker(struct freezer *freezer, size_t home)
{
	struct worker *worker = calloc(1, sizeof(*worker));
	pthread_t thread;
	int r;

	if (!worker)
		return -ENOMEM;
	*worker = (struct worker){.freezer = freezer, .home = home};
	r = start_urgent_thread(&thread, "lookback-freeze", run_worker, worker);
	if (r < 0) {
		free(worker);
		return r;
	}
	pthread_detach(thread);
	freezer->workers++;
	return 0;
}

/* Spreads those that are missing over the slots, and so over the nodes. */
static int add_workers(struct freezer *freezer)
{
	size_t missing = saturating_sub(freezer->wanted_workers + freezer->stuck, freezer->workers);
	int r = 0;

	for (size_t i = 0; i < missing && r == 0; i++)
		r = add_worker(freezer, i * freezer->count / missing);
	return r;
}

static int compare_slots(const void *a, const void *b)
{
	const struct slot *x = a, *y = b;

	return x->node != y->node ? COMPARE(x->node, y->node) : COMPARE(x->cpu, y->cpu);
}

static int start(struct freezer *freezer)
{
	struct ring_set *trace = freezer->sets[ROLE_TRACE];

	for (size_t i = 0; i < freezer->count; i++) {
		int cpu = freezer->sets[ROLE_SAMPLES]->cpus[i].cpu;

		freezer->slots[i] = (struct slot){.cpu = cpu,
						  .node = machine_node_of(cpu),
						  .index = i,
						  .trace = trace ? &trace->cpus[i] : NULL,
						  .step = STEP_DONE};
	}
	qsort(freezer->slots, freezer->count, sizeof(*freezer->slots), compare_slots);
	for (size_t i = 0; i < freezer->count; i++)
		freezer->by_cpu[freezer->slots[i].cpu] = &freezer->slots[i];

	LOCKED(&freezer->lock);
	int r = add_workers(freezer);

	if (r < 0 || !trace)
		return r;
	r = start_urgent_thread(&freezer->sentry, "lookback-sentry", run_sentry, freezer);
	freezer->has_sentry = r >= 0;
	return r;
}

int freezer_new(struct ring_set *const sets[ROLES], uint64_t answer_timeout, struct freezer **freezer)
{
	struct freezer *new = calloc(1, sizeof(*new));
	int r = -ENOMEM;

	if (!new)
		return r;
	memcpy(new->sets, sets, sizeof(new->sets));
	new->answer_timeout = answer_timeout;
	new->count = sets[ROLE_SAMPLES]->cpu_count;
	assert(new->count);
	new->highest_cpu = sets[ROLE_SAMPLES]->cpus[new->count - 1].cpu;
	new->wanted_workers = MAX(new->count / CPUS_PER_WORKER, MIN(new->count, WORKERS_MIN));
	new->slots = calloc(new->count, sizeof(*new->slots));
	new->by_cpu = calloc((size_t) new->highest_cpu + 1, sizeof(struct slot *));
	new->results = calloc(new->count, sizeof(*new->results));
	init_urgent_mutex(&new->lock);
	pthread_cond_init(&new->left, NULL);
	pthread_cond_init(&new->ended, NULL);
	if (new->slots &&new->by_cpu &&new->results)
		r = start(new);
	if (r < 0) {
		freezer_destroy(new);
		return r;
	}
	*freezer = new;
	return 0;
}

void freezer_listen(struct freezer *freezer, const struct freeze_listener *listener)
{
	LOCKED(&freezer->lock);

	freezer->listener = listener;
	while (!listener && freezer->reporting)
		pthread_cond_wait(&freezer->left, &freezer->lock);
}

enum freeze_help freezer_begin(struct freezer *freezer, bool spare, enum freeze_help offered)
{
	LOCKED(&freezer->lock);

	assert(!freezer->in_round && freezer->listener);
	freezer->in_round = true;
	freezer->spare = spare;
	freezer->unfinished = freezer->count;
	freezer->freezing = freezer->uncopied = freezer->sets[ROLE_TRACE] ? freezer->count : 0;
	for (struct slot *slot = freezer->slots; slot < freezer->slots + freezer->count; slot++) {
		slot->step = slot->trace ? STEP_FREEZE : STEP_COPY_RECORDS;
		if (slot->stuck) {
			end_freeze_step(freezer, slot, false);
		} else if (slot->trace && slot->call == CALL_NONE) {
			freezer->offers++;
			prepare_call(slot, false, CALL_OFFERED);
		}
	}
	/* Whether offers need workers is for freezer_help() to say. */
	ring_bell(freezer, freezer->freezing ? 0 : INT_MAX);
	/* An earlier helper may be stuck. */
	return freezer->helpers++ ? MIN(offered, HELP_OWN_CPU) : offered;
}

void freezer_help(struct freezer *freezer, enum freeze_help help)
{
	bool called = help != HELP_NONE && take_offer(freezer, slot_of(freezer, sched_getcpu()));

	/* The last CPU has no other to hold up, and a call costs less than a wake-up. */
	if (freezer->offers > (help == HELP_ALL_CPUS))
		wake_workers(freezer, INT_MAX);
	if (help == HELP_ALL_CPUS)
		called |= take_offers(freezer, 0);
	lock(freezer);
	if (called)
		note_answers(freezer);
	unlock_and_leave(freezer, &freezer->helpers);
}

void freezer_note_stop(struct freezer *freezer, int cpu, uint64_t time, bool restart)
{
	struct slot *slot = slot_of(freezer, cpu);

	if (!slot || !slot->trace)
		return;
	lock(freezer);
	slot->trace->stopped_at = stopped_at(slot) ?: time;
	if (restart && is_since_enable(slot, time)) {
		slot->restart_for = MAX(slot->restart_for, time);
		ring_bell(freezer, WORKERS_MIN);
	}
	unlock(freezer);
}

enum cpu_state freezer_cpu_state(struct freezer *freezer, int cpu)
{
	const struct slot *slot = slot_of(freezer, cpu);
	LOCKED(&freezer->lock);

	assert(slot);
	return slot->stuck ? CPU_UNRESPONSIVE : slot->failed ? CPU_STOPPED : CPU_RECORDING;
}

/* A worker leaves only when it finds nothing to do. */
static bool dismiss_workers(struct freezer *freezer)
{
	LOCKED(&freezer->lock);

	assert(!freezer->in_round);
	if (freezer->stuck)
		return false;
	freezer->closing = true;
	freezer->bell++;
	wake_workers(freezer, INT_MAX);
	while ((freezer->workers || freezer->helpers) && !freezer->stuck)
		pthread_cond_wait(&freezer->left, &freezer->lock);
	freezer->closed = freezer->closing = !freezer->stuck;
	if (freezer->closed)
		pthread_cond_signal(&freezer->ended);
	else
		add_workers(freezer);
	return freezer->closed;
}

int freezer_destroy(struct freezer *freezer)
{
	if (!dismiss_workers(freezer))
		return -EBUSY;
	if (freezer->has_sentry)
		pthread_join(freezer->sentry, NULL);
	pthread_cond_destroy(&freezer->left);
	pthread_cond_destroy(&freezer->ended);
	pthread_mutex_destroy(&freezer->lock);
	free(freezer->slots);
	free(freezer->by_cpu);
	free(freezer->results);
	free(freezer);
	return 0;
}
