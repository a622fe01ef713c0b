# Programs for the tests to record. They keep their frame pointers and their calls, and are never sanitized.
WORKLOAD_CFLAGS = $(BASE_CFLAGS) $(WERROR_CFLAGS) -fno-omit-frame-pointer -fno-optimize-sibling-calls

check_PROGRAMS += tests/workloads/hot-loop
tests_workloads_hot_loop_SOURCES = tests/workloads/hot-loop.c tests/workloads/workload.h
tests_workloads_hot_loop_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/can-record
tests_workloads_can_record_SOURCES = tests/workloads/can-record.c
tests_workloads_can_record_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/daemon-status
tests_workloads_daemon_status_SOURCES = tests/workloads/daemon-status.c
tests_workloads_daemon_status_CFLAGS = $(WORKLOAD_CFLAGS)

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

# These are as distributions build programs.
NO_FRAMES_CFLAGS = $(BASE_CFLAGS) $(WERROR_CFLAGS) -O2 -fomit-frame-pointer
check_PROGRAMS += tests/workloads/no-frames tests/workloads/no-frames-static
tests_workloads_no_frames_CFLAGS = $(NO_FRAMES_CFLAGS)
tests_workloads_no_frames_static_SOURCES = tests/workloads/no-frames.c
tests_workloads_no_frames_static_CFLAGS = $(NO_FRAMES_CFLAGS)
tests_workloads_no_frames_static_LDFLAGS = -static -Wl,--no-eh-frame-hdr

check_PROGRAMS += tests/workloads/sleepy-server tests/workloads/ping-pong
tests_workloads_sleepy_server_CFLAGS = $(WORKLOAD_CFLAGS)
tests_workloads_ping_pong_CFLAGS = $(WORKLOAD_CFLAGS)

if HOST_X86_64
check_PROGRAMS += tests/workloads/skid
tests_workloads_skid_CFLAGS = $(WORKLOAD_CFLAGS)
tests_workloads_skid_LDFLAGS = -no-pie
check_PROGRAMS += tests/workloads/secret-keeper tests/workloads/secret-keeper-execstack
tests_workloads_secret_keeper_CFLAGS = $(WORKLOAD_CFLAGS)
tests_workloads_secret_keeper_execstack_SOURCES = tests/workloads/secret-keeper.c
tests_workloads_secret_keeper_execstack_CFLAGS = $(WORKLOAD_CFLAGS) -DEXECUTABLE_STACK
tests_workloads_secret_keeper_execstack_LDFLAGS = -Wl,-z,execstack
endif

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

check_PROGRAMS += tests/workloads/many-workers tests/workloads/leaf-library.so
tests_workloads_many_workers_CFLAGS = $(WORKLOAD_CFLAGS) -fPIE
tests_workloads_many_workers_LDFLAGS = -pie
tests_workloads_leaf_library_so_SOURCES = tests/workloads/leaf-library.c
tests_workloads_leaf_library_so_CFLAGS = $(WORKLOAD_CFLAGS) -fPIC -fno-stack-protector
tests_workloads_leaf_library_so_LDFLAGS = -shared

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
check_PROGRAMS += tests/workloads/code-changes tests/workloads/jit
tests_workloads_code_changes_CFLAGS = $(WORKLOAD_CFLAGS)
tests_workloads_code_changes_LDFLAGS = -no-pie
tests_workloads_jit_CFLAGS = $(WORKLOAD_CFLAGS)

ONE_BUILD_ID = -no-pie -Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567
check_PROGRAMS += tests/workloads/version-one
tests_workloads_version_one_SOURCES = tests/workloads/versioned.c
tests_workloads_version_one_CFLAGS = $(WORKLOAD_CFLAGS) -DFUNCTION=version_one -DSTEPS=1
tests_workloads_version_one_LDFLAGS = $(ONE_BUILD_ID)
check_PROGRAMS += tests/workloads/version-two
tests_workloads_version_two_SOURCES = tests/workloads/versioned.c
tests_workloads_version_two_CFLAGS = $(WORKLOAD_CFLAGS) -DFUNCTION=version_two -DSTEPS=2
tests_workloads_version_two_LDFLAGS = $(ONE_BUILD_ID)
check_PROGRAMS += tests/workloads/version-bare
tests_workloads_version_bare_SOURCES = tests/workloads/versioned.c
tests_workloads_version_bare_CFLAGS = $(WORKLOAD_CFLAGS) -DFUNCTION=version_bare -DSTEPS=3
tests_workloads_version_bare_LDFLAGS = -no-pie -Wl,--build-id=none
check_PROGRAMS += tests/workloads/version-one.so
tests_workloads_version_one_so_SOURCES = tests/workloads/versioned.c
tests_workloads_version_one_so_CFLAGS = $(WORKLOAD_CFLAGS) -fPIC -DFUNCTION=version_one -DSTEPS=1
tests_workloads_version_one_so_LDFLAGS = -shared
check_PROGRAMS += tests/workloads/version-two.so
tests_workloads_version_two_so_SOURCES = tests/workloads/versioned.c
tests_workloads_version_two_so_CFLAGS = $(WORKLOAD_CFLAGS) -fPIC -DFUNCTION=version_two -DSTEPS=2
tests_workloads_version_two_so_LDFLAGS = -shared
check_PROGRAMS += tests/workloads/version-large.so
tests_workloads_version_large_so_SOURCES = tests/workloads/versioned.c
tests_workloads_version_large_so_CFLAGS = $(WORKLOAD_CFLAGS) -fPIC -DPADDING='"5000000"'
tests_workloads_version_large_so_LDFLAGS = -shared

