libcommon_a_SOURCES += common/base/address.c common/base/address.h
libcommon_a_SOURCES += common/base/blob.c common/base/blob.h
libcommon_a_SOURCES += common/base/disk-space.h
libcommon_a_SOURCES += common/base/error.c common/base/error.h
libcommon_a_SOURCES += common/base/hashmap.c common/base/hashmap.h
libcommon_a_SOURCES += common/base/io.c common/base/io.h
libcommon_a_SOURCES += common/base/library.c common/base/library.h
libcommon_a_SOURCES += common/base/parallel.c common/base/parallel.h
libcommon_a_SOURCES += common/base/parse.c common/base/parse.h
libcommon_a_SOURCES += common/base/pipeline.c common/base/pipeline.h
libcommon_a_SOURCES += common/base/range-map.c common/base/range-map.h
libcommon_a_SOURCES += common/base/search.h
libcommon_a_SOURCES += common/base/temp-file.c common/base/temp-file.h
libcommon_a_SOURCES += common/base/text.c common/base/text.h
libcommon_a_SOURCES += common/base/util.c common/base/util.h

libcommon_a_SOURCES += common/elf/filter-event.c common/elf/filter-event.h
libcommon_a_SOURCES += common/elf/image.c common/elf/image.h
libcommon_a_SOURCES += common/elf/its-thunks.c common/elf/its-thunks.h
libcommon_a_SOURCES += common/elf/kallsyms.c common/elf/kallsyms.h
libcommon_a_SOURCES += common/elf/kcore.c common/elf/kcore.h
libcommon_a_SOURCES += common/elf/kernel-memory.c common/elf/kernel-memory.h
libcommon_a_SOURCES += common/elf/kernel-part.c common/elf/kernel-part.h
libcommon_a_SOURCES += common/elf/kernel-types.c common/elf/kernel-types.h
libcommon_a_SOURCES += common/elf/plt.c
libcommon_a_SOURCES += common/elf/reader.c common/elf/reader.h

libcommon_a_SOURCES += common/format/cache-file.c common/format/cache-file.h
libcommon_a_SOURCES += common/format/digest.h
libcommon_a_SOURCES += common/format/manifest.c common/format/manifest.h
libcommon_a_SOURCES += common/format/missing-code.c common/format/missing-code.h
libcommon_a_SOURCES += common/format/object.c common/format/object.h
libcommon_a_SOURCES += common/format/object-builder.c
libcommon_a_SOURCES += common/format/object-format.h
libcommon_a_SOURCES += common/format/perf-record.c common/format/perf-record.h
libcommon_a_SOURCES += common/format/ring-mark.c common/format/ring-mark.h
libcommon_a_SOURCES += common/format/snapshot-name.c common/format/snapshot-name.h
libcommon_a_SOURCES += common/format/snapshot-writer.c common/format/snapshot-writer.h

libcommon_a_SOURCES += common/format/archive/archive.h
libcommon_a_SOURCES += common/format/archive/blob.c
libcommon_a_SOURCES += common/format/archive/format.c common/format/archive/format.h
libcommon_a_SOURCES += common/format/archive/reader.c common/format/archive/reader.h
libcommon_a_SOURCES += common/format/archive/scan.c
libcommon_a_SOURCES += common/format/archive/writer.c

libcommon_a_SOURCES += common/format/journal/call-chain.c common/format/journal/call-chain.h
libcommon_a_SOURCES += common/format/journal/cgroup-event.c common/format/journal/cgroup-event.h
libcommon_a_SOURCES += common/format/journal/code-uses.c common/format/journal/code-uses.h
libcommon_a_SOURCES += common/format/journal/history.c common/format/journal/history.h
libcommon_a_SOURCES += common/format/journal/history-census.c common/format/journal/history-census.h
libcommon_a_SOURCES += common/format/journal/history-cgroups.c
libcommon_a_SOURCES += common/format/journal/history-compact.c
libcommon_a_SOURCES += common/format/journal/history-find.c
libcommon_a_SOURCES += common/format/journal/history-internal.h
libcommon_a_SOURCES += common/format/journal/history-pokes.c
libcommon_a_SOURCES += common/format/journal/history-spans.c
libcommon_a_SOURCES += common/format/journal/journal.c common/format/journal/journal.h
libcommon_a_SOURCES += common/format/journal/journal-area.h
libcommon_a_SOURCES += common/format/journal/module-event.c common/format/journal/module-event.h
libcommon_a_SOURCES += common/format/journal/perf-journal.c common/format/journal/perf-journal.h

libcommon_a_SOURCES += common/http/http.c common/http/http.h

libcommon_a_SOURCES += common/ini/ini.c common/ini/ini.h
libcommon_a_SOURCES += common/ini/joined-lines.c common/ini/joined-lines.h
libcommon_a_SOURCES += common/ini/keys.c common/ini/keys.h
libcommon_a_SOURCES += common/ini/words.c common/ini/words.h
