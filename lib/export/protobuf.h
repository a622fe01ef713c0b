/* The writing half of the protocol buffer wire format. The caller makes sure of the room. */
#pragma once

#include "common/base/util.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

/* Each returns the end of what it wrote. */

static inline uint8_t *proto_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	return at;
}

static inline uint8_t *proto_number(uint8_t *at, unsigned field, uint64_t value)
{
	return proto_varint(proto_varint(at, field << 3 | WIRE_VARINT), value);
}

static inline uint8_t *proto_text(uint8_t *at, unsigned field, const char *text)
{
	size_t length = strlen(text);

	return mempcpy(proto_varint(proto_varint(at, field << 3 | WIRE_BYTES), length), text, length);
}

/* Returns where the message's fields go, which proto_close() needs again as `body`. */
static inline uint8_t *proto_open(uint8_t *at, unsigned field)
{
	return proto_varint(at, field << 3 | WIRE_BYTES) + 1;
}

/* One byte was left for the length, which is enough for nearly every message. */
static inline uint8_t *proto_close(uint8_t *body, uint8_t *end)
{
	size_t size = end - body, extra = 0;

	for (size_t rest = size >> 7; rest; rest >>= 7)
		extra++;
	if (extra)
		memmove(body + extra, body, size);
	proto_varint(body - 1, size);
	return end + extra;
}
