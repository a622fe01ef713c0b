/* Notices CPUs that go and come, in a suspend too. All of it runs on one event loop. */
#pragma once

#include <event2/event.h>

#include "daemon/sys/machine.h"

/* If it returns false, it is called again in a while, with that change and any newer ones. */
typedef bool hotplug_handler(void *context, const struct cpu_change *change);

struct hotplug;

/* The handler is told of what differs from now. */
int hotplug_new(struct event_base *base, hotplug_handler *handler, void *context, struct hotplug **hotplug);
void hotplug_free(struct hotplug *hotplug);
