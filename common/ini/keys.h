/* Tables of keys, and the kinds of value that several sections have. */
#pragma once

#include "common/base/error.h"

#define TIB (1024 * GIB)
#define DAY (86400 * NSEC_PER_SEC)
/* What sockaddr_un has room for. */
#define SOCKET_PATH_MAX 107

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
	/*
	 * It guards access or deletes files. So it may not be empty, have two values in the files, or hide
	 * in a comment, and a size needs its unit.
	 */
	bool guard;
	bool list;     /* each line adds to it */
	bool verbatim; /* its reader gets the quotes too, for words_split() */
};

value_reader read_choice, read_bool, read_count, read_size, read_duration, read_text, read_path;

void keys_set_defaults(const struct key *keys, void *section);
/* The name is in any case. NULL if there is no such key. */
const struct key *keys_find(const struct key *keys, const char *name);
/* An empty value restores the default, unless the key is a guard. */
int key_set(const struct key *key, void *section, const char *value, struct error *error);
