libcommon_a_SOURCES += common/error.c common/error.h
libcommon_a_SOURCES += common/hashmap.c common/hashmap.h
libcommon_a_SOURCES += common/util.c common/util.h
libcommon_a_SOURCES += common/text.c common/text.h
libcommon_a_SOURCES += common/parse.c common/parse.h
libcommon_a_SOURCES += common/io.c common/io.h
libcommon_a_SOURCES += common/blob.c common/blob.h
libcommon_a_SOURCES += common/snapshot-name.c common/snapshot-name.h
