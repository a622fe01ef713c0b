#include "daemon/crash-rescue.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "common/base/disk-space.h"
#include "common/base/io.h"
#include "common/base/temp-file.h"
#include "common/base/text.h"
#include "daemon/crash-dump.h"
#include "daemon/sys/log.h"

/* For the pages of our code, and those on their way to the disk. */
#define SPARE_MEMORY (8 * MIB)

/*
 * So that an allocation fails before the OOM killer wakes, which vm.panic_on_oom makes a second panic. A
 * crash kernel has no swap, and nothing else that will free memory.
 */
static void limit_memory(void)
{
	static const char key[] = "\nMemAvailable:";
	CLEANUP(buffer_done) struct buffer text = {0};
	struct rlimit limit;

	if (access("/proc/vmcore", F_OK) < 0 || getrlimit(RLIMIT_DATA, &limit) < 0 ||
	    read_file_at(AT_FDCWD, "/proc/meminfo", MIB, &text) < 0)
		return;

	const char *line = strstr((const char *)text.data, key);

	if (!line)
		return;

	uint64_t available = strtoull(line + strlen(key), NULL, 10) * KIB;

	log_info("%s of memory is available", TEXT_SIZE(available));
	limit.rlim_cur = MIN(limit.rlim_cur, MAX(available, 2 * SPARE_MEMORY) - SPARE_MEMORY);
	(void)setrlimit(RLIMIT_DATA, &limit);
}

/* Returns as crash_dump_recover() does. A failure leaves nothing. */
static int attempt(const struct recover_request *request, int spool_fd, const char *name, struct error *error)
{
	CLEANUP(temp_file_done) struct temp_file file = TEMP_FILE_INIT;
	int r = temp_file_open(&file, spool_fd, 0600);

	if (r < 0)
		return error_set(error, r, "cannot create a file: %m");
	r = crash_dump_recover(request, file.fd, error);
	if (r <= 0)
		return r;
	r = fsync(file.fd) < 0 ? negative_errno() : temp_file_publish(&file, spool_fd, name);
	if (r < 0)
		return error_set(error, r, "cannot write %s: %m", name);
	(void)fsync(spool_fd);
	return 1;
}

static bool may_fit_if_smaller(int r)
{
	return r == -EAGAIN || r == -EINTR || r == -ENOSPC || r == -EDQUOT;
}

static int rescue(const char *vmcore, const char *spool, struct error *error)
{
	static const uint64_t smaller[] = {4 * MIB, 1 * MIB, 256 * KIB};
	struct recover_request request = {.dump = vmcore, .keep_free = KEEP_FREE_AUTO};
	uint64_t crash = crash_dump_id(vmcore);
	char name[32];

	if (access(vmcore, R_OK) < 0)
		return error_set(error, negative_errno(), "%m");
	if (!crash)
		return error_set(error, -EBADMSG, "it has no VMCOREINFO with the time of a crash");

	int r = make_directories(spool, 0700);
	CLEANUP(closep) int spool_fd = r < 0 ? -1 : open(spool, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (spool_fd < 0)
		return error_set(error, r < 0 ? r : negative_errno(), "cannot use %s: %m", spool);
	snprintf(name, sizeof(name), SPOOLED_NAME, crash);
	if (faccessat(spool_fd, name, F_OK, 0) == 0)
		return 0;
	limit_memory();
	r = attempt(&request, spool_fd, name, error);
	for (size_t i = 0; i < ARRAY_SIZE(smaller) && may_fit_if_smaller(r); i++) {
		request.ring_max = smaller[i];
		log_warning("%s: trying again with the newest %s of each ring", vmcore,
			    TEXT_SIZE(smaller[i]));
		r = attempt(&request, spool_fd, name, error);
	}
	if (r > 0)
		log_info("%s: left %s/%s for the next boot", vmcore, spool, name);
	return r == -EAGAIN ? error_set(error, r, "there is too little memory or room here") : r;
}

int crash_rescue_run(const char *vmcore, const char *spool)
{
	struct error error;

	if (rescue(vmcore, spool, &error) >= 0)
		return EXIT_SUCCESS;
	log_error("%s: %s; the next boot will try the saved dump", vmcore, error.text);
	return EXIT_FAILURE;
}
