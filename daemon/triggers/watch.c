#include "daemon/triggers/watch.h"

#include <sys/eventfd.h>

#include "daemon/snapshot/failures.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"
#include "daemon/triggers/rate-limit.h"
#include "daemon/triggers/watcher.h"

#define HOLD_OFF NSEC_PER_SEC
#define CHECK_INTERVAL (10 * NSEC_PER_SEC)

/* After so many suppressed hits it stops watching until it may fire again, so that a hot event costs nothing.
 */
enum { SUPPRESSED_BEFORE_REST = 100 };

struct watch {
	struct trigger_config config;
	struct trigger_queue *queue;
	const struct trace_stop *stop; /* NULL if no event can stop the trace */
	int wake_fd;
	pthread_t thread;

	/* The thread's alone. */
	struct watcher *watcher;
	uint64_t check_at; /* when to open the watcher, or to ask an open one whether it is stale */
	struct rate_limit limit;
	uint64_t suppressed_in_a_row;
	uint64_t gates_closed_until; /* an event that would be refused stops no trace */
	bool gates_open;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct watch_report report;
	struct trigger *delayed; /* in the order in which they fired */
	size_t delayed_count, delayed_capacity;
	bool cpus_changed, stopping, ended;
};

static const struct watcher_ops *ops_of(const struct trigger_config *config)
{
	switch (config->type) {
	case TRIGGER_KERNEL_LOG:
		return &kernel_log_watcher;
	case TRIGGER_PROCESS_CRASH:
		return &process_crash_watcher;
	case TRIGGER_TRACEPOINT:
		return &tracepoint_watcher;
	case TRIGGER_FUNCTION:
		return config->slower_than ? &slow_call_watcher : &call_watcher;
	case TRIGGER_HUNG_TASK:
		return &hung_task_watcher;
	case TRIGGER_OOM_KILL:
		return &oom_kill_watcher;
	case TRIGGER_SERVICE_FAILURE:
		return &service_failure_watcher;
	default:
		return &pressure_watcher;
	}
}

static void watcher_free(struct watcher *watcher)
{
	if (watcher)
		watcher->ops->close(watcher);
	free(watcher);
}

static void set_state(struct watch *watch, enum watch_state state)
{
	LOCKED(&watch->lock);

	watch->report.state = state;
	pthread_cond_broadcast(&watch->changed);
}

static void set_why(struct watch *watch, const struct error *why)
{
	LOCKED(&watch->lock);

	watch->report.why = *why;
}

static void move_gates(struct watch *watch, uint64_t now)
{
	bool open = now >= watch->gates_closed_until;

	if (!watch->watcher || open == watch->gates_open)
		return;
	watch->gates_open = open;
	for (int kind = 0; kind < STOP_KINDS; kind++) {
		int gate = watch->watcher->gates[kind];
		int r = gate < 0 ? 0 : stop_gate_set(watch->stop, kind, gate, open);

		if (r < 0)
			log_error("cannot %s the gate of the trigger %s: %s", open ? "open" : "close",
				  watch->config.name, strerror(-r));
	}
}

static void note_gates(struct watch *watch)
{
	LOCKED(&watch->lock);

	for (int kind = 0; kind < STOP_KINDS; kind++)
		watch->report.has_gate[kind] = watch->watcher && watch->watcher->gates[kind] >= 0;
}

/* It is tried again and again, since a module, a program or a cgroup may come later. */
static void fail(struct watch *watch, const struct error *error)
{
	struct watch_report before = watch_report(watch);

	if (before.state != WATCH_FAILED || !streq(before.why.text, error->text))
		log_warning("the trigger %s is not armed: %s", watch->config.name, error->text);
	watcher_free(TAKE_PTR(watch->watcher));
	watch->check_at = perf_clock_now() + CHECK_INTERVAL;
	note_gates(watch);
	set_why(watch, error);
	set_state(watch, WATCH_FAILED);
}

/* The machine has no such events, which is nobody's fault. */
static void stand_down(struct watch *watch, const struct error *why)
{
	watcher_free(TAKE_PTR(watch->watcher));
	watch->check_at = TIME_NEVER;
	set_why(watch, why);
	set_state(watch, WATCH_OFF);
}

static int open_watcher(struct watch *watch, const struct watcher_ops *ops, struct error *error)
{
	watcher_free(watch->watcher);
	watch->watcher = calloc(1, ops->size);
	watch->gates_open = false;
	if (watch->watcher)
		*watch->watcher = (struct watcher){.ops = ops,
						   .config = &watch->config,
						   .poll.fd = -1,
						   .may_stop = watch->stop && !watch->config.delay,
						   .gates = {-1, -1}};
	return watch->watcher ? ops->open(watch->watcher, error) : error_set(error, -ENOMEM, "out of memory");
}

/* For a built-in trigger whose events are also in the kernel's log, with less detail. */
static int fall_back_on_log(struct watch *watch, const struct error *why, int code)
{
	if (watch->config.type == TRIGGER_KERNEL_LOG || !*watch->config.pattern ||
	    open_watcher(watch, &kernel_log_watcher, NULL) < 0)
		return code;
	error_set(&watch->watcher->caveat, code, "it sees only what the kernel logs: %s", why->text);
	return 0;
}

