/* C++ and Rust (legacy and v0) symbols, as their authors wrote them. Thread-safe. */
#pragma once

#include "common/base/util.h"

enum demangle_style {
	DEMANGLE_NAME,      /* "shop::Cart::total" */
	DEMANGLE_SIGNATURE, /* "shop::Cart::total(int) const" */
};

/*
 * Returns false for a symbol that is not mangled, is malformed, or takes too long. A result that does not
 * fit ends in "...". It is not escaped. size is at least 4. `timeouts` counts for one file: after a few,
 * no more of its symbols are tried.
 */
bool demangle(const char *symbol, enum demangle_style style, char *out, size_t size,
	      _Atomic unsigned *timeouts);

/* Runs the work on this thread. Returns 0, or -ETIME if it abandoned it, or why it could not start. */
typedef int (*time_limited_runner)(void (*work)(void *context), void *context);

/*
 * A crafted symbol takes years, and only a signal handler can stop that. So a program that reads others'
 * files must install a limit, before it starts threads.
 */
void demangle_set_time_limit(time_limited_runner runner);
