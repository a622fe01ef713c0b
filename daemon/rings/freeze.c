#include "daemon/rings/freeze.h"

#include <assert.h>
#include <sched.h>
#include <time.h>

#include "common/base/parallel.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/machine.h"

enum { CPUS_PER_THREAD = 4 };

/* What a CPU needs next, most urgent first. */
enum step { STEP_FREEZE, STEP_RESUME, STEP_COPY_TRACE, STEP_COPY_RECORDS, STEP_DONE };

struct slot {
	int cpu, node;
	size_t index; /* among the sets' CPUs */
	enum step step;
	struct worker *worker; /* who is doing the step */
	uint64_t called_at;    /* since when */
	bool stuck, stopped;
	struct time_span late_pause;
};

struct worker {
	struct freezer *freezer;
	size_t home; /* the first slot that it looks at */
	bool abandoned;
};

struct freezer {
	struct ring_set *sets[ROLES];
	uint64_t answer_timeout;
	size_t count;
	struct slot *slots; /* by node */
	struct freeze_result *results;

	pthread_mutex_t lock;
	pthread_cond_t work, progress;
	size_t unclaimed[STEP_DONE]; /* slots that wait for a worker */
	size_t freezing, unfinished;
	size_t workers, stuck;
	bool closing;
};

static void set_step(struct freezer *freezer, struct slot *slot, enum step step)
{
	if (slot->step == STEP_FREEZE && --freezer->freezing == 0)
		pthread_cond_broadcast(&freezer->work);
	slot->step = step;
	slot->worker = NULL;
	freezer->freezing += step == STEP_FREEZE;
	if (step != STEP_DONE)
		freezer->unclaimed[step]++;
	else if (--freezer->unfinished == 0)
		pthread_cond_broadcast(&freezer->progress);
}

static struct slot *claim(struct freezer *freezer, struct worker *worker, struct slot *slot)
{
	assert(slot->step != STEP_DONE && !slot->worker && freezer->unclaimed[slot->step]);
	freezer->unclaimed[slot->step]--;
	slot->worker = worker;
	slot->called_at = perf_clock_now();
	return slot;
}

/* The CPU that a thread runs on stops soonest, since that needs no interrupt. */
static struct slot *claim_own_freeze(struct freezer *freezer, struct worker *worker)
{
	int cpu = sched_getcpu();

	for (size_t i = 0; freezer->unclaimed[STEP_FREEZE] && i < freezer->count; i++) {
		struct slot *slot = &freezer->slots[i];

		if (slot->cpu == cpu && slot->step == STEP_FREEZE && !slot->worker)
			return claim(freezer, worker, slot);
	}
	return NULL;
}

/* A worker serves its own CPUs first and then anyone's, so that one which is held up delays no others. */
static struct slot *claim_slot(struct freezer *freezer, struct worker *worker)
{
	enum step last = freezer->freezing ? STEP_FREEZE : STEP_COPY_RECORDS;
	struct slot *own = claim_own_freeze(freezer, worker);

	if (own)
		return own;
	for (enum step step = STEP_FREEZE; step <= last; step++)
		for (size_t i = 0; freezer->unclaimed[step] && i < freezer->count; i++) {
			struct slot *slot = &freezer->slots[(worker->home + i) % freezer->count];

			if (slot->step == step && !slot->worker)
				return claim(freezer, worker, slot);
		}
	return NULL;
}

static void copy_rings(struct freezer *freezer, enum ring_role role, size_t index, bool frozen)
{
	struct ring_set *set = freezer->sets[role];

	set->ops->copy(&set->source, &set->cpus[index], frozen);
}

static int freeze_cpu(const struct ring_set *trace, struct source_cpu *cpu)
{
	perf_ring_mark_pause(&cpu->ring, perf_clock_now());
	return trace->ops->freeze(cpu);
}

static int resume_cpu(const struct ring_set *trace, struct source_cpu *cpu)
{
	int r = trace->ops->resume(cpu);

	if (r >= 0)
		perf_ring_mark_resumption(&cpu->ring, perf_clock_now());
	return r;
}

/* Runs without the lock. */
static int run_step(struct freezer *freezer, enum step step, size_t index, bool frozen)
{
	struct ring_set *trace = freezer->sets[ROLE_TRACE];

	if (step == STEP_FREEZE)
		return freeze_cpu(trace, &trace->cpus[index]);
	if (step == STEP_RESUME)
		return resume_cpu(trace, &trace->cpus[index]);
	if (step == STEP_COPY_TRACE) {
		copy_rings(freezer, ROLE_TRACE, index, frozen);
		return 0;
	}
	/* Before the switches, which then cover each wait's start. */
	if (freezer->sets[ROLE_WAITS])
		copy_rings(freezer, ROLE_WAITS, index, false);
	copy_rings(freezer, ROLE_SWITCHES, index, false);
	copy_rings(freezer, ROLE_SAMPLES, index, false);
	return 0;
}

