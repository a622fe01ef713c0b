#include "client/commands/dump/branch-lines.h"

enum { CACHE_BITS = 15, TEXT_ROOM = 144, STRIDE = 16, CACHE_LINE = 64 };

struct known_branch {
	uint64_t from, to;
	const char *kind;
	struct time_span span;
	int32_t pid; /* the kernel's, unless an end is in user code */
	uint8_t addresses_length, places_length;
	char text[TEXT_ROOM]; /* what comes before the task, and what comes after */
};

struct branch_lines {
	struct known_branch known[1 << CACHE_BITS];
	char slack[STRIDE];
	struct reading *reading;
};

int branch_lines_new(struct reading *reading, struct branch_lines **lines)
{
	struct branch_lines *made = calloc(1, sizeof(*made));

	if (!made)
		return -ENOMEM;
	made->reading = reading;
	*lines = made;
	return 0;
}

/* Quicker than memcpy() for a short text, but it reads and writes up to a stride too much. */
static inline char *put_strides(char *at, const char *text, size_t length)
{
	for (size_t done = 0; done < length; done += STRIDE) {
		memcpy(at + done, text + done, STRIDE);
		/* Or the compiler would make a call of memcpy() of the loop. */
		__asm__("" ::: "memory");
	}
	return at + length;
}

static char *put_end(char *at, struct symbolizer *symbolizer, struct known_branch *branch, uint64_t address,
		     uint64_t time)
{
	if (!address)
		return put_text(at, "-");

	struct time_span span = symbolizer_code(symbolizer, branch->pid, address, time)->region.span;

	branch->span =
		(struct time_span){MAX(branch->span.from, span.from), MIN(branch->span.until, span.until)};
	return put_place(at, symbolize(symbolizer, branch->pid, address, time));
}

static char *put_new_branch(char *start, struct symbolizer *symbolizer, const struct task_name *task,
			    uint64_t time, struct known_branch *branch)
{
	char *task_at = put_text(put_hex(put_text(put_hex(start, branch->from), " => "), branch->to), "  ");
	char *places = put_bytes(task_at, task->text, task->length);
	char *at = put_text(put_text(put_text(places, " "), branch->kind), " ");

	at = put_text(put_end(at, symbolizer, branch, branch->from, time), " => ");
	at = put_end(at, symbolizer, branch, branch->to, time);
	if ((task_at - start) + (at - places) > TEXT_ROOM) {
		branch->kind = NULL;
		return at;
	}
	branch->addresses_length = (uint8_t)(task_at - start);
	branch->places_length = (uint8_t)(at - places);
	put_bytes(put_bytes(branch->text, start, branch->addresses_length), places, branch->places_length);
	return at;
}

static inline int32_t owner_of(const struct branch_lines *lines, int32_t pid, uint64_t from, uint64_t to)
{
	return is_kernel_address(lines->reading->recording, MIN(from, to)) ? KERNEL_PID : pid;
}

static inline struct known_branch *slot_of(struct branch_lines *lines, int32_t pid, uint64_t from,
					   uint64_t to)
{
	uint64_t hash = (from + (to << 20) + ((uint64_t)pid << 44)) * 0x9e3779b97f4a7c15;

	return &lines->known[hash >> (64 - CACHE_BITS)];
}

void branch_lines_expect(struct branch_lines *lines, int32_t pid, uint64_t from, uint64_t to)
{
	const char *slot = (const char *)slot_of(lines, owner_of(lines, pid, from, to), from, to);

	for (size_t at = 0; at < sizeof(struct known_branch); at += CACHE_LINE)
		__builtin_prefetch(slot + at);
}

char *put_branch(char *at, struct branch_lines *lines, const struct task_name *task, uint64_t time,
		 const char *kind, uint64_t from, uint64_t to)
{
	int32_t pid = owner_of(lines, task->task.pid, from, to);
	struct known_branch *known = slot_of(lines, pid, from, to);

	if (unlikely(known->from != from || known->to != to || known->kind != kind || known->pid != pid ||
		     time < known->span.from || time >= known->span.until)) {
		*known = (struct known_branch){from, to, kind, {0, TIME_NEVER}, pid, 0, 0, ""};
		return put_new_branch(at, lines->reading->reader->symbolizer, task, time, known);
	}
	at = put_strides(at, known->text, known->addresses_length);
	at = put_strides(at, task->text, task->length);
	return put_strides(at, known->text + known->addresses_length, known->places_length);
}
