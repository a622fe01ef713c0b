#pragma once

/* The names of the processes in which the recorder copies code and holds files. Readers know its tasks by
 * them. */
#define HELPER_NAME "lookback-copy"
#define HOLDER_NAME "lookback-hold"
