#include "daemon/reconfigure.h"

#include "daemon/sys/clock.h"
#include "daemon/sys/hotplug.h"
#include "daemon/sys/log.h"

/* One comes each second. */
enum { TRIES_WITHOUT_RINGS = 10, WAITERS_MAX = 16 };

struct reconfigurer {
	struct recorder *recorder;
	struct trigger_queue *queue;
	struct reconfigure_handlers handlers;
	struct hotplug *hotplug;
	struct event *retry, *resume;

	bool reload_wanted, adjustment_wanted, cpus_changed, pause_wanted;
	struct cpu_mask stale;
	uint64_t resume_at; /* 0 if the pause has no end */
	struct api_request *waiters[WAITERS_MAX];
	size_t waiter_count;
	unsigned failures; /* in a row */
};

static void answer_waiters(struct reconfigurer *reconfigurer, int result, const struct error *error)
{
	while (reconfigurer->waiter_count) {
		struct api_request *request = reconfigurer->waiters[--reconfigurer->waiter_count];

		if (result < 0)
			api_fail(request, result, error->text);
		else
			api_answer_status(request);
	}
}

static void adjust(struct reconfigurer *reconfigurer)
{
	struct recorder *recorder = reconfigurer->recorder;
	bool was_paused = recorder->paused;
	struct error error;

	recorder->paused = reconfigurer->pause_wanted;

	enum hole_cause cause = reconfigurer->cpus_changed       ? HOLE_HOTPLUG
				: recorder->paused != was_paused ? HOLE_PAUSED
								 : HOLE_PMU_BUSY;
	int r = recorder_adjust(recorder, reconfigurer->cpus_changed ? &reconfigurer->stale : NULL, cause,
				&error);

	if (r < 0) {
		recorder->paused = was_paused;
		/* Whoever asked is told that it failed, so it must not happen later. */
		if (reconfigurer->waiter_count)
			reconfigurer->pause_wanted = was_paused;
		if (!reconfigurer->failures++)
			log_warning("cannot change the rings for now: %s", error.text);
	} else {
		reconfigurer->adjustment_wanted = reconfigurer->cpus_changed = false;
		reconfigurer->stale = (struct cpu_mask){0};
		reconfigurer->failures = 0;
		recorder_announce(recorder);
	}
	answer_waiters(reconfigurer, r, &error);
}

void reconfigurer_advance(struct reconfigurer *reconfigurer)
{
	const struct capture *capture = &reconfigurer->recorder->capture;

	if ((reconfigurer->adjustment_wanted || reconfigurer->reload_wanted) &&
	    trigger_queue_hold(reconfigurer->queue)) {
		if (reconfigurer->adjustment_wanted)
			adjust(reconfigurer);
		if (reconfigurer->reload_wanted) {
			reconfigurer->reload_wanted = false;
			reconfigurer->handlers.reload(reconfigurer->handlers.context);
		}
		if (capture->freezer)
			trigger_queue_release(reconfigurer->queue);
		else if (reconfigurer->failures >= TRIES_WITHOUT_RINGS)
			reconfigurer->handlers.lost(reconfigurer->handlers.context);
		else
			reconfigurer->adjustment_wanted = true;
	}
	if ((reconfigurer->adjustment_wanted || capture->awaited) &&
	    !evtimer_pending(reconfigurer->retry, NULL))
		evtimer_add(reconfigurer->retry, &(struct timeval){.tv_sec = 1});
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct reconfigurer *reconfigurer = context;
	const struct ring_set *awaited = reconfigurer->recorder->capture.awaited;

	reconfigurer->adjustment_wanted |= awaited && !ring_set_is_taken(awaited);
	reconfigurer_advance(reconfigurer);
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct reconfigurer *reconfigurer = context;

	reconfigurer->resume_at = 0;
	reconfigurer->pause_wanted = false;
	reconfigurer->adjustment_wanted = true;
	reconfigurer_advance(reconfigurer);
}

