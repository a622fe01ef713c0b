/* What the journal shows of a program that has written to the code of a file that it mapped. */
#pragma once

#include "common/format/journal/history.h"

/* The kernel does not report code that is made writable and not executable, but it does report its return. */
bool may_be_patched(const struct history *history, const struct journal_map *map, bool traced);
