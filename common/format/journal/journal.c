#include "common/format/journal/journal.h"

int journal_append(struct buffer *journal, const void *fixed, size_t fixed_size, const void *tail,
		   size_t tail_size)
{
	size_t start = journal->size;
	uint32_t size;
	int r;

	if (fixed_size < sizeof(struct journal_header))
		return -EINVAL;
	if (!range_fits(fixed_size, tail_size, JOURNAL_RECORD_MAX))
		return -E2BIG;
	size = align_up(fixed_size + tail_size, 8);
	r = buffer_append(journal, NULL, size);
	if (r < 0)
		return r;
	memcpy(journal->data + start, fixed, fixed_size);
	if (tail_size)
		memcpy(journal->data + start + fixed_size, tail, tail_size);
	memcpy(journal->data + start + offsetof(struct journal_header, size), &size, sizeof(size));
	return 0;
}

static bool map_is_whole(const struct journal_map *map)
{
	if (map->header.size < sizeof(*map))
		return false;
	return map->header.type == JOURNAL_UNMAP || memchr(map->name, 0, map->header.size - sizeof(*map));
}

static bool record_is_whole(const struct journal_header *record)
{
	const struct journal_task *task = (const void *)record;
	const struct journal_poke *poke = (const void *)record;
	const struct journal_module *module = (const void *)record;
	const struct journal_cgroup *cgroup = (const void *)record;
	const struct journal_bundle *bundle = (const void *)record;

	switch (record->type) {
	case JOURNAL_PROCESS:
	case JOURNAL_FORK:
	case JOURNAL_EXEC:
	case JOURNAL_COMM:
	case JOURNAL_EXIT:
		return record->size >= sizeof(*task) && memchr(task->comm, 0, sizeof(task->comm));
	case JOURNAL_MAP:
	case JOURNAL_UNMAP:
	case JOURNAL_TEMPLATE:
		return map_is_whole((const void *)record);
	case JOURNAL_BUNDLE:
		return record->size >= sizeof(*bundle) && bundle->count <= BUNDLE_MEMBERS_MAX &&
		       record->size >= sizeof(*bundle) + bundle->count * sizeof(*bundle->members);
	case JOURNAL_PLACEMENT:
		return record->size >= sizeof(struct journal_placement);
	case JOURNAL_THINNED:
	case JOURNAL_SHED:
		return record->size >= sizeof(struct journal_omission);
	case JOURNAL_CODE:
		return record->size >= sizeof(struct journal_code);
	case JOURNAL_POKE:
		return record->size >= sizeof(*poke) &&
		       record->size >= sizeof(*poke) + poke->old_size + poke->new_size;
	case JOURNAL_LOST:
	case JOURNAL_PAUSE:
		return record->size >= sizeof(struct journal_span);
	case JOURNAL_MODULE:
		return record->size >= sizeof(*module) && memchr(module->name, 0, sizeof(module->name));
	case JOURNAL_CGROUP:
		return record->size >= sizeof(*cgroup) &&
		       memchr(cgroup->path, 0, record->size - sizeof(*cgroup));
	case JOURNAL_MEMBERSHIP:
		return record->size >= sizeof(struct journal_membership);
	default:
		return true;
	}
}

int journal_next(const void *journal, size_t size, size_t *offset, const struct journal_header **record)
{
	const struct journal_header *header;

	if (*offset >= size)
		return 0;
	header = (const void *)((const uint8_t *)journal + *offset);
	if (size - *offset < sizeof(*header) || header->size < sizeof(*header) || header->size % 8 ||
	    header->size > MIN(size - *offset, (size_t)JOURNAL_RECORD_MAX) || !record_is_whole(header))
		return -EBADMSG;
	*offset += header->size;
	*record = header;
	return 1;
}

static const char *const code_statuses[] = {
	[CODE_COPIED] = "it was copied",
	[CODE_NOT_COPIED] = "it was not copied",
	[CODE_TOO_LARGE] = "it is over the size limit",
	[CODE_GONE] = "it was gone before it could be copied",
	[CODE_CHANGED] = "it was changed after it was mapped",
	[CODE_DENIED] = "reading it was not permitted",
	[CODE_TIMED_OUT] = "reading it took too long",
	[CODE_UNREADABLE] = "it could not be read",
	[CODE_EVICTED] = "it was dropped to stay within a size budget",
	[CODE_LOCKDOWN] = "kernel lockdown forbids reading /proc/kcore",
	[CODE_NOT_CACHED] = "it was not in the code cache after the crash",
	[CODE_DATA] = "it cannot be told from the program's data",
};

const char *code_status_text(enum code_status status)
{
	return (size_t)status < ARRAY_SIZE(code_statuses) ? code_statuses[status]
							  : "it is missing for an unknown reason";
}
