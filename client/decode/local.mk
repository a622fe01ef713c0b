libclient_a_SOURCES += client/decode/block-graph.c client/decode/block-graph.h
libclient_a_SOURCES += client/decode/decoder.h
libclient_a_SOURCES += client/decode/flow.c client/decode/flow.h
libclient_a_SOURCES += client/decode/instruction.c client/decode/instruction.h
libclient_a_SOURCES += client/decode/packet-dump.c client/decode/packet-dump.h
libclient_a_SOURCES += client/decode/pt-clock.c client/decode/pt-clock.h
libclient_a_SOURCES += client/decode/pt-packets.c client/decode/pt-packets.h
libclient_a_SOURCES += client/decode/pt-steps.c client/decode/pt-steps.h
