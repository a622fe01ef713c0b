/* Puts a ring in order whose CPU never said where it had got to. */
#pragma once

#include "common/blob.h"
#include "common/manifest.h"

/*
 * Goes by the timestamps of the PSBs: the result ends with the newest PSB+, since nothing tells where the
 * packets after it give way to those of the lap before, and reaches back while the times keep falling. It
 * is never empty, and holds no PSB if the ring has no dated one or is damaged.
 */
int pt_unwrap(const struct manifest *manifest, struct blob *ring, struct blob **trace);
