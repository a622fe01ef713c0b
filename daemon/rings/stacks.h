/* What samples and waits both record of a stack. */
#pragma once

#include "daemon/rings/source.h"

/* Adds the call chain to source->attr, and user registers and stack if the settings ask. Sets record_max. */
void stacks_configure(struct source *source);
/* The call chain, and on arm64 the register without which it skips the caller of every leaf function. */
void stacks_ask_for_chain(struct perf_event_attr *attr);
