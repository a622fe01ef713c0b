/* Tables of keys, and the kinds of value that several sections have. */
#pragma once

#include "common/error.h"

#define TIB (1024 * GIB)
#define DAY (86400 * NSEC_PER_SEC)

struct key;

typedef int value_reader(const struct key *key, const char *text, void *field, struct error *error);

/* A table ends in an empty one. */
struct key {
	const char *name, *fallback;
	value_reader *parse;
	size_t offset;            /* in the section's structure */
	uint64_t min, max;        /* of a number, or of a text's length */
	const char *const *words; /* of a choice, in the order of its enum */
	size_t given;             /* the offset of its flag, or 0 */
};

value_reader read_choice, read_bool, read_count, read_size, read_duration, read_text, read_path;

void keys_set_defaults(const struct key *keys, void *section);
/* The name is in any case. An empty value restores the default. The error starts with the key. */
int keys_set(const struct key *keys, void *section, const char *name, const char *value,
	     bool allow_relative_path, struct error *error);
