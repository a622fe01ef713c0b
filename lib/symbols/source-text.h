/* The text of a source file, if this machine has the version that was compiled. For one thread. */
#pragma once

#include <time.h>

#include "lib/symbols/debug-info.h"
#include "lib/symbols/debug-server.h"

struct source_text;

struct source_search {
	const struct debug_options *options;
	struct debug_server *server;
	const struct object_info *object;
	struct timespec built; /* when the debug file was written */
};

/* NULL if it is not found. Says once if it is there and has changed. */
struct source_text *source_text_find(const struct source_search *search, const struct source_file *file);
/* Without its indentation. NULL if there is no such line, or if the scope is not where it was compiled from.
 */
const char *source_text_line(const struct source_text *text, const struct source_scope *scope, int number);
void source_text_free(struct source_text *text);
