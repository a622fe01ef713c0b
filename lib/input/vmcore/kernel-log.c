#include "lib/input/vmcore/kernel-log.h"

#include "lib/model/oops.h"

#define PANIC "Kernel panic - not syncing: "
/* The top two bits of a descriptor's first word are its state, and the rest its id. */
#define ID_MASK (UINT64_MAX >> 2)

enum { STATE_COMMITTED = 1, STATE_FINALIZED = 2, RING_BITS_MAX = 31 };
/* Between "BUG: ..." and the line that numbers the oops, the kernel describes the fault. */
enum { CAUSE_LINES_MAX = 12 };

static bool names_cause(const char *line)
{
	static const char *const starts[] = {"BUG: ", "kernel BUG at ", "Unable to handle kernel "};

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (startswith(line, starts[i]))
			return true;
	return false;
}

/* These panics only say that an oops was the end. */
static bool follows_from_oops(const char *panic)
{
	return strstr(panic, "Fatal exception") || startswith(panic, "Attempted to kill");
}

static void add_to_report(struct last_words *words, const char *line)
{
	size_t used = strlen(words->report), length = strcspn(line, "\n");

	words->is_reporting = words->is_reporting && used + length + 2 <= sizeof(words->report);
	if (words->is_reporting)
		sprintf(words->report + used, "%.*s\n", (int)length, line);
	words->is_reporting &= !startswith(line, "---[ end trace");
}

static void begin_report(struct last_words *words, const char *line)
{
	words->report[0] = '\0';
	words->is_reporting = true;
	add_to_report(words, line);
}

void last_words_note(struct last_words *words, const char *line, uint64_t time)
{
	struct log_line now = {.time = time, .number = ++words->lines};
	const char *panic = startswith(line, PANIC);

	snprintf(now.text, sizeof(now.text), "%.*s", (int)strcspn(line, "\n"), line);
	if (startswith(line, "Disabling non-boot CPUs")) {
		words->suspended_at = time;
		words->woke_at = 0;
	}
	if (words->suspended_at && !words->woke_at &&
	    (strstr(now.text, "Low-level resume complete") ||
	     strstr(now.text, "Waking up from system sleep")))
		words->woke_at = time;
	add_to_report(words, line);
	if (names_cause(line)) {
		words->cause = now;
		return;
	}
	/* With a crash kernel loaded, a fatal oops is followed by no panic. */
	if (!panic && oops_line_numbers_it(now.text)) {
		*strstr(now.text, " [#") = '\0';
		if (words->cause.number > words->oops.number &&
		    now.number - words->cause.number <= CAUSE_LINES_MAX)
			now = words->cause;
		begin_report(words, now.number == words->lines ? line : now.text);
		if (now.number != words->lines)
			add_to_report(words, line);
		words->oops = now;
	} else if (!panic) {
		return;
	} else if (words->oops.number && follows_from_oops(panic) &&
		   time - words->oops.time < 60 * NSEC_PER_SEC) {
		now = words->oops;
	} else {
		words->report[0] = '\0';
		words->is_reporting = false;
	}
	snprintf(words->message, sizeof(words->message), "%s", now.text);
	words->time = now.time;
}

/* The printk ring of Linux 5.10 and later, all of whose layout is in VMCOREINFO. */
struct log_layout {
	uint64_t pointer, descriptor_ring, text_ring;
	uint64_t count_bits, descriptors, infos, head, tail;
	uint64_t descriptor_size, state, position, begin, next;
	uint64_t info_size, time, length;
	uint64_t size_bits, text;
};

