# One cmocka program for each tests/unit/test-NAME.c.
if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test-object
tests_unit_test_object_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-manifest
tests_unit_test_manifest_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-text
tests_unit_test_text_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-archive
tests_unit_test_archive_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-temp-file
tests_unit_test_temp_file_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
tests_unit_test_temp_file_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=openat
check_PROGRAMS += tests/unit/test-util
tests_unit_test_util_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-history
tests_unit_test_history_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-history-rewrite
tests_unit_test_history_rewrite_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-history-model
tests_unit_test_history_model_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-perf-record
tests_unit_test_perf_record_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-call-chain
tests_unit_test_call_chain_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-its-thunks
tests_unit_test_its_thunks_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-kernel-memory
tests_unit_test_kernel_memory_LDADD = $(COMMON_LIBS) $(BPF_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-kernel-generated
tests_unit_test_kernel_generated_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-kernel-notes
tests_unit_test_kernel_notes_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-instruction-data
tests_unit_test_instruction_data_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-oops
tests_unit_test_oops_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-symbols
tests_unit_test_symbols_CFLAGS = $(AM_CFLAGS) -g
tests_unit_test_symbols_LDFLAGS = $(AM_LDFLAGS) -Wl,--build-id -Wl,--defsym=_stext=_init
tests_unit_test_symbols_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-sampled-stacks
tests_unit_test_sampled_stacks_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-code
tests_unit_test_code_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-known-path
tests_unit_test_known_path_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-output
tests_unit_test_output_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-switches
tests_unit_test_switches_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-views
tests_unit_test_views_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-api
tests_unit_test_api_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-config
tests_unit_test_config_CPPFLAGS = $(AM_CPPFLAGS) -DSHIPPED_CONFIG='"$(abs_top_srcdir)/conf/lookbackd.conf"'
tests_unit_test_config_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-store
tests_unit_test_store_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=openat
tests_unit_test_store_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-rotation
tests_unit_test_rotation_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-cycles
tests_unit_test_cycles_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-sampler
tests_unit_test_sampler_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=perf_ring_open,--wrap=perf_ring_close
tests_unit_test_sampler_LDFLAGS += -Wl,--wrap=perf_ring_enable,--wrap=cycles_measure_rate,--wrap=cycles_top_rate
tests_unit_test_sampler_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-sample-weight
tests_unit_test_sample_weight_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-coverage
tests_unit_test_coverage_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-hole-log
tests_unit_test_hole_log_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-unnoticed
tests_unit_test_unnoticed_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/move-samples
tests_unit_move_samples_LDADD = $(COMMON_LIBS)
check_PROGRAMS += tests/unit/test-cache
tests_unit_test_cache_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-kernel-image
tests_unit_test_kernel_image_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-journal-shrink
tests_unit_test_journal_shrink_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-live-journal
tests_unit_test_live_journal_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-first-scan
tests_unit_test_first_scan_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-tracker
tests_unit_test_tracker_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-cgroup-watch
tests_unit_test_cgroup_watch_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-sideband-rings
tests_unit_test_sideband_rings_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
endif
EXTRA_DIST += tests/unit/journal-builder.h tests/unit/test.h
if HAVE_CMOCKA
if HAVE_LIBIPT
PT_FIXTURE = tests/unit/pt-fixture.c tests/unit/pt-fixture.h
check_PROGRAMS += tests/unit/test-pt-cases tests/unit/test-pt-random tests/unit/write-incident
check_PROGRAMS += tests/unit/test-flow-seek tests/unit/test-listing tests/unit/test-shortcuts
else
PT_FIXTURE = tests/unit/pt-fixture-absent.c tests/unit/pt-fixture.h
check_PROGRAMS += tests/unit/test-pt-absent
endif
tests_unit_test_pt_absent_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_pt_cases_SOURCES = tests/unit/test-pt-cases.c $(PT_FIXTURE)
tests_unit_test_pt_cases_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_flow_seek_SOURCES = tests/unit/test-flow-seek.c $(PT_FIXTURE) tests/unit/pt-random-cpu.c tests/unit/pt-random-cpu.h
tests_unit_test_flow_seek_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_listing_SOURCES = tests/unit/test-listing.c $(PT_FIXTURE) tests/unit/pt-random-cpu.c tests/unit/pt-random-cpu.h
tests_unit_test_listing_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_shortcuts_SOURCES = tests/unit/test-shortcuts.c $(PT_FIXTURE)
tests_unit_test_shortcuts_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_pt_random_SOURCES = tests/unit/test-pt-random.c $(PT_FIXTURE) tests/unit/pt-random-cpu.c tests/unit/pt-random-cpu.h
tests_unit_test_pt_random_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
endif HAVE_CMOCKA
EXTRA_DIST += tests/unit/run-command.h
EXTRA_DIST += tests/unit/scratch.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test-freeze tests/unit/test-ring-copy
tests_unit_test_freeze_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
tests_unit_test_ring_copy_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-process-memory
tests_unit_test_process_memory_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)

