#include "daemon/code/user/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"

enum {
	NICENESS = 10,
	FIND_TIMEOUT_MS = 10000,
	WORK_TIMEOUT_MS = 60000,
	SLOWEST_BYTES_PER_MS = 500,
	EXIT_TIMEOUT_MS = 200,
	/* How long a file may keep its mount busy once its programs have exited. */
	LINGER_MS = 80,
	ABANDON_RETRY_MS = 10,
	QUICK_READ_MAX = 8 * MIB,
	/* A filesystem can keep even a killed process for ever. */
	STUCK_MAX = 16,
	STUCK_ON_DEVICE_MAX = 2,
};

/* A helper that cannot start maps files too, which must not have it started again at once. */
#define RESTART_DELAY (5 * NSEC_PER_SEC)

struct helper {
	struct helper *first; /* itself, or the one whose cancel_fd and stuck processes it shares */
	int socket_fd, frames_fd, cancel_fd;
	int watch_fd; /* borrowed */
	bool has_frames;
	struct file_identity file, hung_on; /* the file in hand; the same once it has timed out */
	uint64_t file_size;
	bool on_root_mount;
	struct mapper mappers[MAPPERS_MAX];
	int base_priority;
	uint64_t next_start, deadline;

	pthread_mutex_t lock;
	struct stuck {
		pid_t pid;
		struct file_identity hung_on; /* all zeros unless it timed out */
	} stuck[STUCK_MAX + 1];               /* two helpers may be running when one place is left */
	size_t stuck_count;
	bool prompt;
	pid_t pid; /* also that of its process group, which has the parser too */
	unsigned hurries;
	uint64_t replacements;
};

static void apply_priority(const struct helper *helper)
{
	/* Without CAP_SYS_NICE it stays low. */
	if (helper->pid)
		setpriority(PRIO_PGRP, helper->pid,
			    helper->base_priority + (helper->hurries || helper->prompt ? 0 : NICENESS));
}

/* What hangs may be the parser, which outlives the helper in its process group. */
static bool has_ended(const struct stuck *stuck)
{
	if (waitpid(stuck->pid, NULL, WNOHANG) == 0)
		return false;
	return !stuck->hung_on.inode || kill(-stuck->pid, 0) < 0;
}

/* Returns how many are left. */
static size_t reap_stuck(struct helper *first)
{
	LOCKED(&first->lock);

	for (size_t i = first->stuck_count; i-- > 0;)
		if (has_ended(&first->stuck[i]))
			first->stuck[i] = first->stuck[--first->stuck_count];
	return first->stuck_count;
}

static void add_stuck(struct helper *first, struct stuck stuck)
{
	LOCKED(&first->lock);

	first->stuck[first->stuck_count++] = stuck;
}

void helper_await_exit(pid_t pid)
{
	CLEANUP(closep) int process = (int)syscall(SYS_pidfd_open, pid, 0);

	if (process >= 0)
		poll(&(struct pollfd){process, POLLIN, 0}, 1, EXIT_TIMEOUT_MS);
}

static void stop(struct helper *helper)
{
	pthread_mutex_lock(&helper->lock);
	pid_t pid = helper->pid;
	helper->pid = 0;
	pthread_mutex_unlock(&helper->lock);

	if (pid) {
		kill(-pid, SIGKILL);
		helper_await_exit(pid);
		add_stuck(helper->first, (struct stuck){pid, helper->hung_on});
	}
	helper->hung_on = (struct file_identity){0};
	closep(&helper->socket_fd);
	closep(&helper->frames_fd);
	reap_stuck(helper->first);
}

/* Waits until then, or until `other` is readable. Returns false as soon as there is a reply or a
 * cancellation. */
static bool is_still_silent(struct helper *helper, int other, uint64_t until)
{
	struct pollfd fds[] = {
		{helper->socket_fd, POLLIN, 0}, {helper->cancel_fd, POLLIN, 0}, {other, POLLIN, 0}};
	uint64_t left = saturating_sub(MIN(until, helper->deadline), perf_clock_now()) / NSEC_PER_MSEC + 1;

	while (poll(fds, ARRAY_SIZE(fds), (int)left) < 0 && errno == EINTR)
		;
	return !fds[0].revents && !fds[1].revents;
}

