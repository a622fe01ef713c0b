/*
 * Lack of memory in code that can only answer "not known", such as a lookup of a name or a call into libelf.
 * It is remembered, and fails the command: an answer that lacks parts must not pass for all there is.
 */
#pragma once

#include "common/base/error.h"

/* Call it where something may have failed. It remembers if errno is ENOMEM. Thread-safe. */
void shortage_note(void);
/* -ENOMEM if it has. */
int shortage_check(struct error *error);
