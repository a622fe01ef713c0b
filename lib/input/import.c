#include "lib/input/import.h"

#include <assert.h>
#include <fcntl.h>
#include <gelf.h>

#include "common/base/io.h"
#include "common/base/text.h"
#include "common/format/archive/archive.h"
#include "lib/input/perf/queues.h"
#include "lib/model/local-file.h"
#include "lib/trace/format.h"
#include "lib/trace/pt/packets.h"
#include "lib/trace/pt/trace-times.h"

DEFINE_CLEANUP(Elf *, elf_end)

/* The trace names no task, and 0 would be the idle one. */
enum { IMPORTED_PID = 1, PAGE = 4096 };

static int open_input(const char *path, struct stat *status, struct error *error)
{
	CLEANUP(closep) int fd = local_file_open(AT_FDCWD, path, status, error);

	if (fd < 0)
		return fd == -ENOENT ? error_set(error, fd, "%s: %m", path)
				     : error_wrap(error, fd, "%s", path);
	if (!status->st_size)
		return error_set(error, -ENODATA, "%s: it is empty", path);
	if ((uint64_t)status->st_size >= ARCHIVE_MEMBER_MAX)
		return error_set(error, -EFBIG, "%s: it is over the limit of %s", path,
				 TEXT_SIZE(ARCHIVE_MEMBER_MAX));
	return take_fd(&fd);
}

static int read_whole(int fd, const struct stat *status, struct buffer *content)
{
	int r = buffer_append(content, NULL, (size_t)status->st_size);

	return r < 0 ? r : pread_all(fd, content->data, content->size, 0);
}

/* Takes over the image. */
static int add_image(struct snapshot_parts *parts, struct buffer *image, uint64_t id)
{
	struct journal_code code = {.header.type = JOURNAL_CODE, .id = id};
	int r = snapshot_add_image(parts, image, code.digest);

	return r < 0 ? r : journal_append(&parts->journal, &code, sizeof(code), NULL, 0);
}

static int add_map(struct snapshot_parts *parts, const char *name, uint64_t id, uint64_t start, uint64_t size,
		   uint64_t offset)
{
	const struct journal_map map = {
		.header.type = JOURNAL_MAP,
		.pid = start >= parts->manifest.kernel_start ? KERNEL_PID : IMPORTED_PID,
		.kind = MAP_KIND_FILE,
		.start = start,
		.size = size,
		.offset = offset,
		.code_id = id,
	};

	if (!range_fits(start, size, UINT64_MAX))
		return -ERANGE;
	return journal_append(&parts->journal, &map, sizeof(map), name, strlen(name) + 1);
}

static int add_raw(struct snapshot_parts *parts, const struct imported_code *code, uint64_t id, int fd,
		   const struct stat *status)
{
	CLEANUP(object_builder_freep) struct object_builder *builder = NULL;
	CLEANUP(buffer_done) struct buffer bytes = {0};
	CLEANUP(buffer_done) struct buffer image = {0};
	int r;

	if ((r = read_whole(fd, status, &bytes)) < 0 ||
	    (r = object_builder_new(&(struct object_info){0}, &builder)) < 0 ||
	    (r = object_add_extent(builder, EXTENT_CODE, 0, 0, bytes.data, bytes.size)) < 0 ||
	    (r = object_builder_finish(builder, &image)) < 0 || (r = add_image(parts, &image, id)) < 0)
		return r;
	return add_map(parts, code->path, id, code->address, bytes.size, 0);
}

/* BASE is where the page of the lowest segment goes: the start of the file's first line in /proc/PID/maps. */
static uint64_t find_bias(Elf *elf, const struct imported_code *code)
{
	uint64_t lowest = UINT64_MAX;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			lowest = MIN(lowest, segment.p_vaddr & ~(uint64_t)(PAGE - 1));
	return code->has_address ? code->address - lowest : 0;
}

static int add_elf(struct snapshot_parts *parts, const struct imported_code *code, uint64_t id, int fd,
		   const struct stat *status)
{
	CLEANUP(buffer_done) struct buffer image = {0};
	GElf_Phdr segment;
	int r = -ENOEXEC;

	elf_version(EV_CURRENT);

	CLEANUP(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	uint64_t bias = find_bias(elf, code);

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || !segment.p_filesz)
			continue;
		r = add_map(parts, code->path, id, segment.p_vaddr + bias, segment.p_filesz,
			    segment.p_offset);
		if (r < 0)
			return r;
	}
	if (r < 0 || (r = local_file_image(fd, status, &image)) < 0)
		return r;
	return add_image(parts, &image, id);
}

static int add_code(struct snapshot_parts *parts, const struct imported_code *code, uint64_t id,
		    struct error *error)
{
	struct stat status;
	CLEANUP(closep) int fd = open_input(code->path, &status, error);

	assert(code->has_address || !code->raw);
	if (fd < 0)
		return fd;

