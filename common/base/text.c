#include "common/base/text.h"

enum { ESCAPE_SIZE = 4 }; /* \xNN */

/* Returns the length of the well-formed UTF-8 character that text starts with, or 0. */
static size_t utf8_decode(const uint8_t *text, uint32_t *character)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	uint32_t value = text[0] & (0x7f >> length);

	if (text[0] < 0x80) {
		*character = text[0];
		return 1;
	}
	if (text[0] < 0xc0 || text[0] > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (text[i] & 0x3f);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*character = value;
	return length;
}

static bool is_control(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
	       (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static size_t escape(char *out, size_t out_size, const char *text, bool keep_controls)
{
	const uint8_t *in = (const uint8_t *)text;
	size_t used = 0;

	while (*in) {
		uint32_t character = 0;
		size_t length = utf8_decode(in, &character);
		bool plain = length && (keep_controls || !is_control(character));

		length = MAX(length, 1);
		if (used + length * (plain ? 1 : ESCAPE_SIZE) >= out_size)
			break;
		for (; length; length--, in++) {
			if (plain)
				out[used++] = (char)*in;
			else
				used += snprintf(out + used, ESCAPE_SIZE + 1, "\\x%02x", *in);
		}
	}
	out[used] = '\0';
	return used;
}

size_t text_escape(char *out, size_t out_size, const char *text)
{
	return out_size ? escape(out, out_size, text ? text : "", false) : 0;
}

json_t *text_json(const char *text)
{
	if (!text)
		return json_null();

	size_t size = strlen(text) * ESCAPE_SIZE + 1;
	CLEANUP(freep) char *escaped = malloc(size);

	return escaped ? json_stringn(escaped, escape(escaped, size, text, true)) : NULL;
}

char *text_json_dumps(const json_t *value, size_t flags)
{
	CLEANUP(freep) char *text = json_dumps(value, flags);
	CLEANUP(buffer_done) struct buffer safe = {0};
	const char *copied = text;

	for (const char *at = text; at && *at;) {
		uint32_t character = 0;
		char spelled[sizeof("\\uNNNN")];

		/* jansson has dealt with C0. The others can only be inside strings. */
		if ((uint8_t)*at < 0x7f) {
			at++;
			continue;
		}

		size_t length = MAX(utf8_decode((const uint8_t *)at, &character), 1);

		if (is_control(character)) {
			snprintf(spelled, sizeof(spelled), "\\u%04X", (uint16_t)character);
			if (buffer_append(&safe, copied, at - copied) < 0 ||
			    buffer_append(&safe, spelled, strlen(spelled)) < 0)
				return NULL;
			copied = at + length;
		}
		at += length;
	}
	if (copied == text)
		return TAKE_PTR(text);
	return buffer_append(&safe, copied, strlen(copied) + 1) < 0 ? NULL : (char *)TAKE_PTR(safe.data);
}

/* Three significant digits, without zeros after the point. */
static const char *format_quantity(char out[static 32], double value, const char *unit)
{
	double magnitude = value < 0 ? -value : value;

	if (magnitude >= 999.5)
		snprintf(out, 32, "%.0f %s", value, unit);
	else
		snprintf(out, 32, "%.3g %s", value, unit);
	return out;
}

const char *text_size(char out[static 32], uint64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	double value = (double)bytes;
	size_t unit = 0;

	for (; value >= 1023.5; unit++)
		value /= 1024;
	return format_quantity(out, value, units[unit]);
}

const char *text_duration(char out[static 32], int64_t nanoseconds)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	double value = (double)nanoseconds;
	size_t unit = 0;

	for (; (value >= 999.5 || value <= -999.5) && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1000;
	return format_quantity(out, value, units[unit]);
}

const char *text_hex(char *out, const uint8_t *bytes, size_t size)
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < size; i++) {
		out[2 * i] = digits[bytes[i] >> 4];
		out[2 * i + 1] = digits[bytes[i] & 15];
	}
	out[2 * size] = '\0';
	return out;
}
