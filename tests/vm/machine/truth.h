/* The branches that one CPU really took while it was traced, for check-branches. */
#pragma once

#include <stdint.h>
#include <stdio.h>

struct truth {
	const char *dir; /* NULL for none */
	unsigned cpu;
	FILE *branches, *stops;
};

/*
 * The files are open only while the CPU traces, and only if the folder existed when it started. So a guest
 * that sees the folder can keep the truth of one scenario apart from the next, and spare the disk the rest.
 */
void truth_start(struct truth *truth);
void truth_stop(struct truth *truth);
/* Removes the last branches that were added. */
void truth_take_back(struct truth *truth, uint64_t count);

static inline void truth_add(const struct truth *truth, uint64_t from, uint64_t to)
{
	uint64_t pair[] = {from, to};

	if (truth->branches)
		fwrite_unlocked(pair, sizeof(pair), 1, truth->branches);
}