/* The sideband rings cannot wait for a snapshot, since what they miss is lost. */
static bool on_cpus_changed(void *context, const struct cpu_change *change)
{
	struct reconfigurer *reconfigurer = context;
	struct error error;

	if (tracker_follow_cpus(reconfigurer->recorder->context.tracker, change, &error) < 0) {
		log_warning("cannot follow the CPUs for now: %s", error.text);
		return false;
	}
	reconfigurer->recorder->online = change->online;
	for (size_t i = 0; i < ARRAY_SIZE(change->stale.words); i++)
		reconfigurer->stale.words[i] |= change->stale.words[i];
	reconfigurer->adjustment_wanted = reconfigurer->cpus_changed = true;
	reconfigurer->handlers.cpus_changed(reconfigurer->handlers.context);
	reconfigurer_advance(reconfigurer);
	return true;
}

DEFINE_CLEANUP(struct reconfigurer *, reconfigurer_free)

int reconfigurer_new(struct event_base *base, struct recorder *recorder, struct trigger_queue *queue,
		     const struct reconfigure_handlers *handlers, struct reconfigurer **reconfigurer)
{
	CLEANUP(reconfigurer_freep) struct reconfigurer *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct reconfigurer){recorder, queue, *handlers, .retry = evtimer_new(base, on_retry, made),
				      .resume = evtimer_new(base, on_resume, made)};
	if (!made->retry || !made->resume)
		return -ENOMEM;

	/* A command's events cannot be opened again. */
	int r = recorder->command.pid ? 0 : hotplug_new(base, on_cpus_changed, made, &made->hotplug);

	if (r >= 0)
		*reconfigurer = TAKE_PTR(made);
	return r;
}

void reconfigurer_free(struct reconfigurer *reconfigurer)
{
	if (!reconfigurer)
		return;
	hotplug_free(reconfigurer->hotplug);
	if (reconfigurer->retry)
		event_free(reconfigurer->retry);
	if (reconfigurer->resume)
		event_free(reconfigurer->resume);
	free(reconfigurer);
}

void reconfigurer_reload(struct reconfigurer *reconfigurer)
{
	reconfigurer->reload_wanted = true;
	reconfigurer_advance(reconfigurer);
}

int reconfigurer_pause(struct reconfigurer *reconfigurer, bool paused, uint64_t duration,
		       struct api_request *request, struct error *error)
{
	if (*reconfigurer->recorder->command.line)
		return error_set(error, -EINVAL, "the rings cannot change while a command runs");
	if (reconfigurer->waiter_count == WAITERS_MAX)
		return error_set(error, -EBUSY, "%d such requests wait for a snapshot to end", WAITERS_MAX);
	reconfigurer->waiters[reconfigurer->waiter_count++] = request;
	reconfigurer->pause_wanted = paused;
	reconfigurer->adjustment_wanted = true;
	reconfigurer->resume_at = paused && duration ? perf_clock_now() + duration : 0;
	evtimer_del(reconfigurer->resume);
	if (reconfigurer->resume_at)
		event_add(reconfigurer->resume,
			  &(struct timeval){(time_t)(duration / NSEC_PER_SEC),
					    (suseconds_t)(duration % NSEC_PER_SEC / NSEC_PER_USEC)});
	reconfigurer_advance(reconfigurer);
	return 0;
}

void reconfigurer_describe(const struct reconfigurer *reconfigurer, json_t *status)
{
	bool paused = reconfigurer->recorder->paused;
	uint64_t left = saturating_sub(reconfigurer->resume_at, perf_clock_now());

	json_object_set_new(status, "paused", json_boolean(paused));
	json_object_set_new(status, "resumes_in_ms",
			    paused && reconfigurer->resume_at
				    ? json_integer((json_int_t)(left / NSEC_PER_MSEC))
				    : json_null());
}
