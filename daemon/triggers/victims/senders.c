#include "daemon/triggers/victims/senders.h"

#include <bpf/bpf.h>

#include "daemon/sys/background-job.h"
#include "daemon/sys/clock.h"
#include "daemon/triggers/bpf/senders.h"

#include <daemon/triggers/bpf/senders.skel.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct senders_bpf *object;
static unsigned holders;
/* So that a lookup does not wait for the kernel to load or unload the program. */
static _Atomic int notes_fd = -1;

int signal_senders_hold(void)
{
	LOCKED(&lock);

	holders++;
	if (object)
		return 0;
	object = senders_bpf__open();
	if (!object)
		return negative_errno();
	object->rodata->facts_namespace = task_facts_namespace();

	int r = senders_bpf__load(object) ?: senders_bpf__attach(object);

	if (r < 0)
		senders_bpf__destroy(TAKE_PTR(object));
	else
		notes_fd = bpf_map__fd(object->maps.notes);
	return r;
}

void signal_senders_release(void)
{
	LOCKED(&lock);

	if (--holders)
		return;
	notes_fd = -1;
	senders_bpf__destroy(TAKE_PTR(object));
}

static uint64_t look_up(int pid, int signal, uint64_t since, struct sender_note *note)
{
	const struct sent_signal key = {(uint32_t)pid, (uint32_t)signal};
	int fd = notes_fd;
	uint64_t time =
		fd < 0 || bpf_map_lookup_elem(fd, &key, note) < 0 ? 0 : perf_clock_from_monotonic(note->time);

	return time >= since ? time : 0;
}

uint64_t signal_sender_find(struct victim *victim, uint64_t since)
{
	struct sender_note note;
	uint64_t time = look_up(victim->task.pid, victim->signal, since, &note);

	if (time && note.by_kernel)
		victim->sent_by_kernel = true;
	else if (time)
		victim->sender = task_facts_identity(&note.sender);
	return time;
}

uint64_t signal_find_from(struct victim *victim, int sender, uint64_t since)
{
	uint64_t last = 0;

	for (int signal = 1; signal < STANDARD_SIGNALS; signal++) {
		struct sender_note note;
		uint64_t time = look_up(victim->task.pid, signal, MAX(since, last), &note);

		if (!time || note.by_kernel || note.sender.pid != (uint32_t)sender)
			continue;
		last = time;
		victim->signal = signal;
		victim->sender = task_facts_identity(&note.sender);
	}
	return last;
}
