/* Names each PLT stub after the relocation of the GOT slot that it jumps through. */
#include "common/elf/reader.h"

#include <limits.h>

#include "common/base/hashmap.h"

enum { X86_STUB_SIZE = 16, X86_SHORT_STUB_SIZE = 8, ARM64_STUB_MAX = 24 };

struct plt {
	struct elf_reader *reader;
	struct elf_symbols symbols;
	struct hashmap resolvers; /* the address of an indirect function's resolver -> the function's name */
	struct hashmap slots;     /* the address of a GOT slot -> the name of what it holds */
	Elf_Data *lazy;           /* .rela.plt or .rel.plt */
	uint64_t got;             /* what %ebx holds in i386 code */
};

struct stub {
	uint64_t slot;
	size_t size; /* 0 if there is no stub */
};

static uint32_t u32_at(const uint8_t *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

static bool relocation_at(Elf_Data *table, size_t index, GElf_Rela *relocation)
{
	GElf_Rel plain;

	if (!table || index > INT_MAX)
		return false;
	if (table->d_type == ELF_T_RELA)
		return gelf_getrela(table, (int)index, relocation);
	if (!gelf_getrel(table, (int)index, &plain))
		return false;
	*relocation = (GElf_Rela){.r_offset = plain.r_offset, .r_info = plain.r_info};
	return true;
}

static int index_resolvers(struct plt *plt, const struct elf_symbols *symbols)
{
	const char *name;
	GElf_Sym symbol;

	for (size_t i = 1; (name = elf_symbol_at(symbols, i, &symbol)); i++) {
		const char *known;

		if (GELF_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC || !symbol.st_value || !*name)
			continue;
		known = hashmap_get(&plt->resolvers, symbol.st_value);
		if ((!known || (known[0] == '_' && name[0] != '_')) &&
		    hashmap_put(&plt->resolvers, symbol.st_value, (void *)name) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int index_slots(struct plt *plt, Elf_Data *table)
{
	GElf_Rela relocation;
	GElf_Sym symbol;

	for (size_t i = 0; relocation_at(table, i, &relocation); i++) {
		size_t index = GELF_R_SYM(relocation.r_info);
		const char *name = index ? elf_symbol_at(&plt->symbols, index, &symbol)
					 : hashmap_get(&plt->resolvers, relocation.r_addend);

		if (name && *name && hashmap_put(&plt->slots, relocation.r_offset, (void *)name) < 0)
			return -ENOMEM;
	}
	return 0;
}

static Elf_Data *relocations(const struct plt *plt, const char *with_addends, const char *without)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_section(plt->reader, with_addends, &header);

	return elf_getdata(section ? section : elf_section(plt->reader, without, &header), NULL);
}

/* [endbr] [mov $N,%r11d] [bnd] jmp *SLOT, or the lazy half of a split stub: endbr; push $N. */
static struct stub x86_stub(const struct plt *plt, const uint8_t *bytes, size_t available, uint64_t address)
{
	bool i386 = plt->reader->info.machine == EM_386;
	uint8_t code[X86_STUB_SIZE + 8] = {0};
	struct stub stub = {0};
	GElf_Rela relocation;
	size_t at = 0;

	memcpy(code, bytes, MIN(available, X86_STUB_SIZE));
	if (u32_at(code) == 0xfa1e0ff3 || u32_at(code) == 0xfb1e0ff3)
		at += 4;
	if (at && code[at] == 0x68 &&
	    relocation_at(plt->lazy, u32_at(code + at + 1) / (i386 ? sizeof(Elf32_Rel) : 1), &relocation))
		return (struct stub){relocation.r_offset, X86_STUB_SIZE};
	if (code[at] == 0x41 && code[at + 1] == 0xbb)
		at += 6;
	if (code[at] == 0xf2)
		at++;
	if (code[at] != 0xff || (code[at + 1] != 0x25 && !(i386 && code[at + 1] == 0xa3)))
		return stub;
	if (i386)
		stub.slot = (uint32_t)(u32_at(code + at + 2) + (code[at + 1] == 0xa3 ? plt->got : 0));
	else
		stub.slot = address + at + 6 + (int32_t)u32_at(code + at + 2);
	/* A short stub is the jump and a no-op. */
	stub.size = at <= 1 && (code[at + 6] == 0x66 || code[at + 6] == 0x90) ? X86_SHORT_STUB_SIZE
									      : X86_STUB_SIZE;
	return stub;
}

/* [bti c] adrp x16, PAGE; ldr x17, [x16, OFFSET]; ...; br x17 */
static struct stub arm64_stub(const uint8_t *bytes, size_t available, uint64_t address)
{
	uint32_t code[ARM64_STUB_MAX / 4] = {0};
	uint64_t pages;
	size_t at;

	memcpy(code, bytes, MIN(available, sizeof(code)));
	at = code[0] == 0xd503245f;
	if ((code[at] & 0x9f00001f) != 0x90000010 || (code[at + 1] & 0xffc003ff) != 0xf9400211)
		return (struct stub){0};
	pages = (code[at] >> 5 & 0x7ffff) << 2 | (code[at] >> 29 & 3);
	pages = (pages ^ 0x100000) - 0x100000;
	for (size_t i = at + 2; i < ARRAY_SIZE(code); i++)
		if (code[i] == 0xd61f0220)
			return (struct stub){((address + 4 * at) & ~0xfffULL) + (pages << 12) +
						     (code[at + 1] >> 10 & 0xfff) * 8ULL,
					     4 * (i + 1)};
	return (struct stub){0};
}

static int name_stubs(const struct plt *plt, const char *section_name)
{
	bool arm64 = plt->reader->info.machine == EM_AARCH64;
	char name[SYMBOL_NAME_MAX];
	GElf_Shdr section;
	int r;

	if (!elf_section(plt->reader, section_name, &section))
		return 0;
	/* The call to the lazy resolver comes first, and has no other name. */
	r = elf_name_code(plt->reader, section.sh_addr, 0, streq(section_name, ".plt") ? ".plt" : "",
			  RANK_MARKER);
	for (uint64_t at = 0; r == 0 && at < section.sh_size;) {
		const uint8_t *bytes = plt->reader->file + section.sh_offset + at;
		uint64_t address = section.sh_addr + at, left = section.sh_size - at;
		struct stub stub =
			arm64 ? arm64_stub(bytes, left, address) : x86_stub(plt, bytes, left, address);
		const char *target = stub.size ? hashmap_get(&plt->slots, stub.slot) : NULL;

		if (target) {
			snprintf(name, sizeof(name), "%.*s@plt", SYMBOL_NAME_MAX - 5, target);
			r = elf_name_code(plt->reader, address, MIN(stub.size, left), name, RANK_WEAK);
		}
		at += stub.size ? stub.size : arm64 ? 4 : X86_STUB_SIZE;
	}
	return r;
}

static void plt_done(struct plt *plt)
{
	hashmap_done(&plt->resolvers);
	hashmap_done(&plt->slots);
}

int elf_add_plt_names(struct elf_reader *reader)
{
	static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	CLEANUP(plt_done)
	struct plt plt = {.reader = reader, .symbols = elf_symbols_of_type(reader, SHT_DYNSYM)};
	struct elf_symbols all = elf_symbols_of_type(reader, SHT_SYMTAB);
	uint16_t machine = reader->info.machine;
	GElf_Shdr got;
	int r;

	if (machine != EM_X86_64 && machine != EM_386 && machine != EM_AARCH64)
		return 0;
	if (elf_section(reader, ".got.plt", &got) || elf_section(reader, ".got", &got))
		plt.got = got.sh_addr;
	plt.lazy = relocations(&plt, ".rela.plt", ".rel.plt");
	if ((r = index_resolvers(&plt, &plt.symbols)) < 0 || (r = index_resolvers(&plt, &all)) < 0 ||
	    (r = index_slots(&plt, relocations(&plt, ".rela.dyn", ".rel.dyn"))) < 0)
		return r;
	r = index_slots(&plt, plt.lazy);
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sections); i++)
		r = name_stubs(&plt, sections[i]);
	return r;
}
