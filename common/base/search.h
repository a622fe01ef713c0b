/* Binary search. A macro, so that the condition is inlined into hot loops. */
#pragma once

#include <stddef.h>

/* The first index below count for which the condition on `index` fails. It must hold for all before. */
#define PARTITION_POINT(index, count, condition)                                                             \
	({                                                                                                   \
		size_t low_ = 0, high_ = (count);                                                            \
		while (low_ < high_) {                                                                       \
			size_t index = low_ + (high_ - low_) / 2; /* NOLINT(bugprone-macro-parentheses) */   \
			if (condition)                                                                       \
				low_ = (index) + 1;                                                          \
			else                                                                                 \
				high_ = (index);                                                             \
		}                                                                                            \
		low_;                                                                                        \
	})
