#include "common/format/perf-record.h"

/* Newer than the oldest kernel headers that we build with. */
#define FORMAT_LOST (1ULL << 4)
#define SAMPLE_BRANCH_COUNTERS (1ULL << 19)

/* What follows the body of every record but a sample, under sample_id_all. */
#define TRAILER_FIELDS                                                                                       \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |     \
	 PERF_SAMPLE_IDENTIFIER)

/* From here on, types are those that the perf tool adds to its files. They have no trailer. */
enum { FIRST_TOOL_RECORD = 64 };

static const struct perf_origin unknown_origin = {.pid = -1, .tid = -1, .cpu = -1};

/* Reading past the end yields zeros and is remembered, so that one check at the end is enough. */
struct cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

static ALWAYS_INLINE const void *take(struct cursor *cursor, uint64_t count, size_t element_size)
{
	const uint8_t *start = cursor->at;

	if (cursor->overrun || count > cursor->left / element_size) {
		cursor->overrun = true;
		return NULL;
	}
	cursor->at += count * element_size;
	cursor->left -= count * element_size;
	return start;
}

static uint32_t take_u32(struct cursor *cursor)
{
	const uint32_t *value = take(cursor, 1, sizeof(*value));

	return value ? *value : 0;
}

static uint64_t take_u64(struct cursor *cursor)
{
	const uint64_t *value = take(cursor, 1, sizeof(*value));

	return value ? *value : 0;
}

/* Few are ever set, and the builtin is a call on plain x86-64. */
static ALWAYS_INLINE unsigned count_bits(uint64_t bits)
{
	unsigned count = 0;

	for (; bits; bits &= bits - 1)
		count++;
	return count;
}

/* Skips one word for each bit. */
static ALWAYS_INLINE const uint64_t *take_words(struct cursor *cursor, uint64_t bits)
{
	return take(cursor, count_bits(bits), sizeof(uint64_t));
}

static struct cursor body_of(const struct perf_event_header *record)
{
	return (struct cursor){
		.at = (const uint8_t *)(record + 1),
		.left = saturating_sub(record->size, sizeof(*record)),
	};
}

struct perf_layout perf_layout_of(const struct perf_event_attr *attr)
{
	return (struct perf_layout){
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.branch_sample_type = attr->branch_sample_type,
		.regs_user = attr->sample_regs_user,
		.regs_intr = attr->sample_regs_intr,
		.sample_id_all = attr->sample_id_all,
	};
}

int perf_record_next(const void *records, size_t size, size_t *offset,
		     const struct perf_event_header **record)
{
	const struct perf_event_header *header;

	if (*offset >= size)
		return 0;
	header = (const void *)((const uint8_t *)records + *offset);
	if (size - *offset < sizeof(*header) || header->size < sizeof(*header) || header->size % 8 ||
	    header->size > size - *offset)
		return -EBADMSG;
	*offset += header->size;
	*record = header;
	return 1;
}

size_t perf_trailer_size(const struct perf_layout *layout)
{
	return layout->sample_id_all ? count_bits(layout->sample_type & TRAILER_FIELDS) * 8 : 0;
}

/* Samples and trailers hold these in the same order. */
static ALWAYS_INLINE void take_origin(struct cursor *cursor, uint64_t fields, struct perf_origin *origin)
{
	if (fields & PERF_SAMPLE_TID) {
		origin->pid = (int32_t)take_u32(cursor);
		origin->tid = (int32_t)take_u32(cursor);
	}
	if (fields & PERF_SAMPLE_TIME)
		origin->time = take_u64(cursor);
	take_words(cursor, fields & PERF_SAMPLE_ADDR);
	if (fields & PERF_SAMPLE_ID)
		origin->id = take_u64(cursor);
	take_words(cursor, fields & PERF_SAMPLE_STREAM_ID);
	if (fields & PERF_SAMPLE_CPU) {
		origin->cpu = (int32_t)take_u32(cursor);
		take_u32(cursor);
	}
}

static ALWAYS_INLINE void take_sample_start(struct cursor *cursor, uint64_t fields,
					    struct perf_origin *origin, uint64_t *ip)
{
	if (fields & PERF_SAMPLE_IDENTIFIER)
		origin->id = take_u64(cursor);
	if (fields & PERF_SAMPLE_IP)
		*ip = take_u64(cursor);
	take_origin(cursor, fields, origin);
}

