/*
 * usage: faulty-fs MOUNTPOINT FILE PIDFILE hang-stat|hang-open|hang-read|stall-read|shrink
 * Mounts a FUSE filesystem in which every name is FILE, and prints "ready". It serves everybody well but for
 * the process in PIDFILE and its children: it never answers their stat(), their open() or the reading of what
 * they opened, or their open() cuts the file to 64 KiB. A read that stalls, unlike one that hangs, yields to
 * a signal. Run it in a mount namespace of its own.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

enum { DOOMED_HANDLE = 1, FILE_NODE = FUSE_ROOT_ID + 1, SHRUNK_SIZE = 64 * 1024, TRANSFER_MAX = 128 * 1024 };

static int device, file;
static const char *victim_file, *fault;

static struct {
	struct fuse_in_header header;
	union {
		struct fuse_read_in read;
		struct fuse_interrupt_in interrupt;
		char bytes[TRANSFER_MAX];
	};
} request;

static long victim(void)
{
	char text[32] = "";
	int fd = open(victim_file, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return -1;

	ssize_t size = read(fd, text, sizeof(text) - 1);

	close(fd);
	return size > 0 ? strtol(text, NULL, 10) : -1;
}

static bool strikes(const char *name)
{
	char line[256];
	bool found = false;

	snprintf(line, sizeof(line), "/proc/%u/status", request.header.pid);

	FILE *status = strcmp(name, fault) == 0 ? fopen(line, "re") : NULL;

	if (!status)
		return false;
	while (!found && fgets(line, sizeof(line), status))
		if (strncmp(line, "Tgid:", 5) == 0 || strncmp(line, "PPid:", 5) == 0)
			found = strtol(line + 5, NULL, 10) == victim();
	fclose(status);
	if (found)
		dprintf(STDOUT_FILENO, "struck\n");
	return found;
}

static void reply(int error, void *data, size_t size)
{
	struct fuse_out_header header = {sizeof(header) + size, error, request.header.unique};

	/* ENOENT: the request was given up. */
	if (writev(device, (struct iovec[]){{&header, sizeof(header)}, {data, size}}, 2) < 0 &&
	    errno != ENOENT)
		err(1, "cannot reply");
}

static struct fuse_attr attributes_of(uint64_t node)
{
	struct stat status;

	if (fstat(file, &status) < 0)
		err(1, "fstat");
	return (struct fuse_attr){
		.ino = node,
		.size = status.st_size,
		.ctime = status.st_ctim.tv_sec,
		.ctimensec = status.st_ctim.tv_nsec,
		.mode = (node == FILE_NODE ? S_IFREG : S_IFDIR) | 0755,
		.nlink = 1,
	};
}

static void serve_read(void)
{
	static char data[TRANSFER_MAX];
	ssize_t size = pread(file, data, request.read.size, (off_t)request.read.offset);

	reply(size < 0 ? -errno : 0, data, size < 0 ? 0 : size);
}

#define REPLY(type, ...) reply(0, &(struct type){__VA_ARGS__}, sizeof(struct type))

/* No answer is given a lifetime, so the kernel asks each time. */
static void serve(void)
{
	switch (request.header.opcode) {
	case FUSE_INIT:
		REPLY(fuse_init_out, .major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION);
		break;
	case FUSE_LOOKUP:
		REPLY(fuse_entry_out, .nodeid = FILE_NODE, .attr = attributes_of(FILE_NODE));
		break;
	case FUSE_GETATTR:
		if (!strikes("hang-stat"))
			REPLY(fuse_attr_out, .attr = attributes_of(request.header.nodeid));
		break;
	case FUSE_OPEN:
		if (strikes("shrink") && attributes_of(FILE_NODE).size > SHRUNK_SIZE &&
		    ftruncate(file, SHRUNK_SIZE) < 0)
			err(1, "ftruncate");
		if (strikes("hang-read") || strikes("stall-read"))
			REPLY(fuse_open_out, .fh = DOOMED_HANDLE);
		else if (!strikes("hang-open"))
			REPLY(fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
		break;
	case FUSE_READ:
		if (request.read.fh != DOOMED_HANDLE)
			serve_read();
		break;
	case FUSE_INTERRUPT:
		request.header.unique = request.interrupt.unique;
		if (strcmp(fault, "stall-read") == 0)
			reply(-EINTR, NULL, 0);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
		break;
	default:
		reply(-ENOSYS, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	char options[128];

	if (argc != 5)
		errx(2, "usage: faulty-fs MOUNTPOINT FILE PIDFILE "
			"hang-stat|hang-open|hang-read|stall-read|shrink");
	victim_file = argv[3];
	fault = argv[4];
	if ((file = open(argv[2], O_RDWR | O_CLOEXEC)) < 0)
		err(1, "%s", argv[2]);
	if ((device = open("/dev/fuse", O_RDWR | O_CLOEXEC)) < 0)
		err(1, "/dev/fuse");
	snprintf(options, sizeof(options),
		 "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,max_read=%d", device, TRANSFER_MAX);
	if (mount("faulty-fs", argv[1], "fuse", MS_NOSUID | MS_NODEV, options) < 0)
		err(1, "cannot mount %s", argv[1]);
	announce_ready();
	while (read(device, &request, sizeof(request)) > 0)
		serve();
	return errno != ENODEV;
}
