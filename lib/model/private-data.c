#include "lib/model/private-data.h"

#include "common/base/search.h"
#include "common/format/journal/perf-journal.h"
#include "lib/model/code.h"
#include "lib/model/oops.h"

static const struct {
	const char *name, *text;
} kinds[PRIVATE_KINDS] = {
	[PRIVATE_NAMES] = {"names", "names and paths"},
	[PRIVATE_CODE] = {"code", "programs' code"},
	[PRIVATE_GENERATED_CODE] = {"generated-code", "generated instructions"},
	[PRIVATE_GENERATED_PAGES] = {"generated-pages", "pages of generated code"},
	[PRIVATE_ARGUMENTS] = {"arguments", "the command's arguments"},
	[PRIVATE_KERNEL_LOG] = {"kernel-log", "the kernel's log"},
	[PRIVATE_CALLER_WORDS] = {"caller-words", "data taken for callers"},
	[PRIVATE_REGISTERS] = {"registers", "registers"},
	[PRIVATE_STACK_BYTES] = {"stack-bytes", "stack bytes"},
};

const char *private_kind_name(enum private_kind kind)
{
	return kinds[kind].name;
}

const char *private_kind_text(enum private_kind kind)
{
	return kinds[kind].text;
}

static bool holds_bytes_of(struct recording *recording, const struct mapping *mapping)
{
	const struct object *object = code_object(recording, mapping);
	size_t count = 0;
	const struct object_extent *extents = object ? object_extents(object, &count) : NULL;
	size_t at = PARTITION_POINT(i, count,
				    extents[i].kind == EXTENT_CODE &&
					    extents[i].offset + extents[i].size <= mapping->map->offset);

	return at < count && extents[at].kind == EXTENT_CODE &&
	       extents[at].offset < saturating_add(mapping->map->offset, mapping->map->size);
}

static void look_at_map(struct recording *recording, const struct journal_map *map,
			struct private_data *found)
{
	const struct manifest *manifest = &recording->manifest;
	bool is_data = map_name_is_data(map->name);
	enum private_kind kind = is_data                                           ? PRIVATE_STACK_BYTES
				 : !(map->flags & MAP_FLAG_MUTABLE)                ? PRIVATE_CODE
				 : manifest->trimmed.code && manifest->version > 1 ? PRIVATE_GENERATED_CODE
										   : PRIVATE_GENERATED_PAGES;
	const struct mapping template = history_template(recording->history, map);
	struct region region;

	if (map->pid == KERNEL_PID || !map->code_id || (is_data ? found->stack_as_code : found->holds[kind]))
		return;
	if (map->header.type == JOURNAL_TEMPLATE)
		region.mapping = &template;
	else
		history_find(recording->history, map->pid, map->start,
			     MAX(map->header.time, history_horizon(recording->history)), &region);
	if (region.mapping && region.mapping->map == map && holds_bytes_of(recording, region.mapping)) {
		found->holds[kind] = true;
		found->stack_as_code |= is_data;
	}
}

struct private_data private_data_find(struct recording *recording)
{
	const struct manifest *manifest = &recording->manifest;
	const struct buffer *journal = &recording->journal;
	uint64_t fields =
		manifest->layouts[STREAM_SAMPLES].sample_type | manifest->layouts[STREAM_WAITS].sample_type;
	/* The recorder keeps a link register only where it is the address of code. */
	bool only_links = manifest->version && (manifest->layouts[STREAM_SAMPLES].regs_user |
						manifest->layouts[STREAM_WAITS].regs_user) == REGS_LINK;
	struct private_data found = {
		.holds = {
			[PRIVATE_NAMES] = true,
			[PRIVATE_ARGUMENTS] =
				manifest->recorder.scope && strchr(manifest->recorder.scope, ' '),
			[PRIVATE_KERNEL_LOG] = manifest->trigger.log,
			[PRIVATE_CALLER_WORDS] = manifest->version < 2 && manifest->recorder.user &&
						 (fields & PERF_SAMPLE_CALLCHAIN),
			[PRIVATE_REGISTERS] =
				(!only_links && (fields & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR))) ||
				manifest->cause.register_count ||
				oops_has_registers(manifest->trigger.log ?: ""),
			[PRIVATE_STACK_BYTES] = fields & PERF_SAMPLE_STACK_USER,
		}};
	const struct journal_header *record;

	/* The code of a perf.data file is not in it. */
	for (size_t at = 0;
	     manifest->version && journal_next(journal->data, journal->size, &at, &record) > 0;)
		if (record->type == JOURNAL_MAP || record->type == JOURNAL_TEMPLATE)
			look_at_map(recording, (const struct journal_map *)record, &found);
	return found;
}