int perf_parse_origin(const struct perf_layout *layout, const struct perf_event_header *record,
		      struct perf_origin *origin)
{
	struct perf_origin found = unknown_origin;
	struct cursor cursor = body_of(record);
	uint64_t ip;

	if (record->type == PERF_RECORD_SAMPLE) {
		take_sample_start(&cursor, layout->sample_type, &found, &ip);
	} else if (layout->sample_id_all && record->type < FIRST_TOOL_RECORD) {
		if (record->size % 8)
			return -EBADMSG;
		take(&cursor, saturating_sub(cursor.left, perf_trailer_size(layout)), 1);
		take_origin(&cursor, layout->sample_type & TRAILER_FIELDS, &found);
		if (layout->sample_type & PERF_SAMPLE_IDENTIFIER)
			found.id = take_u64(&cursor);
	}
	if (cursor.overrun)
		return -EBADMSG;
	*origin = found;
	return 0;
}

static void skip_counter_values(struct cursor *cursor, uint64_t format)
{
	size_t words_each = 1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST));
	uint64_t count = format & PERF_FORMAT_GROUP ? take_u64(cursor) : 1;

	take_words(cursor, format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	take(cursor, count, words_each * sizeof(uint64_t));
}

static void take_raw(struct cursor *cursor, struct perf_sample *sample)
{
	sample->raw_size = take_u32(cursor);
	sample->raw = take(cursor, align_up(sample->raw_size + (uint64_t)4, 8) - 4, 1);
}

