/* What choosing tasks leaves out of a file that is to be passed on: the same in `trim` and in every export.
 */
#pragma once

#include "lib/model/query.h"

/*
 * Copies the recording's manifest, without its CPUs. If the query chooses tasks, the copy has none of the
 * texts that may name another process or its files. manifest_done() is needed after a failure too.
 */
int manifest_to_pass_on(const struct query *query, struct manifest *copy, struct error *error);
