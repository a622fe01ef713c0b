#include "daemon/code/user/holds.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/code/user/helper.h"
#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/sys/log.h"
#include "daemon/sys/machine.h"

#define PATIENCE NSEC_PER_SEC
#define RESTART_DELAY (5 * NSEC_PER_SEC)

enum {
	SLOTS_FOR_WAITING = HOLD_SLOTS * 3 / 4,
	/* A filesystem can keep even a killed process for ever. */
	UNREAPED_MAX = 4,
};

struct holds {
	struct hold_table *table;
	int table_fd;                /* -1 if the table cannot be shared, and then there is no holder */
	_Atomic uint32_t stalled_at; /* one more than the count of answers, when one last came too late */

	/* Of the thread that restores. */
	pid_t pids[UNREAPED_MAX];
	size_t pid_count;
	uint64_t next_start;

	pthread_mutex_t lock;
	int socket_fd;
	uint32_t serial, next_slot, used, risks;
	void *owners[HOLD_SLOTS];
};

static int exchange_socket(struct holds *holds, int fd)
{
	LOCKED(&holds->lock);
	int old = holds->socket_fd;

	holds->socket_fd = fd;
	return old;
}

static int start(struct holds *holds)
{
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return negative_errno();

	CLEANUP(closep) int ours = pair[0];
	CLEANUP(closep) int theirs = pair[1];
	int r = helper_spawn(HOLDER_NAME, HOLDER_ARGUMENT, theirs, holds->table_fd, -1, &pid);

	if (r < 0)
		return r;
	/* From here, so that it is up at once on a busy CPU too. Without the right to that it is only slower.
	 */
	sched_setscheduler(pid, SCHED_FIFO | SCHED_RESET_ON_FORK,
			   &(struct sched_param){.sched_priority = PRIORITY_PROMPT});
	holds->pids[holds->pid_count++] = pid;
	exchange_socket(holds, take_fd(&ours));
	return 0;
}

static void reap(struct holds *holds)
{
	for (size_t i = holds->pid_count; i-- > 0;)
		if (waitpid(holds->pids[i], NULL, WNOHANG) != 0)
			holds->pids[i] = holds->pids[--holds->pid_count];
}

void holds_restore(struct holds *holds)
{
	if (holds->socket_fd >= 0 && poll(&(struct pollfd){.fd = holds->socket_fd}, 1, 0) <= 0)
		return;

	CLEANUP(closep) UNUSED int ended = exchange_socket(holds, -1);

	reap(holds);
	if (holds->table_fd < 0 || holds->pid_count == UNREAPED_MAX || perf_clock_now() < holds->next_start)
		return;
	holds->next_start = perf_clock_now() + RESTART_DELAY;
	(void)start(holds);
}

/* In turn, which gives the holder time to let go of what a slot had. */
static uint32_t free_slot(struct holds *holds)
{
	while (holds->owners[holds->next_slot])
		holds->next_slot = (holds->next_slot + 1) % HOLD_SLOTS;

	uint32_t slot = holds->next_slot;

	holds->next_slot = (slot + 1) % HOLD_SLOTS;
	return slot;
}

static bool needs_request(const struct holds *holds, const struct hold_ticket *ticket, bool can_wait)
{
	const struct hold_slot *slot = &holds->table->slots[ticket->slot];

	if (!ticket->number)
		return holds->used < (can_wait ? SLOTS_FOR_WAITING : HOLD_SLOTS);
	/* The file itself is checked when it is copied. */
	return slot->answered != ticket->serial || slot->hold.kind != HOLD_FILE;
}

