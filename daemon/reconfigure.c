#include "daemon/reconfigure.h"

#include <linux/membarrier.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "common/base/text.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/cgroup-path.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/hotplug.h"
#include "daemon/sys/log.h"

/* One comes each second. */
enum { TRIES_WITHOUT_RINGS = 10, WAITERS_MAX = 16 };

#define STATUS_PATIENCE (2 * NSEC_PER_SEC)

/* What the main loop has asked for, and the thread has not seen yet. */
struct wishes {
	bool reload, pause_changed, paused;
	size_t waiters; /* for the pause */
};

typedef void errand(struct reconfigurer *reconfigurer);

/* Wakes one of the two loops. */
struct alarm {
	int fd;
	struct event *event;
};

/*
 * Only the thread writes to the recorder, and only while `changing` is set. The main loop reads it only with
 * the lock held and that clear, or in an errand, for whose end the thread waits. The lock comes before those
 * that recorder_status() takes.
 */
struct reconfigurer {
	struct recorder *recorder;
	struct trigger_queue *queue;
	struct reconfigure_handlers handlers;
	struct alarm main_alarm, own_alarm;

	/* The main loop's. */
	pthread_t thread;
	bool started, in_errand;
	struct event *resume;
	uint64_t resume_at; /* 0 if the pause has no end */
	struct api_request *waiters[WAITERS_MAX];
	size_t waiter_count;

	/* The thread's. */
	struct event_base *base;
	struct hotplug *hotplug;
	struct cgroup_path_watch *cgroup;
	struct event *retry;
	uint64_t cgroup_seen_at;
	bool cgroup_unwatched;
	bool reopening_wanted;  /* its second half, for the trace and the rings' marks */
	struct error blindness; /* why there are no new events yet; guarded like the recorder */
	bool reload_wanted, adjustment_wanted, cpus_changed, pause_wanted;
	bool cpus_answered; /* since those were wanted */
	struct cpu_mask stale;
	size_t waiters_seen;
	int result; /* of the last adjustment */
	struct error error;
	unsigned failures; /* in a row */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct wishes wishes;
	uint64_t busy_since; /* 0 while the thread has nothing to do */
	bool changing, closing;
	json_t *status; /* the latest */
	errand *errand;
};

static json_t *describe(const struct reconfigurer *reconfigurer)
{
	json_t *status = recorder_status(reconfigurer->recorder);

	if (*reconfigurer->blindness.text) {
		struct error warning = reconfigurer->blindness;

		error_wrap(&warning, -EIO, "nothing is recorded for now");
		json_array_append_new(json_object_get(status, "warnings"), text_json(warning.text));
	}
	json_object_set_new(status, "paused", json_boolean(reconfigurer->recorder->paused));
	return status;
}

/* With the lock held. */
static void keep_status(struct reconfigurer *reconfigurer, json_t *status)
{
	json_decref(reconfigurer->status);
	reconfigurer->status = status;
}

static void begin_work(struct reconfigurer *reconfigurer, bool changes)
{
	LOCKED(&reconfigurer->lock);

	reconfigurer->busy_since = reconfigurer->busy_since ?: perf_clock_now();
	reconfigurer->changing |= changes;
}

static void end_change(struct reconfigurer *reconfigurer)
{
	if (!reconfigurer->changing)
		return;

	json_t *status = describe(reconfigurer);
	LOCKED(&reconfigurer->lock);

	keep_status(reconfigurer, status);
	reconfigurer->changing = false;
}

static void end_work(struct reconfigurer *reconfigurer)
{
	end_change(reconfigurer);

	LOCKED(&reconfigurer->lock);

	if (!reconfigurer->wishes.reload && !reconfigurer->wishes.pause_changed)
		reconfigurer->busy_since = 0;
	pthread_cond_broadcast(&reconfigurer->changed);
}

static void await_errand(struct reconfigurer *reconfigurer, errand *run)
{
	end_change(reconfigurer);

	LOCKED(&reconfigurer->lock);

	reconfigurer->errand = run;
	eventfd_write(reconfigurer->main_alarm.fd, 1);
	pthread_cond_broadcast(&reconfigurer->changed);
	while (reconfigurer->errand && !reconfigurer->closing)
		pthread_cond_wait(&reconfigurer->changed, &reconfigurer->lock);
}

/* The errands. */