	int r = (code->raw ? add_raw : add_elf)(parts, code, id, fd, &status);

	if (r == -ENOEXEC)
		return error_set(error, r, "%s: not an ELF file with an executable segment", code->path);
	if (r == -ERANGE)
		return error_set(error, r, "%s: it does not fit at that address", code->path);
	return r < 0 ? error_set(error, r, "%s: %m", code->path) : 0;
}

/* The trace tells neither the TSC's rate, nor its ratio to the clocks of MTC and CYC packets. */
static int describe_time(struct manifest *manifest, const struct buffer *trace, unsigned tsc_mhz)
{
	enum { SHIFT = 28, TICK_IS_NANOSECOND = 1000 };
	struct shortage shortage = {0};

	manifest->tsc = (struct tsc_conversion){
		.mult = (uint32_t)((NSEC_PER_USEC << SHIFT) / (tsc_mhz ?: TICK_IS_NANOSECOND)),
		.shift = SHIFT};

	uint64_t end = trace_end_time(manifest, trace->data, trace->size, &shortage);

	if (shortage.ran_short)
		return -ENOMEM;
	manifest->pt.tsc = end;
	manifest->trigger.time = end;
	if (!end)
		manifest->tsc = (struct tsc_conversion){0};
	if (!end || tsc_mhz)
		return 0;
	return manifest_warn(manifest, "without --tsc-mhz, each tick is shown as a nanosecond");
}

static int describe(struct manifest *manifest, const struct stat *status)
{
	manifest->architecture = strdup("x86_64");
	manifest->kernel_start = 1ULL << 63;
	manifest->trigger.kind = strdup("end");
	manifest->trigger.reason = strdup("import");
	manifest->trigger.detail = strdup("end of an imported trace (dated by its file)");
	manifest->trigger.wall_time = (uint64_t)status->st_mtim.tv_sec * NSEC_PER_SEC;
	manifest->recorder.source = strdup("intel_pt");
	/* With a scope, it is no pause when tracing stops and starts. */
	manifest->recorder.scope = strdup("what the imported trace holds");
	manifest->recorder.kernel = manifest->recorder.user = true;
	manifest->trace_format = TRACE_INTEL_PT;
	/* A return that is not compressed reads the same either way. */
	manifest->pt.return_compression = true;
	perf_queues_set_layouts(&(struct perf_queues){0}, manifest);
	return manifest->architecture && manifest->trigger.kind && manifest->trigger.reason &&
			       manifest->trigger.detail && manifest->recorder.source &&
			       manifest->recorder.scope
		       ? 0
		       : -ENOMEM;
}

static int add_trace(struct snapshot_parts *parts, const char *path, unsigned tsc_mhz, struct error *error)
{
	const struct journal_task task = {
		{.type = JOURNAL_PROCESS}, IMPORTED_PID, IMPORTED_PID, .comm = "imported"};
	const struct perf_origin origin = {.pid = IMPORTED_PID, .tid = IMPORTED_PID};
	CLEANUP(snapshot_streams_done) struct snapshot_streams streams = {0};
	struct buffer *trace = &streams.of[STREAM_TRACE];
	struct stat status;
	CLEANUP(closep) int fd = open_input(path, &status, error);

	if (fd < 0)
		return fd;

	int r = read_whole(fd, &status, trace);

	if (r >= 0 && pt_find_psb(trace->data, trace->size, 0) == trace->size)
		return error_set(error, -EBADMSG,
				 "%s: it has no PSB packet, so none of it can be decoded as Intel PT", path);
	if (r < 0 || (r = pt_adopt_guest_trace(&parts->manifest.pt, trace->data, trace->size)) < 0 ||
	    (r = describe(&parts->manifest, &status)) < 0 ||
	    (r = describe_time(&parts->manifest, trace, tsc_mhz)) < 0 ||
	    (r = perf_events_add_sighting(&streams.of[STREAM_EVENTS], &origin)) < 0 ||
	    (r = journal_append(&parts->journal, &task, sizeof(task), NULL, 0)) < 0 ||
	    (r = snapshot_add_cpu(parts, &(struct cpu_info){0}, &streams)) < 0)
		return error_set(error, r, "%s: %m", path);
	return 0;
}

int import_pt(const struct import_sources *sources, struct snapshot_parts *parts, struct error *error)
{
	int r = trace_load_library(TRACE_INTEL_PT, error);

	assert(!parts->manifest.cpu_count);
	shortage_begin();
	parts->manifest.pt.family = sources->family;
	parts->manifest.pt.model = sources->model;
	parts->manifest.pt.stepping = sources->stepping;
	if (r >= 0)
		r = add_trace(parts, sources->trace, sources->tsc_mhz, error);
	for (size_t i = 0; r >= 0 && i < sources->code_count; i++)
		r = add_code(parts, &sources->code[i], i + 1, error);
	return r;
}
