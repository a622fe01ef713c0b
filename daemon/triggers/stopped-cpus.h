/* Sees to it that a CPU whose trace an event has stopped is traced again, even if no snapshot follows. */
#pragma once

#include "daemon/rings/trace-stop.h"
#include "daemon/triggers/queue.h"

struct stopped_cpus;

int stopped_cpus_new(struct trace_stop *stop, struct trigger_queue *queue, struct stopped_cpus **result);
void stopped_cpus_free(struct stopped_cpus *stopped);
