libclient_a_SOURCES += client/unwind/call-site.c client/unwind/call-site.h
libclient_a_SOURCES += client/unwind/frame-step.c client/unwind/frame-step.h
libclient_a_SOURCES += client/unwind/frame-tables.c client/unwind/frame-tables.h
libclient_a_SOURCES += client/unwind/registers.c client/unwind/registers.h
libclient_a_SOURCES += client/unwind/unwind.c client/unwind/unwind.h
