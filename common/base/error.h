/* The cause of a failure, in words, passed up beside the negative errno. */
#pragma once

#include "common/base/util.h"

struct error {
	char text[512];
};

/* Sets the text and returns code, a negative errno, which "%m" spells. error may be NULL. */
#define error_set(error, code, ...) error_code((error_format(error, code, false, __VA_ARGS__)))

/* Puts this layer's context before the text ("context: cause") and returns code. */
#define error_wrap(error, code, ...) error_code((error_format(error, code, true, __VA_ARGS__)))

int error_format(struct error *error, int code, bool wrap, const char *format, ...) PRINTF_LIKE(4, 5);

/* Lets compilers and analysers see that a failure is never returned as success. */
static inline int error_code(int code)
{
	return code < 0 ? code : -EIO;
}
