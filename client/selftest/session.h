/* The workload, under a recorder of the selftest's own. It has no store, and shares nothing with a daemon. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "client/selftest/workload.h"

struct session {
	pid_t recorder;   /* 0 if there is none */
	int channel, log; /* start as -1 */
	char socket[PATH_MAX];
	struct workload_order order;
	struct workload_account account;
};

/* `order` is set. Returns once the workload waits, and is recorded. One at a time. */
int session_start(struct session *session, struct error *error);
/* Has the workload do its work once more, and updates the account. */
int session_work(struct session *session, struct error *error);
void session_done(struct session *session);
