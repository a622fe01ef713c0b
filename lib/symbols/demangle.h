/* C++ and Rust (legacy and v0) symbols, as their authors wrote them. Thread-safe; takes SIGVTALRM. */
#pragma once

#include "common/base/util.h"

enum demangle_style {
	DEMANGLE_NAME,      /* "shop::Cart::total" */
	DEMANGLE_SIGNATURE, /* "shop::Cart::total(int) const" */
};

/*
 * Returns false for a symbol that is not mangled, is malformed, or takes too long. A result that does not
 * fit ends in "...". It is not escaped. size is at least 4.
 */
bool demangle(const char *symbol, enum demangle_style style, char *out, size_t size);
