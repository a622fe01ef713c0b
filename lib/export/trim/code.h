/* Finds the code that ran or was sampled in what trimming keeps, and makes images of only that. */
#pragma once

#include "common/base/hashmap.h"
#include "lib/export/trim/trim.h"

/* The end is excluded. */
struct byte_run {
	uint64_t start, end;
};

/* All zeros is empty. They may overlap. */
struct byte_runs {
	struct byte_run *items;
	size_t count, capacity;
};

int byte_runs_add(struct byte_runs *runs, struct byte_run run);

/* Memory that a program can write to may hold its data beside the code, so of that only what ran is kept. */
struct used_object {
	struct object *object;
	uint8_t digest[DIGEST_SIZE]; /* of its new image */
	bool *symbols;               /* by index */
	bool has_unnamed;            /* used code that no symbol covers */
	struct hashmap pages;        /* of code that no program could write to, by number */
	struct byte_runs ran;        /* of other code */
};

struct used_mapping {
	const struct mapping *mapping;
	struct used_object *object; /* NULL if it has no image */
};

/* All zeros is empty. */
struct used_code {
	struct hashmap mappings; /* by the address of their journal_map */
	struct hashmap objects;  /* by the address of their object */
	struct hashmap kernel_pages;
};

enum { CODE_PAGE_SIZE = 4096 };

/* The trimmed streams must be in trim->parts, to which this adds the images. */
int trim_code(struct trim *trim, struct used_code *used);
void used_code_done(struct used_code *used);

/* Fills an empty buffer with an image of what ran, the used pages, and the whole of the functions on those.
 */
int trim_image(struct used_object *used, struct buffer *image);
/* Adds the journal to trim->parts. */
int trim_journal(struct trim *trim, const struct used_code *used);
