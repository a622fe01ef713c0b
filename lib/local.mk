liblookback_a_SOURCES += lib/analysis/crash-path.c lib/analysis/crash-path.h
liblookback_a_SOURCES += lib/analysis/headline.c lib/analysis/headline.h
liblookback_a_SOURCES += lib/analysis/names.c lib/analysis/names.h
liblookback_a_SOURCES += lib/analysis/near-names.c lib/analysis/near-names.h
liblookback_a_SOURCES += lib/analysis/overview.c lib/analysis/overview.h
liblookback_a_SOURCES += lib/analysis/profile.c lib/analysis/profile.h
liblookback_a_SOURCES += lib/analysis/profile-trace.c
liblookback_a_SOURCES += lib/analysis/reader.c lib/analysis/reader.h
liblookback_a_SOURCES += lib/analysis/summary.c lib/analysis/summary.h
liblookback_a_SOURCES += lib/analysis/task-choice.c lib/analysis/task-choice.h
liblookback_a_SOURCES += lib/analysis/timeline.c lib/analysis/timeline.h
liblookback_a_SOURCES += lib/analysis/trigger-state.c lib/analysis/trigger-state.h

liblookback_a_SOURCES += lib/analysis/calls/causes.c lib/analysis/calls/causes.h
liblookback_a_SOURCES += lib/analysis/calls/functions.c lib/analysis/calls/functions.h
liblookback_a_SOURCES += lib/analysis/calls/list.c lib/analysis/calls/list.h
liblookback_a_SOURCES += lib/analysis/calls/paths.c lib/analysis/calls/paths.h
liblookback_a_SOURCES += lib/analysis/calls/study.c lib/analysis/calls/study.h
liblookback_a_SOURCES += lib/analysis/calls/syscalls.c lib/analysis/calls/syscalls.h
liblookback_a_SOURCES += lib/analysis/calls/tree.c lib/analysis/calls/tree.h
liblookback_a_SOURCES += lib/analysis/calls/tree-lines.c lib/analysis/calls/tree-lines.h

liblookback_a_SOURCES += lib/analysis/samples/busy.c lib/analysis/samples/busy.h
liblookback_a_SOURCES += lib/analysis/samples/hot-stacks.c lib/analysis/samples/hot-stacks.h
liblookback_a_SOURCES += lib/analysis/samples/syscalls.c lib/analysis/samples/syscalls.h
liblookback_a_SOURCES += lib/analysis/samples/tally.c lib/analysis/samples/tally.h
liblookback_a_SOURCES += lib/analysis/samples/waits.c lib/analysis/samples/waits.h

liblookback_a_SOURCES += lib/calls/calls.c lib/calls/calls.h
liblookback_a_SOURCES += lib/calls/checkpoint.c lib/calls/checkpoint.h
liblookback_a_SOURCES += lib/calls/continuity.c lib/calls/continuity.h
liblookback_a_SOURCES += lib/calls/cpu-replay.c lib/calls/cpu-replay.h
liblookback_a_SOURCES += lib/calls/functions.c lib/calls/functions.h
liblookback_a_SOURCES += lib/calls/index.c lib/calls/index.h
liblookback_a_SOURCES += lib/calls/index-query.c
liblookback_a_SOURCES += lib/calls/rules.c lib/calls/rules.h
liblookback_a_SOURCES += lib/calls/scope.c lib/calls/scope.h
liblookback_a_SOURCES += lib/calls/slices.c lib/calls/slices.h
liblookback_a_SOURCES += lib/calls/stack.c lib/calls/stack.h
liblookback_a_SOURCES += lib/calls/survivors.c lib/calls/survivors.h

