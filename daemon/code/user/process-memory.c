#include "daemon/code/user/process-memory.h"

#include <fcntl.h>
#include <sys/personality.h>
#include <sys/syscall.h>

#include "common/base/io.h"
#include "common/format/journal/perf-journal.h"
#include "daemon/sys/proc-scan.h"

#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_NOT_PRIVATE (1ULL << 61)
#define PAGE_GUARD (1ULL << 58)

/* Reserving addresses costs a program nothing, but looking through them costs us. */
#define ADDRESSES_MAX (64 * GIB)
#define VDSO_MAX (256 * KIB)

enum { X86_BREAKPOINT = 0xcc };

struct process {
	int folder, pagemap, memory;
	FILE *maps;
	char *line;
	size_t line_capacity;
	uint64_t page_size, addresses_seen, limit;
	uint64_t bias; /* a page's address, less its place */
	struct page_set *pages;
};

typedef int page_visitor(struct process *process, uint64_t address, uint64_t state);

void page_set_done(struct page_set *pages)
{
	buffer_done(&pages->bytes);
	free(pages->places);
	*pages = (struct page_set){0};
}

static bool is_patched(const uint8_t *page, size_t size, int file, uint64_t offset)
{
	CLEANUP(freep) uint8_t *original = calloc(1, size);

	if (!original || pread(file, original, size, (off_t)offset) < 0)
		return true;
	for (size_t i = 0; i < size; i++)
		if (page[i] != original[i] && page[i] != X86_BREAKPOINT)
			return true;
	return false;
}

void page_set_keep_patches(struct page_set *pages, int file)
{
	size_t size = getpagesize(), kept = 0;

	for (size_t i = 0; i < pages->count; i++) {
		if (!is_patched(pages->bytes.data + i * size, size, file, pages->places[i]))
			continue;
		memmove(pages->bytes.data + kept * size, pages->bytes.data + i * size, size);
		pages->places[kept++] = pages->places[i];
	}
	pages->count = kept;
	pages->bytes.size = kept * size;
}

static int open_failure(void)
{
	return errno == EACCES || errno == EPERM ? -EACCES : errno == ENOENT ? -ESRCH : negative_errno();
}

static int open_thread(int parent, const char *name)
{
	CLEANUP(closep) int folder = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char first;

	return folder < 0 || readlinkat(folder, "exe", &first, 1) < 0 ? open_failure() : take_fd(&folder);
}

int process_open(int32_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", pid);

	int r = open_thread(AT_FDCWD, path);

	snprintf(path, sizeof(path), "/proc/%d/task", pid);

	/* The leader may have exited ahead of the others. */
	CLEANUP(closedirp) DIR *threads = r == -ESRCH ? opendir(path) : NULL;

	for (struct dirent *entry; threads && r == -ESRCH && (entry = readdir(threads));)
		if (entry->d_name[0] != '.')
			r = open_thread(dirfd(threads), entry->d_name);
	return r;
}

int process_reads_imply_exec(int32_t pid)
{
	CLEANUP(closep) int folder = process_open(pid);
	CLEANUP(buffer_done) struct buffer text = {0};
	int r = folder < 0 ? folder : read_file_at(folder, "personality", KIB, &text);

	if (r < 0)
		return r == -EPERM ? -EACCES : r == -ENOENT ? -ESRCH : r;
	return (strtoul((const char *)text.data, NULL, 16) & READ_IMPLIES_EXEC) != 0;
}

static void process_done(struct process *process)
{
	closep(&process->folder);
	closep(&process->pagemap);
	closep(&process->memory);
	fclosep(&process->maps);
	free(process->line);
}

/* Leaves it fit for process_done(), also when it fails. */
static int process_init(struct process *process, int32_t pid, uint64_t limit, struct page_set *pages)
{
	*process = (struct process){
		.folder = process_open(pid),
		.pagemap = -1,
		.memory = -1,
		.page_size = getpagesize(),
		.limit = limit,
		.pages = pages,
	};
	if (process->folder < 0)
		return process->folder;

	CLEANUP(closep) int maps = openat(process->folder, "maps", O_RDONLY | O_CLOEXEC);

	if (maps < 0 || (process->pagemap = openat(process->folder, "pagemap", O_RDONLY | O_CLOEXEC)) < 0 ||
	    (process->memory = openat(process->folder, "mem", O_RDONLY | O_CLOEXEC)) < 0 ||
	    !(process->maps = fdopen(maps, "r")))
		return open_failure();
	take_fd(&maps);
	return 0;
}

