#include "common/elf/its-thunks.h"

#define MODULE_AREA_START 0xffffffffa0000000
#define MODULE_AREA_END 0xffffffffff000000

enum { INT3 = 0xcc, REX_B = 0x41, CALL = 0xe8, JUMP = 0xe9, ESCAPE = 0x0f, JUMP_IF = 0x80 };
enum { BRANCH_SIZE_MAX = 6, THUNKS_MAX = ITS_PAGE_SIZE / 3 };
/*
 * Text is searched and not disassembled, so a few bytes only look like a branch, and may hit another owner's
 * thunk. Nor is each of the owner's own hit, for init text has thunks too. So one in this many makes a page
 * the owner's.
 */
enum { THUNKS_FOR_EACH_HIT = 16 };

struct thunk {
	uint16_t offset;
	uint8_t size, target_register;
};

/* Returns how many, or 0 if the page holds anything else. */
static size_t list_thunks(const uint8_t *page, struct thunk thunks[THUNKS_MAX])
{
	size_t count = 0;

	for (size_t at = 0; at < ITS_PAGE_SIZE;) {
		if (page[at] == INT3) {
			at++;
			continue;
		}

		/* With paranoid FineIBT, it begins with a jne back to the invalid opcode before it. */
		bool checks = at + 3 < ITS_PAGE_SIZE && memcmp(page + at + 1, "\x75\xfd", 2) == 0;
		size_t start = at + checks, jump = checks ? at + 3 : at;
		bool extended = page[jump] == REX_B;

		jump += extended;
		if (jump + 3 > ITS_PAGE_SIZE || page[jump] != 0xff || (page[jump + 1] & ~7) != 0xe0 ||
		    page[jump + 2] != INT3)
			return 0;
		at = jump + 3;
		thunks[count++] = (struct thunk){start, at - start, (page[jump + 1] & 7) + 8 * extended};
	}
	return count;
}

int its_thunks_add_names(struct object_builder *builder, uint64_t address, const uint8_t page[ITS_PAGE_SIZE])
{
	static const char registers[][4] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
					    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
	struct thunk thunks[THUNKS_MAX];
	size_t count = list_thunks(page, thunks);
	char name[32];
	int r = 0;

	for (const struct thunk *thunk = thunks; r >= 0 && thunk < thunks + count; thunk++) {
		snprintf(name, sizeof(name), "__x86_indirect_its_thunk_%s",
			 registers[thunk->target_register]);
		r = object_add_symbol(builder, address + thunk->offset, thunk->size, name, RANK_GLOBAL);
	}
	return r;
}

/* Appends the target of each call or jump with a 32-bit distance that leaves the text for the module area. */
static int list_targets(const struct kernel_part *text, uint64_t address, const uint8_t *bytes, size_t size,
			struct buffer *targets)
{
	for (size_t at = 1; at + 5 <= size; at++) {
		int32_t distance;

		if (bytes[at] != CALL && bytes[at] != JUMP &&
		    (bytes[at - 1] != ESCAPE || (bytes[at] & 0xf0) != JUMP_IF))
			continue;
		memcpy(&distance, bytes + at + 1, sizeof(distance));

		uint64_t target = address + at + 5 + distance;

		if (target >= MODULE_AREA_START && target < MODULE_AREA_END &&
		    target - text->start >= text->size && buffer_append(targets, &target, sizeof(target)) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int read_targets(const struct kernel_memory *memory, const struct kernel_part *text,
			struct buffer *targets)
{
	/* A page, after the end of the one before. */
	uint8_t bytes[BRANCH_SIZE_MAX + ITS_PAGE_SIZE] = {0};
	int r = 0;

	for (uint64_t at = 0; r >= 0 && at < text->size; at += ITS_PAGE_SIZE) {
		size_t size = MIN(text->size - at, ITS_PAGE_SIZE);

		memcpy(bytes, bytes + ITS_PAGE_SIZE, BRANCH_SIZE_MAX);
		if (memory->read(memory->source, text->start + at, bytes + BRANCH_SIZE_MAX, size) < 0)
			memset(bytes, 0, sizeof(bytes));
		else
			r = list_targets(text, text->start + at - BRANCH_SIZE_MAX, bytes,
					 BRANCH_SIZE_MAX + size, targets);
	}
	return r;
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool is_hit_enough(const struct kernel_memory *memory, uint64_t address, const uint64_t *targets,
			  size_t target_count)
{
	uint8_t page[ITS_PAGE_SIZE];
	struct thunk thunks[THUNKS_MAX];
	size_t count =
		memory->read(memory->source, address, page, sizeof(page)) < 0 ? 0 : list_thunks(page, thunks);
	size_t hits = 0;

	for (size_t i = 0; i < count; i++)
		hits += !!bsearch(&(uint64_t){address + thunks[i].offset}, targets, target_count,
				  sizeof(*targets), compare_addresses);
	return count && hits * THUNKS_FOR_EACH_HIT >= count;
}

static int add_page(struct its_pages *pages, uint64_t address)
{
	for (size_t i = 0; i < pages->count; i++)
		if (pages->addresses[i] == address)
			return 0;
	if (ARRAY_RESERVE(pages->addresses, pages->capacity, pages->count + 1) < 0)
		return -ENOMEM;
	pages->addresses[pages->count++] = address;
	return 0;
}

int its_thunks_find(const struct kernel_memory *memory, const struct kernel_part *text,
		    struct its_pages *pages)
{
	CLEANUP(buffer_done) struct buffer list = {0};
	int r = read_targets(memory, text, &list);
	uint64_t *targets = (uint64_t *)list.data, previous = 0;
	size_t count = list.size / sizeof(*targets);

	if (count)
		qsort(targets, count, sizeof(*targets), compare_addresses);
	for (size_t i = 0; r >= 0 && i < count; i++) {
		uint64_t page = targets[i] - targets[i] % ITS_PAGE_SIZE;

		if (page != previous && is_hit_enough(memory, page, targets, count))
			r = add_page(pages, page);
		previous = page;
	}
	return r;
}

void its_pages_done(struct its_pages *pages)
{
	free(pages->addresses);
	*pages = (struct its_pages){0};
}
