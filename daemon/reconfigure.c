#include "daemon/reconfigure.h"

#include "daemon/sys/clock.h"
#include "daemon/sys/hotplug.h"
#include "daemon/sys/log.h"

/* One comes each second. */
enum { TRIES_WITHOUT_RINGS = 10, WAITERS_MAX = 16 };

struct upkeep {
	struct recorder *recorder;
	struct trigger_queue *queue;
	struct upkeep_handlers handlers;
	struct hotplug *hotplug;
	struct event *retry, *resume;

	bool reload_wanted, adjustment_wanted, cpus_changed, pause_wanted;
	struct cpu_mask stale;
	uint64_t resume_at; /* 0 if the pause has no end */
	struct api_request *waiters[WAITERS_MAX];
	size_t waiter_count;
	unsigned failures; /* in a row */
};

static void answer_waiters(struct upkeep *upkeep, int result, const struct error *error)
{
	while (upkeep->waiter_count) {
		struct api_request *request = upkeep->waiters[--upkeep->waiter_count];

		if (result < 0)
			api_fail(request, result, error->text);
		else
			api_answer_status(request);
	}
}

static void adjust(struct upkeep *upkeep)
{
	struct recorder *recorder = upkeep->recorder;
	bool was_paused = recorder->paused;
	struct error error;

	recorder->paused = upkeep->pause_wanted;

	int r = recorder_adjust(recorder, upkeep->cpus_changed ? &upkeep->stale : NULL, &error);

	if (r < 0) {
		recorder->paused = was_paused;
		/* Whoever asked is told that it failed, so it must not happen later. */
		if (upkeep->waiter_count)
			upkeep->pause_wanted = was_paused;
		if (!upkeep->failures++)
			log_warning("cannot change the rings for now: %s", error.text);
	} else {
		upkeep->adjustment_wanted = upkeep->cpus_changed = false;
		upkeep->stale = (struct cpu_mask){0};
		upkeep->failures = 0;
		recorder_announce(recorder);
	}
	answer_waiters(upkeep, r, &error);
}

void upkeep_advance(struct upkeep *upkeep)
{
	const struct capture *capture = &upkeep->recorder->capture;

	if ((upkeep->adjustment_wanted || upkeep->reload_wanted) && trigger_queue_hold(upkeep->queue)) {
		if (upkeep->adjustment_wanted)
			adjust(upkeep);
		if (upkeep->reload_wanted) {
			upkeep->reload_wanted = false;
			upkeep->handlers.reload(upkeep->handlers.context);
		}
		if (capture->freezer)
			trigger_queue_release(upkeep->queue);
		else if (upkeep->failures >= TRIES_WITHOUT_RINGS)
			upkeep->handlers.lost(upkeep->handlers.context);
		else
			upkeep->adjustment_wanted = true;
	}
	if ((upkeep->adjustment_wanted || capture->awaited) && !evtimer_pending(upkeep->retry, NULL))
		evtimer_add(upkeep->retry, &(struct timeval){.tv_sec = 1});
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct upkeep *upkeep = context;
	const struct ring_set *awaited = upkeep->recorder->capture.awaited;

	upkeep->adjustment_wanted |= awaited && !ring_set_is_taken(awaited);
	upkeep_advance(upkeep);
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct upkeep *upkeep = context;

	upkeep->resume_at = 0;
	upkeep->pause_wanted = false;
	upkeep->adjustment_wanted = true;
	upkeep_advance(upkeep);
}

/* The state rings cannot wait for a snapshot, since what they miss is lost. */
static bool on_cpus_changed(void *context, const struct cpu_change *change)
{
	struct upkeep *upkeep = context;
	struct error error;

	if (tracker_follow_cpus(upkeep->recorder->context.tracker, change, &error) < 0) {
		log_warning("cannot follow the CPUs for now: %s", error.text);
		return false;
	}
	upkeep->recorder->online = change->online;
	for (size_t i = 0; i < ARRAY_SIZE(change->stale.words); i++)
		upkeep->stale.words[i] |= change->stale.words[i];
	upkeep->adjustment_wanted = upkeep->cpus_changed = true;
	upkeep->handlers.cpus_changed(upkeep->handlers.context);
	upkeep_advance(upkeep);
	return true;
}

DEFINE_CLEANUP(struct upkeep *, upkeep_free)

int upkeep_new(struct event_base *base, struct recorder *recorder, struct trigger_queue *queue,
	       const struct upkeep_handlers *handlers, struct upkeep **upkeep)
{
	CLEANUP(upkeep_freep) struct upkeep *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	*made = (struct upkeep){recorder, queue, *handlers, .retry = evtimer_new(base, on_retry, made),
				.resume = evtimer_new(base, on_resume, made)};
	if (!made->retry || !made->resume)
		return -ENOMEM;

	/* A command's events cannot be opened again. */
	int r = recorder->command.pid ? 0 : hotplug_new(base, on_cpus_changed, made, &made->hotplug);

	if (r >= 0)
		*upkeep = TAKE_PTR(made);
	return r;
}

void upkeep_free(struct upkeep *upkeep)
{
	if (!upkeep)
		return;
	hotplug_free(upkeep->hotplug);
	if (upkeep->retry)
		event_free(upkeep->retry);
	if (upkeep->resume)
		event_free(upkeep->resume);
	free(upkeep);
}

void upkeep_reload(struct upkeep *upkeep)
{
	upkeep->reload_wanted = true;
	upkeep_advance(upkeep);
}

int upkeep_pause(struct upkeep *upkeep, bool paused, uint64_t duration, struct api_request *request,
		 struct error *error)
{
	if (*upkeep->recorder->command.line)
		return error_set(error, -EINVAL, "the rings cannot change while a command runs");
	if (upkeep->waiter_count == WAITERS_MAX)
		return error_set(error, -EBUSY, "%d such requests wait for a snapshot to end", WAITERS_MAX);
	upkeep->waiters[upkeep->waiter_count++] = request;
	upkeep->pause_wanted = paused;
	upkeep->adjustment_wanted = true;
	upkeep->resume_at = paused && duration ? perf_clock_now() + duration : 0;
	evtimer_del(upkeep->resume);
	if (upkeep->resume_at)
		event_add(upkeep->resume,
			  &(struct timeval){(time_t)(duration / NSEC_PER_SEC),
					    (suseconds_t)(duration % NSEC_PER_SEC / NSEC_PER_USEC)});
	upkeep_advance(upkeep);
	return 0;
}

void upkeep_describe(const struct upkeep *upkeep, json_t *status)
{
	bool paused = upkeep->recorder->paused;
	uint64_t left = saturating_sub(upkeep->resume_at, perf_clock_now());

	json_object_set_new(status, "paused", json_boolean(paused));
	json_object_set_new(status, "resumes_in_ms",
			    paused && upkeep->resume_at ? json_integer((json_int_t)(left / NSEC_PER_MSEC))
							: json_null());
}
