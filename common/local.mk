libcommon_a_SOURCES += common/error.c common/error.h
libcommon_a_SOURCES += common/hashmap.c common/hashmap.h
libcommon_a_SOURCES += common/util.c common/util.h
