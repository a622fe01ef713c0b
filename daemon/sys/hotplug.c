#include "daemon/sys/hotplug.h"

#include "daemon/sys/clock.h"
#include "daemon/sys/suspend.h"
#include "daemon/sys/uevents.h"

#define CPU_DEVICE "@/devices/system/cpu/cpu"

enum { UEVENTS_AT_A_TIME = 1024, LOOK_USEC = 500000 };

struct hotplug {
	hotplug_handler *handler;
	void *context;
	int fd;
	struct suspend_watch suspend;
	struct event *uevents, *timer, *waking;
	size_t possible;
	struct cpu_change change; /* since is the last look that left nothing to do */
	bool changed;
};

static void take_uevents(struct hotplug *hotplug)
{
	char message[PATH_MAX];
	int r = hotplug->fd >= 0;

	for (int i = 0; r && i < UEVENTS_AT_A_TIME; i++) {
		const char *number;
		uint64_t cpu;

		r = uevents_next(hotplug->fd, message);
		if (r < 0) {
			/* Any CPU may have gone and come unseen. */
			memset(&hotplug->change.stale, UINT8_MAX, sizeof(hotplug->change.stale));
			hotplug->changed = true;
		} else if (r && (number = startswith(message, "offline" CPU_DEVICE)) &&
			   parse_u64(number, &cpu) == 0 && cpu < CPUS_MAX) {
			cpu_mask_add(&hotplug->change.stale, (int)cpu);
			hotplug->changed = true;
		}
	}
}

/*
 * A uevent has no time, and a container gets none. So while some CPU could come, the timer keeps the last
 * look recent.
 */
static void look_again(struct hotplug *hotplug)
{
	if (hotplug->changed || hotplug->fd < 0 || cpu_mask_size(&hotplug->change.online) < hotplug->possible)
		evtimer_add(hotplug->timer, &(struct timeval){.tv_usec = LOOK_USEC});
}

static void look_for_suspend(struct hotplug *hotplug)
{
	struct cpu_change *change = &hotplug->change;
	uint64_t since;

	if (change->suspended_at || !suspend_watch_found(&hotplug->suspend, &change->stale, &since))
		return;
	change->suspended_at = since;
	change->since = hotplug->changed ? MIN(change->since, since) : since;
	memset(&change->stale, UINT8_MAX, sizeof(change->stale));
	hotplug->changed = true;
}

static void look(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct hotplug *hotplug = context;
	struct cpu_change *change = &hotplug->change;
	struct cpu_mask before = change->online;
	uint64_t now = perf_clock_now();

	suspend_watch_look(&hotplug->suspend);
	take_uevents(hotplug);
	machine_cpus("online", &change->online);
	hotplug->changed |= memcmp(&before, &change->online, sizeof(before)) != 0;
	for (size_t i = 0; i < ARRAY_SIZE(before.words); i++)
		change->stale.words[i] |= before.words[i] & ~change->online.words[i];
	look_for_suspend(hotplug);
	if (hotplug->changed)
		suspend_watch_arm(&hotplug->suspend, &change->online);
	if (!hotplug->changed || hotplug->handler(hotplug->context, change)) {
		*change = (struct cpu_change){.online = change->online, .since = now};
		hotplug->changed = false;
	}
	look_again(hotplug);
}

DEFINE_CLEANUP(struct hotplug *, hotplug_free)

int hotplug_new(struct event_base *base, hotplug_handler *handler, void *context, struct hotplug **hotplug)
{
	CLEANUP(hotplug_freep) struct hotplug *made = calloc(1, sizeof(*made));
	struct cpu_mask possible = {0};

	if (!made)
		return -ENOMEM;
	*made = (struct hotplug){handler, context, uevents_open(), .change.since = perf_clock_now()};
	machine_cpus("online", &made->change.online);

	int r = suspend_watch_init(&made->suspend);

	if (r < 0)
		return r;
	suspend_watch_arm(&made->suspend, &made->change.online);
	machine_cpus("possible", &possible);
	made->possible = cpu_mask_size(&possible);
	made->timer = evtimer_new(base, look, made);
	if (made->fd >= 0)
		made->uevents = event_new(base, made->fd, EV_READ | EV_PERSIST, look, made);
	if (!made->timer || (made->fd >= 0 && (!made->uevents || event_add(made->uevents, NULL) < 0)))
		return -ENOMEM;
	made->waking = event_new(base, made->suspend.fd, EV_READ | EV_PERSIST, look, made);
	if (!made->waking || event_add(made->waking, NULL) < 0)
		return -ENOMEM;
	look_again(made);
	*hotplug = TAKE_PTR(made);
	return 0;
}

void hotplug_free(struct hotplug *hotplug)
{
	if (!hotplug)
		return;
	if (hotplug->uevents)
		event_free(hotplug->uevents);
	if (hotplug->timer)
		event_free(hotplug->timer);
	if (hotplug->waking)
		event_free(hotplug->waking);
	suspend_watch_done(&hotplug->suspend);
	closep(&hotplug->fd);
	free(hotplug);
}
