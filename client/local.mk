bin_PROGRAMS += lookback
lookback_SOURCES = client/main.c
lookback_LDADD = $(CLIENT_LIBS)
# The selftest checks the names of its workload's functions, so stripping must leave them.
lookback_LDFLAGS = $(AM_LDFLAGS) '-Wl,--export-dynamic-symbol=selftest_*'

libclient_a_SOURCES += client/cli.c client/cli.h
libclient_a_SOURCES += client/cli-help.c
libclient_a_SOURCES += client/cli-table.c client/cli-table.h
libclient_a_SOURCES += client/commands/show/crash-site.c
libclient_a_SOURCES += client/commands/source-view.c client/commands/source-view.h
libclient_a_SOURCES += client/commands/source/diff.c
libclient_a_SOURCES += client/commands/source/heading.c client/commands/source/heading.h
libclient_a_SOURCES += client/commands/source/lines.c
libclient_a_SOURCES += client/gdb/command.c
libclient_a_SOURCES += client/gdb/core-file.c client/gdb/core-file.h
libclient_a_SOURCES += client/gdb/launch.c client/gdb/launch.h
libclient_a_SOURCES += client/gdb/registers.c
libclient_a_SOURCES += client/gdb/session.h
libclient_a_SOURCES += client/gdb/stub.c
libclient_a_SOURCES += client/gdb/symbol-files.c
libclient_a_SOURCES += client/heap.c client/heap.h
libclient_a_SOURCES += client/out-file.c client/out-file.h
libclient_a_SOURCES += client/time-limit.c client/time-limit.h

libclient_a_SOURCES += client/commands/call-view.c client/commands/call-view.h
libclient_a_SOURCES += client/commands/check.c
libclient_a_SOURCES += client/commands/coverage-view.c client/commands/coverage-view.h
libclient_a_SOURCES += client/commands/export.c
libclient_a_SOURCES += client/commands/findings.c client/commands/findings.h
libclient_a_SOURCES += client/commands/import.c
libclient_a_SOURCES += client/commands/json.c client/commands/json.h
libclient_a_SOURCES += client/commands/locate.c client/commands/locate.h
libclient_a_SOURCES += client/commands/reading.c client/commands/reading.h
libclient_a_SOURCES += client/commands/recover.c
libclient_a_SOURCES += client/commands/sampled.c client/commands/sampled.h
libclient_a_SOURCES += client/commands/trim.c

libclient_a_SOURCES += client/commands/calls/command.c client/commands/calls/command.h
libclient_a_SOURCES += client/commands/calls/list.c
libclient_a_SOURCES += client/commands/calls/one.c
libclient_a_SOURCES += client/commands/calls/sampled.c
libclient_a_SOURCES += client/commands/calls/syscalls.c
libclient_a_SOURCES += client/commands/calls/table.c
libclient_a_SOURCES += client/commands/calls/waits.c client/commands/calls/waits.h

libclient_a_SOURCES += client/commands/dump/branches.c
libclient_a_SOURCES += client/commands/dump/dump.c client/commands/dump/dump.h
libclient_a_SOURCES += client/commands/dump/instructions.c
libclient_a_SOURCES += client/commands/dump/lines.c client/commands/dump/lines.h
libclient_a_SOURCES += client/commands/dump/samples.c
libclient_a_SOURCES += client/commands/dump/text-cache.c client/commands/dump/text-cache.h

libclient_a_SOURCES += client/commands/show/cause.c
libclient_a_SOURCES += client/commands/show/command.c
libclient_a_SOURCES += client/commands/show/crash-path.c
libclient_a_SOURCES += client/commands/show/sections.h
libclient_a_SOURCES += client/commands/show/trigger-state.c
libclient_a_SOURCES += client/commands/show/victim.c

libclient_a_SOURCES += client/commands/timeline/chart.c client/commands/timeline/chart.h
libclient_a_SOURCES += client/commands/timeline/command.c

libclient_a_SOURCES += client/commands/tree/command.c
libclient_a_SOURCES += client/commands/tree/json.c
libclient_a_SOURCES += client/commands/tree/print.c client/commands/tree/print.h
libclient_a_SOURCES += client/commands/tree/sampled.c
libclient_a_SOURCES += client/commands/tree/text.c

libclient_a_SOURCES += client/control/doctor.c
libclient_a_SOURCES += client/control/download.c client/control/download.h
libclient_a_SOURCES += client/control/exchange.c client/control/exchange.h
libclient_a_SOURCES += client/control/fleet.c client/control/fleet.h
libclient_a_SOURCES += client/control/hosts.c client/control/hosts.h
libclient_a_SOURCES += client/control/libcurl.c client/control/libcurl.h
libclient_a_SOURCES += client/control/probe-crash.c
libclient_a_SOURCES += client/control/probes.c client/control/probes.h
libclient_a_SOURCES += client/control/query.c client/control/query.h
libclient_a_SOURCES += client/control/request.c client/control/request.h
libclient_a_SOURCES += client/control/snapshots.c
libclient_a_SOURCES += client/control/status.c

libclient_a_SOURCES += client/selftest/check-samples.c
libclient_a_SOURCES += client/selftest/check-trace.c
libclient_a_SOURCES += client/selftest/evidence.c client/selftest/evidence.h
libclient_a_SOURCES += client/selftest/findings.h
libclient_a_SOURCES += client/selftest/known-path.c client/selftest/known-path.h
libclient_a_SOURCES += client/selftest/platform.c client/selftest/platform.h
libclient_a_SOURCES += client/selftest/report.c client/selftest/report.h
libclient_a_SOURCES += client/selftest/report-text.c
libclient_a_SOURCES += client/selftest/selftest.c
libclient_a_SOURCES += client/selftest/session.c client/selftest/session.h
libclient_a_SOURCES += client/selftest/workload.c client/selftest/workload.h
libclient_a_SOURCES += client/selftest/workload-code.S client/selftest/workload-code.h

libclient_a_SOURCES += client/tty/output.c client/tty/output.h
libclient_a_SOURCES += client/tty/pager.c client/tty/pager.h
libclient_a_SOURCES += client/tty/progress.c client/tty/progress.h
libclient_a_SOURCES += client/tty/terminal.c client/tty/terminal.h

# The assembler includes gdb's script.
EXTRA_DIST += client/gdb/lookback.py
client/gdb/launch.$(OBJEXT): AM_CPPFLAGS += -Wa,-I$(top_srcdir)
client/gdb/launch.$(OBJEXT): $(top_srcdir)/client/gdb/lookback.py
