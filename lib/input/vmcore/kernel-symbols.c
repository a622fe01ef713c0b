#include "lib/input/vmcore/kernel-symbols.h"

#define NAMES_MAX (128 * MIB)

enum { SYMBOLS_MAX = 2000000, TOKENS = 256, TOKEN_MAX = 512, PACKED_NAME_MAX = 1 << 15 };

struct tables {
	uint64_t names, count, tokens, token_index, offsets, base, text;
};

/* How the table's 32-bit offsets become addresses, which depends on the kernel's age and configuration. */
enum encoding { FROM_BASE, FROM_BASE_OR_ABSOLUTE, FROM_SLOT, ENCODINGS };

static int find_tables(struct vmcore *core, struct tables *tables)
{
	uint64_t count_at, base_at;

	if (vmcore_number(core, "SYMBOL(kallsyms_names)", &tables->names) < 0 ||
	    vmcore_number(core, "SYMBOL(kallsyms_num_syms)", &count_at) < 0 ||
	    vmcore_number(core, "SYMBOL(kallsyms_token_table)", &tables->tokens) < 0 ||
	    vmcore_number(core, "SYMBOL(kallsyms_token_index)", &tables->token_index) < 0 ||
	    vmcore_number(core, "SYMBOL(kallsyms_offsets)", &tables->offsets) < 0 ||
	    vmcore_number(core, "SYMBOL(_stext)", &tables->text) < 0)
		return -ENOENT;
	if (vmcore_number(core, "SYMBOL(kallsyms_relative_base)", &base_at) >= 0)
		tables->base = VMCORE_POINTER(core, base_at);
	tables->count = vmcore_value(core, count_at, sizeof(uint32_t));
	return !tables->count ? -ENODATA : tables->count > SYMBOLS_MAX ? -EBADMSG : 0;
}

static int read_tokens(struct vmcore *core, const struct tables *tables, char tokens[TOKENS][TOKEN_MAX])
{
	uint16_t index[TOKENS];

	if (vmcore_read(core, tables->token_index, index, sizeof(index)) < 0)
		return -ENODATA;
	for (size_t i = 0; i < TOKENS; i++)
		if (!vmcore_string(core, tables->tokens + index[i], tokens[i], TOKEN_MAX))
			return -ENODATA;
	return 0;
}

/* A length of one or two bytes, and so many tokens. They spell the symbol's type and then its name. */
static int read_name(struct vmcore *core, uint64_t *at, char tokens[TOKENS][TOKEN_MAX], struct buffer *names)
{
	uint8_t head[2], packed[PACKED_NAME_MAX];
	size_t before = names->size;

	if (vmcore_read(core, *at, head, sizeof(head)) < 0)
		return -ENODATA;

	size_t length = head[0] & 0x80 ? (head[0] & 0x7fU) | (size_t)head[1] << 7 : head[0];

	*at += head[0] & 0x80 ? 2 : 1;
	if (vmcore_read(core, *at, packed, length) < 0)
		return -ENODATA;
	*at += length;
	for (size_t i = 0; i < length; i++)
		if (buffer_append(names, tokens[packed[i]], strlen(tokens[packed[i]])) < 0)
			return -ENOMEM;
	if (names->size == before || names->size - before > SYMBOL_NAME_MAX || names->size > NAMES_MAX)
		return -EBADMSG;
	return buffer_append(names, NULL, 1);
}

static int read_names(struct vmcore *core, const struct tables *tables, struct kernel_symbols *symbols)
{
	CLEANUP(freep) char(*tokens)[TOKEN_MAX] = calloc(TOKENS, TOKEN_MAX);
	uint64_t at = tables->names;
	int r = tokens ? read_tokens(core, tables, tokens) : -ENOMEM;

	for (size_t i = 0; i < tables->count && r >= 0; i++)
		r = read_name(core, &at, tokens, &symbols->names);
	if (r < 0)
		return r;

	/* The spare room is megabytes, which count against a crash kernel's limit. */
	uint8_t *fitted = realloc(symbols->names.data, symbols->names.size);

	if (fitted)
		symbols->names = (struct buffer){fitted, symbols->names.size, symbols->names.size};
	symbols->items = calloc(tables->count + 1, sizeof(*symbols->items));
	if (!symbols->items)
		return -ENOMEM;
	for (const char *name = (char *)symbols->names.data; symbols->count < tables->count;
	     name += strlen(name) + 1)
		symbols->items[symbols->count++] = (struct kallsym){.type = name[0], .name = name + 1};
	return 0;
}

static uint64_t address_of(const struct tables *tables, enum encoding encoding, const int32_t *offsets,
			   size_t index)
{
	int64_t offset = offsets[index];

	if (encoding == FROM_SLOT)
		return tables->offsets + index * sizeof(*offsets) + (uint64_t)offset;
	if (encoding == FROM_BASE)
		return tables->base + (uint32_t)offset;
	return offset >= 0 ? (uint64_t)offset : tables->base - 1 - (uint64_t)offset;
}

static int read_addresses(struct vmcore *core, const struct tables *tables, struct kernel_symbols *symbols)
{
	CLEANUP(freep) int32_t *offsets = calloc(symbols->count + 1, sizeof(*offsets));
	const struct kallsym *text = kernel_symbols_find(symbols, "_stext");
	int r = offsets ? vmcore_read(core, tables->offsets, offsets, symbols->count * sizeof(*offsets))
			: -ENOMEM;

	for (enum encoding encoding = 0; r >= 0 && text && encoding < ENCODINGS; encoding++) {
		if (address_of(tables, encoding, offsets, (size_t)(text - symbols->items)) != tables->text)
			continue;
		for (size_t i = 0; i < symbols->count; i++)
			symbols->items[i].address = address_of(tables, encoding, offsets, i);
		return 0;
	}
	return r < 0 ? r : -EBADMSG;
}

int kernel_symbols_read(struct vmcore *core, struct kernel_symbols *symbols, struct error *error)
{
	CLEANUP(kernel_symbols_done) struct kernel_symbols read = {0};
	struct tables tables = {0};
	int r = find_tables(core, &tables);

	if (r == -ENOENT)
		return error_set(
			error, r,
			"VMCOREINFO does not locate the kernel's symbols, as it does from Linux 6.0 on");
	if (r < 0 || (r = read_names(core, &tables, &read)) < 0 ||
	    (r = read_addresses(core, &tables, &read)) < 0)
		return error_set(error, r, "the kernel's symbols %s",
				 r == -ENODATA  ? "are not in the dump"
				 : r == -ENOMEM ? "do not fit in memory"
						: "are damaged");
	*symbols = read;
	read = (struct kernel_symbols){0};
	return 0;
}

const struct kallsym *kernel_symbols_find(const struct kernel_symbols *symbols, const char *name)
{
	for (size_t i = 0; i < symbols->count; i++)
		if (streq(symbols->items[i].name, name))
			return &symbols->items[i];
	return NULL;
}

uint64_t kernel_symbols_address(const struct kernel_symbols *symbols, const char *name)
{
	const struct kallsym *symbol = kernel_symbols_find(symbols, name);

	return symbol ? symbol->address : 0;
}

void kernel_symbols_done(struct kernel_symbols *symbols)
{
	free(symbols->items);
	buffer_done(&symbols->names);
	*symbols = (struct kernel_symbols){0};
}
