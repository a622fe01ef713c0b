/*
 * Notices that the machine has been suspended, or has got far enough to take its CPUs offline. The kernel
 * sends no uevent for those CPUs, and their perf events have ended for good. For the event loop.
 */
#pragma once

#include "common/base/parse.h"

/* CPUs go in order, up or down, and one stays. So the first to go is the lowest, the next or the highest. */
enum { WITNESSES = 3 };

struct suspend_watch {
	int fd; /* becomes readable when the machine wakes, or the time is set */
	uint64_t epoch;
	size_t count;
	struct witness {
		int cpu;
		uint64_t incarnation; /* differs once the CPU has been offline */
		int stopwatch;        /* an event whose time stops then; -1 if there is none */
		uint64_t started_at;  /* on the scheduler's clock */
		bool has_left;
	} witnesses[WITNESSES];
};

/* suspend_watch_done() is due even if it fails. */
int suspend_watch_init(struct suspend_watch *watch);
/* Takes the present as the state to compare with. */
void suspend_watch_arm(struct suspend_watch *watch, const struct cpu_mask *online);
/* Call it before uevents are read: any that explains what it finds has then been sent. */
void suspend_watch_look(struct suspend_watch *watch);
/*
 * Whether there was a suspend, given the CPUs that are known to have been offline for another reason. If so,
 * all CPUs were online until *since.
 */
bool suspend_watch_found(const struct suspend_watch *watch, const struct cpu_mask *explained,
			 uint64_t *since);
void suspend_watch_done(struct suspend_watch *watch);
