#include "daemon/triggers/victims/origins.h"

#include <inttypes.h>
#include <xxhash.h>

static struct event_origin origin_of_name(const char *name, uint32_t user)
{
	struct event_origin origin = {.user = user};

	snprintf(origin.program, sizeof(origin.program), "%015" PRIx64, XXH3_64bits(name, strlen(name)) >> 4);
	return origin;
}

struct event_origin origin_of_service(const char *unit)
{
	size_t family = startswith(unit, "run-") ? strlen("run-") : strcspn(unit, "@");

	/* Above the ids of users. */
	return origin_of_name(unit, (uint32_t)XXH3_64bits(unit, family) | 1U << 31);
}

struct event_origin origin_of_victim(const struct victim *victim, uint32_t user)
{
	char unit[OWNER_NAME_MAX];

	if (victim_service(victim, unit))
		return origin_of_service(unit);
	return origin_of_name(strlen(victim->task.cgroup) > 1 ? victim->task.cgroup : victim->task.comm,
			      user);
}
