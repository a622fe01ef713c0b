/* Evaluates a Filter= on a tracepoint's record. The kernel itself does that only after all programs have run.
 */
#pragma once

#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "daemon/triggers/bpf/filter-table.h"

/* The verifier reads constants, and so keeps only the code that these tests need. */
const volatile struct filter_tests filter_tests;
struct filter_pattern filter_patterns[FILTER_TESTS_MAX];

struct filter_chunk {
	unsigned char text[64];
};

/* Not static, so that it is verified once and not for each chunk of each test. */
__noinline __u64 filter_advance(__u64 index, __u64 state, const struct filter_chunk *chunk)
{
	const struct filter_pattern *pattern = &filter_patterns[index % FILTER_TESTS_MAX];

	for (__u32 i = 0; chunk && i < sizeof(chunk->text) && chunk->text[i] && state; i++)
		state = (state << 1 & pattern->entered_by[chunk->text[i]]) | (state & pattern->stars);
	return state;
}

static __always_inline bool filter_text_matches(__u32 index, const char *text, __u64 size)
{
	struct filter_chunk chunk = {0};
	const __u64 step = sizeof(chunk.text) - 1;
	__u64 state = 1;

	for (__u64 at = 0; at < TRACE_RECORD_MAX && at < size && state; at += step) {
		__u64 wanted = size - at;

		if (wanted > step)
			wanted = step;
		barrier_var(wanted);

		long length = bpf_probe_read_kernel_str(chunk.text, (wanted & step) + 1, text + at) - 1;

		state = filter_advance(index, state, &chunk);
		if (length < (long)step)
			break;
	}
	return state & filter_patterns[index].end;
}

static __always_inline bool filter_comm_matches(__u32 index)
{
	struct filter_chunk chunk = {0};

	bpf_get_current_comm(chunk.text, 16);
	return filter_advance(index, 1, &chunk) & filter_patterns[index].end;
}

static __always_inline bool filter_number_holds(const volatile struct filter_test *test, __u64 number)
{
	switch (test->comparison) {
	case COMPARE_EQUAL:
		return number == test->value;
	case COMPARE_LESS:
		return (number ^ test->sign) < (test->value ^ test->sign);
	case COMPARE_GREATER:
		return (number ^ test->sign) > (test->value ^ test->sign);
	default:
		return number & test->value;
	}
}

static __always_inline bool filter_test_holds(__u32 index, const char *record)
{
	const volatile struct filter_test *test = &filter_tests.list[index];
	__u64 operand = test->operand, offset = test->offset, size = test->size, number = 0;

	if (operand == OPERAND_COMM)
		return filter_comm_matches(index);
	if (operand == OPERAND_CPU)
		return filter_number_holds(test, bpf_get_smp_processor_id());
	if (operand == OPERAND_TID)
		return filter_number_holds(test, (__u32)bpf_get_current_pid_tgid());
	if (operand != OPERAND_TEXT) {
		bpf_probe_read_kernel(&number, size, record + offset);
		if (operand == OPERAND_NUMBER)
			return filter_number_holds(test, number);
		offset = (number & 0xffff) + (operand == OPERAND_RELATIVE_TEXT ? offset + size : 0);
		size = number >> 16;
	}
	return filter_text_matches(index, record + offset, size);
}

static __noinline bool filter_passes(const void *record)
{
	__u32 next = 0;

	for (__u32 index = 0; index < filter_tests.count && index < FILTER_TESTS_MAX; index++)
		if (index == next)
			next = filter_tests.list[index].next[filter_test_holds(index, record)];
	return next != FILTER_FAIL;
}
