#include "lib/trace/pt/packets.h"

const uint8_t pt_cut_marks[PT_CUTS][PT_CUT_SIZE] = {
	[PT_CUT_TRIMMED] = {0x02, 0xc3, 0x88, 'L', 'B', 'K', ' ', 'T', 'R', 'I', 'M', 0x02, 0xf3},
	[PT_CUT_LOST] = {0x02, 0xc3, 0x88, 'L', 'B', 'K', ' ', 'L', 'O', 'S', 'T', 0x02, 0xf3},
};

enum gap_cause pt_cut_before(const uint8_t *trace, size_t offset)
{
	static const enum gap_cause causes[PT_CUTS] = {
		[PT_CUT_TRIMMED] = GAP_TRIMMED, [PT_CUT_LOST] = GAP_LOST_TRACE};

	for (int cut = 0; cut < PT_CUTS && offset >= PT_CUT_SIZE; cut++)
		if (memcmp(trace + offset - PT_CUT_SIZE, pt_cut_marks[cut], PT_CUT_SIZE) == 0)
			return causes[cut];
	return GAP_NONE;
}

static const uint8_t psb[PSB_SIZE] = {2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82};

/* A PSB covers one of any row of 8-byte words, so only the surroundings of a word like it are searched. */
static const uint8_t *find_pattern(const uint8_t *bytes, size_t size)
{
	uint64_t even, odd, word;

	memcpy(&even, psb, sizeof(even));
	memcpy(&odd, psb + 1, sizeof(odd));
	for (size_t at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, bytes + at, sizeof(word));
		if (likely(word != even && word != odd))
			continue;

		size_t first = saturating_sub(at, sizeof(word) - 1);
		const uint8_t *found = memmem(bytes + first, MIN(at + PSB_SIZE, size) - first, psb, PSB_SIZE);

		if (found)
			return found;
	}
	return NULL;
}

size_t pt_find_psb(const uint8_t *trace, size_t size, size_t from)
{
	const uint8_t *found = from < size ? find_pattern(trace + from, size - from) : NULL;

	if (!found)
		return size;

	size_t at = (size_t)(found - trace);

	/* The packet before may end in the same two bytes, so the PSB is the end of the run. */
	while (at + PSB_SIZE + 2 <= size && memcmp(trace + at + PSB_SIZE, psb, 2) == 0)
		at += 2;
	return at;
}

struct pt_event_packet pt_event_packet_at(const uint8_t *bytes, size_t size)
{
	enum { EXTENDED = 0x02, CFE = 0x13, EVD = 0x53, TRIG = 0xd9, HAS_IP = 0x80, HAS_COUNT = 0x40 };
	uint8_t head[3] = {0};

	memcpy(head, bytes, MIN(size, sizeof(head)));
	if (head[0] == TRIG)
		return (struct pt_event_packet){"TRIG", head[1] & HAS_COUNT ? 5 : 3, head[1] & HAS_IP};
	if (head[0] == EXTENDED && head[1] == CFE)
		return (struct pt_event_packet){"CFE", 4, head[2] & HAS_IP};
	if (head[0] == EXTENDED && head[1] == EVD)
		return (struct pt_event_packet){"EVD", 11, false};
	return (struct pt_event_packet){0};
}
