libclient_a_SOURCES += client/code.c client/code.h
libclient_a_SOURCES += client/gap.c client/gap.h
libclient_a_SOURCES += client/input/open.c
libclient_a_SOURCES += client/input/snapshot.c client/input/snapshot.h
libclient_a_SOURCES += client/recording.c client/recording.h
libclient_a_SOURCES += client/switches.c client/switches.h
libclient_a_SOURCES += client/symbols.c client/symbols.h
