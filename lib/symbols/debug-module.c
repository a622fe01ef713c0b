#include "lib/symbols/debug-module.h"

#include <xxhash.h>

#include "common/base/hashmap.h"

/* Stands for a name that several functions have. */
static const char ambiguous;

static uint64_t key_of(const char *name)
{
	return XXH3_64bits(name, strlen(name));
}

static bool add_name(struct hashmap *names, const char *name, const void *value)
{
	uint64_t key = key_of(name);

	return hashmap_put(names, key, (void *)(hashmap_get(names, key) ? &ambiguous : value)) == 0;
}

static bool is_function(const GElf_Sym *symbol)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_size;
}

/* False if another function has put the section elsewhere. */
static bool place_section(struct debug_file *file, size_t section, uint64_t offset)
{
	struct elf_reader *reader = &file->reader;
	uint64_t address = debug_file_section_start(file, section);
	GElf_Shdr header;

	if (!address || !gelf_getshdr(elf_getscn(reader->elf, section), &header) ||
	    header.sh_size > UINT32_MAX)
		return false;
	for (size_t i = 0; i < reader->code_count; i++)
		if (reader->code[i].p_vaddr == address)
			return reader->code[i].p_offset == offset;
	if (reader->code_count < CODE_SEGMENTS_MAX)
		reader->code[reader->code_count++] =
			(GElf_Phdr){.p_offset = offset, .p_vaddr = address, .p_filesz = header.sh_size};
	return true;
}

bool debug_module_locate(struct debug_file *file, struct object *image)
{
	CLEANUP(hashmap_done) struct hashmap loaded = {0};
	CLEANUP(hashmap_done) struct hashmap linked = {0};
	struct elf_symbols table = elf_symbols_of_type(&file->reader, SHT_SYMTAB);
	size_t count;
	const struct object_symbol *symbols = object_symbols(image, &count);
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 0; i < count; i++)
		if (!add_name(&loaded, object_symbol_name(image, &symbols[i]), &symbols[i]))
			return false;
	for (size_t i = 1; (name = elf_symbol_at(&table, i, &symbol)); i++)
		if (is_function(&symbol) && !add_name(&linked, name, name))
			return false;
	for (size_t i = 1; (name = elf_symbol_at(&table, i, &symbol)); i++) {
		const void *found = is_function(&symbol) ? hashmap_get(&loaded, key_of(name)) : NULL;

		if (found && found != &ambiguous && hashmap_get(&linked, key_of(name)) != &ambiguous &&
		    !place_section(file, symbol.st_shndx,
				   ((const struct object_symbol *)found)->offset - symbol.st_value))
			return false;
	}
	return file->reader.code_count > 0;
}