liblookback_a_SOURCES += lib/export/activity.c lib/export/activity.h
liblookback_a_SOURCES += lib/export/export.c lib/export/export.h
liblookback_a_SOURCES += lib/export/folded.c
liblookback_a_SOURCES += lib/export/other-tasks.c lib/export/other-tasks.h
liblookback_a_SOURCES += lib/export/perfetto.c
liblookback_a_SOURCES += lib/export/protobuf.h
liblookback_a_SOURCES += lib/export/svg.c
liblookback_a_SOURCES += lib/export/svg-canvas.c lib/export/svg-canvas.h
liblookback_a_SOURCES += lib/export/svg-flame.c
liblookback_a_SOURCES += lib/export/svg-timeline.c
liblookback_a_SOURCES += lib/export/track-writer.c lib/export/track-writer.h

liblookback_a_SOURCES += lib/export/perf/data.c
liblookback_a_SOURCES += lib/export/perf/elf.c lib/export/perf/elf.h
liblookback_a_SOURCES += lib/export/perf/export.h
liblookback_a_SOURCES += lib/export/perf/kernel.c
liblookback_a_SOURCES += lib/export/perf/perf.c
liblookback_a_SOURCES += lib/export/perf/user.c

liblookback_a_SOURCES += lib/export/trim/code.c lib/export/trim/code.h
liblookback_a_SOURCES += lib/export/trim/image.c
liblookback_a_SOURCES += lib/export/trim/journal.c
liblookback_a_SOURCES += lib/export/trim/streams.c
liblookback_a_SOURCES += lib/export/trim/trim.c lib/export/trim/trim.h

liblookback_a_SOURCES += lib/input/import.c lib/input/import.h
liblookback_a_SOURCES += lib/input/name-coverage.c lib/input/name-coverage.h
liblookback_a_SOURCES += lib/input/open.c lib/input/open.h
liblookback_a_SOURCES += lib/input/outside-tasks.c lib/input/outside-tasks.h
liblookback_a_SOURCES += lib/input/samples.c lib/input/samples.h
liblookback_a_SOURCES += lib/input/snapshot.c lib/input/snapshot.h
liblookback_a_SOURCES += lib/input/snapshot-limits.c lib/input/snapshot-limits.h
liblookback_a_SOURCES += lib/input/streams.c lib/input/streams.h
liblookback_a_SOURCES += lib/input/switches.c lib/input/switches.h
liblookback_a_SOURCES += lib/input/tracks.c lib/input/tracks.h

liblookback_a_SOURCES += lib/input/perf/binary.c lib/input/perf/binary.h
liblookback_a_SOURCES += lib/input/perf/code.c lib/input/perf/code.h
liblookback_a_SOURCES += lib/input/perf/contents.c lib/input/perf/contents.h
liblookback_a_SOURCES += lib/input/perf/coresight.c lib/input/perf/coresight.h
liblookback_a_SOURCES += lib/input/perf/file.c lib/input/perf/file.h
liblookback_a_SOURCES += lib/input/perf/header.c lib/input/perf/header.h
liblookback_a_SOURCES += lib/input/perf/kcore.c lib/input/perf/kcore.h
liblookback_a_SOURCES += lib/input/perf/losses.c lib/input/perf/losses.h
liblookback_a_SOURCES += lib/input/perf/perf.c lib/input/perf/perf.h
liblookback_a_SOURCES += lib/input/perf/queues.c lib/input/perf/queues.h
liblookback_a_SOURCES += lib/input/perf/sampler.c lib/input/perf/sampler.h
liblookback_a_SOURCES += lib/input/perf/trace.c lib/input/perf/trace.h