tests_unit_write_incident_SOURCES = tests/unit/write-incident.c $(PT_FIXTURE)
tests_unit_write_incident_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-tree-lines
tests_unit_test_tree_lines_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-limits
tests_unit_test_limits_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-cgroup-path
tests_unit_test_cgroup_path_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-reader
tests_unit_test_reader_CPPFLAGS = $(AM_CPPFLAGS) -DTEST_DATA='"$(abs_top_srcdir)/tests/data"'
tests_unit_test_reader_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-terminal
tests_unit_test_terminal_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=clock_gettime
tests_unit_test_terminal_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test-calls
tests_unit_test_calls_SOURCES = tests/unit/test-calls.c $(PT_FIXTURE)
tests_unit_test_calls_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test-perf-input
tests_unit_test_perf_input_SOURCES = tests/unit/test-perf-input.c $(PT_FIXTURE)
tests_unit_test_perf_input_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test-call-views
SCRIPTED_CALLS = tests/unit/scripted-calls.c tests/unit/scripted-calls.h $(PT_FIXTURE)
tests_unit_test_call_views_SOURCES = tests/unit/test-call-views.c $(SCRIPTED_CALLS)
tests_unit_test_call_views_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-call-index
tests_unit_test_call_index_SOURCES = tests/unit/test-call-index.c $(SCRIPTED_CALLS)
tests_unit_test_call_index_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test-trim
tests_unit_test_trim_SOURCES = tests/unit/test-trim.c $(PT_FIXTURE)
tests_unit_test_trim_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test-recover
tests_unit_test_recover_SOURCES = tests/unit/test-recover.c $(PT_FIXTURE)
tests_unit_test_recover_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-vmcore
tests_unit_test_vmcore_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
endif

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test-ini
tests_unit_test_ini_LDADD = $(COMMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-store-model
tests_unit_test_store_model_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=log_message,--wrap=fstatvfs,--wrap=fsync,--wrap=fstatat
tests_unit_test_store_model_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-victims
tests_unit_test_victims_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-rate-limit
tests_unit_test_rate_limit_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-event-filter
tests_unit_test_event_filter_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-file-copier
tests_unit_test_file_copier_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-journal-budget
tests_unit_test_journal_budget_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-patch-signs
tests_unit_test_patch_signs_LDADD = $(DAEMON_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-coresight-sort
tests_unit_test_coresight_sort_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += tests/unit/test-instruction
tests_unit_test_instruction_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
if HAVE_LIBIPT
check_PROGRAMS += tests/unit/test-pt-withheld tests/unit/test-calls-withheld
endif
tests_unit_test_calls_withheld_SOURCES = tests/unit/test-calls-withheld.c $(PT_FIXTURE)
tests_unit_test_calls_withheld_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
tests_unit_test_pt_withheld_SOURCES = tests/unit/test-pt-withheld.c $(PT_FIXTURE)
tests_unit_test_pt_withheld_SOURCES += tests/unit/pt-random-cpu.c tests/unit/pt-random-cpu.h
tests_unit_test_pt_withheld_LDADD = $(CLIENT_LIBS) $(CMOCKA_LIBS)
endif HAVE_CMOCKA

check_PROGRAMS += tests/unit/pack-members
tests_unit_pack_members_LDADD = $(COMMON_LIBS)

check_PROGRAMS += tests/unit/lookback-short-of-memory
tests_unit_lookback_short_of_memory_SOURCES = client/main.c tests/unit/failing-allocator.c
tests_unit_lookback_short_of_memory_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray,--wrap=mmap,--wrap=ZSTD_createDCtx
tests_unit_lookback_short_of_memory_LDADD = $(CLIENT_LIBS)
