/* The kernel's changes to its own code. */
#include "common/format/journal/history-internal.h"

/* For each byte of a cell, the pokes on either side of a time, as record indexes counted from 1. */
struct neighbours {
	uint32_t last[POKE_CELL], next[POKE_CELL];
};

/* One call of history_patch(). */
struct patch {
	const struct history *history;
	const struct mapping *mapping;
	struct time_span life, span;
	uint64_t time, start, end;
	uint8_t *bytes;
	bool *known;
	bool touched;
};

static uint64_t cell_of(uint64_t address)
{
	return address - address % POKE_CELL;
}

static int add_parts(struct history *history, uint32_t record)
{
	const struct journal_poke *poke = (const void *)history->events.records[record];
	uint64_t end = saturating_add(poke->address, MAX(poke->old_size, poke->new_size));

	for (uint64_t start = poke->address; start < end;) {
		uint32_t size = MIN(end - start, POKE_CELL - start % POKE_CELL);

		if (ARRAY_RESERVE(history->parts, history->part_capacity, history->part_count + 1) < 0)
			return -ENOMEM;
		history->parts[history->part_count++] = (struct poke_part){start, size, record};
		start += size;
	}
	return 0;
}

static int compare_parts(const void *left, const void *right)
{
	const struct poke_part *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return a->size != b->size ? COMPARE(a->size, b->size) : COMPARE(a->record, b->record);
}

int history_index_pokes(struct history *history)
{
	for (size_t i = 0; i < history->events.count; i++)
		if (history->events.records[i]->type == JOURNAL_POKE && add_parts(history, i) < 0)
			return -ENOMEM;
	if (history->part_count)
		qsort(history->parts, history->part_count, sizeof(*history->parts), compare_parts);
	return 0;
}

size_t history_site_end(const struct history *history, size_t part)
{
	const struct poke_part *site = &history->parts[part];

	return part + PARTITION_POINT(i, history->part_count - part,
				      site[i].start == site->start && site[i].size == site->size);
}

static uint64_t time_of(const struct patch *patch, const struct poke_part *part)
{
	return patch->history->events.records[part->record]->time;
}

static void weigh_site(struct patch *patch, const struct poke_part *site, size_t count,
		       struct neighbours *neighbours)
{
	size_t first = PARTITION_POINT(i, count, time_of(patch, &site[i]) < patch->life.from);
	size_t end = PARTITION_POINT(i, count, time_of(patch, &site[i]) < patch->life.until);
	size_t next = PARTITION_POINT(i, end, i < first || time_of(patch, &site[i]) <= patch->time);

	if (first >= end)
		return;
	patch->touched = true;
	span_narrow(&patch->span, next > first ? time_of(patch, &site[next - 1]) : 0,
		    next < end ? time_of(patch, &site[next]) : TIME_NEVER);
	for (size_t byte = site->start % POKE_CELL, left = site->size; left; byte++, left--) {
		if (next > first)
			neighbours->last[byte] = MAX(neighbours->last[byte], site[next - 1].record + 1);
		if (next < end && (!neighbours->next[byte] || site[next].record < neighbours->next[byte]))
			neighbours->next[byte] = site[next].record + 1;
	}
}

static void patch_byte(struct patch *patch, uint64_t address, const struct neighbours *neighbours)
{
	uint32_t last = neighbours->last[address % POKE_CELL], next = neighbours->next[address % POKE_CELL];
	const struct journal_poke *poke;
	size_t offset, index = address - patch->start;

	if (!last && !next)
		return;
	poke = (const void *)patch->history->events.records[(last ? last : next) - 1];
	/* By then, other code may have taken this part of the mapping. */
	if (!last && history_kernel_mapping(patch->history, address, poke->header.time) != patch->mapping)
		return;
	offset = address - poke->address;
	patch->known[index] = offset < (last ? poke->new_size : poke->old_size);
	if (patch->known[index])
		patch->bytes[index] = poke->bytes[last ? poke->old_size + offset : offset];
}

/* Patches the cell that a part is the first of. Returns the first part after that cell. */
static size_t patch_cell(struct patch *patch, size_t part)
{
	const struct history *history = patch->history;
	uint64_t cell = cell_of(history->parts[part].start);
	uint64_t end = MIN(patch->end, saturating_add(cell, POKE_CELL));
	struct neighbours neighbours = {0};

	while (part < history->part_count && history->parts[part].start < end) {
		const struct poke_part *site = &history->parts[part];
		size_t count = history_site_end(history, part) - part;

		if (site->start + site->size > patch->start)
			weigh_site(patch, site, count, &neighbours);
		part += count;
	}
	for (uint64_t address = MAX(cell, patch->start); address < end; address++)
		patch_byte(patch, address, &neighbours);
	return part;
}

/* Its bytes are read last, so they are newer than a poke that the horizon or a loss may hide the undoing of.
 */
static uint64_t kernel_pokes_hold_from(const struct history *history, uint64_t time)
{
	const struct loss *loss = history_last_loss(history, time);

	return MAX(history->horizon, loss && loss->span.until <= time ? loss->span.until : 0);
}

bool history_patch(const struct history *history, const struct mapping *mapping, uint64_t time,
		   uint64_t address, uint8_t *bytes, bool *known, size_t size, struct time_span *span)
{
	struct patch patch = {
		.history = history,
		.mapping = mapping,
		.life = {is_kernel_proper(mapping->map) ? kernel_pokes_hold_from(history, time)
							: mapping->map->header.time,
			 mapping->until},
		.span = {0, TIME_NEVER},
		.time = time,
		.start = address,
		.end = saturating_add(address, size),
		.bytes = bytes,
		.known = known,
	};
	size_t part;

	if (mapping->map->pid != KERNEL_PID || !size)
		return false;
	part = PARTITION_POINT(i, history->part_count, history->parts[i].start < cell_of(address));
	while (part < history->part_count && history->parts[part].start < patch.end)
		part = patch_cell(&patch, part);
	if (span)
		span_narrow(span, patch.span.from, patch.span.until);
	return patch.touched;
}
