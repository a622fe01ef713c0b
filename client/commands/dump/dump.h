/* The listings of `lookback dump`. Each returns 0 or a negative errno. */
#pragma once

#include "client/commands/reading.h"

int dump_branches(struct reading *reading);
int dump_instructions(struct reading *reading);
int dump_samples(struct reading *reading);
