#pragma once

/* The name of the process in which the recorder copies code. Readers know its tasks by it. */
#define HELPER_NAME "lookback-copy"