static enum step note_step(struct freezer *freezer, struct slot *slot, int status, uint64_t now)
{
	struct freeze_result *result = &freezer->results[slot->index];

	switch (slot->step) {
	case STEP_FREEZE:
		result->unfrozen = status < 0;
		result->frozen_at = status < 0 ? 0 : now;
		result->pause.from = slot->called_at;
		return STEP_COPY_TRACE;
	case STEP_COPY_TRACE:
		return result->unfrozen ? STEP_COPY_RECORDS : STEP_RESUME;
	case STEP_RESUME:
		slot->stopped = status < 0;
		result->resumed_at = status < 0 ? 0 : now;
		result->pause.until = status < 0 ? TIME_NEVER : now;
		return STEP_COPY_RECORDS;
	default:
		if (!freezer->sets[ROLE_TRACE])
			result->frozen_at = result->resumed_at = now;
		return STEP_DONE;
	}
}

/* The CPU answered after its round had gone on without it. It must not be left stopped. */
static void recover(struct freezer *freezer, struct slot *slot, enum step step, int status,
		    uint64_t off_since)
{
	pthread_mutex_unlock(&freezer->lock);
	if (step == STEP_FREEZE)
		status = run_step(freezer, STEP_RESUME, slot->index, false);
	pthread_mutex_lock(&freezer->lock);
	slot->late_pause = (struct time_span){off_since, status < 0 ? TIME_NEVER : perf_clock_now()};
	slot->stopped = status < 0;
	slot->stuck = false;
	freezer->stuck--;
}

