/*
 * The helper process. It opens mapped files with the daemon's privileges, has a sandboxed child parse each,
 * and itself hashes and compresses the result, so that a subverted parser cannot forge another file's image.
 */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/base/io.h"
#include "common/elf/image.h"
#include "common/format/archive/archive.h"
#include "daemon/code/cache.h"
#include "daemon/code/tracker.h"
#include "daemon/code/user/helper-protocol.h"
#include "daemon/code/user/hold-protocol.h"
#include "daemon/code/user/jit-image.h"
#include "daemon/code/user/sandbox.h"
#include "daemon/code/user/write-watch.h"

/* The file in hand. */
struct held {
	int path_fd;
	struct file_facts facts;
	int32_t mapper;
	uint8_t *image;
	size_t image_size;
};

static void forget(struct held *held)
{
	closep(&held->path_fd);
	if (held->image)
		munmap(held->image, held->image_size);
	*held = (struct held){.path_fd = -1};
}

static enum code_status find_file(struct held *held, const struct helper_request *request,
				  struct file_facts *facts)
{
	const struct file_query *query = &request->query;

	forget(held);

	int fd = request->step == HELPER_FIND_HELD ? mapped_file_find_held(query, &held->facts)
						   : mapped_file_find(query, &held->facts);

	if (fd < 0)
		return fd == -EACCES ? CODE_DENIED : CODE_GONE;
	held->path_fd = fd;
	held->mapper = held->facts.mapped_by ?: query->mappers[0].pid;
	*facts = held->facts;
	return CODE_COPIED;
}

static enum code_status find_and_watch(struct held *held, const struct helper_request *request,
				       struct helper_reply *reply)
{
	enum code_status status = find_file(held, request, &reply->facts);

	if (status == CODE_COPIED)
		reply->watch = write_watch_add(HELPER_WATCH_FD, held->path_fd);
	return status;
}

/* What an image is made of: a file and the pages that replace some of it, a vDSO, or generated code. */
struct material {
	int file;
	size_t file_size;
	bool is_code; /* even if the file is not ELF */
	struct page_set pages;
	struct buffer vdso, names;
	const struct probe_query *probes; /* if it is a plan that is made of the file, and no image */
};

static void material_done(struct material *material)
{
	closep(&material->file);
	page_set_done(&material->pages);
	buffer_done(&material->vdso);
	buffer_done(&material->names);
}

static enum code_status status_of(int r)
{
	switch (r) {
	case -ENOMEM:
	case -ENOENT:
		return CODE_NOT_COPIED;
	case -EFBIG:
		return CODE_TOO_LARGE;
	case -ESRCH:
		return CODE_GONE;
	case -EACCES:
		return CODE_DENIED;
	case -ENOEXEC:
		return CODE_DATA;
	case -ESTALE:
		return CODE_CHANGED;
	default:
		return r < 0 ? CODE_UNREADABLE : CODE_COPIED;
	}
}

static int build_image(struct material *material, uint8_t *file, uint64_t limit, struct buffer *image)
{
	const struct page_set *pages = &material->pages;
	size_t page_size = getpagesize();

	if (material->vdso.size)
		return elf_image_build(material->vdso.data, material->vdso.size, limit, image);
	if (!file)
		return jit_image_build(pages, &material->names, limit, image);
	if (!material->is_code && (material->file_size < SELFMAG || memcmp(file, ELFMAG, SELFMAG) != 0))
		return -ENOEXEC;
	for (size_t i = 0; i < pages->count && pages->places[i] < material->file_size; i++)
		memcpy(file + pages->places[i], pages->bytes.data + i * page_size, page_size);

	int r = elf_image_build(file, material->file_size, limit, image);

	return r < 0 && r != -ENOMEM && r != -EFBIG ? -EBADMSG : r;
}

static int write_plan(const struct material *material, void *file)
{
	struct probe_plan plan;

	probe_plan_make(file, material->file_size, material->probes, &plan);
	return write_all(STDOUT_FILENO, &plan, sizeof(plan));
}

/* In the child, which a file that shrinks meanwhile kills with SIGBUS. */
static enum code_status parse(struct material *material, uint64_t limit, int output)
{
	void *file = material->file < 0 ? NULL
					: mmap(NULL, material->file_size, PROT_READ | PROT_WRITE,
					       MAP_PRIVATE | MAP_NORESERVE, material->file, 0);
	struct buffer image = {0};

	if (file == MAP_FAILED)
		return errno == ENOMEM ? CODE_TOO_LARGE : CODE_UNREADABLE;
	if (dup2(output, STDOUT_FILENO) < 0)
		return CODE_NOT_COPIED;
	close(HELPER_WATCH_FD);
	closefrom(STDERR_FILENO);
	if (sandbox_enter() < 0)
		return CODE_NOT_COPIED;
	if (material->probes)
		return status_of(write_plan(material, file));

	int r = build_image(material, file, limit, &image);

