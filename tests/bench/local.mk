check_PROGRAMS += tests/bench/copy-time tests/bench/widen
tests_bench_widen_LDADD = $(COMMON_LIBS)
check_PROGRAMS += tests/bench/query-time
tests_bench_query_time_LDADD = $(CLIENT_LIBS)

if HAVE_LIBIPT
check_PROGRAMS += tests/bench/libipt-blocks
tests_bench_libipt_blocks_LDADD = $(IPT_LIBS) $(ELF_LIBS)
endif

# PARTS chooses some of decode, queries, scale, freeze and overhead.
.PHONY: bench
bench: all $(check_PROGRAMS)
	BUILD="$(abs_builddir)" $(top_srcdir)/tests/bench/run $(PARTS)
