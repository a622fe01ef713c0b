libclient_a_SOURCES += client/selftest/check-samples.c client/selftest/check-trace.c client/selftest/findings.h
libclient_a_SOURCES += client/selftest/evidence.c client/selftest/evidence.h
libclient_a_SOURCES += client/selftest/known-path.c client/selftest/known-path.h
libclient_a_SOURCES += client/selftest/platform.c client/selftest/platform.h
libclient_a_SOURCES += client/selftest/report.c client/selftest/report.h client/selftest/report-text.c
libclient_a_SOURCES += client/selftest/selftest.c
libclient_a_SOURCES += client/selftest/session.c client/selftest/session.h
libclient_a_SOURCES += client/selftest/workload.c client/selftest/workload.h
libclient_a_SOURCES += client/selftest/workload-code.S client/selftest/workload-code.h

# The selftest checks the names of these functions, so stripping must leave them.
lookback_LDFLAGS = $(AM_LDFLAGS) '-Wl,--export-dynamic-symbol=selftest_*'
