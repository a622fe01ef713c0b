/* A snapshot's warnings of code that it lacks: one for each of the first few names, and one for the rest. */
#pragma once

#include "common/format/journal/journal.h"
#include "common/format/manifest.h"

/* Starts as zeros, and borrows the names. */
struct missing_code {
	const char *named[8];
	size_t count, others;
};

void missing_code_warn(struct missing_code *missing, struct manifest *manifest, const char *name,
		       enum code_status why);
void missing_code_finish(const struct missing_code *missing, struct manifest *manifest);
/* How many of the manifest's warnings are of these. */
size_t missing_code_warnings(const struct manifest *manifest);
