#include "client/views/tree-lines.h"

#include <fcntl.h>
#include <zstd.h>

#include "common/io.h"

enum { PAGE_LINES = 2048 };

/* Most lines are plain calls, and fit in this. */
struct short_line {
	uint64_t start;
	const struct function *function; /* NULL if `duration` is the index of a long line */
	uint32_t duration;
	uint16_t depth;
	uint16_t cpu : 12, flags : 4;
};

struct page_place {
	struct short_line *lines; /* NULL while it is not in memory */
	struct tree_line *long_lines;
	size_t capacity, long_count, long_capacity;
	uint64_t position; /* in the file, of the two arrays, each compressed */
	uint32_t sizes[2];
};

static size_t memory_of(const struct page_place *page)
{
	return page->lines ? page->capacity * sizeof(*page->lines) +
				     page->long_capacity * sizeof(*page->long_lines)
			   : 0;
}

static void drop(struct tree_store *store, struct page_place *page)
{
	store->memory -= memory_of(page);
	free(TAKE_PTR(page->lines));
	free(TAKE_PTR(page->long_lines));
	page->long_capacity = 0;
}

static const char *spill_folder(void)
{
	const char *folder = secure_getenv("TMPDIR");

	return folder && *folder ? folder : "/var/tmp";
}

static int explain(int code, struct error *error)
{
	return error_set(error, code, "cannot keep so long a tree in %s, which TMPDIR can change: %m",
			 spill_folder());
}

static int open_file(struct tree_store *store)
{
	CLEANUP(freep) char *path = NULL;

	if (store->fd >= 0)
		return 0;
	if (asprintf(&path, "%s/lookback-XXXXXX", spill_folder()) < 0)
		return -ENOMEM;
	store->fd = mkostemp(path, O_CLOEXEC);
	return store->fd < 0 || unlink(path) < 0 ? negative_errno() : 0;
}

static int write_array(struct tree_store *store, const void *array, size_t size, uint32_t *stored)
{
	CLEANUP(freep) void *packed = malloc(ZSTD_compressBound(size));
	size_t packed_size = packed ? ZSTD_compress(packed, ZSTD_compressBound(size), array, size, 1) : 0;

	if (!packed || ZSTD_isError(packed_size))
		return -ENOMEM;
	*stored = (uint32_t)packed_size;
	store->file_size += packed_size;
	return write_all(store->fd, packed, packed_size);
}

static int read_array(const struct tree_store *store, uint64_t position, size_t stored, void *array,
		      size_t size)
{
	CLEANUP(freep) void *packed = malloc(stored);
	int r = packed ? pread_all(store->fd, packed, stored, position) : -ENOMEM;

	return r >= 0 && ZSTD_decompress(array, size, packed, stored) != size ? -EIO : r;
}

static int spill(struct tree_store *store, struct page_place *page)
{
	int r = open_file(store);

	page->position = store->file_size;
	if (r >= 0)
		r = write_array(store, page->lines, page->capacity * sizeof(*page->lines), &page->sizes[0]);
	if (r >= 0)
		r = write_array(store, page->long_lines, page->long_count * sizeof(*page->long_lines),
				&page->sizes[1]);
	if (r >= 0)
		drop(store, page);
	return r;
}

static int load(struct tree_lines *lines, struct page_place *page)
{
	struct tree_store *store = lines->store;

	page->lines = calloc(page->capacity, sizeof(*page->lines));
	page->long_capacity = page->long_count + 1;
	page->long_lines = calloc(page->long_capacity, sizeof(*page->long_lines));
	store->memory += memory_of(page);
	lines->first_in_memory = MIN(lines->first_in_memory, (size_t)(page - lines->pages));

	int r = page->lines && page->long_lines ? 0 : -ENOMEM;

	if (r >= 0)
		r = read_array(store, page->position, page->sizes[0], page->lines,
			       page->capacity * sizeof(*page->lines));
	if (r >= 0)
		r = read_array(store, page->position + page->sizes[0], page->sizes[1], page->long_lines,
			       page->long_count * sizeof(*page->long_lines));
	if (r < 0)
		drop(store, page);
	return r;
}

static inline int need(struct tree_lines *lines, struct page_place *page, struct error *error)
{
	int r = likely(page->lines) || !page->capacity ? 0 : load(lines, page);

	return r < 0 ? explain(r, error) : 0;
}

