/* The modules and BPF programs that the kernel had at the crash, by its own lists. */
#pragma once

#include "common/elf/kernel-part.h"
#include "common/format/journal/history.h"
#include "lib/input/vmcore/kernel.h"

/* The part and what it points to last for the call. `module` is its module's name, or NULL. */
typedef int loaded_code_visitor(void *context, const struct kernel_part *part, const char *module);

/* Each returns what visit fails with, or -ENODATA if the list cannot be followed to its end. */
int loaded_modules_walk(const struct kernel *kernel, loaded_code_visitor *visit, void *context);
int loaded_programs_walk(const struct kernel *kernel, loaded_code_visitor *visit, void *context);

/* For code that the journal has no map of: since when it vouches that nothing came or went in that place. */
uint64_t loaded_code_unchanged_since(const struct buffer *journal, const struct history *history,
				     const struct kernel_part *part);
