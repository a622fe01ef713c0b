#include "daemon/rings/address-filter.h"

#include <fcntl.h>
#include <inttypes.h>

#include "common/base/io.h"
#include "common/elf/kallsyms.h"

#define KALLSYMS_MAX (256 * MIB)

struct symbols {
	struct buffer text;
	struct kallsym *list;
	size_t count, capacity;
};

static void symbols_done(struct symbols *symbols)
{
	buffer_done(&symbols->text);
	free(symbols->list);
}

static int load_symbols(struct symbols *symbols, struct error *error)
{
	int r = read_file_at(AT_FDCWD, "/proc/kallsyms", KALLSYMS_MAX, &symbols->text);
	struct kallsym symbol;

	if (r < 0)
		return error_set(error, r, "cannot read /proc/kallsyms: %m");
	for (char *cursor = (char *)symbols->text.data; kallsyms_next(&cursor, &symbol);) {
		if (!symbol.address)
			continue;
		if (ARRAY_RESERVE(symbols->list, symbols->capacity, symbols->count + 1) < 0)
			return error_set(error, -ENOMEM, "%m");
		symbols->list[symbols->count++] = symbol;
	}
	if (!symbols->count)
		return error_set(error, -EINVAL, "/proc/kallsyms hides its addresses (kernel.kptr_restrict)");
	return 0;
}

static int find_function(const struct symbols *symbols, const char *name, struct pt_range *range,
			 struct error *error)
{
	struct pt_range found = {.end = UINT64_MAX};

	for (size_t i = 0; i < symbols->count; i++) {
		const struct kallsym *symbol = &symbols->list[i];

		if (!strchr("tTwW", symbol->type) || !streq(symbol->name, name))
			continue;
		if (found.start && found.start != symbol->address)
			return error_set(error, -EINVAL,
					 "several kernel functions are called %s: give START-END", name);
		found.start = symbol->address;
	}
	for (size_t i = 0; i < symbols->count; i++)
		if (symbols->list[i].address > found.start)
			found.end = MIN(found.end, symbols->list[i].address);
	if (!found.start || found.end == UINT64_MAX)
		return error_set(error, -EINVAL, "the kernel has no function %s", name);
	*range = found;
	return 0;
}

static int resolve(struct symbols *symbols, const char *item, struct pt_range *range, struct error *error)
{
	char *end;
	int r;

	if (!strchr(item, '-')) {
		r = symbols->count ? 0 : load_symbols(symbols, error);
		return r < 0 ? r : find_function(symbols, item, range, error);
	}
	range->start = strtoull(item, &end, 16);
	range->end = *end == '-' ? strtoull(end + 1, &end, 16) : 0;
	if (*end || range->start >= range->end || range->start >> 63 == 0)
		return error_set(error, -EINVAL, "%s is not a range of kernel addresses", item);
	return 0;
}

int address_filter_resolve(const char *setting, size_t range_max, struct pt_info *info, char **filter,
			   struct error *error)
{
	CLEANUP(symbols_done) struct symbols symbols = {0};
	CLEANUP(freep) char *items = strdup(setting);
	CLEANUP(freep) char *text = NULL;
	char *cursor = items;

	range_max = MIN(range_max, ARRAY_SIZE(info->ranges));
	if (!items)
		return error_set(error, -ENOMEM, "%m");
	for (const char *item; (item = strsep(&cursor, ","));) {
		struct pt_range range = {0};
		char *longer;
		int r;

		if (info->range_count == range_max)
			return error_set(error, -EINVAL, "this CPU takes at most %zu ranges", range_max);
		r = resolve(&symbols, item, &range, error);
		if (r < 0)
			return r;
		if (asprintf(&longer, "%s%sfilter 0x%" PRIx64 "/0x%" PRIx64, text ? text : "",
			     text ? "," : "", range.start, range.end - range.start) < 0)
			return error_set(error, -ENOMEM, "%m");
		free(text);
		text = longer;
		info->ranges[info->range_count++] = range;
	}
	*filter = TAKE_PTR(text);
	return 0;
}
