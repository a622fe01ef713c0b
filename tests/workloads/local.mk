# Programs for the tests to record. They keep their frame pointers and their calls, and are never sanitized.
WORKLOAD_CFLAGS = $(BASE_CFLAGS) $(WERROR_CFLAGS) -fno-omit-frame-pointer -fno-optimize-sibling-calls

check_PROGRAMS += tests/workloads/hot-loop
tests_workloads_hot_loop_SOURCES = tests/workloads/hot-loop.c tests/workloads/workload.h
tests_workloads_hot_loop_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/can-record
tests_workloads_can_record_SOURCES = tests/workloads/can-record.c
tests_workloads_can_record_CFLAGS = $(WORKLOAD_CFLAGS)
