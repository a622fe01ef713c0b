/* Where on this machine, or on which server, the debug file of an object is. For one thread. */
#pragma once

#include <limits.h>

#include "lib/symbols/debug-file.h"
#include "lib/symbols/debug-info.h"
#include "lib/symbols/debug-server.h"

struct debug_search {
	const struct debug_options *options;
	struct debug_server *server;
	const struct journal_map *map;
	struct object *image;
	/* Gets each file that matches, and may take it. Returns 1 to end the search, 0 to go on, or an error.
	 */
	int (*use)(struct debug_search *search, struct debug_file **file, struct error *error);
	void *context;

	bool done;
	struct error refusal;           /* of the first file that could not be used */
	bool is_refusal_usual;          /* that is at the program's own path, and of another build */
	const char *missing_supplement; /* as the last file that was asked about names it */
	char link[NAME_MAX + 1];        /* from the .gnu_debuglink of a file that matched */
};

void debug_search_run(struct debug_search *search);
/* The file that dwz has moved a part of this one's DWARF to. NULL if there is none, or it is not found. */
struct debug_file *debug_search_supplement(struct debug_search *search, const struct debug_file *file);
/* In words, and not escaped: what to install or to copy, so that a search for this object finds its lines. */
void debug_search_advise(const struct debug_options *options, const struct journal_map *map,
			 const struct object *image, char *out, size_t size);
