/*
 * Follows modules from load to free. Their text is copied at once, and held until a scan, which is slow,
 * supplies the symbols. Thread-safe.
 */
#pragma once

#include "common/format/journal/history.h"
#include "daemon/code/kernel/copy.h"

struct kernel_modules;

int kernel_modules_new(const struct kernel_copier *copier, struct kernel_modules **result);
void kernel_modules_free(struct kernel_modules *modules);

/* Takes events in order of time. Journals the end of text at once, and waits for no disk. */
void kernel_modules_notice(struct kernel_modules *modules, const struct journal_module *event);
/* Journals and copies the modules whose load was noticed. Returns whether any now waits for its symbols. */
bool kernel_modules_copy(struct kernel_modules *modules);
/* Whether kallsyms may have lost lines in this span. A reader in its midst then misses other lines. */
bool kernel_modules_shrank(struct kernel_modules *modules, struct time_span span);
/* Stores the modules that were copied by the time the scan began, with what symbols it has for them. */
void kernel_modules_name(struct kernel_modules *modules, const struct kernel_scan *scan);
/* Journals and copies anew every module that has been there since `time`, which is before the scan began. */
void kernel_modules_rescan(struct kernel_modules *modules, const struct kernel_scan *scan, uint64_t time);
