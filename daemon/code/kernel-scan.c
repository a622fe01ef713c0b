#include "daemon/code/kernel-scan.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <limits.h>

#include "common/hashmap.h"
#include "common/io.h"

#define KALLSYMS_MAX (256 * MIB)

enum { BPF_FUNCTIONS_MAX = 256 };

static uint64_t address_of(const char *kallsyms, const char *line_end)
{
	const char *found = strstr(kallsyms, line_end);

	while (found && found > kallsyms && found[-1] != '\n')
		found--;
	return found ? strtoull(found, NULL, 16) : 0;
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(((const struct kallsym *)left)->address, ((const struct kallsym *)right)->address);
}

static int read_symbols(struct kernel_scan *scan, struct object_builder *builder)
{
	int r = read_file_at(AT_FDCWD, "/proc/kallsyms", KALLSYMS_MAX, &scan->kallsyms);
	char *cursor = (char *)scan->kallsyms.data;
	struct kallsym symbol;

	if (r < 0)
		return r;
	scan->text_start = address_of(cursor, " _stext\n");
	scan->text_end = address_of(cursor, " _etext\n");
	if (!scan->text_start || scan->text_end <= scan->text_start)
		return -EACCES;
	while (r >= 0 && kallsyms_next(&cursor, &symbol)) {
		if (!symbol.module) {
			if (builder && symbol.address >= scan->text_start && symbol.address <= scan->text_end)
				r = kallsyms_add(builder, &symbol);
		} else if (symbol.type == 't' || symbol.type == 'T') {
			r = ARRAY_RESERVE(scan->symbols, scan->symbol_capacity, scan->symbol_count + 1);
			if (r >= 0)
				scan->symbols[scan->symbol_count++] = symbol;
		}
	}
	if (scan->symbols)
		qsort(scan->symbols, scan->symbol_count, sizeof(symbol), compare_addresses);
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

bool kernel_module_is_live(const char *name)
{
	char state[16];

	return read_line(state, sizeof(state), "/sys/module/%s/initstate", name) >= 0 && streq(state, "live");
}

/* Text ends before the first section after it that starts a page: what follows has other permissions. */
static uint64_t bound_by_sections(const char *name, uint64_t last_symbol, uint64_t end)
{
	char path[PATH_MAX], line[32];

	snprintf(path, sizeof(path), "/sys/module/%s/sections", name);

	CLEANUP(closedirp) DIR *sections = opendir(path);

	for (struct dirent *entry; sections && (entry = readdir(sections));) {
		if (entry->d_type == DT_DIR ||
		    read_line(line, sizeof(line), "%s/%s", path, entry->d_name) < 0)
			continue;

		uint64_t address = strtoull(line, NULL, 16);

		if (address > last_symbol && address % getpagesize() == 0)
			end = MIN(end, address);
	}
	return end;
}

/* Returns 0 for a module that is not fully loaded. */
static uint64_t module_text_end(const struct kernel_part *part)
{
	uint64_t last = part->symbols[part->symbol_count - 1].address, size;

	if (!kernel_module_is_live(part->name) ||
	    read_u64(&size, "/sys/module/%s/coresize", part->name) < 0 || last >= part->start + size)
		return 0;
	return bound_by_sections(part->name, last, part->start + size);
}

/* Describes the part whose symbols start at this index. */
static struct kernel_part part_at(const struct kernel_scan *scan, size_t index,
				  const struct hashmap *bpf_sizes)
{
	const struct kallsym *first = &scan->symbols[index], *limit = scan->symbols + scan->symbol_count;
	struct kernel_part part = {MAP_KIND_TRAMPOLINE, first->name, first->address, 0, first, 1};
	uint64_t page_size = getpagesize(), end = align_up(first->address + 1, page_size);

	if (streq(first->module, "bpf")) {
		uint64_t size = (uintptr_t)hashmap_get(bpf_sizes, first->address);

		part.kind = MAP_KIND_BPF;
		end = size ? part.start + size : end;
	} else if (!startswith(first->module, "__builtin__")) {
		while (first + part.symbol_count < limit &&
		       streq(first[part.symbol_count].module, first->module))
			part.symbol_count++;
		part.kind = MAP_KIND_MODULE;
		part.name = first->module;
		part.start &= ~(page_size - 1);
		end = module_text_end(&part);
	}
	if (first + part.symbol_count < limit)
		end = MIN(end, first[part.symbol_count].address);
	part.size = saturating_sub(end, part.start);
	return part;
}

int kernel_scan_read(struct kernel_scan *scan, struct object_builder *builder)
{
	CLEANUP(hashmap_done) struct hashmap bpf_sizes = {0};
	int r = read_symbols(scan, builder);

	if (r < 0)
		return r;
	list_bpf_sizes(&bpf_sizes);
	for (size_t i = 0; i < scan->symbol_count;) {
		struct kernel_part part = part_at(scan, i, &bpf_sizes);

		i += part.symbol_count;
		if (!part.size)
			continue;
		if (ARRAY_RESERVE(scan->parts, scan->part_capacity, scan->part_count + 1) < 0)
			return -ENOMEM;
		scan->parts[scan->part_count++] = part;
	}
	return 0;
}

void kernel_scan_done(struct kernel_scan *scan)
{
	buffer_done(&scan->kallsyms);
	free(scan->symbols);
	free(scan->parts);
	*scan = (struct kernel_scan){0};
}