static uint64_t after_ms(int milliseconds)
{
	return perf_clock_now() + milliseconds * NSEC_PER_MSEC;
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

static int receive(struct helper *helper, uint64_t until, struct helper_reply *reply)
{
	if (is_still_silent(helper, -1, until))
		return -ETIMEDOUT;
	if (is_readable(helper->cancel_fd))
		return -ECANCELED;
	return recv(helper->socket_fd, reply, sizeof(*reply), MSG_DONTWAIT) == sizeof(*reply) ? 0 : -EPIPE;
}

/* Waits while a program that mapped the file in hand lives. Returns whether all have exited, and no reply is
 * in. */
static bool mappers_exit_by(struct helper *helper, uint64_t until)
{
	for (size_t i = 0; i < MAPPERS_MAX && helper->mappers[i].pid; i++) {
		CLEANUP(closep) int process = (int)syscall(SYS_pidfd_open, helper->mappers[i].pid, 0);

		if (process >= 0 && (!is_still_silent(helper, process, until) || !is_readable(process)))
			return false;
	}
	return true;
}

static unsigned count_hurries(struct helper *helper)
{
	LOCKED(&helper->lock);

	return helper->hurries;
}

/*
 * Reading a file keeps its mount busy, which must end soon after its programs do. A file that is left for
 * that reason is tried again when it is next mapped, or when a snapshot needs it.
 */
static bool is_too_late_to_read(struct helper *helper)
{
	return !helper->on_root_mount && helper->file_size > QUICK_READ_MAX && !count_hurries(helper) &&
	       mappers_exit_by(helper, 0);
}

static void cut_read_short(struct helper *helper, uint64_t until)
{
	until = MIN(until, helper->deadline);
	if (helper->on_root_mount || !mappers_exit_by(helper, until))
		return;
	helper_hurry(helper, true);
	/* Again and again, since the parser may not have started yet. */
	for (int delay = LINGER_MS; perf_clock_now() < until && is_still_silent(helper, -1, after_ms(delay));
	     delay = ABANDON_RETRY_MS)
		if (count_hurries(helper) == 1) /* ours, and no snapshot's */
			kill(-helper->pid, HELPER_ABANDON_SIGNAL);
	helper_hurry(helper, false);
}

/* On a busy CPU, its niceness alone can make a helper seem to hang. */
static int receive_or_hurry(struct helper *helper, uint64_t until, struct helper_reply *reply)
{
	bool is_late = is_still_silent(helper, -1, (perf_clock_now() + until) / 2);

	if (is_late)
		helper_hurry(helper, true);

	int r = receive(helper, until, reply);

	if (is_late)
		helper_hurry(helper, false);
	return r;
}

int helper_spawn(const char *name, const char *argument, int socket_fd, int frames_fd, int watch_fd,
		 pid_t *pid)
{
	char *arguments[] = {(char *)name, (char *)argument, NULL};
	/* Out of the way of the numbers that they get in the helper. */
	CLEANUP(closep) int high_socket = fcntl(socket_fd, F_DUPFD_CLOEXEC, HELPER_FRAMES_FD + 1);
	CLEANUP(closep) int high_frames = fcntl(frames_fd, F_DUPFD_CLOEXEC, HELPER_FRAMES_FD + 1);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all;

	if (high_socket < 0 || high_frames < 0)
		return negative_errno();
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	/* The caller may be a real-time thread. */
	posix_spawnattr_setschedpolicy(&attributes, SCHED_OTHER);
	sigfillset(&all);
	posix_spawnattr_setsigmask(&attributes, &all);
	posix_spawnattr_setflags(&attributes,
				 POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSCHEDULER | POSIX_SPAWN_SETSIGMASK);

	int r = watch_fd < 0 ? 0 : posix_spawn_file_actions_adddup2(&actions, watch_fd, HELPER_WATCH_FD);

	if (!r)
		r = posix_spawn_file_actions_adddup2(&actions, high_socket, HELPER_SOCKET_FD);
	if (!r)
		r = posix_spawn_file_actions_adddup2(&actions, high_frames, HELPER_FRAMES_FD);
	if (!r)
		r = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -r;
}

static int start(struct helper *helper)
{
	struct helper_reply greeting;
	int pair[2];
	pid_t pid = 0;

	if (reap_stuck(helper->first) >= STUCK_MAX)
		return -EAGAIN;
	helper->frames_fd = memfd_create("frames", MFD_CLOEXEC);
	if (helper->frames_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return negative_errno();
	helper->socket_fd = pair[0];

	int r = helper_spawn(HELPER_NAME, HELPER_ARGUMENT, pair[1], helper->frames_fd, helper->watch_fd,
			     &pid);

	close(pair[1]);
	if (r < 0)
		return r;
	pthread_mutex_lock(&helper->lock);
	helper->pid = pid;
	apply_priority(helper);
	pthread_mutex_unlock(&helper->lock);
	return receive(helper, after_ms(WORK_TIMEOUT_MS), &greeting);
}

static void discard(struct helper *helper)
{
	stop(helper);
	__atomic_add_fetch(&helper->replacements, 1, __ATOMIC_RELAXED);
}

bool helper_start(struct helper *helper)
{
	struct pollfd hangup = {.fd = helper->socket_fd};

	reap_stuck(helper->first);
	if (helper->pid && poll(&hangup, 1, 0) <= 0)
		return true;
	if (helper->pid)
		discard(helper);
	if (perf_clock_now() < helper->next_start)
		return false;

	int r = start(helper);

	if (r >= 0)
		return true;
	if (r != -ECANCELED && !helper->next_start)
		log_warning("cannot start the process that copies code: %s", strerror(-r));
	helper->next_start = perf_clock_now() + RESTART_DELAY;
	stop(helper);
	return false;
}

bool helper_runs(const struct helper *helper)
{
	return helper->pid;
}

void helper_retire(struct helper *helper)
{
	if (helper->pid)
		stop(helper);
}

/* Another try would hold up all other files again, and use up the places for stuck helpers. */
static bool still_hangs(struct helper *first, const struct file_identity *file)
{
	size_t on_device = 0;

	reap_stuck(first);

	LOCKED(&first->lock);

	for (const struct stuck *stuck = first->stuck; stuck < first->stuck + first->stuck_count; stuck++)
		if (stuck->hung_on.inode && stuck->hung_on.device == file->device &&
		    (stuck->hung_on.inode == file->inode || ++on_device == STUCK_ON_DEVICE_MAX))
			return true;
	return false;
}

/* All other files wait meanwhile, so a small one that hangs gets less time than a large one. */
static int timeout_for(const struct helper *helper, enum helper_step step)
{
	if (step == HELPER_READ)
		return (int)MIN(FIND_TIMEOUT_MS + helper->file_size / SLOWEST_BYTES_PER_MS, WORK_TIMEOUT_MS);
	return step == HELPER_FIND || step == HELPER_FIND_HELD ? FIND_TIMEOUT_MS : WORK_TIMEOUT_MS;
}

enum code_status helper_call(struct helper *helper, const struct helper_request *request,
			     struct helper_reply *reply)
{
	size_t size = offsetof(struct helper_request, query.path) + strlen(request->query.path) + 1;
	bool first = request->step != HELPER_READ && request->step != HELPER_COMPRESS;

	if (first && still_hangs(helper->first, &request->query.identity))
		return CODE_TIMED_OUT;
	if (first ? !helper_start(helper) : !helper->pid)
		return CODE_NOT_COPIED;
	if (request->step == HELPER_READ && is_too_late_to_read(helper))
		return CODE_NOT_COPIED;
	helper->has_frames |= request->step == HELPER_COMPRESS;

	uint64_t until = after_ms(timeout_for(helper, request->step));
	int r = send(helper->socket_fd, request, size, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? negative_errno()
											: 0;

	if (r >= 0 && request->step == HELPER_READ)
		cut_read_short(helper, until);
	if (r >= 0)
		r = receive_or_hurry(helper, until, reply);
	if (first) {
		helper->file = request->query.identity;
		helper->file_size = r >= 0 ? reply->facts.stamp.size : 0;
		helper->on_root_mount = r >= 0 && reply->facts.on_root_mount;
		memcpy(helper->mappers, request->query.mappers, sizeof(helper->mappers));
	}
	if (r >= 0)
		return reply->status;
	if (r == -ETIMEDOUT)
		helper->hung_on = helper->file;
	discard(helper);
	return r == -ETIMEDOUT ? CODE_TIMED_OUT : CODE_NOT_COPIED;
}

enum code_status helper_call_once(const struct helper_request *request, struct helper_reply *reply)
{
	struct helper *helper = NULL;

	if (helper_new(&helper) < 0)
		return CODE_NOT_COPIED;
	helper_hurry(helper, true);

	enum code_status status = helper_call(helper, request, reply);
	pid_t answered = helper->pid;

	helper_free(helper);
	if (answered)
		waitpid(answered, NULL, 0);
	return status;
}

void helper_set_watch_fd(struct helper *helper, int fd)
{
	helper->watch_fd = fd;
}

void helper_set_deadline(struct helper *helper, uint64_t deadline)
{
	helper->deadline = deadline;
}

void helper_set_prompt(struct helper *helper, bool prompt)
{
	LOCKED(&helper->lock);

	if (helper->prompt == prompt)
		return;
	helper->prompt = prompt;
	apply_priority(helper);
}

struct code_result helper_keep_image(struct helper *helper, struct cache *cache, const struct digest *digest)
{
	struct helper_request request = {.step = HELPER_COMPRESS};
	struct code_result result = {.status = CODE_COPIED, .digest = *digest};
	struct helper_reply reply = {0};

	if (cache_has(cache, digest))
		return result;

	enum code_status status = helper_call(helper, &request, &reply);

	if (status != CODE_COPIED)
		return (struct code_result){.status = status};

	int r = cache_add_frames(cache, digest, helper->frames_fd, reply.frames_size);

	if (r < 0)
		return (struct code_result){.status = r == -EFBIG ? CODE_TOO_LARGE : cache_failure(r)};
	return result;
}

void helper_forget(struct helper *helper)
{
	enum helper_step step = HELPER_FORGET;

	if (helper->pid && (send(helper->socket_fd, &step, sizeof(step), MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ||
			    (helper->has_frames && ftruncate(helper->frames_fd, 0) < 0)))
		discard(helper);
	helper->has_frames = false;
}

void helper_hurry(struct helper *helper, bool hurry)
{
	LOCKED(&helper->lock);

	helper->hurries += hurry ? 1 : -1;
	apply_priority(helper);
}

void helper_cancel(struct helper *helper)
{
	eventfd_write(helper->cancel_fd, 1);
}

uint64_t helper_replacements(struct helper *helper)
{
	return __atomic_load_n(&helper->replacements, __ATOMIC_RELAXED);
}

static int make(struct helper *first, struct helper **result)
{
	CLEANUP(closep) int cancel_fd = first ? -1 : eventfd(0, EFD_CLOEXEC);
	struct helper *helper = first || cancel_fd >= 0 ? malloc(sizeof(*helper)) : NULL;

	if (!helper)
		return negative_errno();
	*helper = (struct helper){
		.first = first ?: helper,
		.socket_fd = -1,
		.frames_fd = -1,
		.watch_fd = -1,
		.deadline = TIME_NEVER,
		.cancel_fd = first ? first->cancel_fd : take_fd(&cancel_fd),
		.base_priority = getpriority(PRIO_PROCESS, 0),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	*result = helper;
	return 0;
}

int helper_new(struct helper **result)
{
	return make(NULL, result);
}

int helper_new_beside(struct helper *first, struct helper **result)
{
	return make(first, result);
}

void helper_free(struct helper *helper)
{
	if (!helper)
		return;
	stop(helper);
	if (helper->first == helper)
		closep(&helper->cancel_fd);
	free(helper);
}
