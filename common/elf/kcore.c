#include "common/elf/kcore.h"

#include <elf.h>
#include <fcntl.h>

#include "common/base/io.h"

struct kcore {
	int fd;
	size_t count;
	Elf64_Phdr segments[];
};

int kcore_open(const char *path, struct kcore **result)
{
	CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf64_Ehdr header = {0};
	int r = fd < 0 ? negative_errno() : pread_all(fd, &header, sizeof(header), 0);

	if (r < 0)
		return r;
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return -ENOEXEC;

	size_t size = header.e_phnum * sizeof(Elf64_Phdr);
	CLEANUP(freep) struct kcore *kcore = malloc(sizeof(*kcore) + size);

	r = kcore ? pread_all(fd, kcore->segments, size, header.e_phoff) : -ENOMEM;
	if (r < 0)
		return r;
	kcore->fd = take_fd(&fd);
	kcore->count = header.e_phnum;
	*result = TAKE_PTR(kcore);
	return 0;
}

int kcore_read(const struct kcore *kcore, uint64_t address, void *bytes, size_t size)
{
	for (const Elf64_Phdr *segment = kcore->segments; segment < kcore->segments + kcore->count; segment++)
		if (segment->p_type == PT_LOAD && address >= segment->p_vaddr &&
		    range_fits(address - segment->p_vaddr, size, segment->p_filesz))
			return pread_all(kcore->fd, bytes, size,
					 segment->p_offset + (address - segment->p_vaddr));
	return -EFAULT;
}

uint64_t kcore_value(const struct kcore *kcore, uint64_t structure, struct member member)
{
	uint64_t value = 0;

	return kcore_read(kcore, structure + member.offset, &value, MIN(member.size, sizeof(value))) < 0
		       ? 0
		       : value;
}

bool kcore_is_locked_down(void)
{
	char levels[64];

	return read_line(levels, sizeof(levels), "/sys/kernel/security/lockdown") >= 0 &&
	       strstr(levels, "[confidentiality]");
}

void kcore_free(struct kcore *kcore)
{
	if (!kcore)
		return;
	close(kcore->fd);
	free(kcore);
}
