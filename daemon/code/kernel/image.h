/*
 * The object image of the kernel proper, kept as compressed frames. A refresh reads all the text, but
 * compresses only the frames that changed. For one thread.
 *
 * Its digest is that of its frames' 128-bit checksums. The kernel does not forge its text, and hashing all of
 * it would be most of the cost of a start and of a snapshot.
 */
#pragma once

#include "common/elf/kcore.h"
#include "common/format/digest.h"
#include "common/format/object.h"

struct kernel_image;

/* Finishes a builder that has the symbols, with text at [start, start + size) unless size is 0. */
int kernel_image_new(struct object_builder *symbols, uint64_t start, uint64_t size,
		     struct kernel_image **result);
void kernel_image_free(struct kernel_image *image);
DEFINE_CLEANUP(struct kernel_image *, kernel_image_free)

/* kcore may be NULL for an image without text. */
int kernel_image_refresh(struct kernel_image *image, const struct kcore *kcore);
/*
 * Whether a breakpoint that the last refresh was the first to see is still there. x86 patches text behind
 * one, and reports the poke before it takes it away.
 */
bool kernel_image_poke_in_flight(struct kernel_image *image, const struct kcore *kcore);
/* After a refresh that succeeded: appends the frames. */
int kernel_image_export(const struct kernel_image *image, struct buffer *frames, struct digest *digest);
