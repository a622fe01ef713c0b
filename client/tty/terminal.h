/* The terminal's width and colours. Output that goes elsewhere is never cut and never coloured. */
#pragma once

#include "common/base/util.h"

#define TERMINAL_UNLIMITED SIZE_MAX

/* $COLUMNS, else the window's width; TERMINAL_UNLIMITED if standard output is no terminal. */
size_t terminal_width(void);
/* What is left of the width after `used` columns, and at least enough to say something. */
size_t terminal_room(size_t used);

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_GOOD, STYLE_WARNING, STYLE_BAD, STYLE_ACCENT };

/* Whether it is a terminal that can move its cursor and show colour. */
bool terminal_is_capable(int fd);
/* The sequence that starts a style, or "" without colour. STYLE_PLAIN ends one. */
const char *terminal_style(enum style style);
/* The three arguments of "%s%s%s". */
#define STYLED(style, text) terminal_style(style), (text), terminal_style(STYLE_PLAIN)

/* These take text that is safe to print (common/base/text.h), with or without styles. */

/* How many columns it takes: two for a wide character, none for a combining one or a style. */
size_t terminal_columns(const char *text);
/* If it takes more than `columns`, cuts it in place to end in "...". Returns text. */
char *terminal_fit(char *text, size_t columns);
/* Cuts it, or adds spaces, so that it takes exactly `columns`, as far as `size` allows. Returns out. */
const char *terminal_pad(char *out, size_t size, const char *text, size_t columns);
#define PADDED(text, columns) terminal_pad((char[1024]){0}, 1024, (text), (columns))

/*
 * Joins names, outermost first, as "main > parse > strlen". If that takes more than `columns`, frames in the
 * middle give way to "...". Returns a string to free, or NULL without memory.
 */
char *terminal_stack(const char *const *names, size_t count, size_t columns);

/* Prints a line, cut to the width, and the newline. */
void terminal_line(const char *format, ...) PRINTF_LIKE(1, 2);
