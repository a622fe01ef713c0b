/* Follows the code that the kernel generates: BPF programs, filters, trampolines and kprobe slots.
 * Thread-safe. */
#pragma once

#include "daemon/code/kernel/copy.h"

struct kernel_generated;

int kernel_generated_new(const struct kernel_copier *copier, struct kernel_generated **result);
void kernel_generated_free(struct kernel_generated *generated);

/* Gives the kernel's mappings among these records their code ids. Returns whether there is more to copy. */
bool kernel_generated_notice(struct kernel_generated *generated, struct buffer *records);
/* Copies what was noticed. Returns whether a trampoline among it has yet to settle. */
bool kernel_generated_copy(struct kernel_generated *generated);
/* Copies the BPF trampolines whose bodies nothing has shown to be written, once they have had time for it. */
void kernel_generated_settle(struct kernel_generated *generated);
/* Journals and copies anew all that has been there since `time`, which is before the scan began. */
void kernel_generated_rescan(struct kernel_generated *generated, const struct kernel_scan *scan,
			     uint64_t time);
/* As kernel_code_has_changed(). */
bool kernel_generated_has_changed(struct kernel_generated *generated, const struct journal_map *map,
				  const struct digest *image, uint64_t time);
