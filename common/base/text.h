/* Names from traced programs and users, made safe to show. */
#pragma once

#include <jansson.h>

#include "common/base/util.h"

/*
 * Copies text for a terminal or a log line: control characters (C0, DEL, C1, line separators and
 * bidirectional overrides) and bytes that are not UTF-8 become \xNN. Cuts at a character's edge if out
 * is too small, and always terminates it. Returns the length written.
 */
size_t text_escape(char *out, size_t out_size, const char *text);

/* text_escape() into a temporary that lives to the end of the enclosing block. */
#define TEXT(text) text_escaped((char[1024]){0}, 1024, (text))

static inline const char *text_escaped(char *out, size_t out_size, const char *text)
{
	text_escape(out, out_size, text);
	return out;
}

/* A JSON string of any bytes: those that are not UTF-8 become \xNN. null for NULL. */
json_t *text_json(const char *text);

/* json_dumps(), with all of text_escape()'s control characters as \uNNNN: JSON is read on terminals too. */
char *text_json_dumps(const json_t *value, size_t flags);

/* "4 MiB", "65.8 ms": three significant digits. Both return out. */
const char *text_size(char out[static 32], uint64_t bytes);
const char *text_duration(char out[static 32], int64_t nanoseconds);
#define TEXT_SIZE(bytes) text_size((char[32]){0}, (bytes))
#define TEXT_DURATION(nanoseconds) text_duration((char[32]){0}, (nanoseconds))

/* Writes 2 * size lower-case digits and a NUL. Returns out. */
const char *text_hex(char *out, const uint8_t *bytes, size_t size);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
