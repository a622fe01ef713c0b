/*
 * The helper process. It opens mapped files with the daemon's privileges, has a sandboxed child parse each,
 * and itself hashes and compresses the result, so that a subverted parser cannot forge another file's image.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/archive.h"
#include "common/elf-image.h"
#include "common/io.h"
#include "daemon/code/cache.h"
#include "daemon/code/helper-protocol.h"
#include "daemon/code/sandbox.h"
#include "daemon/code/tracker.h"

/* The file in hand. */
struct held {
	int path_fd;
	struct file_facts facts;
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

static enum code_status find_file(struct held *held, const struct file_query *query, struct file_facts *facts)
{
	forget(held);

	int fd = mapped_file_find(query, &held->facts);

	if (fd < 0)
		return fd == -EACCES ? CODE_DENIED : CODE_GONE;
	held->path_fd = fd;
	*facts = held->facts;
	return CODE_COPIED;
}

/* In the child, which a file that shrinks meanwhile kills with SIGBUS. */
static enum code_status parse(int file, size_t size, uint64_t limit, int output)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
	struct buffer image = {0};

	if (bytes == MAP_FAILED)
		return errno == ENOMEM ? CODE_TOO_LARGE : CODE_UNREADABLE;
	if (dup2(output, STDOUT_FILENO) < 0)
		return CODE_NOT_COPIED;
	closefrom(STDERR_FILENO);
	if (sandbox_enter() < 0)
		return CODE_NOT_COPIED;

	int r = elf_image_build(bytes, size, limit, &image);

	if (r >= 0)
		r = write_all(STDOUT_FILENO, image.data, image.size);
	if (r == -ENOMEM)
		return CODE_NOT_COPIED;
	return r >= 0 ? CODE_COPIED : r == -EFBIG ? CODE_TOO_LARGE : CODE_UNREADABLE;
}

static enum code_status parse_in_child(int file, size_t size, uint64_t limit, int output)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(parse(file, size, limit, output));
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return CODE_NOT_COPIED;
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
		return CODE_NOT_COPIED;
	return WIFEXITED(status) && WEXITSTATUS(status) <= CODE_UNREADABLE ? WEXITSTATUS(status)
									   : CODE_UNREADABLE;
}

static enum code_status read_file(struct held *held, uint64_t limit, struct helper_reply *reply)
{
	CLEANUP(closep) int file = mapped_file_open(held->path_fd);
	CLEANUP(closep) int output = memfd_create("image", MFD_CLOEXEC);
	struct stat after, image;

	if (file == -EACCES || file == -EPERM)
		return CODE_DENIED;
	if (file < 0 || output < 0)
		return CODE_NOT_COPIED;

	enum code_status status = parse_in_child(file, held->facts.stamp.size, limit, output);

	if (fstat(file, &after) < 0 || fstat(output, &image) < 0)
		return CODE_UNREADABLE;

	struct file_stamp stamp = file_stamp_of(&after);

	closep(&held->path_fd);
	if (!file_stamp_equal(&stamp, &held->facts.stamp))
		return CODE_CHANGED;
	if (status != CODE_COPIED)
		return status;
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
		if (request.step == HELPER_FIND)
			reply.status = find_file(&held, &request.query, &reply.facts);
		else if (request.step == HELPER_READ)
			reply.status = read_file(&held, request.limit, &reply);
		else
			reply.status = compress_image(&held, &reply.frames_size);
	}
	return EXIT_FAILURE;
}

void tracker_run_helper_if_asked(int argc, char **argv)
{
	if (argc != 2 || !streq(argv[0], HELPER_NAME) || !streq(argv[1], HELPER_ARGUMENT))
		return;
	/* If the daemon has died already, the socket says so. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, HELPER_NAME);
	signal(SIGCHLD, SIG_DFL);
	closefrom(HELPER_FRAMES_FD + 1);

	/* When memory runs out, the helper is the one to lose. */
	int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (score >= 0)
		(void)write_all(score, "1000", 4);
	closep(&score);
	_exit(chdir("/") < 0 ? EXIT_FAILURE : serve());
}
