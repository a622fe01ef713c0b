/* Turns AddressFilter= into what PERF_EVENT_IOC_SET_FILTER takes. */
#pragma once

#include "common/format/manifest.h"

/*
 * setting lists kernel functions and START-END ranges, with commas. They are added to info's ranges.
 * *filter is the caller's to free.
 * -EINVAL for more than range_max ranges, or one that is not in the kernel.
 */
int address_filter_resolve(const char *setting, size_t range_max, struct pt_info *info, char **filter,
			   struct error *error);