liblookback_a_SOURCES += lib/input/vmcore/cached-code.c
liblookback_a_SOURCES += lib/input/vmcore/cpus.c
liblookback_a_SOURCES += lib/input/vmcore/dump-cut.c lib/input/vmcore/dump-cut.h
liblookback_a_SOURCES += lib/input/vmcore/dump-file.c lib/input/vmcore/dump-file.h
liblookback_a_SOURCES += lib/input/vmcore/inodes.c lib/input/vmcore/inodes.h
liblookback_a_SOURCES += lib/input/vmcore/journal.c
liblookback_a_SOURCES += lib/input/vmcore/kernel.c lib/input/vmcore/kernel.h
liblookback_a_SOURCES += lib/input/vmcore/kernel-code.c
liblookback_a_SOURCES += lib/input/vmcore/kernel-log.c lib/input/vmcore/kernel-log.h
liblookback_a_SOURCES += lib/input/vmcore/kernel-symbols.c lib/input/vmcore/kernel-symbols.h
liblookback_a_SOURCES += lib/input/vmcore/loaded-code.c lib/input/vmcore/loaded-code.h
liblookback_a_SOURCES += lib/input/vmcore/recover.c lib/input/vmcore/recover.h
liblookback_a_SOURCES += lib/input/vmcore/recovery.h
liblookback_a_SOURCES += lib/input/vmcore/ring-window.c lib/input/vmcore/ring-window.h
liblookback_a_SOURCES += lib/input/vmcore/scan.c lib/input/vmcore/scan.h
liblookback_a_SOURCES += lib/input/vmcore/scan-search.c
liblookback_a_SOURCES += lib/input/vmcore/scan-walk.c
liblookback_a_SOURCES += lib/input/vmcore/sideband-records.c lib/input/vmcore/sideband-records.h
liblookback_a_SOURCES += lib/input/vmcore/trace-ring.c lib/input/vmcore/trace-ring.h
liblookback_a_SOURCES += lib/input/vmcore/trigger.c
liblookback_a_SOURCES += lib/input/vmcore/vmcore.c lib/input/vmcore/vmcore.h

liblookback_a_SOURCES += lib/model/code.c lib/model/code.h
liblookback_a_SOURCES += lib/model/coverage.c lib/model/coverage.h
liblookback_a_SOURCES += lib/model/gap.c lib/model/gap.h
liblookback_a_SOURCES += lib/model/local-file.c lib/model/local-file.h
liblookback_a_SOURCES += lib/model/milestones.c lib/model/milestones.h
liblookback_a_SOURCES += lib/model/perf-records.c lib/model/perf-records.h
liblookback_a_SOURCES += lib/model/private-data.c lib/model/private-data.h
liblookback_a_SOURCES += lib/model/query.c lib/model/query.h
liblookback_a_SOURCES += lib/model/recording.c lib/model/recording.h
liblookback_a_SOURCES += lib/model/sample-weight.c lib/model/sample-weight.h
liblookback_a_SOURCES += lib/model/samples.c lib/model/samples.h
liblookback_a_SOURCES += lib/model/switch-index.c lib/model/switch-index.h
liblookback_a_SOURCES += lib/model/task-name.c lib/model/task-name.h
liblookback_a_SOURCES += lib/model/track.c lib/model/track.h
liblookback_a_SOURCES += lib/model/shortage.h

liblookback_a_SOURCES += lib/symbols/debug-file.c lib/symbols/debug-file.h
liblookback_a_SOURCES += lib/symbols/debug-info.c lib/symbols/debug-info.h
liblookback_a_SOURCES += lib/symbols/debug-lines.c lib/symbols/debug-lines.h
liblookback_a_SOURCES += lib/symbols/debug-server.c lib/symbols/debug-server.h
liblookback_a_SOURCES += lib/symbols/demangle.c lib/symbols/demangle.h
liblookback_a_SOURCES += lib/symbols/function-bounds.c lib/symbols/function-bounds.h
liblookback_a_SOURCES += lib/symbols/roles.c lib/symbols/roles.h
liblookback_a_SOURCES += lib/symbols/symbols.c lib/symbols/symbols.h
liblookback_a_SOURCES += lib/symbols/syscall-numbers.c lib/symbols/syscall-numbers.h

liblookback_a_SOURCES += lib/analysis/listing/flow.c lib/analysis/listing/flow.h
liblookback_a_SOURCES += lib/analysis/listing/sample-runs.c lib/analysis/listing/sample-runs.h
liblookback_a_SOURCES += lib/analysis/listing/samples.c lib/analysis/listing/samples.h

