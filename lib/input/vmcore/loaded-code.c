#include "lib/input/vmcore/loaded-code.h"

#include <elf.h>

#include "common/format/journal/module-event.h"

enum {
	MODULES_MAX = 8192,
	MODULE_SYMBOLS_MAX = 1000000,
	NAME_SIZE = 512,
	NOTES_PAGE_SIZE = 4096,
	BUILD_ID_NOTE_SIZE = 36
};

struct module_walk {
	const struct kernel *kernel;
	loaded_code_visitor *visit;
	void *context;
	uint64_t unformed;
	struct member node, name, state, table, entries, count, strings;
	struct module_text_members texts[MODULE_TEXTS];
};

struct module_symbols {
	struct kallsym *items;
	size_t count, capacity;
};

static void module_symbols_done(struct module_symbols *symbols)
{
	for (size_t i = 0; i < symbols->count; i++)
		free((char *)symbols->items[i].name);
	free(symbols->items);
}

/* All or none, since a missing name would leave its code to the function before. */
static int read_symbols(const struct module_walk *walk, uint64_t module, const struct kernel_part *part,
			struct module_symbols *symbols)
{
	const struct kernel *kernel = walk->kernel;
	uint64_t table = kernel_value(kernel, module, walk->table),
		 count = kernel_value(kernel, table, walk->count);
	uint64_t entries = kernel_value(kernel, table, walk->entries),
		 strings = kernel_value(kernel, table, walk->strings);

	if (!count || count > MODULE_SYMBOLS_MAX)
		return -ENODATA;
	for (uint64_t i = 0; i < count; i++) {
		char name[NAME_SIZE];
		Elf64_Sym symbol;

		if (vmcore_read(kernel->core, entries + i * sizeof(symbol), &symbol, sizeof(symbol)) < 0)
			return -ENODATA;
		if (symbol.st_value - part->start >= part->size || symbol.st_shndx == SHN_UNDEF ||
		    ELF64_ST_TYPE(symbol.st_info) == STT_SECTION)
			continue;
		if (!vmcore_string(kernel->core, strings + symbol.st_name, name, sizeof(name)))
			return -ENODATA;
		if (!*name)
			continue;
		if (ARRAY_RESERVE(symbols->items, symbols->capacity, symbols->count + 1) < 0)
			return -ENOMEM;
		symbols->items[symbols->count] = (struct kallsym){
			symbol.st_value, ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ? 't' : 'T', strdup(name),
			NULL};
		if (!symbols->items[symbols->count++].name)
			return -ENOMEM;
	}
	return 0;
}

/*
 * struct module has the build id only in some configurations. The note lies beside those that every module
 * gets from kbuild, which have symbols.
 */
static void read_build_id(const struct module_walk *walk, uint64_t module, struct object_info *info)
{
	const struct kernel *kernel = walk->kernel;
	uint64_t table = kernel_value(kernel, module, walk->table),
		 count = MIN(kernel_value(kernel, table, walk->count), (uint64_t)MODULE_SYMBOLS_MAX);
	uint64_t entries = kernel_value(kernel, table, walk->entries),
		 strings = kernel_value(kernel, table, walk->strings);
	uint8_t page[NOTES_PAGE_SIZE];
	char name[NAME_SIZE];
	Elf64_Sym symbol;

	for (uint64_t i = 0; i < count && vmcore_read(kernel->core, entries + i * sizeof(symbol), &symbol,
						      sizeof(symbol)) >= 0;
	     i++) {
		if (!vmcore_string(kernel->core, strings + symbol.st_name, name, sizeof(name)) ||
		    !startswith(name, "_note_"))
			continue;
		if (vmcore_read(kernel->core, symbol.st_value & ~(uint64_t)(sizeof(page) - 1), page,
				sizeof(page)) < 0)
			return;
		for (size_t at = 0; at + BUILD_ID_NOTE_SIZE <= sizeof(page); at += sizeof(uint32_t))
			if (kernel_notes_build_id(page + at, BUILD_ID_NOTE_SIZE, info))
				return;
		return;
	}
}

