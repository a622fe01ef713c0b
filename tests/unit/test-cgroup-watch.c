/* Tasks' cgroups on the running kernel, from the sideband rings to the history. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/sched.h>
#include <mntent.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/io.h"
#include "common/format/journal/cgroup-event.h"
#include "daemon/sideband/rings.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "tests/unit/journal-builder.h"

static struct {
	struct sideband_rings *rings;
	pthread_mutex_t lock;
	struct buffer journal;
	int folder;         /* of a cgroup of the test's own */
	char top[PATH_MAX]; /* where that is mounted */
	const char *path;   /* and its path in the hierarchy */
} machine = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool take_scanned(void *context UNUSED, struct buffer *records)
{
	LOCKED(&machine.lock);

	return buffer_append(&machine.journal, records->data, records->size) == 0;
}

static void take_records(void *context, struct buffer *records)
{
	take_scanned(context, records);
}

static void ignore_loss(void *context UNUSED, uint64_t since UNUSED)
{
}

static bool make_top(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;

	while ((mount = getmntent(mounts)) && !streq(mount->mnt_type, "cgroup2"))
		;
	if (mount) {
		snprintf(machine.top, sizeof(machine.top), "%s/lookback-test-XXXXXX", mount->mnt_dir);
		machine.path = machine.top + strlen(mount->mnt_dir);
	}
	endmntent(mounts);
	return mount && mkdtemp(machine.top) && (machine.folder = open(machine.top, O_PATH | O_CLOEXEC)) >= 0;
}

static void require_cgroups(void)
{
	SKIP_IF_EMULATED("qemu-user has no perf_event_open");
	if (machine.folder > 0 || make_top())
		return;
	assert_null(getenv("CI"));
	SKIP_BECAUSE("cannot make a v2 cgroup");
}

static void start_watching(void)
{
	const struct sideband_sink sink = {.records = take_records, .lost = ignore_loss};
	struct kernel_layout layout = {0};

	if (machine.rings)
		return;
	kernel_layout_read(&layout);
	assert_int_equal(sideband_rings_new(0, 4 * MIB, &sink, &machine.rings, NULL), 0);
	sideband_rings_watch_cgroups(machine.rings, &layout);
	assert_true(sideband_rings_see_cgroups(machine.rings));
	sideband_rings_scan_cgroups(machine.rings, take_scanned, NULL);
}

static int remove_cgroup(const char *path, const struct stat *status UNUSED, int kind,
			 struct FTW *walk UNUSED)
{
	return kind == FTW_DP ? rmdir(path) : 0;
}

static int clean_up(void **state UNUSED)
{
	sideband_rings_free(machine.rings);
	buffer_done(&machine.journal);
	return machine.folder > 0 ? nftw(machine.top, remove_cgroup, 8, FTW_DEPTH) : 0;
}

static bool write_to(const char *cgroup, const char *file, const char *text)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", cgroup, file);

	CLEANUP(closep) int fd = openat(machine.folder, path, O_WRONLY | O_CLOEXEC);

	return write_all(fd, text, strlen(text)) == 0;
}

static void move(const char *cgroup, const char *file, pid_t id)
{
	char number[16];

	snprintf(number, sizeof(number), "%d", id);
	assert_true(write_to(cgroup, file, number));
}

struct child {
	pid_t pid;
	int socket;
};

/* The child runs `work` with its end of the socket, and exits. */
static struct child spawn(const char *cgroup, uint64_t flags, void (*work)(int socket))
{
	int ends[2];

	assert_true(mkdirat(machine.folder, cgroup, 0755) == 0 || errno == EEXIST);
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);

	CLEANUP(closep) int folder = openat(machine.folder, cgroup, O_PATH | O_CLOEXEC);
	struct clone_args arguments = {
		.flags = flags | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)folder};
	pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	assert_true(pid >= 0);
	if (!pid) {
		close(ends[0]);
		work(ends[1]);
		_exit(0);
	}
	close(ends[1]);
	return (struct child){pid, ends[0]};
}

static pid_t receive_id(struct child child)
{
	pid_t id = 0;

	assert_int_equal(read(child.socket, &id, sizeof(id)), sizeof(id));
	return id;
}

static void finish(struct child child)
{
	int status;

	close(child.socket);
	assert_int_equal(waitpid(child.pid, &status, 0), child.pid);
	assert_int_equal(status, 0);
}

static void send_id(int socket, pid_t id)
{
	if (write(socket, &id, sizeof(id)) != sizeof(id))
		_exit(1);
}

static void leave_at_once(int socket UNUSED)
{
}

static void wait_for_the_end(int socket)
{
	char byte;

	if (read(socket, &byte, 1) != 0)
		_exit(1);
}

static void fork_a_short_life(int socket)
{
	pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (!pid)
		_exit(0);
	waitpid(pid, NULL, 0);
	send_id(socket, pid);
}

/* `expected` is below the test's cgroup, or NULL for a path that is not known. */
static struct membership assert_cgroup(pid_t tid, uint64_t time, const char *expected)
{
	char path[PATH_MAX];

