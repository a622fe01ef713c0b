/* Makes the sections of a debug file ready for libdw. It changes only our private mapping of the file. */
#pragma once

#include "lib/symbols/debug-file.h"

/*
 * Hides those that lines do not need or that libdw would follow unchecked, unpacks those in zstd, and applies
 * a module's relocations. Once for each file.
 */
int debug_sections_prepare(struct debug_file *file);
/* By the name without its ".debug_". NULL if there is none. */
Elf_Data *debug_section(const struct debug_file *file, const char *name);
