/* Matching the name that the user typed, and suggesting others if nothing has it. */
#pragma once

#include "common/base/util.h"

/* The name itself, or a copy that the compiler made of it, such as "name.isra.0" or "name (inlined)". */
bool name_matches(const char *wanted, const char *name);

enum { NEAR_NAMES_MAX = 5 };

struct near_names {
	const char *wanted;
	const char *names[NEAR_NAMES_MAX]; /* the nearest first */
	size_t distances[NEAR_NAMES_MAX];
	size_t count;
};

/* Keeps the name, which must last, if it contains the wanted one or is a slip or two away from it. */
void near_names_offer(struct near_names *near, const char *name);
/* "; did you mean a, b or c?", or "". Returns out. */
const char *near_names_text(const struct near_names *near, char *out, size_t size);
