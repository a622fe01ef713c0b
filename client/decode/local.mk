libclient_a_SOURCES += client/decode/block-graph.c client/decode/block-graph.h
libclient_a_SOURCES += client/decode/coresight-code.c client/decode/coresight-code.h
libclient_a_SOURCES += client/decode/coresight-decoder.c
libclient_a_SOURCES += client/decode/coresight-flow.c client/decode/coresight-flow.h
libclient_a_SOURCES += client/decode/coresight-library.c client/decode/coresight-library.h
libclient_a_SOURCES += client/decode/coresight-sort.c client/decode/coresight-sort.h
libclient_a_SOURCES += client/decode/decoder.h
libclient_a_SOURCES += client/decode/flow.c client/decode/flow.h
libclient_a_SOURCES += client/decode/flow-pack.c client/decode/flow-pack.h
libclient_a_SOURCES += client/decode/instruction.c client/decode/instruction.h
libclient_a_SOURCES += client/decode/instruction-arm.c client/decode/instruction-arm.h
libclient_a_SOURCES += client/decode/instruction-recent.c client/decode/instruction-recent.h
libclient_a_SOURCES += client/decode/outline.c client/decode/outline.h
libclient_a_SOURCES += client/decode/pt-packets.c client/decode/pt-packets.h

if HAVE_LIBIPT
libclient_a_SOURCES += client/decode/packet-dump.c client/decode/packet-dump.h
libclient_a_SOURCES += client/decode/pt-clock.c client/decode/pt-clock.h
libclient_a_SOURCES += client/decode/pt-guest.c client/decode/pt-guest.h
libclient_a_SOURCES += client/decode/pt-host-times.c client/decode/pt-host-times.h
libclient_a_SOURCES += client/decode/pt-steps.c client/decode/pt-steps.h
libclient_a_SOURCES += client/decode/pt-context.c client/decode/pt-segment.c client/decode/pt-walker.h
libclient_a_SOURCES += client/decode/pt-decoder.c client/decode/pt-libipt.c
libclient_a_SOURCES += client/decode/pt-unwrap.c client/decode/pt-unwrap.h
libclient_a_SOURCES += client/decode/instruction-memo.c client/decode/instruction-memo.h
libclient_a_SOURCES += client/decode/pt-resume.c client/decode/pt-resume.h
libclient_a_SOURCES += client/decode/pt-walk.c client/decode/pt-walk.h
libclient_a_SOURCES += client/decode/pt-sprint.c client/decode/pt-sprint.h
libclient_a_SOURCES += client/decode/pt-sprint-state.h client/decode/pt-course.h
libclient_a_SOURCES += client/decode/pt-config.c client/decode/pt-config.h
libclient_a_SOURCES += client/export/pt-pieces.c client/export/pt-pieces.h
else
libclient_a_SOURCES += client/decode/pt-absent.c
endif
