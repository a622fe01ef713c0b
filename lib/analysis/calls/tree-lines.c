#include "lib/analysis/calls/tree-lines.h"

#include "common/base/io.h"

enum { PAGE_LINES = 1024, PIECE_PAGES = 4, LEVEL = -1 };

/* Most lines are plain calls, and fit in this. */
struct short_line {
	uint64_t start : 48, depth : 16; /* the start counts from its page's epoch */
	uint64_t function : 24;          /* one more than its index; 0 if `duration` is that of a long line */
	uint64_t duration : 24, cpu : 12, flags : 4;
};

struct page_place {
	struct short_line *lines; /* NULL while it is not in memory */
	struct tree_line *long_lines;
	size_t capacity, long_count, long_capacity;
	uint64_t epoch;    /* well before the first line that was set; 0 until then */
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

static int explain(int code, struct error *error)
{
	return error_set(error, code, "cannot keep so long a tree in %s, which TMPDIR can change: %m",
			 scratch_folder());
}

static int open_file(struct tree_store *store)
{
	if (store->fd >= 0)
		return 0;
	store->packer = store->packer ?: ZSTD_createCCtx();
	store->unpacker = store->unpacker ?: ZSTD_createDCtx();
	store->fd = store->packer && store->unpacker ? open_scratch_file() : -ENOMEM;
	return MIN(store->fd, 0);
}

static int write_array(struct tree_store *store, const void *array, size_t size, uint32_t *stored)
{
	size_t room = ZSTD_compressBound(size);

	*stored = 0;
	if (!size)
		return 0;

	CLEANUP(freep) void *packed = malloc(room);
	size_t packed_size = packed ? ZSTD_compressCCtx(store->packer, packed, room, array, size, LEVEL) : 0;

	if (!packed || ZSTD_isError(packed_size))
		return -ENOMEM;

	int r = write_scratch_file(store->fd, packed, packed_size);

	if (r < 0)
		return r;
	*stored = (uint32_t)packed_size;
	store->file_size += packed_size;
	return 0;
}

static int read_array(const struct tree_store *store, uint64_t position, size_t stored, void *array,
		      size_t size)
{
	if (!size)
		return 0;

	CLEANUP(freep) void *packed = malloc(stored);
	int r = packed ? pread_all(store->fd, packed, stored, position) : -ENOMEM;

	return r >= 0 && ZSTD_decompressDCtx(store->unpacker, array, size, packed, stored) != size ? -EIO : r;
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

static bool is_short(const struct page_place *page, const struct tree_line *line)
{
	return line->type == LINE_CALL && line->kind == CALL_FUNCTION && !line->event &&
	       !(line->off_cpu | line->interrupted | line->idle | (line->start - page->epoch) >> 48 |
		 (line->duration | (line->function->index + 1)) >> 24 | line->depth >> 16 |
		 (uint16_t)line->cpu >> 12 | line->flags >> 4);
}

/* Whether the function can be found again by its index. */
static bool note_function(struct tree_store *store, const struct function *function)
{
	size_t before = store->function_capacity;

	if (unlikely(function->index >= before)) {
		if (ARRAY_RESERVE(store->functions, store->function_capacity, function->index + 1) < 0)
			return false;
		memset(store->functions + before, 0,
		       (store->function_capacity - before) * sizeof(const struct function *));
	}
	if (!store->functions[function->index])
		store->functions[function->index] = function;
	return store->functions[function->index] == function;
}

int tree_lines_set(struct tree_lines *lines, size_t index, const struct tree_line *line, struct error *error)
{
	struct page_place *page = &lines->pages[index / PAGE_LINES];
	int r = need(lines, page, error);

	if (r < 0)
		return r;
	page->epoch = page->epoch ?: (line->start - (1ULL << 47)) | 1;
	if (likely(is_short(page, line) && note_function(lines->store, line->function))) {
		page->lines[index % PAGE_LINES] = (struct short_line){
			.start = line->start - page->epoch,
			.depth = line->depth,
			.function = line->function->index + 1,
			.duration = line->duration,
			.cpu = (uint16_t)line->cpu,
			.flags = line->flags,
		};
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

int tree_lines_take(struct tree_lines *lines, struct tree_piece *piece, struct error *error)
{
	*piece = (struct tree_piece){lines->store, 0, calloc(PIECE_PAGES, sizeof(*piece->pages))};
	if (!piece->pages)
		return -ENOMEM;
	for (size_t i = 0; i < PIECE_PAGES && lines->taken < lines->count; i++) {
		struct page_place *page = &lines->pages[lines->taken / PAGE_LINES];
		size_t count = MIN(lines->count - lines->taken, (size_t)PAGE_LINES);
		int r = need(lines, page, error);

		if (r < 0)
			return r;
		lines->store->memory -= memory_of(page);
		piece->pages[i] = *page;
		*page = (struct page_place){0};
		piece->count += count;
		lines->taken += count;
	}
	return 0;
}

void tree_piece_done(struct tree_piece *piece)
{
	for (size_t i = 0; piece->pages && i < PIECE_PAGES; i++) {
		free(piece->pages[i].lines);
		free(piece->pages[i].long_lines);
	}
	free(piece->pages);
	*piece = (struct tree_piece){0};
}

void tree_piece_get(const struct tree_piece *piece, size_t index, struct tree_line *line)
{
	const struct page_place *page = &piece->pages[index / PAGE_LINES];
	const struct short_line *kept = &page->lines[index % PAGE_LINES];

	if (unlikely(!kept->function))
		*line = page->long_lines[kept->duration];
	else
		*line = (struct tree_line){.start = page->epoch + kept->start,
					   .duration = kept->duration,
					   .function = piece->store->functions[kept->function - 1],
					   .depth = kept->depth,
					   .cpu = (int16_t)kept->cpu,
					   .flags = kept->flags};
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
	free(store->functions);
	ZSTD_freeCCtx(store->packer);
	ZSTD_freeDCtx(store->unpacker);
}
