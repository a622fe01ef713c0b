#include "daemon/code/user/probe-trampoline.h"

#include "common/elf/kallsyms.h"
#include "common/elf/kcore.h"

#define ENTRY_SYMBOL "uretprobe_trampoline_entry"
#define END_SYMBOL "uretprobe_trampoline_end"

enum { SLOT_SIZE = 128 };

static int find_trampoline(uint64_t *start, uint64_t *end)
{
	CLEANUP(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
	CLEANUP(freep) char *line = NULL;
	size_t capacity = 0;

	if (!file)
		return -EACCES;
	while (getline(&line, &capacity, file) > 0) {
		char *cursor = line;
		struct kallsym symbol;

		if (!strstr(line, "uretprobe_trampoline_") || !kallsyms_next(&cursor, &symbol) ||
		    symbol.module)
			continue;
		if (streq(symbol.name, ENTRY_SYMBOL))
			*start = symbol.address;
		if (streq(symbol.name, END_SYMBOL)) {
			*end = symbol.address;
			return *start && *end > *start && *end - *start <= SLOT_SIZE ? 0 : -EACCES;
		}
	}
	return -ENOENT;
}

int probe_trampoline_image(struct buffer *image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	CLEANUP(kcore_freep) struct kcore *kcore = NULL;
	uint64_t start = 0, end = 0;
	uint8_t bytes[SLOT_SIZE];
	int r = find_trampoline(&start, &end);

	if (r < 0)
		return r;
	if (kcore_open(KCORE_PATH, &kcore) < 0 || kcore_read(kcore, start, bytes, end - start) < 0)
		return -EACCES;
	if ((r = object_builder_new(&(struct object_info){0}, &builder)) < 0 ||
	    (r = object_add_extent(builder, EXTENT_CODE, 0, 0, bytes, end - start)) < 0 ||
	    (r = object_add_symbol(builder, 0, end - start, ENTRY_SYMBOL, RANK_GLOBAL)) < 0)
		return r;
	return object_builder_finish(builder, image);
}
