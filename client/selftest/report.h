/* The selftest's verdict and figures. They hold nothing of the user's, since they go into the file to send.
 */
#pragma once

#include <jansson.h>

#include "client/selftest/findings.h"

struct report {
	json_t *status; /* of the recorder whose trace was tested, or else whose samples were */
	bool has_trace, by_daemon;
	struct workload_order order;
	struct sample_findings samples;
	struct trace_findings trace;
	bool samples_unreadable, trace_unreadable; /* that snapshot is damaged, or could not be decoded */
	int64_t freeze_delay;                      /* negative if not known */
	struct load recorded, unrecorded[2];       /* the latter before and after; 0 if not measured */
};

bool report_blames_trace(const struct report *report);
/* As --json prints it, but for `file`. NULL if memory is out. */
json_t *report_json(const struct report *report);
bool report_has_passed(const json_t *json);
void report_print(const json_t *json);
