#include "common/elf/kcore.h"

#include <fcntl.h>

#include "common/base/io.h"

static int compare_segments(const void *a, const void *b)
{
	return COMPARE(((const Elf64_Phdr *)a)->p_vaddr, ((const Elf64_Phdr *)b)->p_vaddr);
}

int kcore_from_fd(int fd, struct kcore **result)
{
	CLEANUP(closep) int owned = fd;
	Elf64_Ehdr header = {0};
	int r = pread_all(fd, &header, sizeof(header), 0);

	if (r < 0)
		return r;
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return -ENOEXEC;

	size_t size = header.e_phnum * sizeof(Elf64_Phdr);
	CLEANUP(freep) struct kcore *kcore = calloc(1, sizeof(*kcore) + size);

	r = kcore ? pread_all(fd, kcore->segments, size, header.e_phoff) : -ENOMEM;
	if (r < 0)
		return r;
	for (size_t i = 0; i < header.e_phnum; i++)
		if (kcore->segments[i].p_type == PT_LOAD)
			kcore->segments[kcore->count++] = kcore->segments[i];
	qsort(kcore->segments, kcore->count, sizeof(Elf64_Phdr), compare_segments);
	kcore->fd = take_fd(&owned);
	kcore->machine = header.e_machine;
	*result = TAKE_PTR(kcore);
	return 0;
}

int kcore_open(const char *path, struct kcore **result)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? negative_errno() : kcore_from_fd(fd, result);
}

int kcore_read(const struct kcore *kcore, uint64_t address, void *bytes, size_t size)
{
	for (const Elf64_Phdr *segment = kcore->segments; segment < kcore->segments + kcore->count; segment++)
		if (address >= segment->p_vaddr &&
		    range_fits(address - segment->p_vaddr, size, segment->p_filesz))
			return pread_all(kcore->fd, bytes, size,
					 segment->p_offset + (address - segment->p_vaddr));
	return -EFAULT;
}

static int read_memory(void *kcore, uint64_t address, void *bytes, size_t size)
{
	return kcore_read(kcore, address, bytes, size);
}

struct kernel_memory kcore_memory(const struct kcore *kcore)
{
	return (struct kernel_memory){read_memory, (void *)kcore, .live = true};
}

uint64_t kcore_value(const struct kcore *kcore, uint64_t structure, struct member member)
{
	const struct kernel_memory memory = kcore_memory(kcore);

	return kernel_memory_value(&memory, structure, member);
}

void kcore_free(struct kcore *kcore)
{
	if (!kcore)
		return;
	close(kcore->fd);
	free(kcore);
}