	return status_of(r < 0 ? r : write_all(STDOUT_FILENO, image.data, image.size));
}

static void yield_to_abandonment(void)
{
	sigset_t signals;

	signal(HELPER_ABANDON_SIGNAL, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, HELPER_ABANDON_SIGNAL);
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
}

static enum code_status parse_in_child(struct material *material, uint64_t limit, int output)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		yield_to_abandonment();
		_exit(parse(material, limit, output));
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return CODE_NOT_COPIED;
	if (WIFSIGNALED(status) && (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == HELPER_ABANDON_SIGNAL))
		return CODE_NOT_COPIED;
	if (!WIFEXITED(status) || (WEXITSTATUS(status) > CODE_UNREADABLE && WEXITSTATUS(status) != CODE_DATA))
		return CODE_UNREADABLE;
	return WEXITSTATUS(status);
}

/* Closes the file, which keeps its mount busy. Returns whether it is still as it was found. */
static bool release_file(const struct held *held, struct material *material)
{
	CLEANUP(closep) int file = take_fd(&material->file);
	struct stat after;

	if (fstat(file, &after) < 0)
		return false;

	struct file_stamp stamp = file_stamp_of(&after);

	return file_stamp_equal(&stamp, &held->facts.stamp);
}

/* A file that is not ELF is kept whole, so a process must have asked for it to be executable. */
static enum code_status parse_if_code(const struct held *held, struct material *material, uint64_t limit,
				      int output)
{
	enum code_status status = parse_in_child(material, limit, output);
	int r = status == CODE_DATA ? process_reads_imply_exec(held->mapper) : 1;

	material->is_code = r == 0;
	return r > 0 ? status : r < 0 ? status_of(r) : parse_in_child(material, limit, output);
}

static enum code_status make_image(struct held *held, struct material *material, uint64_t limit,
				   struct helper_reply *reply)
{
	CLEANUP(closep) int output = memfd_create("image", MFD_CLOEXEC);
	enum code_status status = output < 0 ? CODE_NOT_COPIED : parse_if_code(held, material, limit, output);
	struct stat image;

	if (material->file >= 0 && !release_file(held, material))
		return CODE_CHANGED;
	if (status != CODE_COPIED)
		return status;
	if (fstat(output, &image) < 0)
		return CODE_UNREADABLE;
	if (!image.st_size || image.st_size % ARCHIVE_BLOCK_SIZE ||
	    (uint64_t)image.st_size > saturating_add(limit, ARCHIVE_BLOCK_SIZE))
		return CODE_UNREADABLE;

	void *bytes = mmap(NULL, image.st_size, PROT_READ, MAP_SHARED, output, 0);

	if (bytes == MAP_FAILED)
		return CODE_NOT_COPIED;
	held->image = bytes;
	held->image_size = image.st_size;
	return digest_compute(bytes, held->image_size, &reply->digest) < 0 ? CODE_NOT_COPIED : CODE_COPIED;
}

static enum code_status open_found(struct held *held, struct material *material)
{
	material->file = mapped_file_open(held->path_fd);
	material->file_size = held->facts.stamp.size;
	closep(&held->path_fd);
	if (material->file == -EACCES || material->file == -EPERM)
		return CODE_DENIED;
	return material->file < 0 ? CODE_NOT_COPIED : CODE_COPIED;
}

static enum code_status read_file(struct held *held, uint64_t limit, struct helper_reply *reply)
{
	CLEANUP(material_done) struct material material = {.file = -1};
	enum code_status status = open_found(held, &material);

	return status == CODE_COPIED ? make_image(held, &material, limit, reply) : status;
}

static enum code_status read_patched(struct held *held, const struct helper_request *request,
				     struct helper_reply *reply)
{
	CLEANUP(material_done) struct material material = {.file = -1};
	bool always = request->step == HELPER_READ_WRITABLE;
	int r = process_read_private(&request->memory, request->limit, &material.pages);

	if (r < 0)
		return r == -ENODATA ? CODE_CHANGED : status_of(r);
	if (!always && !material.pages.count)
		return CODE_COPIED;

	enum code_status status = find_file(held, request, &reply->facts);

	if (status == CODE_COPIED)
		status = open_found(held, &material);
	if (status != CODE_COPIED)
		return status;
	page_set_keep_patches(&material.pages, material.file);
	if (!always && !material.pages.count)
		return CODE_COPIED;
	status = make_image(held, &material, request->limit, reply);
	return status == CODE_COPIED || always ? status : CODE_CHANGED;
}

static enum code_status read_generated(struct held *held, const struct helper_request *request,
				       struct helper_reply *reply)
{
	CLEANUP(material_done) struct material material = {.file = -1};
	CLEANUP(closep) int process = process_open(request->memory.pid);
	bool with_code = request->step == HELPER_READ_GENERATED;
	int r = MIN(process, 0);

