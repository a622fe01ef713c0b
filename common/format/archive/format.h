/* What the archive's writer and reader share: frames, tar headers and the index. See docs/format.md. */
#pragma once

#include <zstd.h>

#include "common/format/archive/archive.h"

#define FRAME_STORED_MAX ZSTD_COMPRESSBOUND(ARCHIVE_FRAME_SIZE)
#define TAR_END_SIZE (2 * ARCHIVE_BLOCK_SIZE)
#define INDEX_FRAME_MAGIC (ZSTD_MAGIC_SKIPPABLE_START + 0xb)
#define INDEX_MAGIC "LBKINDEX"

/* The index is a header, the members, the frames and a trailer. */
struct index_header {
	uint32_t magic, size;
};

struct index_member {
	uint64_t size;
	char name[104];
};

struct index_frame {
	uint32_t size;
	uint32_t hash; /* of the stored bytes, some bits of which zstd's own checksum does not cover */
};

struct index_trailer {
	uint32_t member_count, frame_count;
	uint64_t checksum; /* of all of the index before it */
	char magic[8];
};

static inline uint64_t index_size(uint64_t member_count, uint64_t frame_count)
{
	return sizeof(struct index_header) + member_count * sizeof(struct index_member) +
	       frame_count * sizeof(struct index_frame) + sizeof(struct index_trailer);
}

/* Of an index of this size, trailer included. */
uint64_t index_checksum(const uint8_t *index, size_t size);

static inline uint64_t data_frame_count(uint64_t member_size)
{
	return (member_size + ARCHIVE_FRAME_SIZE - 1) / ARCHIVE_FRAME_SIZE;
}

/* What a member's frame holds, with the tar padding. */
static inline size_t data_frame_size(uint64_t member_size, uint64_t frame)
{
	return MIN(ARCHIVE_FRAME_SIZE,
		   align_up(member_size, ARCHIVE_BLOCK_SIZE) - frame * ARCHIVE_FRAME_SIZE);
}

uint32_t frame_hash(const void *stored, size_t size);
/* Whether bytes start with a whole frame that has a checksum and a fitting size; if so, gives its sizes. */
bool frame_measure(const uint8_t *bytes, size_t available, size_t *stored_size, size_t *content_size);
/* Returns 0, or -EBADMSG unless this is one sound frame with exactly this much content. Allocates nothing. */
int frame_decompress(ZSTD_DCtx *context, const uint8_t *stored, size_t stored_size, void *content,
		     size_t content_size);

bool member_name_is_valid(const char *name);
/* position is that of the header's frame in the file: it tells a header from data that looks like one. */
void tar_header_make(uint8_t block[static ARCHIVE_BLOCK_SIZE], const struct index_member *member,
		     uint64_t mtime, uint64_t position);
bool tar_header_parse(const uint8_t block[static ARCHIVE_BLOCK_SIZE], uint64_t position,
		      struct index_member *member);
