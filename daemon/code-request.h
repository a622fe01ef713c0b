/* Works out, from the copied rings, which code a snapshot needs. */
#pragma once

#include "daemon/capture.h"
#include "daemon/code/tracker.h"

/* Fills in window.from and the uses. The copies are settled, and the manifest describes them. */
int code_request_build(const struct capture *capture, const struct manifest *manifest,
		       struct code_request *request);
void code_request_done(struct code_request *request);
