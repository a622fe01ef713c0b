/* Who has the terminal: the progress bar until the first output, and from then on the pager. */
#pragma once

#include "common/base/util.h"

/* Replaces stdout until pager_close(). A pager starts only if it is wanted, and the output is a terminal. */
void pager_open(bool wanted);
/* Waits until the user has left the pager. Flush first: a write that fails here is not reported. */
void pager_close(void);
