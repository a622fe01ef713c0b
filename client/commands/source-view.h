/* How source lines and the next commands to try are written. */
#pragma once

#include "client/commands/reading.h"

enum { SOURCE_TEXT_MAX = 1100 };

/* "shop.cc:33", safe to print; "" if it is not known. Returns out. */
const char *source_line_text(char out[static SOURCE_TEXT_MAX], struct source_line line);
#define SOURCE_LINE(line) source_line_text((char[SOURCE_TEXT_MAX]){0}, (line))

/* For a stack that is printed outermost first: a real frame with its line, and then those inlined in it. */
void source_print_frame(const struct reading *reading, const char *lead, const char *name,
			struct source_place place);

/* Safe to print, and quoted if a shell needs that. Returns a string to free, or NULL without memory. */
char *word_for_shell(const char *word);
/* "lookback COMMAND FILE", with the options that this run needed to read it. Likewise. */
char *command_for_shell(const struct reading *reading, const char *command);
