libcommon_a_SOURCES += common/ini/ini.c common/ini/ini.h
libcommon_a_SOURCES += common/ini/joined-lines.c common/ini/joined-lines.h
libcommon_a_SOURCES += common/ini/keys.c common/ini/keys.h
libcommon_a_SOURCES += common/ini/words.c common/ini/words.h
