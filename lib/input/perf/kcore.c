#include "lib/input/perf/kcore.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/base/search.h"
#include "common/elf/kallsyms.h"
#include "common/elf/kcore.h"
#include "lib/model/local-file.h"

#define KALLSYMS_MAX (256 * MIB)
#define PAGE 4096

enum { SEGMENTS_MAX = 1024, SHORT_LINE = 32 };

struct module {
	uint64_t address;
	const char *name;
};

/* Half of a struct kallsym. Most of the time that it takes to open a kcore goes to fresh pages. */
struct symbol {
	uint64_t address;
	uint32_t name; /* position in the text */
	char type;
};

struct perf_kcore {
	struct kcore *file;
	const uint8_t *bytes; /* all of the file, mapped */
	size_t size;
	struct buffer kallsyms_text, modules_text;
	struct symbol *symbols; /* by address */
	size_t symbol_count, symbol_capacity;
	struct module *modules;
	size_t module_count, module_capacity;
};

static int open_member(int folder, const char *name, struct stat *status)
{
	char path[64];

	snprintf(path, sizeof(path), KCORE_FOLDER "/%s", name);
	return local_file_open(folder, path, status, NULL);
}

static int read_text(int folder, const char *name, struct buffer *text)
{
	struct stat status;
	CLEANUP(closep) int fd = open_member(folder, name, &status);

	if (fd < 0)
		return fd;
	if ((uint64_t)status.st_size > KALLSYMS_MAX)
		return -EFBIG;

	size_t size = (size_t)status.st_size;

	if (ARRAY_RESERVE(text->data, text->capacity, size + 1) < 0)
		return -ENOMEM;
	text->data[size] = '\0';
	return pread_all(fd, text->data, size, 0);
}

static int read_segments(struct perf_kcore *kcore, int folder)
{
	struct stat status;
	int fd = open_member(folder, "kcore", &status);
	int r = fd < 0 ? fd : kcore_from_fd(fd, &kcore->file);

	if (r < 0)
		return r;
	if (kcore->file->count > SEGMENTS_MAX)
		return -ENOEXEC;
	for (size_t i = 0; i < kcore->file->count; i++) {
		const Elf64_Phdr *segment = &kcore->file->segments[i];

		if (!range_fits(segment->p_offset, segment->p_filesz, (uint64_t)status.st_size))
			return -ENODATA;
	}

	void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		return negative_errno();
	kcore->bytes = bytes;
	kcore->size = (size_t)status.st_size;
	return 0;
}

/* At one address, in the order of the lines. */
static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *x = a, *y = b;

	return x->address != y->address ? COMPARE(x->address, y->address) : COMPARE(x->name, y->name);
}

static int read_symbols(struct perf_kcore *kcore, int folder)
{
	int r = read_text(folder, "kallsyms", &kcore->kallsyms_text);
	char *text = (char *)kcore->kallsyms_text.data;
	struct kallsym symbol;

	if (r < 0 || (r = ARRAY_RESERVE(kcore->symbols, kcore->symbol_capacity,
					kcore->kallsyms_text.capacity / SHORT_LINE)) < 0)
		return r;
	for (char *cursor = text; kallsyms_next(&cursor, &symbol);) {
		if (ARRAY_RESERVE(kcore->symbols, kcore->symbol_capacity, kcore->symbol_count + 1) < 0)
			return -ENOMEM;
		if (cursor - symbol.name > SYMBOL_NAME_MAX)
			text[symbol.name - text + SYMBOL_NAME_MAX] = '\0';
		kcore->symbols[kcore->symbol_count++] =
			(struct symbol){symbol.address, (uint32_t)(symbol.name - text), symbol.type};
	}
	sort_if_needed(kcore->symbols, kcore->symbol_count, sizeof(*kcore->symbols), compare_symbols);
	return 0;
}

static int compare_modules(const void *a, const void *b)
{
	return COMPARE(((const struct module *)a)->address, ((const struct module *)b)->address);
}

/* "NAME SIZE USES USERS STATE 0xADDRESS". A kernel may have no modules, and then no such file. */
static int read_modules(struct perf_kcore *kcore, int folder)
{
	int r = read_text(folder, "modules", &kcore->modules_text);
	char *cursor = (char *)kcore->modules_text.data;

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	for (char *line; (line = strsep(&cursor, "\n"));) {
		const char *address = strstr(line, " 0x");

		if (!address)
			continue;
		if (ARRAY_RESERVE(kcore->modules, kcore->module_capacity, kcore->module_count + 1) < 0)
			return -ENOMEM;
		kcore->modules[kcore->module_count++] = (struct module){strtoull(address, NULL, 16), line};
		*strchrnul(line, ' ') = '\0';
	}
	if (kcore->module_count)
		qsort(kcore->modules, kcore->module_count, sizeof(struct module), compare_modules);
	return 0;
}

int perf_kcore_open(int folder, struct perf_kcore **kcore, struct error *error)
{
	static const struct {
		const char *name;
		int (*read)(struct perf_kcore *kcore, int folder);
	} members[] = {{"kcore", read_segments}, {"kallsyms", read_symbols}, {"modules", read_modules}};

	if (faccessat(folder, KCORE_FOLDER, F_OK, 0) < 0)
		return error_set(error, negative_errno(), KCORE_FOLDER ": %m");

	CLEANUP(perf_kcore_freep) struct perf_kcore *made = calloc(1, sizeof(*made));

	if (!made)
		return error_set(error, -ENOMEM, "%m");
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		int r = members[i].read(made, folder);

		if (r < 0)
			return error_set(error, r == -ENOENT ? -ENODATA : r,
					 KCORE_FOLDER "/%s cannot be read: %s", members[i].name,
					 r == -ENODATA ? "it is cut off" : strerror(-r));
	}
	*kcore = TAKE_PTR(made);
	return 0;
}