	if (r >= 0 && with_code)
		r = process_read_generated(request->memory.pid, request->limit, &material.pages);
	if (r < 0)
		return status_of(r);
	if (jit_map_read(request->memory.pid, &material.names) < 0 && !material.pages.count)
		return CODE_NOT_COPIED;
	return make_image(held, &material, request->limit, reply);
}

static enum code_status read_vdso(struct held *held, const struct helper_request *request,
				  struct helper_reply *reply)
{
	CLEANUP(material_done) struct material material = {.file = -1};
	int r = process_read_vdso(&request->memory, &material.vdso);
	const Elf32_Ehdr *header = (const void *)material.vdso.data;

	if (r < 0)
		return status_of(r);
	/* It will stand for all 32-bit processes, and any process can move or choose its vDSO. */
	if (header->e_ident[EI_CLASS] != ELFCLASS32 || header->e_machine == EM_X86_64)
		return CODE_NOT_COPIED;
	return make_image(held, &material, request->limit, reply);
}

static enum code_status plan_probes(const struct helper_request *request, struct probe_plan *plan)
{
	CLEANUP(material_done)
	struct material material = {
		.file = open(request->query.path, O_RDONLY | O_CLOEXEC),
		.probes = &request->probes,
	};
	CLEANUP(closep) int output = memfd_create("plan", MFD_CLOEXEC);
	struct stat file;

	if (output < 0 || fstat(material.file, &file) < 0)
		return CODE_UNREADABLE;
	material.file_size = file.st_size;

	enum code_status status = parse_in_child(&material, 0, output);

	return status == CODE_COPIED ? status_of(pread_all(output, plan, sizeof(*plan), 0)) : status;
}

static enum code_status compress_image(const struct held *held, uint64_t *frames_size)
{
	CLEANUP(buffer_done) struct buffer frames = {0};
	const size_t step = 8 * ARCHIVE_FRAME_SIZE;

	if (lseek(HELPER_FRAMES_FD, 0, SEEK_SET) < 0)
		return CODE_NOT_COPIED;
	for (size_t offset = 0; offset < held->image_size; offset += step) {
		size_t size = MIN(held->image_size - offset, step);

		frames.size = 0;
		if (archive_compress(held->image + offset, size, CACHE_LEVEL, &frames) < 0 ||
		    write_all(HELPER_FRAMES_FD, frames.data, frames.size) < 0)
			return CODE_NOT_COPIED;
		*frames_size += frames.size;
	}
	return CODE_COPIED;
}

static enum code_status take_step(struct held *held, const struct helper_request *request,
				  struct helper_reply *reply)
{
	switch (request->step) {
	case HELPER_FIND:
		return find_and_watch(held, request, reply);
	case HELPER_FIND_HELD:
		return find_file(held, request, &reply->facts);
	case HELPER_READ:
		return read_file(held, request->limit, reply);
	case HELPER_READ_GENERATED:
	case HELPER_READ_NAMES:
		return read_generated(held, request, reply);
	case HELPER_READ_VDSO:
		return read_vdso(held, request, reply);
	case HELPER_READ_WRITABLE:
	case HELPER_READ_PATCHED:
		return read_patched(held, request, reply);
	case HELPER_PLAN_PROBES:
		return plan_probes(request, &reply->plan);
	default:
		return compress_image(held, &reply->frames_size);
	}
}

static int serve(void)
{
	struct held held = {.path_fd = -1};
	struct helper_reply reply = {0};

	while (send(HELPER_SOCKET_FD, &reply, sizeof(reply), MSG_NOSIGNAL) > 0) {
		struct helper_request request = {.step = HELPER_FORGET};

		for (;;) {
			if (recv(HELPER_SOCKET_FD, &request, sizeof(request), 0) <= 0)
				return EXIT_SUCCESS;
			if (request.step != HELPER_FORGET)
				break;
			forget(&held);
		}
		reply = (struct helper_reply){0};
		reply.status = take_step(&held, &request, &reply);
	}
	return EXIT_FAILURE;
}

void tracker_run_helper_if_asked(int argc, char **argv)
{
	bool holds = argc == 2 && streq(argv[0], HOLDER_NAME) && streq(argv[1], HOLDER_ARGUMENT);

	if (!holds && (argc != 2 || !streq(argv[0], HELPER_NAME) || !streq(argv[1], HELPER_ARGUMENT)))
		return;
	/* If the daemon has died already, the socket says so. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, argv[0]);
	signal(SIGCHLD, SIG_DFL);
	signal(HELPER_ABANDON_SIGNAL, SIG_IGN);
	closefrom(HELPER_FRAMES_FD + 1);

	/* When memory runs out, the helper is the one to lose. */
	int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (score >= 0)
		(void)write_all(score, "1000", 4);
	closep(&score);
	if (chdir("/") < 0)
		_exit(EXIT_FAILURE);
	if (holds)
		holder_main();
	_exit(serve());
}
