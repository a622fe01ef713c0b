/*
 * A process's death and its service's failure are seen by two triggers, in either order, and are one
 * incident. The first hit gets the snapshot, and the second adds what it knows. Thread-safe.
 */
#pragma once

#include "daemon/snapshot/trigger.h"

/*
 * Returns true if an earlier hit's snapshot is of the same failure. Otherwise, if this one will have a
 * snapshot, it is remembered, and gets its `failure`.
 */
bool failure_join(struct trigger *hit, bool will_fire);
/* Where a process was when it took the signal that its service's failure brought it. */
void failure_add_cause(const struct trigger_cause *cause);
/* Adds what has been learnt since. It waits a little for what is about to come. */
void failure_complete(struct trigger *trigger);