if HOST_X86_64
check_PROGRAMS += tests/workloads/compat32
tests_workloads_compat32_CFLAGS = $(WORKLOAD_CFLAGS) -m32 -ffreestanding -fno-pie -fno-stack-protector
tests_workloads_compat32_LDFLAGS = -nostdlib -static -no-pie
endif
check_PROGRAMS += tests/workloads/bpf-work tests/workloads/record-flood
tests_workloads_bpf_work_SOURCES = tests/workloads/bpf-work.c
tests_workloads_bpf_work_CFLAGS = $(WORKLOAD_CFLAGS) $(BPF_CFLAGS)
tests_workloads_bpf_work_LDADD = $(BPF_LIBS)
check_PROGRAMS += tests/workloads/filtered-work
tests_workloads_filtered_work_SOURCES = tests/workloads/filtered-work.c
tests_workloads_filtered_work_CFLAGS = $(WORKLOAD_CFLAGS) $(BPF_CFLAGS)
tests_workloads_filtered_work_LDADD = $(BPF_LIBS)
tests_workloads_record_flood_SOURCES = tests/workloads/record-flood.c
tests_workloads_record_flood_CFLAGS = $(WORKLOAD_CFLAGS)
check_PROGRAMS += tests/workloads/late-poke.so
tests_workloads_late_poke_so_SOURCES = tests/workloads/late-poke.c
tests_workloads_late_poke_so_CFLAGS = $(WORKLOAD_CFLAGS) -fPIC
tests_workloads_late_poke_so_LDFLAGS = -shared

if HOST_X86_64
check_PROGRAMS += tests/workloads/known-calls
tests_workloads_known_calls_SOURCES = tests/workloads/known-calls.c tests/workloads/known-calls-exceptions.cc
tests_workloads_known_calls_CFLAGS = $(WORKLOAD_CFLAGS)
tests_workloads_known_calls_CXXFLAGS = -Wall -Wextra $(WERROR_CFLAGS) -fno-omit-frame-pointer -fno-optimize-sibling-calls
tests_workloads_known_calls_LDFLAGS = -Wl,-z,lazy
endif HOST_X86_64

check_PROGRAMS += tests/workloads/foreign-code
tests_workloads_foreign_code_SOURCES = tests/workloads/foreign-code.c
tests_workloads_foreign_code_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/flood
tests_workloads_flood_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/incident
tests_workloads_incident_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/failing
tests_workloads_failing_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/caught-fault
tests_workloads_caught_fault_CFLAGS = $(WORKLOAD_CFLAGS)
EXTRA_DIST += tests/workloads/caught-fault.go

check_PROGRAMS += tests/workloads/rival-tracer
tests_workloads_rival_tracer_LDADD = $(DAEMON_LIBS)

check_PROGRAMS += tests/workloads/print-probes
tests_workloads_print_probes_LDADD = $(DAEMON_LIBS)

# As distributions build libraries: with tail calls, cold parts and exported names.
check_PROGRAMS += tests/workloads/unruly-calls
tests_workloads_unruly_calls_SOURCES = tests/workloads/unruly-calls.cc
tests_workloads_unruly_calls_CXXFLAGS = -std=gnu++17 -pthread -Wall -Wextra $(WERROR_CFLAGS) -O2
tests_workloads_unruly_calls_LDFLAGS = -rdynamic

# tests/host/timing.bats builds these.
EXTRA_DIST += tests/workloads/unruly-calls.go tests/workloads/odd-functions.S tests/workloads/odd-functions.c

check_PROGRAMS += tests/workloads/part-time
tests_workloads_part_time_CFLAGS = $(WORKLOAD_CFLAGS)

check_PROGRAMS += tests/workloads/logged-work
tests_workloads_logged_work_LDADD = $(DAEMON_LIBS)

check_PROGRAMS += tests/workloads/bad-request
tests_workloads_bad_request_CFLAGS = $(WORKLOAD_CFLAGS)

# tests/lib/source.bash builds these, in several ways.
EXTRA_DIST += tests/workloads/shop.cc tests/workloads/ledger.rs