static bool find_layout(struct vmcore *core, struct log_layout *layout)
{
	const struct {
		const char *key;
		uint64_t *value;
	} keys[] = {
		{"SYMBOL(prb)", &layout->pointer},
		{"OFFSET(printk_ringbuffer.desc_ring)", &layout->descriptor_ring},
		{"OFFSET(printk_ringbuffer.text_data_ring)", &layout->text_ring},
		{"OFFSET(prb_desc_ring.count_bits)", &layout->count_bits},
		{"OFFSET(prb_desc_ring.descs)", &layout->descriptors},
		{"OFFSET(prb_desc_ring.infos)", &layout->infos},
		{"OFFSET(prb_desc_ring.head_id)", &layout->head},
		{"OFFSET(prb_desc_ring.tail_id)", &layout->tail},
		{"SIZE(prb_desc)", &layout->descriptor_size},
		{"OFFSET(prb_desc.state_var)", &layout->state},
		{"OFFSET(prb_desc.text_blk_lpos)", &layout->position},
		{"OFFSET(prb_data_blk_lpos.begin)", &layout->begin},
		{"OFFSET(prb_data_blk_lpos.next)", &layout->next},
		{"SIZE(printk_info)", &layout->info_size},
		{"OFFSET(printk_info.ts_nsec)", &layout->time},
		{"OFFSET(printk_info.text_len)", &layout->length},
		{"OFFSET(prb_data_ring.size_bits)", &layout->size_bits},
		{"OFFSET(prb_data_ring.data)", &layout->text},
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (vmcore_number(core, keys[i].key, keys[i].value) < 0)
			return false;
	return true;
}

struct log {
	struct vmcore *core;
	struct log_layout layout;
	uint64_t descriptors, infos, count, text, text_size;
};

static void read_record(const struct log *log, uint64_t id, struct last_words *words)
{
	const struct log_layout *layout = &log->layout;
	uint64_t descriptor = log->descriptors + id % log->count * layout->descriptor_size;
	uint64_t info = log->infos + id % log->count * layout->info_size;
	uint64_t word = VMCORE_POINTER(log->core, descriptor + layout->state);
	uint64_t begin = VMCORE_POINTER(log->core, descriptor + layout->position + layout->begin);
	uint64_t next = VMCORE_POINTER(log->core, descriptor + layout->position + layout->next);
	uint64_t length = vmcore_value(log->core, info + layout->length, sizeof(uint16_t));
	char line[256] = "";

	/* The facility follows the length. Any but 0 is that of a program's write to /dev/kmsg. */
	if (vmcore_value(log->core, info + layout->length + sizeof(uint16_t), sizeof(uint8_t)))
		return;
	/* An odd position stands for a record without text. */
	if ((word & ID_MASK) != id || (word >> 62 != STATE_COMMITTED && word >> 62 != STATE_FINALIZED) ||
	    begin & 1)
		return;

	/* A block that would wrap lies at the ring's start instead. Each begins with its id. */
	uint64_t block = begin / log->text_size == next / log->text_size ? begin % log->text_size : 0;

	if (vmcore_read(log->core, log->text + block + sizeof(id), line, MIN(length, sizeof(line) - 1)) >= 0)
		last_words_note(words, line, VMCORE_POINTER(log->core, info + layout->time));
}

void last_words_read(struct vmcore *core, struct last_words *words)
{
	struct log log = {.core = core};
	const struct log_layout *layout = &log.layout;

	if (!find_layout(core, &log.layout))
		return;

	uint64_t ring = VMCORE_POINTER(core, layout->pointer);
	uint64_t records = ring + layout->descriptor_ring, texts = ring + layout->text_ring;
	uint64_t count_bits = vmcore_value(core, records + layout->count_bits, sizeof(uint32_t));
	uint64_t size_bits = vmcore_value(core, texts + layout->size_bits, sizeof(uint32_t));
	uint64_t tail = VMCORE_POINTER(core, records + layout->tail),
		 head = VMCORE_POINTER(core, records + layout->head);

	if (count_bits > RING_BITS_MAX || size_bits > RING_BITS_MAX)
		return;
	log.count = 1ULL << count_bits;
	log.text_size = 1ULL << size_bits;
	log.descriptors = VMCORE_POINTER(core, records + layout->descriptors);
	log.infos = VMCORE_POINTER(core, records + layout->infos);
	log.text = VMCORE_POINTER(core, texts + layout->text);

	/* The crash is among the newest, however large the ring. */
	uint64_t count = MIN(((head - tail) & ID_MASK) + 1, MIN(log.count, 1ULL << 17));

	while (count--)
		read_record(&log, (head - count) & ID_MASK, words);
}