static void serve(struct freezer *freezer, struct worker *worker, struct slot *slot)
{
	const struct freeze_result *result = &freezer->results[slot->index];
	enum step step = slot->step;
	uint64_t off_since = step == STEP_FREEZE ? slot->called_at : result->pause.from, now;
	bool frozen = !result->unfrozen;
	int status;

	pthread_mutex_unlock(&freezer->lock);
	status = run_step(freezer, step, slot->index, frozen);
	now = perf_clock_now();
	pthread_mutex_lock(&freezer->lock);
	if (worker->abandoned)
		recover(freezer, slot, step, status, off_since);
	else
		set_step(freezer, slot, note_step(freezer, slot, status, now));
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

	stay_on_node(freezer, freezer->slots[worker->home].node);
	pthread_mutex_lock(&freezer->lock);
	while (!freezer->closing && !worker->abandoned) {
		struct slot *slot = claim_slot(freezer, worker);

		if (slot)
			serve(freezer, worker, slot);
		else
			pthread_cond_wait(&freezer->work, &freezer->lock);
	}
	freezer->workers--;
	pthread_cond_broadcast(&freezer->progress);
	pthread_mutex_unlock(&freezer->lock);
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

static int add_workers(struct freezer *freezer)
{
	size_t home = 0;
	int r = add_worker(freezer, home);

	for (size_t i = 1; i < freezer->count && r == 0; i++)
		if (i - home == CPUS_PER_THREAD || freezer->slots[i].node != freezer->slots[home].node)
			r = add_worker(freezer, home = i);
	/* A lone worker would have nobody to take over from it. */
	if (r == 0 && freezer->workers == 1 && freezer->count > 1)
		r = add_worker(freezer, freezer->count / 2);
	return r;
}

static int compare_slots(const void *a, const void *b)
{
	const struct slot *x = a, *y = b;

	return x->node != y->node ? COMPARE(x->node, y->node) : COMPARE(x->cpu, y->cpu);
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
	new->slots = calloc(new->count, sizeof(*new->slots));
	new->results = calloc(new->count, sizeof(*new->results));
	init_urgent_mutex(&new->lock);
	pthread_cond_init(&new->work, NULL);
	pthread_cond_init(&new->progress, NULL);

	if (new->slots &&new->results) {
		for (size_t i = 0; i < new->count; i++) {
			int cpu = sets[ROLE_SAMPLES]->cpus[i].cpu;

			new->slots[i] = (struct slot){
				.cpu = cpu, .node = machine_node_of(cpu), .index = i, .step = STEP_DONE};
		}
		qsort(new->slots, new->count, sizeof(*new->slots), compare_slots);
		pthread_mutex_lock(&new->lock);
		r = add_workers(new);
		pthread_mutex_unlock(&new->lock);
	}
	if (r < 0) {
		freezer_destroy(new);
		return r;
	}
	*freezer = new;
	return 0;
}

void freezer_begin(struct freezer *freezer)
{
	pthread_mutex_lock(&freezer->lock);
	assert(!freezer->unfinished);
	freezer->unfinished = freezer->count;
	for (size_t i = 0; i < freezer->count; i++) {
		struct slot *slot = &freezer->slots[i];

		freezer->results[slot->index] = (struct freeze_result){.unfrozen = slot->stuck};
		if (!freezer->sets[ROLE_TRACE])
			set_step(freezer, slot, STEP_COPY_RECORDS);
		else
			set_step(freezer, slot, slot->stuck ? STEP_COPY_TRACE : STEP_FREEZE);
	}
	pthread_mutex_unlock(&freezer->lock);
	pthread_cond_broadcast(&freezer->work);
}

void freezer_stop_own_cpu(struct freezer *freezer)
{
	struct worker guest = {.freezer = freezer};

	pthread_mutex_lock(&freezer->lock);

	struct slot *slot = claim_own_freeze(freezer, &guest);

	if (slot)
		serve(freezer, &guest, slot);
	pthread_mutex_unlock(&freezer->lock);
}

/* The call cannot be interrupted, so its thread is left behind and another takes its place. */
static void give_up(struct freezer *freezer, struct slot *slot)
{
	bool freezing = slot->step == STEP_FREEZE;

	add_worker(freezer, slot->worker->home);
	slot->worker->abandoned = true;
	slot->stuck = true;
	freezer->stuck++;
	freezer->results[slot->index].unfrozen = freezing;
	set_step(freezer, slot, freezing ? STEP_COPY_TRACE : STEP_COPY_RECORDS);
	pthread_cond_broadcast(&freezer->work);
}

/* Returns in how many ns to look again. */
static uint64_t give_up_overdue(struct freezer *freezer)
{
	uint64_t now = perf_clock_now(), next = freezer->answer_timeout;

	for (size_t i = 0; i < freezer->count; i++) {
		struct slot *slot = &freezer->slots[i];
		uint64_t left = saturating_sub(slot->called_at + freezer->answer_timeout, now);

		if (!slot->worker || (slot->step != STEP_FREEZE && slot->step != STEP_RESUME))
			continue;
		if (left)
			next = MIN(next, left);
		else
			give_up(freezer, slot);
	}
	/* Replacements could not be started before. */
	if (freezer->workers == freezer->stuck)
		add_worker(freezer, 0);
	return next;
}

const struct freeze_result *freezer_finish(struct freezer *freezer)
{
	pthread_mutex_lock(&freezer->lock);
	while (freezer->unfinished) {
		const struct timespec until = deadline_after(give_up_overdue(freezer));

		pthread_cond_clockwait(&freezer->progress, &freezer->lock, CLOCK_MONOTONIC, &until);
	}
	for (size_t i = 0; i < freezer->count; i++) {
		struct slot *slot = &freezer->slots[i];

		freezer->results[slot->index].late_pause = slot->late_pause;
		slot->late_pause = (struct time_span){0};
	}
	pthread_mutex_unlock(&freezer->lock);
	return freezer->results;
}

enum cpu_state freezer_cpu_state(struct freezer *freezer, size_t index)
{
	const struct slot *slot = freezer->slots;
	enum cpu_state state;

	assert(index < freezer->count);
	while (slot->index != index)
		slot++;
	pthread_mutex_lock(&freezer->lock);
	state = slot->stuck ? CPU_UNRESPONSIVE : slot->stopped ? CPU_STOPPED : CPU_RECORDING;
	pthread_mutex_unlock(&freezer->lock);
	return state;
}

int freezer_destroy(struct freezer *freezer)
{
	pthread_mutex_lock(&freezer->lock);
	if (freezer->stuck) {
		pthread_mutex_unlock(&freezer->lock);
		return -EBUSY;
	}
	freezer->closing = true;
	pthread_cond_broadcast(&freezer->work);
	while (freezer->workers)
		pthread_cond_wait(&freezer->progress, &freezer->lock);
	pthread_mutex_unlock(&freezer->lock);

	pthread_cond_destroy(&freezer->work);
	pthread_cond_destroy(&freezer->progress);
	pthread_mutex_destroy(&freezer->lock);
	free(freezer->slots);
	free(freezer->results);
	free(freezer);
	return 0;
}
