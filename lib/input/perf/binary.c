#include "lib/input/perf/binary.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <xxhash.h>

#include "common/base/text.h"
#include "lib/model/local-file.h"
#include "lib/model/shortage.h"

DEFINE_CLEANUP(Elf *, elf_end)

enum { DYNAMIC_ENTRIES_MAX = 4096 };

enum place { PLACE_CACHE, PLACE_SYMFS, PLACE_OWN_PATH };

struct attempt {
	const struct binary_search *search;
	const struct journal_map *map;
	const struct perf_build_id *build_id;
	enum binary_finding finding;
	char path[PATH_MAX];
	struct stat status;
	struct shortage shortage;
};

/* A separate debug file has the build id and the headers, but not the code. */
static bool holds_code(Elf *elf)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
		    header.sh_type == SHT_NOBITS)
			return false;
	return true;
}

static bool has_build_id(Elf *elf, const struct perf_build_id *wanted)
{
	const void *bytes;
	ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);

	if (size <= 0)
		return false;

	struct perf_build_id found = perf_build_id_of(bytes, (size_t)size);

	return memcmp(&found, wanted, sizeof(found)) == 0;
}

/* A rebuilt program often gets its old inode number back, and one that is copied over keeps it. */
static bool is_same_inode(const struct attempt *attempt, int fd, const struct stat *status)
{
	const struct journal_map *map = attempt->map;
	uint64_t changed_at = (uint64_t)status->st_ctim.tv_sec * NSEC_PER_SEC + status->st_ctim.tv_nsec;
	long generation = 0;

	if (!map->inode || status->st_ino != map->inode || status->st_dev != map->device ||
	    changed_at > attempt->search->written_at)
		return false;
	return !map->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)map->generation;
}

