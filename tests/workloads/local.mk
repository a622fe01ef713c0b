# Programs for the tests to record. They keep their frame pointers and their calls, and are never sanitized.
WORKLOAD_CFLAGS = $(BASE_CFLAGS) $(WERROR_CFLAGS) -fno-omit-frame-pointer -fno-optimize-sibling-calls

check_PROGRAMS += tests/workloads/hot-loop
tests_workloads_hot_loop_SOURCES = tests/workloads/hot-loop.c tests/workloads/workload.h
tests_workloads_hot_loop_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/can-record
tests_workloads_can_record_SOURCES = tests/workloads/can-record.c
tests_workloads_can_record_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/mixed-work
tests_workloads_mixed_work_SOURCES = tests/workloads/mixed-work.c
tests_workloads_mixed_work_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/library-user tests/workloads/late-library.so
tests_workloads_library_user_SOURCES = tests/workloads/library-user.c
tests_workloads_library_user_CFLAGS = $(WORKLOAD_CFLAGS) -fPIE
tests_workloads_library_user_LDFLAGS = -pie
tests_workloads_late_library_so_SOURCES = tests/workloads/late-library.c
tests_workloads_late_library_so_CFLAGS = $(WORKLOAD_CFLAGS) -fPIC
tests_workloads_late_library_so_LDFLAGS = -shared
