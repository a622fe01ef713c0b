/* Standard output, and formatting that is fast enough for tens of millions of lines. One thread at a time. */
#pragma once

#include <jansson.h>

#include "common/base/text.h"

enum { OUTPUT_LINE_MAX = 8192 };

/* Makes a closed pipe a failed write, so that the command still ends with its own status. */
void output_init(void);
/* Whether a write has failed, so that there is no point in going on. */
bool output_failed(void);
/* Has output_finish() report that something could not be printed. */
void output_fail(int code);
/* Flushes. Returns 0, or the negative errno of a failed write, also of one through stdio. */
int output_finish(void);

/* Returns room for OUTPUT_LINE_MAX bytes. output_end_line() adds the newline. */
char *output_start_line(void);
void output_end_line(char *end);
/* Writes whole lines, behind those. */
void output_write(const void *text, size_t size);
/* Whether those two have been given nothing. */
bool output_is_empty(void);
/* Needed between those lines and stdio's. */
void output_flush(void);

/* Prints a value, which it takes over, on one line or indented. -ENOMEM if it is NULL. */
int output_json(json_t *value, bool one_line);

/* These write without a NUL, and return the end. */

static inline char *put_bytes(char *at, const char *text, size_t length)
{
	return mempcpy(at, text, length);
}

static inline char *put_text(char *at, const char *text)
{
	return put_bytes(at, text, strlen(text));
}

static inline char *put_hex(char *at, uint64_t value)
{
	char *end = at + (67 - __builtin_clzll(value | 1)) / 4;

	for (char *digit = end; digit > at; value >>= 4)
		*--digit = "0123456789abcdef"[value & 15];
	return end;
}

extern const char three_digits[1000][4];

/* The last three digits. */
static inline char *put_thousandths(char *at, uint64_t value)
{
	return put_bytes(at, three_digits[value % 1000], 3);
}

/* Fills eight columns, with blanks in front. Unlike the others, it returns where the digits start. */
static inline char *put_right_aligned(char *at, uint32_t value)
{
	/* One lane of a word is split into two, and so on, until each byte is a digit. */
	uint64_t lanes = value / 10000 | (uint64_t)(value % 10000) << 32;
	uint64_t high = lanes * 10486 >> 20 & 0x0000007f0000007f;

	lanes = high | (lanes - 100 * high) << 16;
	high = lanes * 103 >> 10 & 0x000f000f000f000f;
	lanes = high | (lanes - 10 * high) << 8;

	unsigned blanks = (unsigned)__builtin_ctzll(lanes | 1ULL << 56) / 8;

	lanes = htole64(lanes | 0x2020202020202020 | 0x1010101010101010ULL << 8 * blanks);
	memcpy(at, &lanes, sizeof(lanes));
	return at + blanks;
}

/* With leading zeros up to `width`, which is at most 20. */
char *put_decimal(char *at, uint64_t value, int width);
/* Always with a sign: "-0.000780000". */
char *put_seconds(char *at, int64_t nanoseconds);
