/* Libraries that few commands need are loaded on first use: linking them would slow every command's start. */
#pragma once

#include "common/base/error.h"

/* A list of functions is a macro that applies its argument to each one's prefix and name. */
#define LIBRARY_POINTER(prefix, name) __typeof__(prefix##name) *(name);
#define LIBRARY_NAME(prefix, name) #prefix #name,

/*
 * Opens NAME.so.VERSION, and fills a struct of LIBRARY_POINTERs from the LIBRARY_NAMEs of the same list,
 * which NULL ends. Does nothing if that has been done. Thread-safe. Returns 0 or -ELIBACC.
 */
int library_load(const char *name, int version, const char *const *names, void *pointers,
		 struct error *error);
