sbin_PROGRAMS += lookbackd
lookbackd_SOURCES = daemon/main.c
lookbackd_LDADD = $(DAEMON_LIBS)

libdaemon_a_SOURCES += daemon/command.c daemon/command.h
libdaemon_a_SOURCES += daemon/crash-marks.c daemon/crash-marks.h
libdaemon_a_SOURCES += daemon/crash-sweep.c daemon/crash-sweep.h
libdaemon_a_SOURCES += daemon/reconfigure.c daemon/reconfigure.h
libdaemon_a_SOURCES += daemon/recorder.c daemon/recorder.h
libdaemon_a_SOURCES += daemon/service.c daemon/service.h
libdaemon_a_SOURCES += daemon/status.c

libdaemon_a_SOURCES += daemon/api/api.c daemon/api/api.h
libdaemon_a_SOURCES += daemon/api/files.c daemon/api/files.h
libdaemon_a_SOURCES += daemon/api/server.c daemon/api/server.h
libdaemon_a_SOURCES += daemon/api/worker.c daemon/api/worker.h

libdaemon_a_SOURCES += daemon/code/cache.c daemon/code/cache.h
libdaemon_a_SOURCES += daemon/code/code-set.c daemon/code/code-set.h
libdaemon_a_SOURCES += daemon/code/journal-budget.c daemon/code/journal-budget.h
libdaemon_a_SOURCES += daemon/code/late-capture.c daemon/code/late-capture.h
libdaemon_a_SOURCES += daemon/code/tracker.c daemon/code/tracker.h

libdaemon_a_SOURCES += daemon/code/kernel/code.c daemon/code/kernel/code.h
libdaemon_a_SOURCES += daemon/code/kernel/copy.c daemon/code/kernel/copy.h
libdaemon_a_SOURCES += daemon/code/kernel/generated.c daemon/code/kernel/generated.h
libdaemon_a_SOURCES += daemon/code/kernel/hidden-bpf.c daemon/code/kernel/hidden-bpf.h
libdaemon_a_SOURCES += daemon/code/kernel/image.c daemon/code/kernel/image.h
libdaemon_a_SOURCES += daemon/code/kernel/modules.c daemon/code/kernel/modules.h
libdaemon_a_SOURCES += daemon/code/kernel/notes.c daemon/code/kernel/notes.h
libdaemon_a_SOURCES += daemon/code/kernel/scan.c daemon/code/kernel/scan.h

libdaemon_a_SOURCES += daemon/code/user/code.c daemon/code/user/code.h
libdaemon_a_SOURCES += daemon/code/user/file-copier.c daemon/code/user/file-copier.h
libdaemon_a_SOURCES += daemon/code/user/file-memos.c daemon/code/user/file-memos.h
libdaemon_a_SOURCES += daemon/code/user/helper.c daemon/code/user/helper.h
libdaemon_a_SOURCES += daemon/code/user/helper-main.c
libdaemon_a_SOURCES += daemon/code/user/helper-protocol.h
libdaemon_a_SOURCES += daemon/code/user/jit-image.c daemon/code/user/jit-image.h
libdaemon_a_SOURCES += daemon/code/user/mapped-file.c daemon/code/user/mapped-file.h
libdaemon_a_SOURCES += daemon/code/user/memory-copier.c daemon/code/user/memory-copier.h
libdaemon_a_SOURCES += daemon/code/user/probe-trampoline.c daemon/code/user/probe-trampoline.h
libdaemon_a_SOURCES += daemon/code/user/process-memory.c daemon/code/user/process-memory.h
libdaemon_a_SOURCES += daemon/code/user/sandbox.c daemon/code/user/sandbox.h
libdaemon_a_SOURCES += daemon/code/user/supplied-code.c daemon/code/user/supplied-code.h

libdaemon_a_SOURCES += daemon/config/config.c daemon/config/config.h
libdaemon_a_SOURCES += daemon/config/keys.c daemon/config/keys.h
libdaemon_a_SOURCES += daemon/config/triggers.c daemon/config/triggers.h

libdaemon_a_SOURCES += daemon/rings/address-filter.c daemon/rings/address-filter.h
libdaemon_a_SOURCES += daemon/rings/coresight.c
libdaemon_a_SOURCES += daemon/rings/cycles.c daemon/rings/cycles.h
libdaemon_a_SOURCES += daemon/rings/freeze.c daemon/rings/freeze.h
libdaemon_a_SOURCES += daemon/rings/hole-log.c daemon/rings/hole-log.h
libdaemon_a_SOURCES += daemon/rings/intel-pt.c
libdaemon_a_SOURCES += daemon/rings/multiplexing.c daemon/rings/multiplexing.h
libdaemon_a_SOURCES += daemon/rings/ring-copy.c daemon/rings/ring-copy.h
libdaemon_a_SOURCES += daemon/rings/ring-set.c daemon/rings/ring-set.h
libdaemon_a_SOURCES += daemon/rings/sampling.c
libdaemon_a_SOURCES += daemon/rings/source.h
libdaemon_a_SOURCES += daemon/rings/stacks.c daemon/rings/stacks.h
libdaemon_a_SOURCES += daemon/rings/monitor.c daemon/rings/monitor.h
libdaemon_a_SOURCES += daemon/rings/waits.c

