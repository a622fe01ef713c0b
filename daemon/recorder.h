/* What records and what keeps the result, set up from the configuration. reconfigure.c says who may touch it.
 */
#pragma once

#include "daemon/command.h"
#include "daemon/crash-marks.h"

struct recorder {
	struct config config;
	struct command command;
	struct cpu_mask online; /* the CPUs that have sideband rings */
	bool paused;            /* the trace's PMU is left to others */
	struct tracker_settings tracker_settings;
	char cache[PATH_MAX];
	struct capture_request request;
	struct capture capture;
	struct snapshot_context context;
	struct crash_marks marks;
	struct trace_stop *stop; /* NULL if no event can stop the trace */
	struct error no_stop;    /* why */

	struct error reload_error;

	/* The main loop's alone. */
	uint64_t taken, failed;
	struct error last_error;
};

/* config and command are set. Returns once it records. */
int recorder_start(struct recorder *recorder, struct error *error);
/*
 * With no snapshot under way. After a failure the old settings hold, unless capture.freezer is NULL: then
 * they could not be restored either.
 */
int recorder_reload(struct recorder *recorder, const struct config *config, struct error *error);
/* Likewise, after `paused` or `online` has changed, or a PMU has become free. stale may be NULL. The cause is
 * that of whatever history this costs. */
int recorder_adjust(struct recorder *recorder, const struct cpu_mask *stale, enum hole_cause cause,
		    struct error *error);
/* Likewise, after capture_note_blindness(). */
int recorder_reopen_trace(struct recorder *recorder, struct error *error);
void recorder_done(struct recorder *recorder);

/* Logs what is recorded, why, and what falls short of the configuration. */
void recorder_announce(const struct recorder *recorder);
json_t *recorder_status(const struct recorder *recorder);
void recorder_describe_snapshots(const struct recorder *recorder, json_t *status);
