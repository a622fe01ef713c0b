/* Refuses a small snapshot that would take much memory, before it does. docs/format.md states the limits. */
#pragma once

#include "common/format/archive/archive.h"
#include "common/format/manifest.h"

/* Both return 0, or -EFBIG or -ENOMEM with the reason. */
int snapshot_check_manifest(const struct buffer *text, struct error *error);
/* The journal and the streams of records, which are read whole. */
int snapshot_check_records(struct archive *archive, const struct manifest *manifest, struct error *error);