static int visit_module(void *context, uint64_t node)
{
	const struct module_walk *walk = context;
	const struct kernel *kernel = walk->kernel;
	uint64_t module = node - walk->node.offset;
	char name[MODULE_NAME_SIZE], part_name[MODULE_NAME_SIZE + sizeof(MODULE_INIT_SUFFIX)];
	int r = 0;

	if (!vmcore_string(kernel->core, module + walk->name.offset, name, sizeof(name)))
		return -ENODATA;
	for (int text = 0;
	     text < MODULE_TEXTS && r >= 0 && kernel_value(kernel, module, walk->state) != walk->unformed;
	     text++) {
		CLEANUP(module_symbols_done) struct module_symbols symbols = {0};
		struct kernel_part part = {
			.kind = MAP_KIND_MODULE,
			.name = part_name,
			.start = kernel_value(kernel, module, walk->texts[text].start),
			.size = kernel_value(kernel, module, walk->texts[text].size),
		};

		if (!part.start || !part.size)
			continue;
		snprintf(part_name, sizeof(part_name), "%s%s", name,
			 text == MODULE_INIT_TEXT ? MODULE_INIT_SUFFIX : "");
		read_build_id(walk, module, &part.info);
		r = read_symbols(walk, module, &part, &symbols);
		if (r == -ENOMEM)
			return r;
		part.symbols = symbols.items;
		part.symbol_count = r < 0 ? 0 : symbols.count;
		r = walk->visit(walk->context, &part, name);
	}
	return r;
}

int loaded_modules_walk(const struct kernel *kernel, loaded_code_visitor *visit, void *context)
{
	struct module_walk walk = {.kernel = kernel, .visit = visit, .context = context};
	const struct member_query queries[] = {
		{"module.list", &walk.node},
		{"module.name", &walk.name},
		{"module.state", &walk.state},
		{"module.kallsyms", &walk.table},
		{"mod_kallsyms.symtab", &walk.entries},
		{"mod_kallsyms.num_symtab", &walk.count},
		{"mod_kallsyms.strtab", &walk.strings},
		{0},
	};
	uint64_t head = kernel_address(kernel, "modules");

	if (!head || kernel_find_members(kernel->types, queries) ||
	    !kernel_find_module_texts(kernel->types, walk.texts) ||
	    !kernel_find_enumerator(kernel->types, "module_state", "MODULE_STATE_UNFORMED", &walk.unformed))
		return -ENODATA;
	return vmcore_walk_list(kernel->core, head, MODULES_MAX, visit_module, &walk);
}

struct program_walk {
	loaded_code_visitor *visit;
	void *context;
};

static int visit_program(void *context, const struct kernel_part *part)
{
	const struct program_walk *walk = context;

	return walk->visit(walk->context, part, NULL);
}

int loaded_programs_walk(const struct kernel *kernel, loaded_code_visitor *visit, void *context)
{
	const struct kernel_memory memory = vmcore_memory(kernel->core);
	uint64_t head = kernel_address(kernel, "bpf_kallsyms");
	struct bpf_symbol_members members;

	if (!head || !kernel_find_bpf_symbol(kernel->types, &members))
		return -ENODATA;

	int r = kernel_bpf_walk(&memory, head, &members, visit_program,
				&(struct program_walk){visit, context});

	return r == -E2BIG ? -ENODATA : r;
}

/* The span of a lookup will not do: it ends after a few dozen changes, wherever those were. */
uint64_t loaded_code_unchanged_since(const struct buffer *journal, const struct history *history,
				     const struct kernel_part *part)
{
	const struct journal_header *record;
	uint64_t since = history_horizon(history);
	struct time_span loss;

	for (size_t i = 0; history_loss(history, i, &loss); i++)
		since = MAX(since, loss.until == TIME_NEVER ? loss.from : loss.until);
	for (size_t offset = 0; journal_next(journal->data, journal->size, &offset, &record) > 0;) {
		const struct journal_map *map = (const struct journal_map *)record;

		if ((record->type == JOURNAL_MAP || record->type == JOURNAL_UNMAP) &&
		    map->pid == KERNEL_PID &&
		    (map->start - part->start < part->size || part->start - map->start < map->size))
			since = MAX(since, record->time);
	}
	return since;
}