void holds_ask(struct holds *holds, struct hold_ticket *ticket, const struct file_query *query, bool can_wait,
	       void *owner)
{
	LOCKED(&holds->lock);

	if (holds->socket_fd < 0 || !needs_request(holds, ticket, can_wait))
		return;
	if (!++holds->serial)
		holds->serial++;

	const struct hold_request request = {
		.slot = ticket->number ? ticket->slot : free_slot(holds),
		.ticket = ticket->number ?: holds->serial,
		.serial = holds->serial,
		.can_wait = can_wait,
		.asked_at = perf_clock_now(),
		.query = *query,
	};
	size_t size = offsetof(struct hold_request, query.path) + strlen(query->path) + 1;

	holds->table->slots[request.slot].ticket = request.ticket;
	if (send(holds->socket_fd, &request, size, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		return;
	holds->used += !ticket->number;
	holds->owners[request.slot] = owner;
	*ticket = (struct hold_ticket){request.ticket, request.slot, request.serial, ticket->asks + 1,
				       request.asked_at};
}

void holds_report_risks(struct holds *holds, void (*report)(void *context, void *owner, enum hold_risk risk),
			void *context)
{
	LOCKED(&holds->lock);
	uint32_t risks = holds->table->risks;

	if (risks == holds->risks)
		return;
	holds->risks = risks;
	/* The oldest first. */
	for (size_t i = 0; i < HOLD_SLOTS; i++) {
		size_t slot = (holds->next_slot + i) % HOLD_SLOTS;
		enum hold_risk risk = holds->owners[slot]
					      ? atomic_exchange(&holds->table->slots[slot].risk, RISK_NONE)
					      : RISK_NONE;

		if (risk != RISK_NONE)
			report(context, holds->owners[slot], risk);
	}
}

struct hold holds_await(struct holds *holds, const struct hold_ticket *ticket)
{
	struct hold_slot *slot = &holds->table->slots[ticket->slot];

	while (ticket->number) {
		uint32_t answered = slot->answered, progress = holds->table->answers + 1;
		uint64_t left = saturating_sub(ticket->asked_at + PATIENCE, perf_clock_now());

		if (answered == ticket->serial)
			return slot->hold;
		/* A holder that hangs delays one file, and not all. */
		if (!left || holds->stalled_at == progress) {
			holds->stalled_at = progress;
			break;
		}
		futex_wait(&slot->answered, answered, left);
	}
	return (struct hold){0};
}

void holds_note_known(struct holds *holds, const struct hold *hold, bool known)
{
	holds->table->known[hold->key % HOLD_KNOWN_KEYS] = known ? hold->key : 0;
}

void holds_release(struct holds *holds, struct hold_ticket *ticket)
{
	LOCKED(&holds->lock);

	if (!ticket->number)
		return;
	holds->owners[ticket->slot] = NULL;
	holds->used--;
	holds->table->slots[ticket->slot].ticket = 0;
	holds->table->slots[ticket->slot].risk = RISK_NONE;
	holds->table->changes++;
	futex_wake_all(&holds->table->changes);
	*ticket = (struct hold_ticket){0};
}

int holds_new(struct holds **result)
{
	CLEANUP(freep) struct holds *holds = calloc(1, sizeof(*holds));
	CLEANUP(closep) int fd = memfd_create("holds", MFD_CLOEXEC);
	/* RLIMIT_FSIZE holds for this too. */
	int r = fd < 0 || ftruncate(fd, sizeof(*holds->table)) < 0 ? negative_errno() : 0;

	if (!holds)
		return -ENOMEM;
	holds->table = mmap(NULL, sizeof(*holds->table), PROT_READ | PROT_WRITE,
			    r < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
	if (holds->table == MAP_FAILED)
		return negative_errno();
	holds->table_fd = r < 0 ? -1 : take_fd(&fd);
	holds->socket_fd = -1;
	init_urgent_mutex(&holds->lock);
	if (r < 0 || (r = start(holds)) < 0)
		log_warning("cannot start the process that holds files: %s", strerror(-r));
	*result = TAKE_PTR(holds);
	return 0;
}

void holds_free(struct holds *holds)
{
	if (!holds)
		return;
	closep(&holds->socket_fd);
	for (size_t i = 0; i < holds->pid_count; i++) {
		kill(holds->pids[i], SIGKILL);
		helper_await_exit(holds->pids[i]);
	}
	reap(holds);
	munmap(holds->table, sizeof(*holds->table));
	closep(&holds->table_fd);
	free(holds);
}
