/*
 * The scan of /proc at the start, which on a large machine outlasts the opening of the rings. What it then
 * finds of a process was so ever since recording began, unless the sideband rings have told of a change.
 * Thread-safe.
 */
#pragma once

#include "daemon/code/tracker.h"

struct first_scan;

int first_scan_new(struct first_scan **result);
void first_scan_free(struct first_scan *scan);

/* As proc_for_each(), but the busiest first, and before them those that are demanded. Call it once. */
int first_scan_run(struct first_scan *scan, int (*visit)(void *context, int32_t pid), void *context);
/* Says that recording begins now. Does nothing once the scan has ended. */
void first_scan_fall_behind(struct first_scan *scan);
/* Whether it has, and is still under way. */
bool first_scan_is_behind(struct first_scan *scan);

/* For all that the sideband rings tell. */
void first_scan_notice(struct first_scan *scan, const struct buffer *records);
void first_scan_note_loss(struct first_scan *scan);
/*
 * Dates what is unchanged among a process's records back to when recording began. They are empty if it has
 * gone. The rings must have been drained since they were read.
 */
void first_scan_backdate(struct first_scan *scan, int32_t pid, struct buffer *records);

/* Has the processes that a snapshot needs scanned next, and waits for that: at most half of the time left. */
void first_scan_demand(struct first_scan *scan, const struct code_request *request);
/* Adds a hole and a warning, if some task may lack names in this window for having been scanned late. */
int first_scan_describe(struct first_scan *scan, struct time_span window, struct manifest *manifest);