liblookback_a_SOURCES += lib/trace/block-graph.c lib/trace/block-graph.h
liblookback_a_SOURCES += lib/trace/decoder.h
liblookback_a_SOURCES += lib/trace/flow.c lib/trace/flow.h
liblookback_a_SOURCES += lib/trace/flow-pack.c lib/trace/flow-pack.h
liblookback_a_SOURCES += lib/trace/format.c lib/trace/format.h
liblookback_a_SOURCES += lib/trace/instruction.c lib/trace/instruction.h
liblookback_a_SOURCES += lib/trace/instruction-arm.c lib/trace/instruction-arm.h
liblookback_a_SOURCES += lib/trace/instruction-recent.c lib/trace/instruction-recent.h
liblookback_a_SOURCES += lib/trace/outline.c lib/trace/outline.h
liblookback_a_SOURCES += lib/trace/range-walk.c lib/trace/range-walk.h

liblookback_a_SOURCES += lib/trace/coresight/code.c lib/trace/coresight/code.h
liblookback_a_SOURCES += lib/trace/coresight/decoder.c
liblookback_a_SOURCES += lib/trace/coresight/flow.c lib/trace/coresight/flow.h
liblookback_a_SOURCES += lib/trace/coresight/library.c lib/trace/coresight/library.h
liblookback_a_SOURCES += lib/trace/coresight/sort.c lib/trace/coresight/sort.h

liblookback_a_SOURCES += lib/trace/pt/format.c lib/trace/pt/format.h
liblookback_a_SOURCES += lib/trace/pt/packets.c lib/trace/pt/packets.h
liblookback_a_SOURCES += lib/trace/pt/trace-times.c lib/trace/pt/trace-times.h

liblookback_a_SOURCES += lib/unwind/call-site.c lib/unwind/call-site.h
liblookback_a_SOURCES += lib/unwind/frame-pointers.c lib/unwind/frame-pointers.h
liblookback_a_SOURCES += lib/unwind/frame-step.c lib/unwind/frame-step.h
liblookback_a_SOURCES += lib/unwind/frame-tables.c lib/unwind/frame-tables.h
liblookback_a_SOURCES += lib/unwind/registers.c lib/unwind/registers.h
liblookback_a_SOURCES += lib/unwind/syscall-site.c lib/unwind/syscall-site.h
liblookback_a_SOURCES += lib/unwind/unwind.c lib/unwind/unwind.h

if HAVE_LIBIPT
liblookback_a_SOURCES += lib/trace/pt/call-memo.h
liblookback_a_SOURCES += lib/trace/pt/clock.c lib/trace/pt/clock.h
liblookback_a_SOURCES += lib/trace/pt/config.c lib/trace/pt/config.h
liblookback_a_SOURCES += lib/trace/pt/context.c
liblookback_a_SOURCES += lib/trace/pt/decoder.c
liblookback_a_SOURCES += lib/trace/pt/fast-path.c lib/trace/pt/fast-path.h
liblookback_a_SOURCES += lib/trace/pt/fast-path-state.h
liblookback_a_SOURCES += lib/trace/pt/guest.c lib/trace/pt/guest.h
liblookback_a_SOURCES += lib/trace/pt/host-times.c lib/trace/pt/host-times.h
liblookback_a_SOURCES += lib/trace/pt/instruction-memo.c lib/trace/pt/instruction-memo.h
liblookback_a_SOURCES += lib/trace/pt/libipt.c
liblookback_a_SOURCES += lib/trace/pt/packet-text.c
liblookback_a_SOURCES += lib/trace/pt/pieces.c lib/trace/pt/pieces.h
liblookback_a_SOURCES += lib/trace/pt/resume.c lib/trace/pt/resume.h
liblookback_a_SOURCES += lib/trace/pt/segment.c
liblookback_a_SOURCES += lib/trace/pt/trace-events.c lib/trace/pt/trace-events.h
liblookback_a_SOURCES += lib/trace/pt/unwrap.c lib/trace/pt/unwrap.h
liblookback_a_SOURCES += lib/trace/pt/walk.c lib/trace/pt/walk.h
liblookback_a_SOURCES += lib/trace/pt/walker.h
else
liblookback_a_SOURCES += lib/trace/pt/absent.c
endif
