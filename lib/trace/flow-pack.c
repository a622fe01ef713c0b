#include "lib/trace/flow-pack.h"

/* A range that starts where the last one led. One of another kind stands for the whole event behind it. */
struct packed_range {
	uint16_t time, instructions;
	int32_t length, jump;
	uint8_t kind, branch, size, flags;
};

static bool fits(const struct flow_pack *pack, const struct flow_event *event)
{
	return event->kind == FLOW_RANGE && event->start == pack->address &&
	       !((event->time - pack->time) >> 16 | event->instructions >> 16 |
		 (event->from - event->start - INT32_MIN) >> 32 |
		 (event->to - event->from - INT32_MIN) >> 32);
}

static void pass(struct flow_pack *pack, const struct flow_event *event)
{
	pack->time = event->time;
	pack->address = event->kind == FLOW_RANGE || event->kind == FLOW_BEGIN ? event->to : 0;
}

static uint8_t *put_event(struct flow_pack *pack, uint8_t *at, const struct flow_event *event)
{
	if (unlikely(!fits(pack, event)))
		return mempcpy(
			mempcpy(at, &(struct packed_range){.kind = FLOW_GAP}, sizeof(struct packed_range)),
			event, sizeof(*event));

	const struct packed_range range = {(uint16_t)(event->time - pack->time),
					   (uint16_t)event->instructions,
					   (int32_t)(event->from - event->start),
					   (int32_t)(event->to - event->from),
					   FLOW_RANGE,
					   event->branch,
					   event->size,
					   event->flags};

	return mempcpy(at, &range, sizeof(range));
}

int flow_pack_fill(struct flow_pack *pack, const struct flow_event *events, size_t count)
{
	struct flow_pack writer = {0};
	size_t size = count * sizeof(struct packed_range);

	flow_pack_done(pack);
	for (size_t i = 0; i < count; pass(&writer, &events[i++]))
		size += fits(&writer, &events[i]) ? 0 : sizeof(*events);

	uint8_t *at = pack->bytes = malloc(size + 1);

	if (!at)
		return -ENOMEM;
	pack->size = size;
	writer = (struct flow_pack){0};
	for (size_t i = 0; i < count; pass(&writer, &events[i++]))
		at = put_event(&writer, at, &events[i]);
	return 0;
}

size_t flow_pack_read(struct flow_pack *pack, struct flow_event *events, size_t room)
{
	struct flow_pack reader = *pack;
	size_t count = 0;

	for (; count < room && reader.read < reader.size; count++) {
		struct flow_event *event = &events[count];
		struct packed_range range;

		memcpy(&range, reader.bytes + reader.read, sizeof(range));
		reader.read += sizeof(range);
		if (unlikely(range.kind != FLOW_RANGE)) {
			memcpy(event, reader.bytes + reader.read, sizeof(*event));
			reader.read += sizeof(*event);
			pass(&reader, event);
			continue;
		}
		event->time = reader.time += range.time;
		event->start = reader.address;
		event->from = reader.address += (uint64_t)range.length;
		event->to = reader.address += (uint64_t)range.jump;
		event->instructions = range.instructions;
		event->kind = FLOW_RANGE;
		event->branch = range.branch;
		event->size = range.size;
		event->flags = range.flags;
	}
	*pack = reader;
	return count;
}

void flow_pack_done(struct flow_pack *pack)
{
	free(pack->bytes);
	*pack = (struct flow_pack){0};
}
