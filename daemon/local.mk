libdaemon_a_SOURCES += daemon/clock.c daemon/clock.h
libdaemon_a_SOURCES += daemon/log.c daemon/log.h
libdaemon_a_SOURCES += daemon/perf-ring.c daemon/perf-ring.h
