#include "daemon/triggers/probe.h"

#include <fcntl.h>
#include <gelf.h>

#include "common/io.h"
#include "daemon/sources/pmu.h"

DEFINE_CLEANUP(Elf *, elf_end)

struct search {
	Elf *elf;
	const char *name;
	uint64_t address;
	bool ambiguous, indirect, is_go;
};

static void search_table(struct search *search, Elf_Scn *section, const GElf_Shdr *header)
{
	Elf_Data *table = elf_getdata(section, NULL);
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
		const char *name = elf_strptr(search->elf, header->sh_link, symbol.st_name);
		int type = GELF_ST_TYPE(symbol.st_info);

		if (!name || !streq(name, search->name) || symbol.st_shndx == SHN_UNDEF)
			continue;
		search->indirect |= type == STT_GNU_IFUNC;
		if (type != STT_FUNC)
			continue;
		search->ambiguous |= search->address && search->address != symbol.st_value;
		search->address = symbol.st_value;
	}
}

static void search_sections(struct search *search)
{
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(search->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(search->elf, section));) {
		if (!gelf_getshdr(section, &header))
			continue;
		search->is_go |= streq(elf_strptr(search->elf, names, header.sh_name) ?: "", ".go.buildinfo");
		if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
			search_table(search, section, &header);
	}
}

/* 0 unless the address is in code. */
static uint64_t file_offset(Elf *elf, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; address && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
		    address - segment.p_vaddr < segment.p_filesz)
			return address - segment.p_vaddr + segment.p_offset;
	return 0;
}

static int find_in_program(const struct trigger_config *config, struct probe *probe, struct error *error)
{
	CLEANUP(closep) int fd = open(config->program, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &probe->file) < 0)
		return error_set(error, negative_errno(), "%m");
	elf_version(EV_CURRENT);

	CLEANUP(elf_endp) Elf *elf = S_ISREG(probe->file.st_mode) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
	struct search search = {.elf = elf, .name = config->function};

	if (elf_kind(elf) != ELF_K_ELF)
		return error_set(error, -ENOEXEC, "not an ELF program or library");
	search_sections(&search);
	if (search.is_go && config->slower_than)
		return error_set(error, -EOPNOTSUPP,
				 "it is written in Go, which a probe on a return would crash");
	if (search.indirect)
		return error_set(error, -EINVAL, "%s only chooses another function: name that one",
				 search.name);
	if (search.ambiguous)
		return error_set(error, -EINVAL, "several functions are called %s", search.name);
	probe->entry.probe_offset = file_offset(elf, search.address);
	return probe->entry.probe_offset ? 0
					 : error_set(error, -ENOENT, "it has no function %s", search.name);
}

int probe_find(const struct trigger_config *config, struct probe *probe, struct error *error)
{
	const char *pmu = *config->program ? "uprobe" : "kprobe";
	uint64_t type;
	int r;

	if (read_u64(&type, PMU_DIRECTORY "/%s/type", pmu) < 0)
		return error_set(error, -ENODEV, "this kernel has no %s events", pmu);
	probe->entry = (struct perf_event_attr){
		.size = sizeof(probe->entry),
		.type = (uint32_t)type,
		.config1 = (uintptr_t)(*config->program ? config->program : config->function),
	};
	if (*config->program && (r = find_in_program(config, probe, error)) < 0)
		return error_wrap(error, r, "%s", config->program);
	probe->exit = probe->entry;
	return pmu_set_field(pmu, "retprobe", 1, &probe->exit, error);
}

int probe_explain(const struct trigger_config *config, int code, struct error *error)
{
	if (!*config->program && (code == -ENOENT || code == -EINVAL))
		return error_set(error, code, "the kernel has no function %s that it lets be probed",
				 config->function);
	if (code == -EADDRNOTAVAIL)
		return error_set(error, code, "several kernel functions are called %s", config->function);
	return error_wrap(error, code, "cannot probe %s", config->function);
}

bool probe_is_stale(const struct trigger_config *config, const struct probe *probe)
{
	struct stat now;

	return *config->program &&
	       (stat(config->program, &now) < 0 || now.st_dev != probe->file.st_dev ||
		now.st_ino != probe->file.st_ino || now.st_mtim.tv_sec != probe->file.st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != probe->file.st_mtim.tv_nsec);
}