static void answer_waiters(struct reconfigurer *reconfigurer)
{
	for (; reconfigurer->waiters_seen; reconfigurer->waiters_seen--) {
		struct api_request *request = reconfigurer->waiters[0];

		memmove(reconfigurer->waiters, reconfigurer->waiters + 1,
			--reconfigurer->waiter_count * sizeof(struct api_request *));
		if (reconfigurer->result < 0)
			api_fail(request, reconfigurer->result, reconfigurer->error.text);
		else
			api_answer_status(request);
	}
}

static void tell_of_reload(struct reconfigurer *reconfigurer)
{
	reconfigurer->handlers.reloaded(reconfigurer->handlers.context);
}

static void tell_of_cpus(struct reconfigurer *reconfigurer)
{
	reconfigurer->handlers.cpus_changed(reconfigurer->handlers.context);
}

static void tell_of_loss(struct reconfigurer *reconfigurer)
{
	reconfigurer->handlers.lost(reconfigurer->handlers.context);
}

/* The thread. */

static void adjust(struct reconfigurer *reconfigurer)
{
	struct recorder *recorder = reconfigurer->recorder;
	bool was_paused = recorder->paused;

	recorder->paused = reconfigurer->pause_wanted;

	enum hole_cause cause = reconfigurer->cpus_changed       ? HOLE_HOTPLUG
				: recorder->paused != was_paused ? HOLE_PAUSED
								 : HOLE_PMU_BUSY;

	reconfigurer->result =
		recorder_adjust(recorder, reconfigurer->cpus_changed ? &reconfigurer->stale : NULL, cause,
				&reconfigurer->error);
	if (reconfigurer->result < 0) {
		recorder->paused = was_paused;
		/* Whoever asked is told that it failed, so it must not happen later. */
		if (reconfigurer->waiters_seen)
			reconfigurer->pause_wanted = was_paused;
		if (!reconfigurer->failures++)
			log_warning("cannot change the rings for now: %s", reconfigurer->error.text);
	} else {
		reconfigurer->adjustment_wanted = reconfigurer->cpus_changed = false;
		reconfigurer->stale = (struct cpu_mask){0};
		reconfigurer->failures = 0;
		recorder_announce(recorder);
	}
}

/* These cannot wait for a snapshot: the crash of a service brings both that and a new cgroup. */
static void reopen_records(struct reconfigurer *reconfigurer)
{
	struct error error = {""};

	begin_work(reconfigurer, true);
	if (capture_reopen_records(&reconfigurer->recorder->capture, &error) < 0 &&
	    !*reconfigurer->blindness.text)
		log_warning("nothing is recorded for now: %s", error.text);
	reconfigurer->blindness = error;
}

static void note_blindness(struct reconfigurer *reconfigurer, uint64_t since, enum hole_cause cause)
{
	begin_work(reconfigurer, true);
	capture_note_blindness(&reconfigurer->recorder->capture, since, cause);
	reopen_records(reconfigurer);
	reconfigurer->reopening_wanted = true;
}

static void follow_cgroup(struct reconfigurer *reconfigurer)
{
	struct recorder *recorder = reconfigurer->recorder;
	uint64_t seen_at = reconfigurer->cgroup_seen_at, id = 0;
	struct cgroup_path path = {0};
	bool wanted = *recorder->config.cgroup && cgroup_path_find(recorder->config.cgroup, &path, NULL) >= 0;
	int r = cgroup_path_watch_set(reconfigurer->cgroup, wanted ? &path : NULL);

	if (r < 0 && !reconfigurer->cgroup_unwatched)
		log_warning("cannot watch the cgroup with inotify, and will look each second: %s",
			    strerror(-r));
	reconfigurer->cgroup_unwatched = r < 0;
	reconfigurer->cgroup_seen_at = perf_clock_now();

	CLEANUP(closep) int fd UNUSED = cgroup_path_open(path.text, &id);
	/* One may have come and gone since the last look. */
	uint64_t made_at = tracker_await_cgroup(recorder->context.tracker, path.text + path.root_length);

	if (!wanted || (id ? capture_has_cgroup(&recorder->capture, id) : !made_at))
		return;
	note_blindness(reconfigurer, made_at ?: seen_at, HOLE_CGROUP);
	log_info("the cgroup %s has been made anew", TEXT(path.text));
}

static void reopen_trace(struct reconfigurer *reconfigurer)
{
	struct error error;

	if (recorder_reopen_trace(reconfigurer->recorder, &error) < 0) {
		if (!reconfigurer->failures++)
			log_warning("cannot trace for now: %s", error.text);
		return;
	}
	reconfigurer->reopening_wanted = false;
	if (!reconfigurer->adjustment_wanted)
		reconfigurer->failures = 0;
}

