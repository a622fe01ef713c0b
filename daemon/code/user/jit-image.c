#include "daemon/code/user/jit-image.h"

#include <ctype.h>
#include <fcntl.h>
#include <time.h>

#include "common/base/io.h"
#include "common/base/range-map.h"
#include "common/format/object.h"
#include "daemon/code/user/mapped-file.h"

#define JIT_MAP_MAX (64 * MIB)

enum { JIT_NAMES_MAX = 1 << 20, STAT_START_FIELD = 22 };

/* The last number on a line of /proc/PID/status: the uid that files get, or the innermost pid. */
static bool last_number(const struct buffer *status, const char *label, uint64_t *value)
{
	const char *line = strstr((const char *)status->data, label);
	const char *tab = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;

	if (tab)
		*value = strtoull(tab, NULL, 10);
	return tab;
}

/* In seconds of the wall clock, and never too late. */
static int start_time(int folder, time_t *started)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	struct timespec uptime;
	int r = read_file_at(folder, "stat", 4 * KIB, &text);
	const char *field = r < 0 ? NULL : strrchr((const char *)text.data, ')');

	for (int number = 2; field && number < STAT_START_FIELD; number++)
		field = strchr(field + 1, ' ');
	if (!field || clock_gettime(CLOCK_BOOTTIME, &uptime) < 0)
		return -ESRCH;
	*started = time(NULL) - (uptime.tv_sec + 2) + strtoll(field, NULL, 10) / sysconf(_SC_CLK_TCK);
	return 0;
}

static int open_map(int32_t pid, struct stat *status)
{
	CLEANUP(buffer_done) struct buffer text = {0};
	CLEANUP(closep) int thread = process_open(pid);
	CLEANUP(closep) int root = thread < 0 ? -1 : openat(thread, "root", O_PATH | O_CLOEXEC);
	uint64_t uid, inner_pid = pid;
	time_t started;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d", pid);

	CLEANUP(closep) int leader = open(path, O_PATH | O_CLOEXEC);

	if (root < 0 || start_time(leader, &started) < 0 || read_file_at(thread, "status", MIB, &text) < 0 ||
	    !last_number(&text, "\nUid:", &uid))
		return -ESRCH;
	last_number(&text, "\nNStgid:", &inner_pid);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", (int)inner_pid);

	CLEANUP(closep) int fd = path_open_in_root(root, path, O_NOFOLLOW);

	if (fd < 0 || fstat(fd, status) < 0)
		return negative_errno();
	/* A second link may be anybody's doing, and an older file is that of an earlier owner of the pid. */
	if (!S_ISREG(status->st_mode) || status->st_uid != uid || status->st_nlink != 1 ||
	    status->st_mtime < started)
		return -EPERM;
	return (uint64_t)status->st_size > JIT_MAP_MAX ? -EFBIG : mapped_file_open(fd);
}

int jit_map_read(int32_t pid, struct buffer *text)
{
	struct stat status = {0};
	CLEANUP(closep) int fd = open_map(pid, &status);
	int r = fd < 0 ? fd : buffer_append(text, NULL, status.st_size + 1);

	if (r >= 0)
		r = pread_all(fd, text->data, status.st_size, 0);
	if (r < 0)
		buffer_done(text);
	return r;
}

struct names {
	struct jit_name {
		uint64_t start, end;
		const char *text;
	} * items;
	size_t count, capacity;
	struct range_pool pool;
	struct range_map latest; /* of indexes plus 1 */
};

static void names_done(struct names *names)
{
	free(names->items);
	range_pool_done(&names->pool);
}

static bool take_hex(char **cursor, uint64_t *value)
{
	if (!isxdigit((unsigned char)**cursor))
		return false;
	errno = 0;
	*value = strtoull(*cursor, cursor, 16);

	size_t blanks = strspn(*cursor, " \t");

	*cursor += blanks;
	return blanks && !errno;
}

/* START SIZE NAME. Any other line is skipped. */
static int add_line(struct names *names, char *line)
{
	uint64_t start, size;

	if (!take_hex(&line, &start) || !take_hex(&line, &size) || !*line || !size || size > UINT32_MAX ||
	    !range_fits(start, size, UINT64_MAX))
		return 0;
	if (names->count == JIT_NAMES_MAX)
		return -EFBIG;
	if (ARRAY_RESERVE(names->items, names->capacity, names->count + 1) < 0)
		return -ENOMEM;
	names->items[names->count++] = (struct jit_name){start, start + size, line};
	return range_map_set(&names->pool, &names->latest, (struct range){start, start + size, names->count});
}

/* Returns how many there were. */
static int add_names(struct object_builder *builder, struct buffer *text)
{
	CLEANUP(names_done) struct names names = {.pool.seed = (uintptr_t)&names ^ (uintptr_t)text->data};
	char *line = (char *)text->data, *end;
	int r = 0;

	/* A last line without its end is still being written. */
	while (r >= 0 && line && (end = memchr(line, '\n', (char *)text->data + text->size - line))) {
		*end = '\0';
		r = add_line(&names, line);
		line = end + 1;
	}
	/* The lines that were not read may overrule any of the others. */
	if (r == -EFBIG)
		return 0;
	for (size_t i = 0; i < names.count && r >= 0; i++) {
		const struct jit_name *name = &names.items[i];
		struct range left = range_map_find(&names.pool, names.latest, name->start);

		/* A function that a later one overlaps is gone as a whole. */
		if (left.value == i + 1 && left.end == name->end)
			r = object_add_symbol(builder, name->start, name->end - name->start, name->text,
					      RANK_GLOBAL);
	}
	return r < 0 ? r : (int)names.count;
}

static int add_code(struct object_builder *builder, const struct page_set *pages)
{
	size_t page_size = getpagesize();
	int r = 0;

	for (size_t first = 0, end; first < pages->count && r >= 0; first = end) {
		for (end = first + 1; end < pages->count; end++)
			if (pages->places[end] != pages->places[end - 1] + page_size)
				break;
		r = object_add_extent(builder, EXTENT_CODE, pages->places[first], pages->places[first],
				      pages->bytes.data + first * page_size, (end - first) * page_size);
	}
	return r;
}

int jit_image_build(const struct page_set *pages, struct buffer *text, uint64_t limit, struct buffer *image)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	int r = object_builder_new(&(struct object_info){0}, &builder);

	if (r >= 0)
		r = add_code(builder, pages);
	if (r >= 0)
		r = add_names(builder, text);
	if (r == 0 && !pages->count)
		return -ENOENT;
	if (r >= 0)
		r = object_builder_finish(builder, image);
	return r >= 0 && image->size > limit ? -EFBIG : r;
}
