/* Where tasks slept, as text and as JSON. */
#pragma once

#include "client/commands/reading.h"
#include "lib/analysis/samples/waits.h"

/* Of the first `count` groups. */
int waits_print(const struct reading *reading, const struct waits *waits, size_t count);
json_t *waits_json(const struct reading *reading, const struct waits *waits, size_t count);
/* `lookback calls --waits` */
int waits_command(struct reading *reading);