/*
 * A call to a CPU that is stuck would spin on another, with the queue held and no snapshot to be had. This
 * sleeps for a grace period of RCU instead, which takes every CPU. With nohz_full it fails at once.
 */
static void await_cpus(struct reconfigurer *reconfigurer)
{
	end_change(reconfigurer);
	begin_work(reconfigurer, false);
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
	reconfigurer->cpus_answered = true;
}

/* With the queue held. It stays so while there are no rings. */
static void change_rings(struct reconfigurer *reconfigurer)
{
	const struct capture *capture = &reconfigurer->recorder->capture;
	bool reloads = reconfigurer->reload_wanted;

	begin_work(reconfigurer, true);
	reconfigurer->cpus_answered = reconfigurer->reload_wanted = false;
	if (reconfigurer->adjustment_wanted)
		adjust(reconfigurer);
	if (reconfigurer->reopening_wanted && capture->freezer)
		reopen_trace(reconfigurer);
	if (reloads) {
		reconfigurer->handlers.reload(reconfigurer->handlers.context);
		follow_cgroup(reconfigurer);
	}
	if (capture->freezer)
		trigger_queue_release(reconfigurer->queue);
	else
		reconfigurer->adjustment_wanted = true;

	if (reconfigurer->waiters_seen)
		await_errand(reconfigurer, answer_waiters);
	if (reloads)
		await_errand(reconfigurer, tell_of_reload);
	if (!capture->freezer && reconfigurer->failures >= TRIES_WITHOUT_RINGS)
		await_errand(reconfigurer, tell_of_loss);
}

/* Does what is due, unless a snapshot is under way. Each of the thread's callbacks ends with it. */
static void advance(struct reconfigurer *reconfigurer)
{
	const struct capture *capture = &reconfigurer->recorder->capture;
	bool asked = reconfigurer->adjustment_wanted || reconfigurer->reload_wanted;

	/* A reopening is in a hurry, and its first half has had an answer from each CPU. */
	if (asked && !reconfigurer->cpus_answered)
		await_cpus(reconfigurer);
	if ((asked || reconfigurer->reopening_wanted) && trigger_queue_hold(reconfigurer->queue))
		change_rings(reconfigurer);
	if ((reconfigurer->adjustment_wanted || capture->awaited || reconfigurer->reopening_wanted ||
	     reconfigurer->cgroup_unwatched || capture->blind_records.from) &&
	    !evtimer_pending(reconfigurer->retry, NULL))
		evtimer_add(reconfigurer->retry, &(struct timeval){.tv_sec = 1});
	end_work(reconfigurer);
}

static void on_cgroup_changed(void *context)
{
	follow_cgroup(context);
	advance(context);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct reconfigurer *reconfigurer = context;
	const struct ring_set *awaited = reconfigurer->recorder->capture.awaited;

	reconfigurer->adjustment_wanted |= awaited && !ring_set_is_taken(awaited);
	if (reconfigurer->recorder->capture.blind_records.from) {
		reopen_records(reconfigurer);
		reconfigurer->reopening_wanted |= !*reconfigurer->blindness.text;
	}
	if (reconfigurer->cgroup_unwatched)
		follow_cgroup(reconfigurer);
	advance(reconfigurer);
}

/* The sideband rings cannot wait for a snapshot, since what they miss is lost. */
static bool follow_cpus(struct reconfigurer *reconfigurer, const struct cpu_change *change)
{
	struct error error;

	begin_work(reconfigurer, true);
	if (change->suspended_at && !*reconfigurer->recorder->command.line) {
		note_blindness(reconfigurer, change->suspended_at, HOLE_SUSPEND);
		log_info("the machine has been suspended");
	}
	if (tracker_follow_cpus(reconfigurer->recorder->context.tracker, change, &error) < 0) {
		log_warning("cannot follow the CPUs for now: %s", error.text);
		return false;
	}
	/* A command's events cannot be opened again. */
	if (*reconfigurer->recorder->command.line)
		return true;
	/* After a suspend, the rings keep their past. */
	for (size_t i = 0; !change->suspended_at && i < ARRAY_SIZE(change->stale.words); i++)
		reconfigurer->stale.words[i] |= change->stale.words[i];
	if (!change->suspended_at ||
	    memcmp(&reconfigurer->recorder->online, &change->online, sizeof(change->online)) != 0)
		reconfigurer->adjustment_wanted = reconfigurer->cpus_changed = true;
	reconfigurer->recorder->online = change->online;
	await_errand(reconfigurer, tell_of_cpus);
	return true;
}

static bool on_cpus_changed(void *context, const struct cpu_change *change)
{
	bool followed = follow_cpus(context, change);

	advance(context);
	return followed;
}