static size_t first_symbol_from(const struct perf_kcore *kcore, uint64_t address)
{
	return PARTITION_POINT(i, kcore->symbol_count, kcore->symbols[i].address < address);
}

static struct kallsym symbol_at(const struct perf_kcore *kcore, size_t index)
{
	const struct symbol *symbol = &kcore->symbols[index];

	return (struct kallsym){symbol->address, symbol->type,
				(const char *)kcore->kallsyms_text.data + symbol->name, NULL};
}

bool perf_kcore_has_symbol(const struct perf_kcore *kcore, const char *name, uint64_t address)
{
	for (size_t i = first_symbol_from(kcore, address);
	     i < kcore->symbol_count && kcore->symbols[i].address == address; i++)
		if (streq(symbol_at(kcore, i).name, name))
			return true;
	return false;
}

/* perf names a module "[nf_nat]", or by its file: ".../nf-nat.ko.xz". */
static bool names_module(const char *text, const char *module)
{
	const char *slash = strrchr(text, '/');

	text = slash ? slash + 1 : text + (text[0] == '[');
	for (; *module; module++, text++)
		if (*module != (*text == '-' ? '_' : *text))
			return false;
	return !*text || *text == '.' || *text == ']';
}

bool perf_kcore_has(const struct perf_kcore *kcore, const struct journal_map *map)
{
	const struct module key = {.address = map->start}, *module = NULL;

	/* What perf found at its start has the time 0. Later code may have taken the place of what was
	 * copied. */
	if (map->header.time)
		return false;
	if (map->kind != MAP_KIND_MODULE)
		return perf_kcore_has_symbol(kcore, map->name, map->start);
	if (kcore->module_count)
		module = bsearch(&key, kcore->modules, kcore->module_count, sizeof(key), compare_modules);
	return module && names_module(map->name, module->name);
}

static bool is_blank(const uint8_t *bytes, size_t size)
{
	return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* /proc/kcore gives zeros for a page that is not mapped, and those are no code. */
static int add_pages(struct object_builder *builder, uint64_t address, const uint8_t *bytes, size_t size)
{
	size_t run = 0;
	int r = 0;

	for (size_t at = 0, step; at < size && r >= 0; at += step) {
		step = MIN(PAGE - (address + at) % PAGE, size - at);
		if (!is_blank(bytes + at, step))
			continue;
		if (run < at)
			r = object_add_extent(builder, EXTENT_CODE, address + run, address + run, bytes + run,
					      at - run);
		run = at + step;
	}
	if (r < 0 || run >= size)
		return r;
	return object_add_extent(builder, EXTENT_CODE, address + run, address + run, bytes + run, size - run);
}

/* The part of a segment that lies in [start, end). */
static Elf64_Phdr clip(const Elf64_Phdr *segment, uint64_t start, uint64_t end)
{
	uint64_t from = MAX(start, segment->p_vaddr);
	uint64_t until = MIN(end, saturating_add(segment->p_vaddr, segment->p_filesz));

	return (Elf64_Phdr){.p_offset = segment->p_offset + (from - segment->p_vaddr),
			    .p_vaddr = from,
			    .p_filesz = saturating_sub(until, from)};
}

static int add_code(const struct perf_kcore *kcore, uint64_t start, uint64_t end,
		    struct object_builder *builder)
{
	uint64_t total = 0;
	int r = 0;

	for (size_t i = 0; i < kcore->file->count && r >= 0; i++) {
		Elf64_Phdr part = clip(&kcore->file->segments[i], start, end);

		if (!part.p_filesz)
			continue;
		total += part.p_filesz;
		if (total > KCORE_CODE_MAX)
			return -EFBIG;
		r = add_pages(builder, part.p_vaddr, kcore->bytes + part.p_offset, part.p_filesz);
		start = part.p_vaddr + part.p_filesz;
	}
	return r;
}

int perf_kcore_image(const struct perf_kcore *kcore, uint64_t start, uint64_t size,
		     const struct perf_build_id *build_id, struct blob **image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	uint64_t end = saturating_add(start, size);
	size_t first = first_symbol_from(kcore, start), after = first_symbol_from(kcore, end);
	struct object_info info = {.machine = kcore->file->machine,
				   .word_size = 8,
				   .build_id_size = perf_build_id_is_set(build_id) ? PERF_BUILD_ID_SIZE : 0};

	memcpy(info.build_id, build_id->bytes, PERF_BUILD_ID_SIZE);

	int r = object_builder_new(&info, &builder);

	if (r >= 0)
		r = add_code(kcore, start, end, builder);
	if (r >= 0)
		r = object_builder_borrow_names(builder, (const char *)kcore->kallsyms_text.data,
						after - first);
	for (size_t i = first; r >= 0 && i < after; i++) {
		const struct kallsym symbol = symbol_at(kcore, i);

		r = kallsyms_add(builder, &symbol);
	}
	return r < 0 ? r : object_builder_finish_in_file(builder, kcore->file->fd, kcore->bytes, image);
}

void perf_kcore_free(struct perf_kcore *kcore)
{
	if (!kcore)
		return;
	kcore_free(kcore->file);
	if (kcore->bytes)
		munmap((void *)kcore->bytes, kcore->size);
	buffer_done(&kcore->kallsyms_text);
	buffer_done(&kcore->modules_text);
	free(kcore->symbols);
	free(kcore->modules);
	free(kcore);
}
