libclient_a_SOURCES += client/calls/calls.c client/calls/calls.h
libclient_a_SOURCES += client/calls/continuity.c client/calls/continuity.h
libclient_a_SOURCES += client/calls/function-bounds.c client/calls/function-bounds.h
libclient_a_SOURCES += client/calls/functions.c client/calls/functions.h
libclient_a_SOURCES += client/calls/rules.c client/calls/rules.h
libclient_a_SOURCES += client/calls/stack.c client/calls/stack.h
libclient_a_SOURCES += client/calls/survivors.c client/calls/survivors.h
