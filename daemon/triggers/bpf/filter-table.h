/* A Filter=, as event-filter.c compiles it and filter.h evaluates it. */
#pragma once

#include <linux/types.h>

enum { FILTER_TESTS_MAX = 32, FILTER_PASS = FILTER_TESTS_MAX, FILTER_FAIL };
/* The kernel's PERF_MAX_TRACE_SIZE. */
enum { TRACE_RECORD_MAX = 8192 };

enum filter_operand {
	OPERAND_NUMBER,
	OPERAND_TEXT,
	OPERAND_DYNAMIC_TEXT,  /* the field says where in the record it is */
	OPERAND_RELATIVE_TEXT, /* or how far after the field */
	/* These are not in the record. */
	OPERAND_COMM,
	OPERAND_CPU,
	OPERAND_TID,
};

enum filter_comparison { COMPARE_EQUAL, COMPARE_LESS, COMPARE_GREATER, COMPARE_BITS };

struct filter_test {
	__u64 value;
	__u64 sign; /* the bit that is flipped in a signed number, so that it compares as an unsigned one */
	__u16 offset, size;
	__u8 operand, comparison;
	__u8 next[2]; /* if it is false, and if it is true: a later test, or the verdict */
};

struct filter_tests {
	__u32 count;
	struct filter_test list[FILTER_TESTS_MAX];
};

/* A glob as an automaton. Bit N of its state says that the text so far can have matched N characters of it.
 */
struct filter_pattern {
	__u64 entered_by[256]; /* the states to which each byte leads from the one before */
	__u64 stars;           /* those in which any byte may stay */
	__u64 end;
};
