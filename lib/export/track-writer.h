/* Perfetto's trace format, as far as tracks and their events go. It streams, one packet at a time. */
#pragma once

#include "lib/analysis/names.h"

enum { TRACK_TEXT_MAX = 4096, TRACK_NOTES_MAX = 8 };

/* Once `failure` is set, to a negative errno, nothing more is written. */
struct track_writer {
	FILE *out;
	uint64_t tracks;
	int failure;
};

enum track_event_type { SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3 };

/* An argument of an event: a text if it has one, else a number unless that is 0, else the flag `true`. */
struct track_note {
	const char *key;
	const char *text;
	uint64_t number;
};

struct track_event {
	uint64_t track, time;
	enum track_event_type type;
	struct name *name; /* its kind is the category. NULL for SLICE_END; otherwise it means -ENOMEM. */
	const struct track_note *notes;
	size_t note_count;
};

/* Texts are safe to print. Those longer than TRACK_TEXT_MAX are cut. */
void track_writer_start(struct track_writer *writer, FILE *out);
/* Both return the new track. `parent` may be 0; its children are in the order of `rank`. */
uint64_t track_add(struct track_writer *writer, uint64_t parent, unsigned rank, const char *name);
uint64_t track_add_process(struct track_writer *writer, int32_t pid, const char *name);
/* Renames `track`, or adds one if that is 0. Returns the track. */
uint64_t track_name_thread(struct track_writer *writer, uint64_t track, struct task_id task,
			   const char *name);
void track_write(struct track_writer *writer, const struct track_event *event);
