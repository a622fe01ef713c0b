/*
 * Whose task a fatal signal hit. Without a core dump it may be gone before a thread of ours can look in
 * /proc, so a BPF program on signal:signal_deliver notes its name and user.
 */
#pragma once

#include "daemon/triggers/rate-limit.h"

/* The program lives as long as the event. Returns the descriptor of its notes, or a negative errno. */
int crash_origin_attach(int event_fd, int handler_offset);
/* notes_fd may be negative. Returns false if the task is in neither the notes nor /proc. */
bool crash_origin_find(int notes_fd, int32_t tid, struct event_origin *origin);
