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

# One program and its look-alikes. tests/lib/symbols.bash knows the build id.
MANGLED_NAMES_ID = -Wl,--build-id=0x00112233445566778899aabbccddeeff00112233
check_PROGRAMS += tests/workloads/mangled-names
tests_workloads_mangled_names_SOURCES = tests/workloads/mangled-names.c
tests_workloads_mangled_names_CFLAGS = $(WORKLOAD_CFLAGS) -gdwarf-5
tests_workloads_mangled_names_LDFLAGS = $(MANGLED_NAMES_ID)
check_PROGRAMS += tests/workloads/mangled-names-dwarf4
tests_workloads_mangled_names_dwarf4_SOURCES = tests/workloads/mangled-names.c
tests_workloads_mangled_names_dwarf4_CFLAGS = $(WORKLOAD_CFLAGS) -gdwarf-4
tests_workloads_mangled_names_dwarf4_LDFLAGS = $(MANGLED_NAMES_ID)
check_PROGRAMS += tests/workloads/mangled-names-rebuilt
tests_workloads_mangled_names_rebuilt_SOURCES = tests/workloads/mangled-names.c
tests_workloads_mangled_names_rebuilt_CFLAGS = $(WORKLOAD_CFLAGS) -g -DREBUILT
tests_workloads_mangled_names_rebuilt_LDFLAGS = -Wl,--build-id
check_PROGRAMS += tests/workloads/mangled-names-forged
tests_workloads_mangled_names_forged_SOURCES = tests/workloads/mangled-names.c
tests_workloads_mangled_names_forged_CFLAGS = $(WORKLOAD_CFLAGS) -g -DREBUILT
tests_workloads_mangled_names_forged_LDFLAGS = $(MANGLED_NAMES_ID)
check_PROGRAMS += tests/workloads/process-storm
tests_workloads_process_storm_SOURCES = tests/workloads/process-storm.c
tests_workloads_process_storm_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/protect-storm
tests_workloads_protect_storm_SOURCES = tests/workloads/protect-storm.c
tests_workloads_protect_storm_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/mapped-spin
tests_workloads_mapped_spin_SOURCES = tests/workloads/mapped-spin.c
tests_workloads_mapped_spin_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/faulty-fs
tests_workloads_faulty_fs_SOURCES = tests/workloads/faulty-fs.c
tests_workloads_faulty_fs_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/notify-listener
tests_workloads_notify_listener_SOURCES = tests/workloads/notify-listener.c
tests_workloads_notify_listener_CFLAGS = $(WORKLOAD_CFLAGS)