/* Returns false if the thread is to end. */
static bool take_wishes(struct reconfigurer *reconfigurer)
{
	struct wishes *wishes = &reconfigurer->wishes;
	LOCKED(&reconfigurer->lock);

	reconfigurer->reload_wanted |= wishes->reload;
	reconfigurer->adjustment_wanted |= wishes->pause_changed;
	if (wishes->pause_changed)
		reconfigurer->pause_wanted = wishes->paused;
	reconfigurer->waiters_seen += wishes->waiters;
	*wishes = (struct wishes){0};
	return !reconfigurer->closing;
}

static void on_own_alarm(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct reconfigurer *reconfigurer = context;

	eventfd_read(fd, &(eventfd_t){0});
	if (take_wishes(reconfigurer))
		advance(reconfigurer);
	else
		event_base_loopbreak(reconfigurer->base);
}

static void *run(void *argument)
{
	struct reconfigurer *reconfigurer = argument;

	event_base_dispatch(reconfigurer->base);
	return NULL;
}

/* The main loop. */

/* With the lock held, which it gives up meanwhile. */
static void run_errand(struct reconfigurer *reconfigurer)
{
	errand *run_it = reconfigurer->errand;

	reconfigurer->in_errand = true;
	pthread_mutex_unlock(&reconfigurer->lock);
	run_it(reconfigurer);
	pthread_mutex_lock(&reconfigurer->lock);
	reconfigurer->in_errand = false;
	reconfigurer->errand = NULL;
	pthread_cond_broadcast(&reconfigurer->changed);
}

static void on_main_alarm(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct reconfigurer *reconfigurer = context;
	LOCKED(&reconfigurer->lock);

	eventfd_read(fd, &(eventfd_t){0});
	if (reconfigurer->errand)
		run_errand(reconfigurer);
}

static void make_wish(struct reconfigurer *reconfigurer, struct wishes wish)
{
	struct wishes *wishes = &reconfigurer->wishes;
	LOCKED(&reconfigurer->lock);

	wishes->reload |= wish.reload;
	wishes->pause_changed |= wish.pause_changed;
	wishes->paused = wish.pause_changed ? wish.paused : wishes->paused;
	wishes->waiters += wish.waiters;
	reconfigurer->busy_since = reconfigurer->busy_since ?: perf_clock_now();
	reconfigurer_advance(reconfigurer);
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct reconfigurer *reconfigurer = context;

	reconfigurer->resume_at = 0;
	make_wish(reconfigurer, (struct wishes){.pause_changed = true});
}

static int alarm_init(struct alarm *alarm, struct event_base *base, event_callback_fn callback, void *context)
{
	alarm->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (alarm->fd < 0)
		return negative_errno();
	alarm->event = event_new(base, alarm->fd, EV_READ | EV_PERSIST, callback, context);
	return alarm->event && event_add(alarm->event, NULL) == 0 ? 0 : -ENOMEM;
}

static void alarm_done(struct alarm *alarm)
{
	if (alarm->event)
		event_free(alarm->event);
	closep(&alarm->fd);
}

DEFINE_CLEANUP(struct reconfigurer *, reconfigurer_free)

int reconfigurer_new(struct event_base *base, struct recorder *recorder, struct trigger_queue *queue,
		     const struct reconfigure_handlers *handlers, struct reconfigurer **reconfigurer)
{
	CLEANUP(reconfigurer_freep) struct reconfigurer *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct reconfigurer){recorder,
				      queue,
				      *handlers,
				      .main_alarm.fd = -1,
				      .own_alarm.fd = -1,
				      .cgroup_seen_at = perf_clock_now(),
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .changed = PTHREAD_COND_INITIALIZER};

	int r = alarm_init(&made->main_alarm, base, on_main_alarm, made);

	if (r < 0)
		return r;
	made->base = event_base_new();
	if (!made->base)
		return negative_errno();
	made->resume = evtimer_new(base, on_resume, made);
	made->retry = evtimer_new(made->base, on_retry, made);
	if (!made->retry || !made->resume ||
	    cgroup_path_watch_new(made->base, on_cgroup_changed, made, &made->cgroup) < 0)
		return -ENOMEM;
	r = alarm_init(&made->own_alarm, made->base, on_own_alarm, made);
	if (r >= 0)
		r = hotplug_new(made->base, on_cpus_changed, made, &made->hotplug);
	if (r >= 0)
		*reconfigurer = TAKE_PTR(made);
	return r;
}