static bool next_line(struct process *process, struct maps_line *line)
{
	while (getline(&process->line, &process->line_capacity, process->maps) > 0)
		if (maps_line_parse(process->line, line))
			return true;
	return false;
}

static bool next_code(struct process *process, struct maps_line *line)
{
	while (next_line(process, line))
		if (line->executable)
			return true;
	return false;
}

/* Visits the pages that are in memory or in swap, until the visitor returns non-zero. */
static int visit_pages(struct process *process, uint64_t start, uint64_t end, page_visitor *visit)
{
	uint64_t states[4096];
	int r = 0;

	process->addresses_seen += saturating_sub(end, start);
	if (process->addresses_seen > ADDRESSES_MAX)
		return -EFBIG;
	for (uint64_t page = start / process->page_size, last = end / process->page_size;
	     page < last && !r;) {
		size_t count = MIN(ARRAY_SIZE(states), last - page);

		if (pread_all(process->pagemap, states, count * sizeof(*states), page * sizeof(*states)) < 0)
			return -ESRCH;
		for (size_t i = 0; i < count && !r; i++, page++)
			if (states[i] & (PAGE_PRESENT | PAGE_SWAPPED))
				r = visit(process, page * process->page_size, states[i]);
	}
	return r;
}

/* Adds a page if it is in memory, can be read, and holds anything. */
static int add_page(struct process *process, uint64_t address, uint64_t state)
{
	struct page_set *pages = process->pages;
	size_t size = process->page_size;

	if (!(state & PAGE_PRESENT))
		return 0;
	if (ARRAY_RESERVE(pages->places, pages->capacity, pages->count + 1) < 0 ||
	    buffer_append(&pages->bytes, NULL, size) < 0)
		return -ENOMEM;

	uint8_t *page = pages->bytes.data + pages->count * size;

	if (pread_all(process->memory, page, size, address) < 0 ||
	    (!page[0] && memcmp(page, page + 1, size - 1) == 0))
		pages->bytes.size -= size;
	else
		pages->places[pages->count++] = address - process->bias;
	return pages->bytes.size > process->limit ? -EFBIG : 0;
}

/* What tells a thread's stack, which has no name, from other anonymous memory. */
struct thread_stacks {
	bool executable;    /* as the main one is, so the C library makes them all so */
	uint64_t guard_end; /* of the last mapping that allows no access */
	uint64_t *tops;     /* ascending */
	size_t count, capacity, passed;
};