/* A thread's first page starts small, since there may be very many threads. */
static int grow(struct tree_lines *lines, struct page_place *page)
{
	size_t capacity = page > lines->pages ? PAGE_LINES : MIN(MAX(4 * page->capacity, 8), PAGE_LINES);
	struct short_line *grown = reallocarray(page->lines, capacity, sizeof(*grown));

	if (!grown)
		return -ENOMEM;
	memset(grown + page->capacity, 0, (capacity - page->capacity) * sizeof(*grown));
	lines->store->memory += (capacity - page->capacity) * sizeof(*grown);
	lines->first_in_memory = MIN(lines->first_in_memory, (size_t)(page - lines->pages));
	page->lines = grown;
	page->capacity = capacity;
	return 0;
}

int tree_lines_reserve(struct tree_lines *lines, struct error *error)
{
	size_t number = lines->count / PAGE_LINES, place = lines->count % PAGE_LINES;

	if (unlikely(number == lines->page_count)) {
		if (ARRAY_RESERVE(lines->pages, lines->page_capacity, number + 1) < 0)
			return -ENOMEM;
		lines->pages[lines->page_count++] = (struct page_place){0};
	}

	struct page_place *page = &lines->pages[number];
	int r = need(lines, page, error);

	if (r >= 0 && unlikely(place == page->capacity))
		r = grow(lines, page);
	lines->count += r >= 0;
	return r;
}

static bool is_short(const struct tree_line *line)
{
	return line->type == LINE_CALL && line->kind == CALL_FUNCTION && !line->event &&
	       !(line->off_cpu | line->interrupted | line->idle) && line->duration <= UINT32_MAX &&
	       line->depth <= UINT16_MAX && (uint16_t)line->cpu < 1 << 12 && line->flags < 1 << 4;
}

int tree_lines_set(struct tree_lines *lines, size_t index, const struct tree_line *line, struct error *error)
{
	struct page_place *page = &lines->pages[index / PAGE_LINES];
	int r = need(lines, page, error);

	if (r < 0)
		return r;
	if (likely(is_short(line))) {
		page->lines[index % PAGE_LINES] = (struct short_line){
			line->start,           line->function,      (uint32_t)line->duration,
			(uint16_t)line->depth, (uint16_t)line->cpu, line->flags};
		return 0;
	}

	size_t before = page->long_capacity;

	if (ARRAY_RESERVE(page->long_lines, page->long_capacity, page->long_count + 1) < 0)
		return -ENOMEM;
	lines->store->memory += (page->long_capacity - before) * sizeof(*line);
	page->lines[index % PAGE_LINES] = (struct short_line){.duration = (uint32_t)page->long_count};
	page->long_lines[page->long_count++] = *line;
	return 0;
}

int tree_lines_get(struct tree_lines *lines, size_t index, struct tree_line *line, struct error *error)
{
	struct page_place *page = &lines->pages[index / PAGE_LINES];

	if (unlikely(index % PAGE_LINES == 0) && index) {
		drop(lines->store, page - 1);
		lines->first_in_memory = index / PAGE_LINES;
	}

	int r = need(lines, page, error);

	if (r < 0)
		return r;

	const struct short_line *kept = &page->lines[index % PAGE_LINES];

	if (unlikely(!kept->function))
		*line = page->long_lines[kept->duration];
	else
		*line = (struct tree_line){.start = kept->start,
					   .duration = kept->duration,
					   .function = kept->function,
					   .depth = kept->depth,
					   .cpu = (int16_t)kept->cpu,
					   .flags = kept->flags};
	return 0;
}

void tree_lines_cut(struct tree_lines *lines, size_t count)
{
	lines->count = count;
	while (lines->page_count > count / PAGE_LINES + 1)
		drop(lines->store, &lines->pages[--lines->page_count]);
}

int tree_lines_spill(struct tree_lines *lines, struct error *error)
{
	for (; lines->first_in_memory < lines->page_count; lines->first_in_memory++) {
		struct page_place *page = &lines->pages[lines->first_in_memory];
		int r = page->lines ? spill(lines->store, page) : 0;

		if (r < 0)
			return explain(r, error);
	}
	return 0;
}

void tree_lines_done(struct tree_lines *lines)
{
	while (lines->page_count)
		drop(lines->store, &lines->pages[--lines->page_count]);
	free(lines->pages);
	*lines = (struct tree_lines){.store = lines->store};
}

void tree_store_done(struct tree_store *store)
{
	closep(&store->fd);
}
