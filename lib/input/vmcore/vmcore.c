#include "lib/input/vmcore/vmcore.h"

#include <libkdumpfile/kdumpfile.h>
#include <sys/stat.h>

#include "lib/input/vmcore/dump-file.h"

struct vmcore {
	struct dump_file file;
	kdump_ctx_t *context; /* NULL once it could not be replaced, which counts as a shortage */
	struct shortage *shortage;
	bool overinflated;
	uint64_t allowance; /* how much more may be read */
	size_t page_size;
	uint64_t linear_start, linear_size;
};

static int explain(const struct vmcore *core, struct error *error, const char *problem)
{
	shortage_note(core->shortage);

	const char *cause = kdump_get_err(core->context);

	return error_set(error, -EBADMSG, "%s%s: %s", core->file.cut ? "the dump is cut off, and " : "",
			 problem, cause ? cause : "no cause is given");
}

static kdump_status attach(kdump_ctx_t *context, int fd)
{
	/* Mapped windows of the file would count as memory in use, and come to gigabytes. */
	kdump_set_number_attr(context, KDUMP_ATTR_FILE_MMAP_POLICY, KDUMP_MMAP_NEVER);
	return kdump_open_fd(context, fd);
}

static void context_freep(kdump_ctx_t **context)
{
	if (*context)
		kdump_free(*context);
}

/* Another reader of the same file, with an empty cache. NULL if there is no memory for it. */
static kdump_ctx_t *open_again(const struct vmcore *core)
{
	CLEANUP(context_freep) kdump_ctx_t *context = kdump_new();

	if (!context || attach(context, core->file.fd) != KDUMP_OK ||
	    kdump_set_string_attr(context, KDUMP_ATTR_OSTYPE, "linux") != KDUMP_OK)
		return NULL;
	return TAKE_PTR(context);
}

/*
 * Once a read has failed, libkdumpfile 0.5.1 can crash on a page that its cache held earlier and has dropped.
 * So a reader whose cache may have dropped any is replaced after a failure.
 */
static void note_failed_read(struct vmcore *core)
{
	kdump_num_t misses, capacity;

	shortage_note(core->shortage);
	if (kdump_get_number_attr(core->context, "cache.misses", &misses) == KDUMP_OK &&
	    kdump_get_number_attr(core->context, "cache.size", &capacity) == KDUMP_OK && misses < capacity)
		return;

	/* First, because each reserves some 10 MB. */
	kdump_free(core->context);
	core->context = open_again(core);
	shortage_note(core->shortage);
	if (!core->context)
		core->shortage->ran_short = true;
}

static int start_reading(struct vmcore *core, struct error *error)
{
	kdump_num_t page_size;
	const char *release;
	struct stat status;

	if (fstat(core->file.fd, &status) < 0)
		return error_set(error, negative_errno(), "%m");
	core->allowance =
		VMCORE_INFLATION_MAX * MIN((uint64_t)status.st_size, UINT64_MAX / VMCORE_INFLATION_MAX);
	if (attach(core->context, core->file.fd) != KDUMP_OK)
		return explain(core, error, "it cannot be read as a crash dump");
	shortage_note(core->shortage);
	if (kdump_get_string_attr(core->context, "linux.vmcoreinfo.lines.OSRELEASE", &release) != KDUMP_OK)
		return error_set(error, -EBADMSG, "not a crash dump of a Linux kernel: it has no VMCOREINFO");
	if (kdump_set_string_attr(core->context, KDUMP_ATTR_OSTYPE, "linux") != KDUMP_OK ||
	    kdump_get_number_attr(core->context, KDUMP_ATTR_PAGE_SIZE, &page_size) != KDUMP_OK)
		return explain(core, error, "the layout of the kernel's memory cannot be had");
	if (page_size < 4 * KIB || page_size > 64 * KIB || (page_size & (page_size - 1)))
		return error_set(error, -EBADMSG, "the dump claims pages of %ju bytes", (uintmax_t)page_size);
	core->page_size = page_size;
	return 0;
}

int vmcore_open(const char *path, uint64_t keep_free, struct shortage *shortage, struct vmcore **result,
		struct error *error)
{
	CLEANUP(vmcore_freep) struct vmcore *core = calloc(1, sizeof(*core));

	if (!core)
		return error_set(error, -ENOMEM, "%m");
	core->file.fd = -1;
	core->shortage = shortage;
	core->context = kdump_new();

	int r = core->context ? dump_file_open(path, keep_free, &core->file, error)
			      : error_set(error, -ENOMEM, "%m");

	if (r < 0 || (r = start_reading(core, error)) < 0)
		return r;
	*result = TAKE_PTR(core);
	return 0;
}

void vmcore_free(struct vmcore *core)
{
	if (!core)
		return;
	context_freep(&core->context);
	closep(&core->file.fd);
	free(core);
}

bool vmcore_is_cut(const struct vmcore *core)
{
	return core->file.cut;
}

bool vmcore_is_overinflated(const struct vmcore *core)
{
	return core->overinflated;
}

void vmcore_lift_inflation_limit(struct vmcore *core)
{
	core->allowance = UINT64_MAX;
}