	sideband_rings_drain(machine.rings);

	LOCKED(&machine.lock);
	CLEANUP(history_freep) struct history *history = history_of(&machine.journal);
	struct membership found = history_membership(history, tid, time, NULL);

	snprintf(path, sizeof(path), "%s/%s", machine.path, expected ? expected : "");
	assert_string_equal(found.cgroup ? found.cgroup : "unknown", expected ? path : "unknown");
	found.cgroup = NULL;
	return found;
}

TEST(a_task_that_is_older_than_the_watch_is_found)
{
	require_cgroups();

	struct child child = spawn("older", CLONE_NEWPID, wait_for_the_end);

	start_watching();
	finish(child);

	struct membership found = assert_cgroup(child.pid, perf_clock_now(), "older");

	assert_true(found.ns_pid == 1 && found.ns_tid == 1);
}

TEST(short_tasks_are_known_after_their_cgroup_has_gone)
{
	require_cgroups();
	start_watching();

	struct child child = spawn("short", 0, fork_a_short_life);
	pid_t grandchild = receive_id(child);

	finish(child);
	assert_int_equal(unlinkat(machine.folder, "short", AT_REMOVEDIR), 0);

	struct membership first = assert_cgroup(child.pid, perf_clock_now(), "short");

	assert_int_equal(assert_cgroup(grandchild, perf_clock_now(), "short").ns_pid, grandchild);
	finish(child = spawn("short", CLONE_NEWPID, leave_at_once));

	struct membership again = assert_cgroup(child.pid, perf_clock_now(), "short");

	assert_true(again.cgroup_id != first.cgroup_id && again.ns_pid == 1);
}

static void *exec_at_the_end(void *socket)
{
	send_id(*(int *)socket, gettid());
	wait_for_the_end(*(int *)socket);
	execlp("true", "true", NULL);
	_exit(1);
}

/* After a bare clone3() the C library is in no state to start a thread. */
static void run_again_with_a_thread(int socket)
{
	dup2(socket, STDIN_FILENO);
	execl("/proc/self/exe", "test-cgroup-watch", "--with-a-thread", NULL);
	_exit(1);
}

static int run_with_a_thread(void)
{
	int socket = STDIN_FILENO;
	pthread_t thread;

	return pthread_create(&thread, NULL, exec_at_the_end, &socket) || pthread_join(thread, NULL);
}

TEST(threads_move_with_their_process_or_alone_and_keep_their_cgroup_through_exec)
{
	require_cgroups();
	start_watching();

	struct child child = spawn("first", 0, run_again_with_a_thread);
	pid_t thread = receive_id(child);
	uint64_t before = perf_clock_now();

	assert_int_equal(mkdirat(machine.folder, "second", 0755), 0);
	move("second", "cgroup.procs", child.pid);

	uint64_t between = perf_clock_now();

	assert_int_equal(mkdirat(machine.folder, "second/worker", 0755), 0);
	assert_true(write_to("second/worker", "cgroup.type", "threaded"));
	move("second/worker", "cgroup.threads", thread);

	uint64_t after = perf_clock_now();

	finish(child);
	assert_cgroup(child.pid, before, "first");
	assert_cgroup(thread, before, "first");
	assert_cgroup(child.pid, between, "second");

	struct membership found = assert_cgroup(thread, between, "second");

	assert_true(found.ns_pid == child.pid && found.ns_tid == thread);
	assert_cgroup(child.pid, after, "second");
	assert_cgroup(thread, after, "second/worker");
	assert_cgroup(child.pid, perf_clock_now(), "second/worker");
}

/* Each level has a name of this length. The first path that does not fit is unknown, and never cut short. */
static void check_limit(size_t length)
{
	char path[PATH_MAX];
	size_t size = 0;

	for (int depth = 2;; depth++) {
		memset(path + size, 'x', length);
		size += length;
		path[size] = '\0';

		struct child child = spawn(path, 0, leave_at_once);
		bool fits = depth <= CGROUP_DEPTH_MAX && strlen(machine.path) + 1 + size <= CGROUP_PATH_MAX;

		finish(child);
		assert_true(assert_cgroup(child.pid, perf_clock_now(), fits ? path : NULL).cgroup_id);
		if (!fits)
			return;
		path[size++] = '/';
	}
}

TEST(a_path_that_is_too_deep_or_too_long_is_unknown)
{
	require_cgroups();
	start_watching();
	check_limit(1);
	check_limit(NAME_MAX);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_task_that_is_older_than_the_watch_is_found),
		cmocka_unit_test(short_tasks_are_known_after_their_cgroup_has_gone),
		cmocka_unit_test(threads_move_with_their_process_or_alone_and_keep_their_cgroup_through_exec),
		cmocka_unit_test(a_path_that_is_too_deep_or_too_long_is_unknown),
	};

	if (argc == 2 && streq(argv[1], "--with-a-thread"))
		return run_with_a_thread();
	return cmocka_run_group_tests(tests, NULL, clean_up);
}