libdaemon_a_SOURCES += daemon/sideband/bpf-outputs.c daemon/sideband/bpf-outputs.h
libdaemon_a_SOURCES += daemon/sideband/cgroup-watch.c daemon/sideband/cgroup-watch.h
libdaemon_a_SOURCES += daemon/sideband/doorbell.c daemon/sideband/doorbell.h
libdaemon_a_SOURCES += daemon/sideband/filter-watch.c daemon/sideband/filter-watch.h
libdaemon_a_SOURCES += daemon/sideband/kernel-layout.c daemon/sideband/kernel-layout.h
libdaemon_a_SOURCES += daemon/sideband/live-journal.c daemon/sideband/live-journal.h
libdaemon_a_SOURCES += daemon/sideband/module-layout.c daemon/sideband/module-layout.h
libdaemon_a_SOURCES += daemon/sideband/module-watch.c daemon/sideband/module-watch.h
libdaemon_a_SOURCES += daemon/sideband/rings.c daemon/sideband/rings.h

libdaemon_a_SOURCES += daemon/snapshot/capture.c daemon/snapshot/capture.h
libdaemon_a_SOURCES += daemon/snapshot/health.c daemon/snapshot/health.h
libdaemon_a_SOURCES += daemon/snapshot/hook.c daemon/snapshot/hook.h
libdaemon_a_SOURCES += daemon/snapshot/peek.h
libdaemon_a_SOURCES += daemon/snapshot/rotation.c daemon/snapshot/rotation.h
libdaemon_a_SOURCES += daemon/snapshot/snapshot.c daemon/snapshot/snapshot.h
libdaemon_a_SOURCES += daemon/snapshot/store.c daemon/snapshot/store.h
libdaemon_a_SOURCES += daemon/snapshot/trigger.h

libdaemon_a_SOURCES += daemon/sys/background-job.c daemon/sys/background-job.h
libdaemon_a_SOURCES += daemon/sys/bpf-instructions.h
libdaemon_a_SOURCES += daemon/sys/cgroup-path.c daemon/sys/cgroup-path.h
libdaemon_a_SOURCES += daemon/sys/clock.c daemon/sys/clock.h
libdaemon_a_SOURCES += daemon/sys/hotplug.c daemon/sys/hotplug.h
libdaemon_a_SOURCES += daemon/sys/kernel-log.c daemon/sys/kernel-log.h
libdaemon_a_SOURCES += daemon/sys/log.c daemon/sys/log.h
libdaemon_a_SOURCES += daemon/sys/machine.c daemon/sys/machine.h
libdaemon_a_SOURCES += daemon/sys/perf-ring.c daemon/sys/perf-ring.h
libdaemon_a_SOURCES += daemon/sys/pmu.c daemon/sys/pmu.h
libdaemon_a_SOURCES += daemon/sys/proc-scan.c daemon/sys/proc-scan.h
libdaemon_a_SOURCES += daemon/sys/suspend.c daemon/sys/suspend.h
libdaemon_a_SOURCES += daemon/sys/tracefs.c daemon/sys/tracefs.h
libdaemon_a_SOURCES += daemon/sys/uevents.c daemon/sys/uevents.h

libdaemon_a_SOURCES += daemon/triggers/automatic.c daemon/triggers/automatic.h
libdaemon_a_SOURCES += daemon/triggers/call.c
libdaemon_a_SOURCES += daemon/triggers/crash-origin.c daemon/triggers/crash-origin.h
libdaemon_a_SOURCES += daemon/triggers/event-rings.c daemon/triggers/event-rings.h
libdaemon_a_SOURCES += daemon/triggers/latency-probe.c daemon/triggers/latency-probe.h
libdaemon_a_SOURCES += daemon/triggers/log-pattern.c
libdaemon_a_SOURCES += daemon/triggers/pressure.c
libdaemon_a_SOURCES += daemon/triggers/probe.c daemon/triggers/probe.h
libdaemon_a_SOURCES += daemon/code/probes/instruction.c daemon/code/probes/instruction.h
libdaemon_a_SOURCES += daemon/code/probes/plan.c daemon/code/probes/plan.h
libdaemon_a_SOURCES += daemon/triggers/probed-file.c daemon/triggers/probed-file.h
libdaemon_a_SOURCES += daemon/code/probes/program-functions.c daemon/code/probes/program-functions.h
libdaemon_a_SOURCES += daemon/triggers/queue.c daemon/triggers/queue.h
libdaemon_a_SOURCES += daemon/triggers/rate-limit.c daemon/triggers/rate-limit.h
libdaemon_a_SOURCES += daemon/triggers/signal.c daemon/triggers/signal.h
libdaemon_a_SOURCES += daemon/triggers/slow-call.c
libdaemon_a_SOURCES += daemon/triggers/tracepoint.c
libdaemon_a_SOURCES += daemon/triggers/watch.c daemon/triggers/watch.h
libdaemon_a_SOURCES += daemon/triggers/watcher.h
