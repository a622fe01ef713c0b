/* One automatic trigger: the thread that runs its watcher, its rate limit and its delay. */
#pragma once

#include "daemon/config/triggers.h"
#include "daemon/rings/trace-stop.h"
#include "daemon/triggers/queue.h"

enum watch_state { WATCH_OFF, WATCH_ARMING, WATCH_ARMED, WATCH_RESTING, WATCH_FAILED };

struct watch_report {
	enum watch_state state;
	struct error why; /* it failed, or misses some events; else empty */
	uint64_t fired, suppressed, saved;
	bool has_gate[STOP_KINDS];
};

struct watch;

int watch_new(const struct trigger_config *config, struct trigger_queue *queue, const struct trace_stop *stop,
	      struct watch **watch);
/* Queues a snapshot that waits for its delay, and never touches the queue again. */
void watch_stop(struct watch *watch);
/* After watch_stop(). Returns false, with nothing freed, if its thread is still busy at the deadline. */
bool watch_free(struct watch *watch, uint64_t deadline);

void watch_await_arming(struct watch *watch, uint64_t deadline);
void watch_follow_cpus(struct watch *watch);
void watch_note_saved(struct watch *watch);
const struct trigger_config *watch_config(const struct watch *watch);
struct watch_report watch_report(struct watch *watch);
