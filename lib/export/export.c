#include "lib/export/export.h"

static const struct export_format formats[] = {
	{.name = "perfetto", .binary = true, .states_coverage = true, .write = export_perfetto},
	{.name = "svg", .states_coverage = true, .write = export_svg},
	{.name = "folded", .write = export_folded},
	{.name = "perf", .create = export_perf},
};

const struct export_format *export_format_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (streq(formats[i].name, name))
			return &formats[i];
	return NULL;
}