static void skip_branch_stack(struct cursor *cursor, uint64_t branch_sample_type)
{
	uint64_t count = take_u64(cursor);

	take_words(cursor, branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
	take(cursor, count, sizeof(struct perf_branch_entry));
	if (branch_sample_type & SAMPLE_BRANCH_COUNTERS)
		take(cursor, count, sizeof(uint64_t));
}

static void take_user_registers(struct cursor *cursor, uint64_t mask, struct perf_sample *sample)
{
	sample->regs_abi = take_u64(cursor);
	if (sample->regs_abi == PERF_SAMPLE_REGS_ABI_NONE)
		return;
	sample->regs_mask = mask;
	sample->regs = take_words(cursor, mask);
}

static void take_user_stack(struct cursor *cursor, struct perf_sample *sample)
{
	uint64_t size = take_u64(cursor), filled;

	if (!size)
		return;
	sample->stack = take(cursor, size / 8, 8);
	filled = take_u64(cursor);
	if (size % 8 || filled > size)
		cursor->overrun = true;
	sample->stack_size = filled;
}

/* Nothing here is kept, but a sample too short for it was not written with this layout. */
static void skip_sample_end(struct cursor *cursor, const struct perf_layout *layout)
{
	uint64_t fields = layout->sample_type;

	if (fields & PERF_SAMPLE_WEIGHT_TYPE)
		take_u64(cursor);
	take_words(cursor, fields & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
	if (fields & PERF_SAMPLE_REGS_INTR && take_u64(cursor) != PERF_SAMPLE_REGS_ABI_NONE)
		take_words(cursor, layout->regs_intr);
	take_words(cursor, fields & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |
				     PERF_SAMPLE_CODE_PAGE_SIZE));
	if (fields & PERF_SAMPLE_AUX)
		take(cursor, take_u64(cursor), 1);
}

static ALWAYS_INLINE void take_sample(struct cursor *cursor, const struct perf_layout *layout,
				      struct perf_sample *sample)
{
	uint64_t fields = layout->sample_type;

	take_sample_start(cursor, fields, &sample->origin, &sample->ip);
	if (fields & PERF_SAMPLE_PERIOD)
		sample->period = take_u64(cursor);
	if (fields & PERF_SAMPLE_READ)
		skip_counter_values(cursor, layout->read_format);
	if (fields & PERF_SAMPLE_CALLCHAIN) {
		uint64_t count = take_u64(cursor);

		sample->chain = take(cursor, count, sizeof(uint64_t));
		sample->chain_count = count;
	}
	if (fields & PERF_SAMPLE_RAW)
		take_raw(cursor, sample);
	if (fields & PERF_SAMPLE_BRANCH_STACK)
		skip_branch_stack(cursor, layout->branch_sample_type);
	if (fields & PERF_SAMPLE_REGS_USER)
		take_user_registers(cursor, layout->regs_user, sample);
	if (fields & PERF_SAMPLE_STACK_USER)
		take_user_stack(cursor, sample);
	skip_sample_end(cursor, layout);
}

int perf_parse_sample(const struct perf_layout *layout, const struct perf_event_header *record,
		      struct perf_sample *sample)
{
	struct perf_sample found = {.origin = unknown_origin, .misc = record->misc};
	struct cursor cursor = body_of(record);

	if (record->type != PERF_RECORD_SAMPLE)
		return -EBADMSG;
	take_sample(&cursor, layout, &found);
	if (cursor.overrun)
		return -EBADMSG;
	*sample = found;
	return 0;
}

/* Records are 8-aligned in the ring, so a header never straddles its end. */
static size_t size_at(const uint8_t *ring, size_t ring_size, uint64_t position)
{
	struct perf_event_header header;

	memcpy(&header, ring + (position & (ring_size - 1)), sizeof(header));
	return header.size;
}

/* The bytes that whole records take, from the newest on. */
static size_t measure_backward(const uint8_t *ring, size_t ring_size, uint64_t head, size_t valid)
{
	size_t total = 0;

	while (valid - total >= sizeof(struct perf_event_header)) {
		size_t size = size_at(ring, ring_size, head + total);

		if (!size || size % 8 || size > valid - total)
			break;
		total += size;
	}
	return total;
}

static uint64_t word_at(const uint8_t *ring, size_t ring_size, uint64_t position)
{
	uint64_t word;

	memcpy(&word, ring + (position & (ring_size - 1)), sizeof(word));
	return word;
}

/* Works out the header of the sample at this position from its body. */
static void restore_header(const struct perf_layout *layout, uint8_t *ring, size_t ring_size,
			   uint64_t position, size_t valid)
{
	uint64_t whole[UINT16_MAX / sizeof(uint64_t)];
	size_t start = position & (ring_size - 1), room = MIN(valid, sizeof(whole));
	const uint8_t *record = ring + start;
	struct perf_sample sample = {0};

	if (room > ring_size - start) {
		memcpy(mempcpy(whole, record, ring_size - start), ring, room - (ring_size - start));
		record = (const uint8_t *)whole;
	}

	struct perf_event_header header = {.type = PERF_RECORD_SAMPLE};
	struct cursor cursor = {.at = record + sizeof(header), .left = room - sizeof(header)};

	take_sample(&cursor, layout, &sample);
	if (cursor.overrun)
		return;
	/* A wait has no address, and is always the kernel's. */
	header.misc = (int64_t)sample.ip > 0 ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL;
	header.size = (uint16_t)(room - cursor.left);
	memcpy(ring + start, &header, sizeof(header));
}

void perf_mend_backward(const struct perf_layout *layout, uint8_t *ring, size_t ring_size, uint64_t head,
			size_t valid)
{
	const uint64_t needed = PERF_SAMPLE_STACK_USER | PERF_SAMPLE_IDENTIFIER;
	size_t size;

	if ((layout->sample_type & needed) != needed || ring_size < 8 || ring_size & (ring_size - 1) ||
	    head % 8)
		return;
	for (valid = MIN(-head, MIN(valid, ring_size)); valid >= 2 * sizeof(uint64_t);
	     head += size, valid -= size) {
		size = size_at(ring, ring_size, head);
		if (!size || size % 8 || size + 2 * sizeof(uint64_t) > valid)
			return;
		/* The samples of one event all start with its identifier. */
		if (!word_at(ring, ring_size, head + size) &&
		    word_at(ring, ring_size, head + size + 8) == word_at(ring, ring_size, head + 8))
			restore_header(layout, ring, ring_size, head + size, valid - size);
	}
}

int perf_unroll_backward(const uint8_t *ring, size_t ring_size, uint64_t head, size_t valid,
			 struct buffer *records, bool *wrapped)
{
	uint64_t written = -head; /* the head falls from zero */
	size_t total;
	int r;

	if (ring_size < 8 || ring_size & (ring_size - 1) || head % 8)
		return -EBADMSG;
	total = measure_backward(ring, ring_size, head, MIN(written, MIN(valid, ring_size)));
	r = total ? buffer_append(records, NULL, total) : 0;
	if (r < 0)
		return r;
	for (size_t done = 0; done < total;) {
		size_t start = (head + done) & (ring_size - 1);
		size_t size = size_at(ring, ring_size, start), first = MIN(size, ring_size - start);
		uint8_t *to = records->data + records->size - done - size;

		memcpy(to, ring + start, first);
		memcpy(to + first, ring, size - first);
		done += size;
	}
	*wrapped = total < written;
	return 0;
}