static enum binary_finding judge(const struct attempt *attempt, enum place place, int fd,
				 const struct stat *status)
{
	elf_version(EV_CURRENT);

	CLEANUP(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

	if (!elf || elf_kind(elf) != ELF_K_ELF || !holds_code(elf))
		return BINARY_ABSENT;
	if (perf_build_id_is_set(attempt->build_id))
		return has_build_id(elf, attempt->build_id) ? BINARY_PROVEN : BINARY_DIFFERENT;
	if (is_same_inode(attempt, fd, status))
		return BINARY_PROVEN;
	return place == PLACE_SYMFS ? BINARY_ASSUMED : BINARY_UNPROVEN;
}

static PRINTF_LIKE(3, 4) void try_path(struct attempt *attempt, enum place place, const char *format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list arguments;

	va_start(arguments, format);
	int length = vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	if (attempt->finding == BINARY_PROVEN || length < 0 || (size_t)length >= sizeof(path))
		return;

	CLEANUP(closep) int fd = local_file_open(AT_FDCWD, path, &status, NULL);
	enum binary_finding finding = fd < 0 ? BINARY_ABSENT : judge(attempt, place, fd, &status);

	if (finding != BINARY_PROVEN)
		shortage_note(&attempt->shortage);
	if (finding > attempt->finding) {
		attempt->finding = finding;
		attempt->status = status;
		memcpy(attempt->path, path, (size_t)length + 1);
	}
}

/* An entry is a folder, or in old caches the file itself. Build ids are of 20, 16 or 8 bytes. */
static void try_cache(struct attempt *attempt, const char *root)
{
	static const size_t sizes[] = {PERF_BUILD_ID_SIZE, 16, 8};
	const char *member = attempt->map->kind == MAP_KIND_VDSO ? "vdso" : "elf";
	char id[2 * PERF_BUILD_ID_SIZE + 1];

	for (size_t i = 0; root && perf_build_id_is_set(attempt->build_id) && i < ARRAY_SIZE(sizes); i++) {
		text_hex(id, attempt->build_id->bytes, sizes[i]);
		try_path(attempt, PLACE_CACHE, "%s/.debug/.build-id/%.2s/%s/%s", root, id, id + 2, member);
		try_path(attempt, PLACE_CACHE, "%s/.debug/.build-id/%.2s/%s", root, id, id + 2);
	}
}

int binary_find(const struct binary_search *search, const struct journal_map *map,
		const struct perf_build_id *build_id, struct binary *binary)
{
	struct attempt attempt = {.search = search, .map = map, .build_id = build_id};

	try_cache(&attempt, search->symfs);
	/* The vDSO is patched at each boot, so the one in this user's own cache will not do. */
	if (map->kind == MAP_KIND_FILE) {
		bool has_path = map->name[0] == '/' && !strstr(map->name, "/../");

		if (search->symfs && has_path)
			try_path(&attempt, PLACE_SYMFS, "%s%s", search->symfs, map->name);
		try_cache(&attempt, getenv("HOME"));
		if (has_path)
			try_path(&attempt, PLACE_OWN_PATH, "%s", map->name);
	}
	if (attempt.shortage.ran_short)
		return -ENOMEM;
	if (attempt.finding < BINARY_ASSUMED)
		return (int)attempt.finding;
	*binary = (struct binary){strdup(attempt.path), attempt.status};
	return binary->path ? (int)attempt.finding : -ENOMEM;
}

static int reopen(const struct binary *binary, struct stat *now)
{
	const struct stat *before = &binary->status;
	int fd = local_file_open(AT_FDCWD, binary->path, now, NULL);

	if (fd < 0 || (now->st_dev == before->st_dev && now->st_ino == before->st_ino &&
		       now->st_ctim.tv_sec == before->st_ctim.tv_sec &&
		       now->st_ctim.tv_nsec == before->st_ctim.tv_nsec))
		return fd;
	close(fd);
	return -ESTALE;
}

int binary_image(const struct binary *binary, struct buffer *image)
{
	struct stat now;
	CLEANUP(closep) int fd = reopen(binary, &now);

	return fd < 0 ? fd : local_file_image(fd, &now, image);
}

static uint64_t hash_name(const char *name)
{
	return XXH3_64bits(name, strnlen(name, PATH_MAX));
}

static Elf_Data *find_dynamic(Elf *elf, size_t *strings)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC) {
			*strings = header.sh_link;
			return elf_getdata(section, NULL);
		}
	}
	return NULL;
}

struct linkage *binary_linkage(const struct binary *binary, const char *path)
{
	struct stat now;
	CLEANUP(closep) int fd = reopen(binary, &now);
	CLEANUP(elf_endp) Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
	size_t strings = 0;
	Elf_Data *dynamic = elf ? find_dynamic(elf, &strings) : NULL;
	size_t room = dynamic ? MIN(dynamic->d_size / sizeof(Elf32_Dyn), (size_t)DYNAMIC_ENTRIES_MAX) : 0;
	struct linkage *linkage = calloc(1, sizeof(*linkage) + room * sizeof(*linkage->needed));
	GElf_Ehdr header;
	GElf_Dyn entry;

	if (!linkage || !elf || !gelf_getehdr(elf, &header))
		return linkage;
	linkage->is_program = header.e_type == ET_EXEC;
	linkage->name = hash_name(basename(path));
	for (size_t i = 0; i < room && gelf_getdyn(dynamic, (int)i, &entry) && entry.d_tag != DT_NULL; i++) {
		const char *name = entry.d_tag == DT_SONAME || entry.d_tag == DT_NEEDED
					   ? elf_strptr(elf, strings, entry.d_un.d_val)
					   : NULL;

		if (entry.d_tag == DT_FLAGS_1 && (entry.d_un.d_val & DF_1_PIE))
			linkage->is_program = true;
		else if (name && entry.d_tag == DT_SONAME)
			linkage->name = hash_name(name);
		else if (name)
			linkage->needed[linkage->needed_count++] = hash_name(name);
	}
	return linkage;
}
