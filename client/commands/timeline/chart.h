#pragma once

#include "lib/analysis/timeline.h"

void timeline_print_charts(const struct timeline *timeline);
