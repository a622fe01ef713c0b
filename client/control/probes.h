/* What this machine lets this user record, found by trying it. */
#pragma once

#include "common/base/util.h"

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* Lookback records, but less than it could */
	VERDICT_FAILED,  /* it cannot record the machine */
};

struct finding {
	enum verdict verdict;
	char detail[640];
	const char *remedy; /* NULL if there is nothing to do */
};

/* What earlier probes learnt, for later ones. */
struct machine {
	const char *socket;
	bool can_sample, can_trace, daemon_records, daemon_traces, daemon_has_coresight, has_coresight;
	bool daemon_in_namespace;
	bool daemon_stops_at_event;
	char late_stops[256];  /* why the daemon's trace runs on after some events */
	char crash_loses[256]; /* the first that the daemon names */
};

struct probe {
	const char *name;
	void (*run)(struct machine *machine, struct finding *finding);
};

/* To be run in order. The last has no name. */
extern const struct probe probes[];

/* For the probes. */
void conclude(struct finding *finding, enum verdict verdict, const char *remedy, const char *format, ...)
	PRINTF_LIKE(4, 5);
void probe_perf_events(struct machine *machine, struct finding *finding);
void probe_crash(struct machine *machine, struct finding *finding);
