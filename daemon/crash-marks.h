/* Keeps the rings marked for the reader of a crash dump, and knows what a dump would lack. */
#pragma once

#include "common/format/ring-mark.h"

struct recorder;

struct crash_marks {
	uint64_t generation;
	int result; /* of the last marking */
	bool cache_in_memory;
};

/* After each change to what is recorded, with no snapshot under way. A failure costs only crash capture. */
void crash_marks_write(struct recorder *recorder);
/* A list of phrases: what a crash would lose, and why. */
json_t *crash_marks_losses(const struct recorder *recorder);
