#include "daemon/reconfigure.h"

#include "common/base/text.h"
#include "daemon/sys/cgroup-path.h"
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
	struct cgroup_path_watch *cgroup;
	struct event *retry, *resume;

	uint64_t cgroup_seen_at;
	bool cgroup_unwatched;
	bool reopening_wanted;  /* its second half, for the trace and the rings' marks */
	struct error blindness; /* why there are no new events yet */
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

/* These cannot wait for a snapshot: the crash of a service brings both that and a new cgroup. */
static void reopen_records(struct reconfigurer *reconfigurer)
{
	struct error error = {""};

	if (capture_reopen_records(&reconfigurer->recorder->capture, &error) < 0 &&
	    !*reconfigurer->blindness.text)
		log_warning("nothing is recorded for now: %s", error.text);
	reconfigurer->blindness = error;
}

static void note_blindness(struct reconfigurer *reconfigurer, uint64_t since, enum hole_cause cause)
{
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

void reconfigurer_advance(struct reconfigurer *reconfigurer)
{
	const struct capture *capture = &reconfigurer->recorder->capture;

	if ((reconfigurer->adjustment_wanted || reconfigurer->reload_wanted ||
	     reconfigurer->reopening_wanted) &&
	    trigger_queue_hold(reconfigurer->queue)) {
		if (reconfigurer->adjustment_wanted)
			adjust(reconfigurer);
		if (reconfigurer->reopening_wanted && capture->freezer)
			reopen_trace(reconfigurer);
		if (reconfigurer->reload_wanted) {
			reconfigurer->reload_wanted = false;
			reconfigurer->handlers.reload(reconfigurer->handlers.context);
			follow_cgroup(reconfigurer);
		}
		if (capture->freezer)
			trigger_queue_release(reconfigurer->queue);
		else if (reconfigurer->failures >= TRIES_WITHOUT_RINGS)
			reconfigurer->handlers.lost(reconfigurer->handlers.context);
		else
			reconfigurer->adjustment_wanted = true;
	}
	if ((reconfigurer->adjustment_wanted || capture->awaited || reconfigurer->reopening_wanted ||
	     reconfigurer->cgroup_unwatched || capture->blind_records.from) &&
	    !evtimer_pending(reconfigurer->retry, NULL))
		evtimer_add(reconfigurer->retry, &(struct timeval){.tv_sec = 1});
}

static void on_cgroup_changed(void *context)
{
	follow_cgroup(context);
	reconfigurer_advance(context);
}

void reconfigurer_start(struct reconfigurer *reconfigurer)
{
	on_cgroup_changed(reconfigurer);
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

	if (change->suspended_at && !reconfigurer->recorder->command.pid) {
		note_blindness(reconfigurer, change->suspended_at, HOLE_SUSPEND);
		log_info("the machine has been suspended");
	}
	if (tracker_follow_cpus(reconfigurer->recorder->context.tracker, change, &error) < 0) {
		log_warning("cannot follow the CPUs for now: %s", error.text);
		return false;
	}
	/* A command's events cannot be opened again. */
	if (reconfigurer->recorder->command.pid)
		return true;
	/* After a suspend, the rings keep their past. */
	for (size_t i = 0; !change->suspended_at && i < ARRAY_SIZE(change->stale.words); i++)
		reconfigurer->stale.words[i] |= change->stale.words[i];
	if (!change->suspended_at ||
	    memcmp(&reconfigurer->recorder->online, &change->online, sizeof(change->online)) != 0)
		reconfigurer->adjustment_wanted = reconfigurer->cpus_changed = true;
	reconfigurer->recorder->online = change->online;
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
	*made = (struct reconfigurer){recorder,
				      queue,
				      *handlers,
				      .retry = evtimer_new(base, on_retry, made),
				      .resume = evtimer_new(base, on_resume, made),
				      .cgroup_seen_at = perf_clock_now()};
	if (!made->retry || !made->resume ||
	    cgroup_path_watch_new(base, on_cgroup_changed, made, &made->cgroup) < 0)
		return -ENOMEM;

	int r = hotplug_new(base, on_cpus_changed, made, &made->hotplug);

	if (r >= 0)
		*reconfigurer = TAKE_PTR(made);
	return r;
}

void reconfigurer_free(struct reconfigurer *reconfigurer)
{
	if (!reconfigurer)
		return;
	hotplug_free(reconfigurer->hotplug);
	cgroup_path_watch_free(reconfigurer->cgroup);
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

	if (*reconfigurer->blindness.text) {
		struct error warning = reconfigurer->blindness;

		error_wrap(&warning, -EIO, "nothing is recorded for now");
		json_array_append_new(json_object_get(status, "warnings"), text_json(warning.text));
	}
	json_object_set_new(status, "paused", json_boolean(paused));
	json_object_set_new(status, "resumes_in_ms",
			    paused && reconfigurer->resume_at
				    ? json_integer((json_int_t)(left / NSEC_PER_MSEC))
				    : json_null());
}
