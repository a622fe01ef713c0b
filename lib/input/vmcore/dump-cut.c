#include "lib/input/vmcore/dump-cut.h"

#include <elf.h>
#include <sys/stat.h>

#include "common/base/io.h"

#define COMPRESSED_SIGNATURE "KDUMP   "

enum { SMALLEST_PAGE = 4096, LARGEST_PAGE = 65536, ENTRIES_PER_READ = 2048 };

/* The start of makedumpfile's format, on a 64-bit machine. */
struct compressed_header {
	char signature[8];
	int32_t version;
	char system[6][65];
	int64_t time[2];
	uint32_t status, block_size, sub_header_blocks, bitmap_blocks;
};

/* One follows the bitmaps for each page that is kept. Reading a page of size 0 fails. */
struct page_entry {
	uint64_t offset;
	uint32_t size, flags;
	uint64_t page_flags;
};

struct scan {
	int fd;
	uint64_t size;
	bool mend, cut;
};

static int overwrite(const struct scan *scan, const void *bytes, size_t size, uint64_t offset)
{
	if (!scan->mend)
		return 0;
	return lseek(scan->fd, (off_t)offset, SEEK_SET) < 0 ? negative_errno()
							    : write_all(scan->fd, bytes, size);
}

static int count_segments(const struct scan *scan, const Elf64_Ehdr *header, uint64_t *count)
{
	Elf64_Shdr first = {.sh_info = header->e_phnum};
	int r = header->e_phnum == PN_XNUM ? pread_all(scan->fd, &first, sizeof(first), header->e_shoff) : 0;

	*count = first.sh_info;
	return r;
}

static int scan_segments(struct scan *scan)
{
	Elf64_Ehdr header;
	uint64_t count = 0;
	int r = pread_all(scan->fd, &header, sizeof(header), 0);

	if (r >= 0 && (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_CORE))
		return -ENOEXEC;
	if (r >= 0)
		r = count_segments(scan, &header, &count);
	for (uint64_t i = 0; i < count && r >= 0; i++) {
		uint64_t at = header.e_phoff + i * header.e_phentsize;
		Elf64_Phdr segment;

		r = pread_all(scan->fd, &segment, sizeof(segment), at);
		if (r < 0 || range_fits(segment.p_offset, segment.p_filesz, scan->size) || !segment.p_filesz)
			continue;
		if (segment.p_type != PT_LOAD)
			return -ENODATA;
		scan->cut = true;
		segment.p_filesz = segment.p_memsz =
			saturating_sub(scan->size, segment.p_offset) / SMALLEST_PAGE * SMALLEST_PAGE;
		segment.p_type = segment.p_filesz ? PT_LOAD : PT_NULL;
		r = overwrite(scan, &segment, sizeof(segment), at);
	}
	return r;
}

static int count_kept_pages(const struct scan *scan, uint64_t bitmap, uint64_t size, uint64_t *count)
{
	uint64_t words[SMALLEST_PAGE / sizeof(uint64_t)];

	for (uint64_t done = 0; done < size; done += sizeof(words)) {
		size_t length = MIN(size - done, sizeof(words));
		int r = pread_all(scan->fd, words, length, bitmap + done);

		if (r < 0)
			return r;
		for (size_t i = 0; i < length / sizeof(*words); i++)
			*count += (uint64_t)__builtin_popcountll(words[i]);
	}
	return 0;
}

static int scan_entries(struct scan *scan, uint64_t at, size_t count)
{
	struct page_entry entries[ENTRIES_PER_READ];
	bool changed = false;
	int r = pread_all(scan->fd, entries, count * sizeof(*entries), at);

	for (size_t i = 0; r >= 0 && i < count; i++) {
		scan->cut |= !entries[i].size;
		if (!range_fits(entries[i].offset, entries[i].size, scan->size)) {
			entries[i] = (struct page_entry){0};
			scan->cut = changed = true;
		}
	}
	return changed ? overwrite(scan, entries, count * sizeof(*entries), at) : r;
}

static int scan_pages(struct scan *scan)
{
	struct compressed_header header;
	uint64_t count = 0;
	int r = pread_all(scan->fd, &header, sizeof(header), 0);

	if (r < 0)
		return r;
	if (header.block_size < SMALLEST_PAGE || header.block_size > LARGEST_PAGE)
		return -ENOEXEC;

	/* The first half of the bitmaps says what the machine had, and the second what is kept. */
	uint64_t half = (uint64_t)header.bitmap_blocks * header.block_size / 2;
	uint64_t table = (1ULL + header.sub_header_blocks + header.bitmap_blocks) * header.block_size;

	r = count_kept_pages(scan, table - half, half, &count);
	for (uint64_t done = 0; done < count && r >= 0; done += ENTRIES_PER_READ)
		r = scan_entries(scan, table + done * sizeof(struct page_entry),
				 MIN(count - done, ENTRIES_PER_READ));
	return r;
}

static int scan_dump(int fd, bool mend, struct error *error)
{
	struct scan scan = {.fd = fd, .mend = mend};
	char start[sizeof(COMPRESSED_SIGNATURE)] = "";
	struct stat status;
	int r;

	if (fstat(fd, &status) < 0 || pread(fd, start, sizeof(start) - 1, 0) < 0)
		return error_set(error, negative_errno(), "%m");
	scan.size = (uint64_t)status.st_size;
	if (startswith(start, ELFMAG))
		r = scan_segments(&scan);
	else if (streq(start, COMPRESSED_SIGNATURE))
		r = scan_pages(&scan);
	else
		r = mend && !scan.size ? -ENODATA : -ENOEXEC;
	if (r == -ENODATA)
		return error_set(error, r, "the dump is cut off before the first page of memory");
	if (r == -ENOEXEC)
		return error_set(error, r,
				 "not a crash dump: it is neither a 64-bit ELF core nor makedumpfile's");
	return r < 0 ? error_set(error, r, "%m") : scan.cut;
}

int dump_cut_find(int fd, struct error *error)
{
	return scan_dump(fd, false, error);
}

int dump_cut_mend(int fd, struct error *error)
{
	return scan_dump(fd, true, error);
}