static void arm(struct watch *watch)
{
	struct error error;
	int r = open_watcher(watch, ops_of(&watch->config), &error);

	if (r == -ENOMEDIUM) {
		stand_down(watch, &error);
		return;
	}
	if (r < 0 && fall_back_on_log(watch, &error, r) < 0) {
		fail(watch, &error);
		return;
	}

	const struct watcher_ops *ops = watch->watcher->ops;
	const struct error *caveat = &watch->watcher->caveat;
	struct watch_report before = watch_report(watch);

	if (*caveat->text && !streq(before.why.text, caveat->text))
		log_warning("the trigger %s is armed, but %s", watch->config.name, caveat->text);
	else if (before.state == WATCH_FAILED)
		log_info("the trigger %s is armed", watch->config.name);
	move_gates(watch, perf_clock_now());
	note_gates(watch);
	set_why(watch, caveat);
	watch->check_at = ops->is_stale ? perf_clock_now() + CHECK_INTERVAL : TIME_NEVER;
	set_state(watch, WATCH_ARMED);
}

static void check(struct watch *watch)
{
	struct watcher *watcher = watch->watcher;

	if (!watcher || !watcher->ops->is_stale || watcher->ops->is_stale(watcher)) {
		arm(watch);
		return;
	}
	set_why(watch, &watcher->caveat);
	watch->check_at = perf_clock_now() + CHECK_INTERVAL;
}

/* With the lock held. TIME_NEVER if no snapshot waits. */
static uint64_t next_due(const struct watch *watch)
{
	return watch->delayed_count ? watch->delayed[0].time + watch->config.delay : TIME_NEVER;
}

/* With the lock held. */
static void submit_if_due(struct watch *watch, uint64_t now)
{
	while (watch->delayed_count && next_due(watch) <= now && !watch->stopping) {
		if (trigger_queue_submit(watch->queue, watch->delayed, 0, NULL) < 0)
			log_error("no memory to queue a snapshot for the trigger %s", watch->config.name);
		memmove(watch->delayed, watch->delayed + 1, --watch->delayed_count * sizeof(*watch->delayed));
	}
}

static void fire(struct watch *watch, struct trigger *hit, uint64_t now)
{
	const struct trigger_config *config = &watch->config;

	snprintf(hit->kind, sizeof(hit->kind), "%s", trigger_type_name(config->type));
	snprintf(hit->name, sizeof(hit->name), "%s", config->name);
	snprintf(hit->reason, sizeof(hit->reason), AUTOMATIC_PREFIX "%s", config->name);
	hit->share = (struct quota){config->max_files, config->max_use};
	hit->time = MIN(hit->time, now);
	watch->suppressed_in_a_row = 0;

	LOCKED(&watch->lock);

	watch->report.fired++;
	if (ARRAY_RESERVE(watch->delayed, watch->delayed_capacity, watch->delayed_count + 1) < 0)
		log_error("no memory to queue a snapshot for the trigger %s", config->name);
	else
		watch->delayed[watch->delayed_count++] = *hit;
	submit_if_due(watch, now);
}

static void suppress(struct watch *watch, const struct trigger *hit, const struct rate_verdict *verdict)
{
	if (verdict->worth_logging)
		log_info("%s: no snapshot by the trigger %s, because of %s", hit->detail, watch->config.name,
			 verdict->refusal);
	pthread_mutex_lock(&watch->lock);
	watch->report.suppressed++;
	pthread_mutex_unlock(&watch->lock);
	if (watch->watcher->ops->hold_back || ++watch->suppressed_in_a_row < SUPPRESSED_BEFORE_REST)
		return;
	watch->check_at = verdict->retry_at;
	set_state(watch, WATCH_RESTING);
	watcher_free(TAKE_PTR(watch->watcher));
}

static void judge(struct watch *watch, struct trigger *hit)
{
	uint64_t now = perf_clock_now();
	struct rate_verdict verdict = rate_limit_judge(&watch->limit, &hit->origin, now);

	hit->incident = verdict.incident;
	/* Before the snapshot, or a hot event would stop the trace again as soon as that has started it. */
	if (watch->watcher->ops->hold_back)
		watch->watcher->ops->hold_back(watch->watcher, &hit->origin, &verdict);
	watch->gates_closed_until =
		watch->watcher->ops->hold_back ? verdict.machine_retry_at : verdict.retry_at;
	move_gates(watch, now);
	if (watch->config.built_in && failure_join(hit, !verdict.refusal)) {
		if (!verdict.refusal || verdict.worth_logging)
			log_info("%s: no snapshot by the trigger %s, because another has one of the same "
				 "failure",
				 hit->detail, watch->config.name);
	} else if (verdict.refusal) {
		suppress(watch, hit, &verdict);
	} else {
		fire(watch, hit, now);
	}
}

static void take_hits(struct watch *watch)
{
	while (watch->watcher) {
		struct trigger hit = {0};
		struct error error;
		int r = watch->watcher->ops->next(watch->watcher, &hit, &error);

		if (r == 0)
			return;
		if (r < 0)
			fail(watch, &error);
		else
			judge(watch, &hit);
	}
}

