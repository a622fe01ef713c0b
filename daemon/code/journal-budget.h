/* Cuts a snapshot's journal down to its share of MaxSnapshot. */
#pragma once

#include "daemon/code/tracker.h"

/*
 * Gives up as little as will do: the mappings that no sample or trace uses, then those that are neither files
 * nor saved, then ever more of the past, and last all but the kernel proper. Every answer of what is left is
 * the same as before, or "not known". Warns in the manifest of what it did.
 */
int journal_fit_budget(struct buffer *journal, const struct code_request *request, struct manifest *manifest);