int reconfigurer_start(struct reconfigurer *reconfigurer)
{
	begin_work(reconfigurer, true);
	follow_cgroup(reconfigurer);
	end_work(reconfigurer);
	reconfigurer_advance(reconfigurer);

	int r = -pthread_create(&reconfigurer->thread, NULL, run, reconfigurer);

	reconfigurer->started = r == 0;
	if (r == 0)
		pthread_setname_np(reconfigurer->thread, "lookback-rings");
	return r;
}

void reconfigurer_free(struct reconfigurer *reconfigurer)
{
	if (!reconfigurer)
		return;
	if (reconfigurer->started) {
		pthread_mutex_lock(&reconfigurer->lock);
		reconfigurer->closing = true;
		pthread_cond_broadcast(&reconfigurer->changed);
		pthread_mutex_unlock(&reconfigurer->lock);
		reconfigurer_advance(reconfigurer);
		pthread_join(reconfigurer->thread, NULL);
	}
	hotplug_free(reconfigurer->hotplug);
	cgroup_path_watch_free(reconfigurer->cgroup);
	alarm_done(&reconfigurer->main_alarm);
	alarm_done(&reconfigurer->own_alarm);
	if (reconfigurer->retry)
		event_free(reconfigurer->retry);
	if (reconfigurer->resume)
		event_free(reconfigurer->resume);
	if (reconfigurer->base)
		event_base_free(reconfigurer->base);
	json_decref(reconfigurer->status);
	free(reconfigurer);
}

void reconfigurer_advance(struct reconfigurer *reconfigurer)
{
	eventfd_write(reconfigurer->own_alarm.fd, 1);
}

void reconfigurer_reload(struct reconfigurer *reconfigurer)
{
	make_wish(reconfigurer, (struct wishes){.reload = true});
}

int reconfigurer_pause(struct reconfigurer *reconfigurer, bool paused, uint64_t duration,
		       struct api_request *request, struct error *error)
{
	if (*reconfigurer->recorder->command.line)
		return error_set(error, -EINVAL, "the rings cannot change while a command runs");
	if (reconfigurer->waiter_count == WAITERS_MAX)
		return error_set(error, -EBUSY, "%d such requests wait for a snapshot or a CPU", WAITERS_MAX);
	reconfigurer->waiters[reconfigurer->waiter_count++] = request;
	reconfigurer->resume_at = paused && duration ? perf_clock_now() + duration : 0;
	evtimer_del(reconfigurer->resume);
	if (reconfigurer->resume_at)
		event_add(reconfigurer->resume,
			  &(struct timeval){(time_t)(duration / NSEC_PER_SEC),
					    (suseconds_t)(duration % NSEC_PER_SEC / NSEC_PER_USEC)});
	make_wish(reconfigurer, (struct wishes){.pause_changed = true, .paused = paused, .waiters = 1});
	return 0;
}

/* So that a `status` right after a reload shows it. With the lock held; returns false if it takes too long.
 */
static bool await_rest(struct reconfigurer *reconfigurer)
{
	while (reconfigurer->busy_since && !reconfigurer->in_errand) {
		uint64_t deadline = reconfigurer->busy_since + STATUS_PATIENCE;

		if (perf_clock_now() >= deadline)
			return false;
		if (reconfigurer->errand)
			run_errand(reconfigurer);
		else
			cond_wait_until(&reconfigurer->changed, &reconfigurer->lock, deadline);
	}
	return true;
}

json_t *reconfigurer_status(struct reconfigurer *reconfigurer)
{
	LOCKED(&reconfigurer->lock);
	bool rests = await_rest(reconfigurer);

	if (!reconfigurer->changing)
		keep_status(reconfigurer, describe(reconfigurer));

	json_t *status = json_deep_copy(reconfigurer->status);
	uint64_t now = perf_clock_now(), left = saturating_sub(reconfigurer->resume_at, now);

	if (reconfigurer->changing) {
		json_object_del(status, "code");
		json_object_set_new(json_object_get(status, "cgroup"), "state", json_string("pending"));
	}
	if (!rests)
		json_array_append_new(
			json_object_get(status, "warnings"),
			json_sprintf("a change of the rings has taken %s, so a CPU may be stuck%s",
				     TEXT_DURATION((int64_t)(now - reconfigurer->busy_since)),
				     reconfigurer->changing ? "; they are shown as they were before it"
							    : ""));
	json_object_set_new(status, "resumes_in_ms",
			    json_is_true(json_object_get(status, "paused")) && reconfigurer->resume_at
				    ? json_integer((json_int_t)(left / NSEC_PER_MSEC))
				    : json_null());
	return status;
}
