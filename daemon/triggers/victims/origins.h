/* Whose allowance an incident draws on. See rate-limit.h. */
#pragma once

#include "daemon/snapshot/trigger.h"

/* Each service has its own. The instances of a template count as one user's programs, and so do
 * systemd-run's. */
struct event_origin origin_of_service(const char *unit);
/* That of its service, else of its cgroup, else of its program. */
struct event_origin origin_of_victim(const struct victim *victim, uint32_t user);
