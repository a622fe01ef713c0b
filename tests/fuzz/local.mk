# Built only on request, by tests/fuzz/run, since they need clang.
FUZZERS = tests/fuzz/make-seeds tests/fuzz/fuzz-journal tests/fuzz/fuzz-perf tests/fuzz/fuzz-pt \
	tests/fuzz/fuzz-snapshot
FUZZ_SHARED = tests/fuzz/fuzz.c tests/fuzz/fuzz.h
FUZZ_LINK = $(CLIENT_LIBS) $(CMOCKA_LIBS)
FUZZ_FLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer -Wl,--wrap=local_file_open

EXTRA_PROGRAMS = $(FUZZERS)
CLEANFILES += $(FUZZERS)
EXTRA_DIST += tests/fuzz/run

.PHONY: fuzzers
fuzzers: $(FUZZERS) lookback tests/unit/write-incident

tests_fuzz_make_seeds_SOURCES = tests/fuzz/make-seeds.c tests/unit/pt-fixture.c tests/unit/pt-random-cpu.c
tests_fuzz_make_seeds_LDADD = $(FUZZ_LINK)
tests_fuzz_fuzz_journal_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer
tests_fuzz_fuzz_journal_LDADD = $(FUZZ_LINK)
tests_fuzz_fuzz_perf_SOURCES = tests/fuzz/fuzz-perf.c $(FUZZ_SHARED)
tests_fuzz_fuzz_perf_LDFLAGS = $(FUZZ_FLAGS)
tests_fuzz_fuzz_perf_LDADD = $(FUZZ_LINK)
tests_fuzz_fuzz_pt_SOURCES = tests/fuzz/fuzz-pt.c tests/unit/pt-fixture.c $(FUZZ_SHARED)
tests_fuzz_fuzz_pt_LDFLAGS = $(FUZZ_FLAGS)
tests_fuzz_fuzz_pt_LDADD = $(FUZZ_LINK)
tests_fuzz_fuzz_snapshot_SOURCES = tests/fuzz/fuzz-snapshot.c $(FUZZ_SHARED)
tests_fuzz_fuzz_snapshot_LDFLAGS = $(FUZZ_FLAGS)
tests_fuzz_fuzz_snapshot_LDADD = $(FUZZ_LINK)