size_t vmcore_page_size(const struct vmcore *core)
{
	return core->page_size;
}

int vmcore_info(struct vmcore *core, const char *key, char *value, size_t size)
{
	CLEANUP(freep) char *line = NULL;

	if (!core->context || kdump_vmcoreinfo_line(core->context, key, &line) != KDUMP_OK)
		return -ENOENT;
	snprintf(value, size, "%s", line);
	return 0;
}

int vmcore_number(struct vmcore *core, const char *key, uint64_t *value)
{
	char text[32];
	int r = vmcore_info(core, key, text, sizeof(text));

	if (r >= 0)
		*value = strtoull(text, NULL, startswith(key, "SYMBOL(") ? 16 : 10);
	return r;
}

void vmcore_set_linear_map(struct vmcore *core, uint64_t start, uint64_t end)
{
	core->linear_start = start;
	core->linear_size = start >> 63 ? saturating_sub(end, start) : 0;
}

int vmcore_read(struct vmcore *core, uint64_t address, void *bytes, size_t size)
{
	bool linear = range_fits(address - core->linear_start, size, core->linear_size);

	/* Low addresses would go through whichever task's page tables the dump's reader has chosen. */
	if (!(address >> 63) || !range_fits(address, size, UINT64_MAX))
		return -ENODATA;
	if (!core->context)
		return -ENOMEM;
	core->overinflated |= size > core->allowance;
	if (core->overinflated)
		return -EFBIG;
	if (kdump_read(core->context, linear ? KDUMP_MACHPHYSADDR : KDUMP_KVADDR,
		       linear ? address - core->linear_start : address, bytes, &size) == KDUMP_OK) {
		core->allowance -= size;
		return 0;
	}
	note_failed_read(core);
	return -ENODATA;
}

uint64_t vmcore_value(struct vmcore *core, uint64_t address, size_t size)
{
	uint64_t value = 0;

	return size <= sizeof(value) && vmcore_read(core, address, &value, size) >= 0 ? value : 0;
}

bool vmcore_string(struct vmcore *core, uint64_t address, char *text, size_t size)
{
	for (size_t done = 0, step; done + 1 < size; done += step) {
		step = MIN(size - 1 - done, core->page_size - (address + done) % core->page_size);
		if (vmcore_read(core, address + done, text + done, step) < 0)
			return false;
		if (memchr(text + done, 0, step))
			break;
	}
	text[size - 1] = '\0';
	return true;
}

static int read_memory(void *core, uint64_t address, void *bytes, size_t size)
{
	return vmcore_read(core, address, bytes, size);
}

struct kernel_memory vmcore_memory(struct vmcore *core)
{
	return (struct kernel_memory){read_memory, core, .live = false};
}

int vmcore_walk_list(struct vmcore *core, uint64_t head, size_t limit,
		     int (*visit)(void *context, uint64_t node), void *context)
{
	const struct kernel_memory memory = vmcore_memory(core);
	int r = kernel_list_walk(&memory, head, limit, visit, context);

	return r == -E2BIG ? -ENODATA : r;
}

int vmcore_walk_pages(struct vmcore *core,
		      int (*visit)(void *context, uint64_t physical, const uint8_t *page), void *context)
{
	CLEANUP(freep) uint8_t *page = malloc(core->page_size);
	/* A reader that takes each page once is safe from the fault at note_failed_read(). */
	CLEANUP(context_freep) kdump_ctx_t *reader = open_again(core);
	kdump_attr_t present;
	kdump_addr_t frame = 0, end;
	int r = 0;

	if (!page || !reader)
		return -ENOMEM;
	if (kdump_get_attr(reader, KDUMP_ATTR_FILE_PAGEMAP, &present) != KDUMP_OK ||
	    present.type != KDUMP_BITMAP)
		return -ENODATA;
	while (r == 0 && kdump_bmp_find_set(present.val.bitmap, &frame) == KDUMP_OK) {
		end = frame;
		if (kdump_bmp_find_clear(present.val.bitmap, &end) != KDUMP_OK || end <= frame)
			end = frame + 1;
		for (; r == 0 && frame < end; frame++) {
			uint64_t physical = frame * core->page_size;
			size_t size = core->page_size;

			if (kdump_read(reader, KDUMP_MACHPHYSADDR, physical, page, &size) == KDUMP_OK)
				r = visit(context, physical, page);
			else
				shortage_note(core->shortage);
		}
	}
	return r;
}

uint64_t vmcore_linear_address(struct vmcore *core, uint64_t physical)
{
	addrxlat_fulladdr_t address = {.addr = physical, .as = ADDRXLAT_KPHYSADDR};
	addrxlat_ctx_t *context;
	addrxlat_sys_t *system;

	if (physical < core->linear_size)
		return core->linear_start + physical;
	if (!core->context || kdump_get_addrxlat(core->context, &context, &system) != KDUMP_OK)
		return 0;

	addrxlat_status status = addrxlat_fulladdr_conv(&address, ADDRXLAT_KVADDR, context, system);

	addrxlat_sys_decref(system);
	addrxlat_ctx_decref(context);
	return status == ADDRXLAT_OK ? address.addr : 0;
}
