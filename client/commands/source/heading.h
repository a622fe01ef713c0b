/* What `lines` and `diff` say of a call before its path. */
#pragma once

#include "client/commands/call-view.h"
#include "lib/analysis/source/results.h"

/* The function, as the user has named it. For the caller to free; NULL without memory. */
char *heading_function(const struct cli *cli);
/* "read@3  sh/12  at -2 ms, 40 us, 1520 instructions, returns -22 (EINVAL)" */
int heading_print(const struct reading *reading, const struct paths *paths, const struct path *path);
json_t *heading_json(const struct reading *reading, const struct paths *paths, const struct path *path);

/* "-22 (EINVAL)". Returns out. */
const char *error_value_text(char out[static 48], const struct paths *paths, const struct path *path,
			     const struct tracked_value *value);
/* null unless it is one. */
json_t *error_value_json(const struct paths *paths, const struct path *path,
			 const struct tracked_value *value);
