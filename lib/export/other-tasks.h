/* What choosing tasks leaves out of a file that is to be passed on: the same in `trim` and in every export.
 */
#pragma once

#include "lib/analysis/view.h"

static inline bool view_chooses_tasks(const struct view *view)
{
	return view->cli->filter.by_pid || view->cli->filter.comm;
}

/* Takes out of a manifest the texts that may name another process or its files. Returns 0 or -ENOMEM. */
int hide_other_tasks(struct manifest *manifest);