static void thread_stacks_done(struct thread_stacks *stacks)
{
	free(stacks->tops);
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The C library keeps a thread's list of robust locks in the top page of its stack, and tells the kernel. */
static int find_stacks(struct process *process, int32_t pid, struct thread_stacks *stacks)
{
	struct maps_line line;
	char path[32];

	while (next_code(process, &line))
		stacks->executable |= streq(line.name, "[stack]");
	rewind(process->maps);
	snprintf(path, sizeof(path), "/proc/%d/task", pid);

	CLEANUP(closedirp) DIR *threads = opendir(path);

	if (!threads)
		return open_failure();
	for (struct dirent *entry; (entry = readdir(threads));) {
		long tid = strtol(entry->d_name, NULL, 10);
		void *list = NULL;
		size_t size;

		if (!tid || syscall(SYS_get_robust_list, tid, &list, &size) < 0 || !list)
			continue;
		if (ARRAY_RESERVE(stacks->tops, stacks->capacity, stacks->count + 1) < 0)
			return -ENOMEM;
		stacks->tops[stacks->count++] = align_up((uintptr_t)list + 1, process->page_size);
	}
	sort_if_needed(stacks->tops, stacks->count, sizeof(*stacks->tops), compare_addresses);
	return 0;
}

static int is_guard(UNUSED struct process *process, UNUSED uint64_t address, uint64_t state)
{
	return (state & PAGE_GUARD) != 0;
}

/* The kernel may have merged stacks with the code above them. Call it for mappings in ascending order. */
static uint64_t end_of_stacks(struct process *process, struct thread_stacks *stacks,
			      const struct maps_line *line)
{
	uint64_t end = line->start;

	for (; stacks->passed < stacks->count && stacks->tops[stacks->passed] <= line->end; stacks->passed++)
		end = MAX(end, stacks->tops[stacks->passed]);
	if (end > line->start || !stacks->executable || !line->writable)
		return end;
	/* Only its guard is left to show the stack of a coroutine, or of a thread that has exited. */
	if (stacks->guard_end == line->start ||
	    visit_pages(process, line->start, line->start + process->page_size, is_guard))
		return line->end;
	return end;
}

int process_read_generated(int32_t pid, uint64_t limit, struct page_set *pages)
{
	CLEANUP(process_done) struct process process;
	CLEANUP(thread_stacks_done) struct thread_stacks stacks = {0};
	struct maps_line line;
	uint64_t done = 0; /* a mapping that grows meanwhile can be listed twice */
	int r = process_init(&process, pid, limit, pages);

	if (r < 0 || (r = process_reads_imply_exec(pid)) != 0)
		return MIN(r, 0);
	r = find_stacks(&process, pid, &stacks);
	while (r >= 0 && next_line(&process, &line)) {
		if (!line.readable && !line.writable && !line.executable)
			stacks.guard_end = line.end;
		if (line.executable && !map_name_is_data(line.name) &&
		    (line.shared || map_kind_of_name(line.name) == MAP_KIND_ANONYMOUS)) {
			uint64_t start = end_of_stacks(&process, &stacks, &line);

			r = visit_pages(&process, MAX(start, done), line.end, add_page);
		}
		done = MAX(done, line.end);
	}
	return r;
}

static int is_private(UNUSED struct process *process, UNUSED uint64_t address, uint64_t state)
{
	return !(state & PAGE_NOT_PRIVATE);
}

static int add_private_page(struct process *process, uint64_t address, uint64_t state)
{
	size_t before = process->pages->count;

	if (!is_private(process, address, state))
		return 0;

	int r = add_page(process, address, state);

	return r >= 0 && process->pages->count == before ? -ENODATA : r;
}

int process_read_private(const struct memory_query *query, uint64_t limit, struct page_set *pages)
{
	CLEANUP(process_done) struct process process;
	uint64_t end = query->start + query->size;
	struct maps_line line;
	int r = process_init(&process, query->pid, limit, pages);

	if (r >= 0)
		r = visit_pages(&process, query->start, end, is_private);
	if (r <= 0)
		return r;
	/* Nobody reports an munmap(), so those pages may be data that has taken the code's place. */
	process.bias = query->start - query->offset;
	while (r >= 0 && next_code(&process, &line)) {
		if (!line.inode || line.shared || line.start - line.offset != process.bias ||
		    line.start >= end || line.end <= query->start)
			continue;
		if (line.writable && (r = process_reads_imply_exec(query->pid)) != 0)
			return r < 0 ? r : -ENOEXEC;
		r = visit_pages(&process, MAX(line.start, query->start), MIN(line.end, end),
				add_private_page);
	}
	return MIN(r, 0);
}

int process_read_vdso(const struct memory_query *query, struct buffer *bytes)
{
	CLEANUP(process_done) struct process process;
	struct maps_line line;
	int r = process_init(&process, query->pid, 0, NULL);

	while (r >= 0 && next_code(&process, &line)) {
		uint64_t size = line.end - line.start;

		if (!streq(line.name, "[vdso]") || line.start != query->start || size != query->size ||
		    size > VDSO_MAX)
			continue;
		if (buffer_append(bytes, NULL, size) < 0)
			return -ENOMEM;
		/* These pages are the kernel's, and always in memory. */
		if (pread_all(process.memory, bytes->data, size, line.start) < 0)
			return -ESRCH;
		r = visit_pages(&process, line.start, line.end, is_private);
		return r > 0 ? -ESTALE : r;
	}
	return r < 0 ? r : -ESRCH;
}
