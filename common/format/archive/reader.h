/* The inside of an open archive, for the files that make up its reader. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/format/archive/format.h"

struct frame {
	uint64_t position;
	struct index_frame stored;
};

struct member {
	struct index_member entry;
	size_t header_frame; /* its data follows */
	size_t data_frames;  /* fewer than its size needs if it was cut off */
};

/* What reading one frame needs. An archive has one from its start, so that reading needs no more memory. */
struct unpacker {
	SLIST_ENTRY(unpacker) next;
	ZSTD_DCtx *context;
	uint8_t stored[FRAME_STORED_MAX];
};

struct archive {
	int fd;
	uint64_t size;
	struct member *members;
	size_t member_count, member_capacity;
	const struct member **by_name;
	struct frame *frames;
	size_t frame_count, frame_capacity;
	char damage[256]; /* empty if the index is sound */

	/* For the frames of all blobs. Never held while reading or decompressing. */
	pthread_mutex_t lock;
	pthread_cond_t filled, unpacker_returned;
	SLIST_HEAD(, unpacker) unpackers; /* that are not in use */
	uint64_t held_size;               /* of the frames that loads hold */
	_Atomic bool overinflated;
	TAILQ_HEAD(, frame_slot) idle; /* in memory, but held by no load; oldest first */
	size_t idle_count, readers;
	unsigned threads;
};

static inline uint64_t member_present_size(const struct member *member)
{
	return MIN(member->entry.size, member->data_frames * ARCHIVE_FRAME_SIZE);
}

/* Both return 0 or -ENOMEM. A member starts at the next frame to be noted. */
int archive_note_member(struct archive *archive, const struct index_member *entry, size_t data_frames);
int archive_note_frame(struct archive *archive, uint64_t position, struct index_frame stored);
/* Returns 0 or -EBADMSG. Thread-safe. */
int archive_read_frame(struct archive *archive, size_t frame, void *content, size_t content_size);

/* Fills the tables from the frames themselves, and says in archive->damage what is wrong. */
int archive_scan(struct archive *archive, struct error *error);

int member_blob_new(struct archive *archive, const struct member *member, struct blob **blob);
