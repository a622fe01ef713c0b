/* Who sent a signal. One BPF program serves all who hold it. Thread-safe. */
#pragma once

#include "daemon/snapshot/victim.h"

/* Signals from before the first call are not known. Each call needs its release, also if it fails. */
int signal_senders_hold(void);
void signal_senders_release(void);

/*
 * While it is held. Names the sender of the last victim->signal that the victim's process was sent since
 * then. Returns the signal's time, or 0 if none is known. Faults and timers are not noted.
 */
uint64_t signal_sender_find(struct victim *victim, uint64_t since);
/* The same for the last signal, of those that may end a process, that this one sent it. Sets victim->signal.
 */
uint64_t signal_find_from(struct victim *victim, int sender, uint64_t since);
