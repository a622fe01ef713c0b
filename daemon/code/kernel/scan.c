#include "daemon/code/kernel/scan.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "common/base/hashmap.h"
#include "daemon/sys/clock.h"

#define KALLSYMS_MAX (256 * MIB)
#define READ_STEP (64 * KIB)

enum { BPF_FUNCTIONS_MAX = 256 };

static uint64_t address_of(const char *kallsyms, const char *line_end)
{
	const char *found = strstr(kallsyms, line_end);

	while (found && found > kallsyms && found[-1] != '\n')
		found--;
	return found ? strtoull(found, NULL, 16) : 0;
}

/* By module first: ftrace keeps the symbols of init text listed after other code has taken its place. */
static int compare_symbols(const void *left, const void *right)
{
	const struct kallsym *a = left, *b = right;
	int order = strcmp(a->module, b->module);

	return order ? order : COMPARE(a->address, b->address);
}

static int read_kallsyms(struct kernel_scan *scan)
{
	CLEANUP(closep) int fd = open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
	struct buffer *text = &scan->kallsyms;
	uint64_t previous_read = scan->began;

	if (fd < 0)
		return negative_errno();
	while (text->size < KALLSYMS_MAX) {
		if (ARRAY_RESERVE(text->data, text->capacity, text->size + READ_STEP + 1) < 0)
			return -ENOMEM;

		uint64_t now = perf_clock_now();
		ssize_t size = read(fd, text->data + text->size, READ_STEP);

		if (size < 0)
			return negative_errno();
		if (!scan->modules_began && (!size || memchr(text->data + text->size, '[', size)))
			scan->modules_began = previous_read;
		previous_read = now;
		text->size += size;
		text->data[text->size] = '\0';
		if (!size)
			return 0;
	}
	return -EFBIG;
}

static void note_variable(struct kernel_scan *scan, const struct kallsym *symbol)
{
	if (streq(symbol->name, "bpf_kallsyms"))
		scan->bpf_symbols = symbol->address;
	else if (streq(symbol->name, "pack_list"))
		scan->bpf_packs = symbol->address;
}

static int read_symbols(struct kernel_scan *scan, struct object_builder *builder)
{
	int r = read_kallsyms(scan);
	char *cursor = (char *)scan->kallsyms.data;
	struct kallsym symbol;

	scan->ended = perf_clock_now();
	if (r < 0)
		return r;
	scan->text_start = address_of(cursor, " _stext\n");
	scan->text_end = address_of(cursor, " _etext\n");
	if (!scan->text_start || scan->text_end <= scan->text_start)
		return -EACCES;
	while (r >= 0 && kallsyms_next(&cursor, &symbol)) {
		if (!symbol.module && symbol.address > scan->text_end) {
			note_variable(scan, &symbol);
		} else if (!symbol.module) {
			if (builder && symbol.address >= scan->text_start)
				r = kallsyms_add(builder, &symbol);
		} else if (strchr("tTwW", symbol.type)) {
			r = ARRAY_RESERVE(scan->symbols, scan->symbol_capacity, scan->symbol_count + 1);
			if (r >= 0)
				scan->symbols[scan->symbol_count++] = symbol;
		}
	}
	if (scan->symbols)
		qsort(scan->symbols, scan->symbol_count, sizeof(symbol), compare_symbols);
	return r;
}

/* Maps the address of each compiled BPF function to its size. */
static void list_bpf_sizes(struct hashmap *sizes)
{
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
		CLEANUP(closep) int fd = bpf_prog_get_fd_by_id(id);
		uint64_t addresses[BPF_FUNCTIONS_MAX] = {0};
		uint32_t lengths[BPF_FUNCTIONS_MAX] = {0};
		struct bpf_prog_info info = {
			.nr_jited_ksyms = BPF_FUNCTIONS_MAX,
			.nr_jited_func_lens = BPF_FUNCTIONS_MAX,
			.jited_ksyms = (uintptr_t)addresses,
			.jited_func_lens = (uintptr_t)lengths,
		};
		uint32_t size = sizeof(info);

		if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) < 0)
			continue;
		for (size_t i = 0; i < BPF_FUNCTIONS_MAX && lengths[i]; i++)
			(void)hashmap_put(sizes, addresses[i], (void *)(uintptr_t)lengths[i]);
	}
}

/* Describes the code that the kernel generated at this symbol; a size of 0 if it is a module's. */
static struct kernel_part part_at(const struct kernel_scan *scan, size_t index,
				  const struct hashmap *bpf_sizes)
{
	const struct kallsym *symbol = &scan->symbols[index];
	struct kernel_part part = {MAP_KIND_TRAMPOLINE, symbol->name, .start = symbol->address};

	if (streq(symbol->module, "bpf")) {
		part.kind = MAP_KIND_BPF;
		part.size = (uintptr_t)hashmap_get(bpf_sizes, symbol->address);
	} else if (!startswith(symbol->module, "__builtin__")) {
		return part;
	}
	if (!part.size)
		part.size = getpagesize();
	if (index + 1 < scan->symbol_count && streq(symbol[1].module, symbol->module))
		part.size = MIN(part.size, symbol[1].address - part.start);
	return part;
}

int kernel_scan_add_part(struct kernel_scan *scan, struct kernel_part part)
{
	if (ARRAY_RESERVE(scan->parts, scan->part_capacity, scan->part_count + 1) < 0 ||
	    ARRAY_RESERVE(scan->names, scan->name_capacity, scan->name_count + 1) < 0 ||
	    !(part.name = scan->names[scan->name_count++] = strdup(part.name)))
		return -ENOMEM;
	scan->parts[scan->part_count++] = part;
	return 0;
}

int kernel_scan_read(struct kernel_scan *scan, struct object_builder *builder)
{
	CLEANUP(hashmap_done) struct hashmap bpf_sizes = {0};

	scan->began = perf_clock_now();

	int r = read_symbols(scan, builder);

	if (r < 0)
		return r;
	list_bpf_sizes(&bpf_sizes);
	for (size_t i = 0; i < scan->symbol_count; i++) {
		struct kernel_part part = part_at(scan, i, &bpf_sizes);

		if (part.size && kernel_scan_add_part(scan, part) < 0)
			return -ENOMEM;
	}
	return 0;
}

void kernel_scan_find_symbols(const struct kernel_scan *scan, const char *module, struct kernel_part *part)
{
	struct kallsym from = {.address = part->start, .module = module};
	struct kallsym to = {.address = part->start + part->size, .module = module};
	size_t first = 0, end;

	while (first < scan->symbol_count && compare_symbols(&scan->symbols[first], &from) < 0)
		first++;
	for (end = first; end < scan->symbol_count && compare_symbols(&scan->symbols[end], &to) < 0;)
		end++;
	part->symbol_count = end - first;
	part->symbols = end > first ? &scan->symbols[first] : NULL;
}

void kernel_scan_done(struct kernel_scan *scan)
{
	buffer_done(&scan->kallsyms);
	free(scan->symbols);
	free(scan->parts);
	for (size_t i = 0; i < scan->name_count; i++)
		free(scan->names[i]);
	free(scan->names);
	*scan = (struct kernel_scan){0};
}
