/* Whom an incident befell, and at whose hand. */
#pragma once

#include "common/base/cgroup-owner.h"
#include "common/format/manifest.h"

/* Zeros and empty texts for what is not known. */
struct task_identity {
	int pid, tid;
	char comm[16], cgroup[384];
};

struct victim {
	struct task_identity task, sender;
	bool sent_by_kernel;
	int signal, exit_status;
	/* Of a service that has failed: its name, and systemd's word for why. */
	char service[OWNER_NAME_MAX], result[16];
};

/* Fills in what is missing, given the tid, if the task is still there under that name. */
void task_identity_from_proc(struct task_identity *task);
/* Writes "nginx/124", and returns out. */
const char *task_identity_text(char out[static 32], const struct task_identity *task);
#define IDENTITY_TEXT(task) task_identity_text((char[32]){0}, (task))

/* The system's service that it belongs to, and not a user's or a container's within that. NULL if none. */
const char *victim_service(const struct victim *victim, char out[static OWNER_NAME_MAX]);
/* If the kernel's report is of an RCU stall or a soft lockup, and says which task is stuck. */
void victim_from_report(struct victim *victim, const char *report);
int victim_describe(const struct victim *victim, struct manifest *manifest);