static uint64_t next_duty(const struct watch *watch)
{
	uint64_t time = watch->check_at;

	if (watch->watcher && watch->watcher->look_at)
		time = MIN(time, watch->watcher->look_at);
	return watch->watcher && !watch->gates_open ? MIN(time, watch->gates_closed_until) : time;
}

static void wait_until(struct watch *watch, uint64_t deadline)
{
	struct pollfd fds[] = {{.fd = watch->wake_fd, .events = POLLIN}, {.fd = -1}};
	uint64_t left = saturating_sub(deadline, perf_clock_now());
	struct timespec timeout = {(time_t)(left / NSEC_PER_SEC), (long)(left % NSEC_PER_SEC)};
	eventfd_t count;

	if (watch->watcher)
		fds[1] = watch->watcher->poll;
	fds[1].revents = 0;
	ppoll(fds, ARRAY_SIZE(fds), deadline == TIME_NEVER ? NULL : &timeout, NULL);
	if (fds[0].revents)
		eventfd_read(watch->wake_fd, &count);
	if (watch->watcher)
		watch->watcher->poll = fds[1];
}

static void *run(void *argument)
{
	struct watch *watch = argument;

	pthread_mutex_lock(&watch->lock);
	while (!watch->stopping) {
		uint64_t delayed_until = next_due(watch);

		if (watch->cpus_changed && watch->report.state != WATCH_RESTING)
			watch->check_at = 0;

		bool reopen = watch->cpus_changed;

		watch->cpus_changed = false;
		pthread_mutex_unlock(&watch->lock);
		if (reopen)
			watcher_free(TAKE_PTR(watch->watcher));
		if (perf_clock_now() >= watch->check_at)
			check(watch);
		move_gates(watch, perf_clock_now());
		wait_until(watch, MIN(next_duty(watch), delayed_until));
		take_hits(watch);
		pthread_mutex_lock(&watch->lock);
		submit_if_due(watch, perf_clock_now());
	}
	pthread_mutex_unlock(&watch->lock);
	watcher_free(TAKE_PTR(watch->watcher));

	LOCKED(&watch->lock);

	watch->ended = true;
	pthread_cond_broadcast(&watch->changed);
	return NULL;
}

int watch_new(const struct trigger_config *config, struct trigger_queue *queue, const struct trace_stop *stop,
	      struct watch **watch)
{
	CLEANUP(freep) struct watch *made = calloc(1, sizeof(*made));
	int r = 0;

	if (!made)
		return -ENOMEM;
	made->config = *config;
	made->queue = queue;
	made->stop = stop;
	made->wake_fd = -1;
	made->limit.burst = config->limit_burst;
	made->limit.interval = config->limit_interval;
	made->limit.hold_off = MAX(HOLD_OFF, config->delay);
	init_urgent_mutex(&made->lock);
	pthread_cond_init(&made->changed, NULL);
	if (config->enabled) {
		made->report.state = WATCH_ARMING;
		made->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		r = made->wake_fd < 0 ? negative_errno()
				      : start_urgent_thread(&made->thread, "lookback-watch", run, made);
	}
	if (r < 0) {
		closep(&made->wake_fd);
		return r;
	}
	*watch = TAKE_PTR(made);
	return 0;
}

void watch_stop(struct watch *watch)
{
	LOCKED(&watch->lock);

	submit_if_due(watch, TIME_NEVER);
	watch->stopping = true;
	if (watch->config.enabled)
		eventfd_write(watch->wake_fd, 1);
}

static bool has_ended_by(struct watch *watch, uint64_t deadline)
{
	LOCKED(&watch->lock);

	while (!watch->ended && cond_wait_until(&watch->changed, &watch->lock, deadline))
		;
	return watch->ended;
}

bool watch_free(struct watch *watch, uint64_t deadline)
{
	if (watch->config.enabled) {
		if (!has_ended_by(watch, deadline))
			return false;
		pthread_join(watch->thread, NULL);
	}
	closep(&watch->wake_fd);
	free(watch->delayed);
	free(watch);
	return true;
}

void watch_await_arming(struct watch *watch, uint64_t deadline)
{
	LOCKED(&watch->lock);

	while (watch->report.state == WATCH_ARMING &&
	       cond_wait_until(&watch->changed, &watch->lock, deadline))
		;
}

void watch_follow_cpus(struct watch *watch)
{
	LOCKED(&watch->lock);

	if (!watch->config.enabled || !ops_of(&watch->config)->per_cpu)
		return;
	watch->cpus_changed = true;
	if (watch->report.state == WATCH_ARMED)
		watch->report.state = WATCH_ARMING;
	eventfd_write(watch->wake_fd, 1);
}

void watch_note_saved(struct watch *watch)
{
	LOCKED(&watch->lock);

	watch->report.saved++;
}

const struct trigger_config *watch_config(const struct watch *watch)
{
	return &watch->config;
}

struct watch_report watch_report(struct watch *watch)
{
	LOCKED(&watch->lock);

	return watch->report;
}
