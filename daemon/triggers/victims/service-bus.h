/*
 * systemd's word that a service has failed. It comes over systemd's own socket, so it needs no bus daemon,
 * and waits for none.
 */
#pragma once

#include "common/base/cgroup-owner.h"
#include "common/base/error.h"

/* One for each run that fails, as soon as systemd has decided so. The ids are 0 where there is none. */
struct service_failure {
	char unit[OWNER_NAME_MAX], result[16];
	uint64_t time;
	int main_pid, control_pid; /* those that are still there */
	int last_control_pid;      /* of the run's latest ExecStartPre= or the like */
	int last_main_pid;
	int main_code, main_status; /* as from waitid(), if it has ended */
};

struct service_bus;

/* -ENOMEDIUM if systemd does not run this machine. Failures from before the call are not reported. */
int service_bus_new(struct service_bus **result, struct error *error);
void service_bus_free(struct service_bus *bus);
DEFINE_CLEANUP(struct service_bus *, service_bus_free)

/* systemd's pid; 0 if it is outside our PID namespace. */
int service_bus_manager(const struct service_bus *bus);
/* Readable when service_bus_next() has work. */
int service_bus_fd(const struct service_bus *bus);
/* Returns 1, or 0 if there is none for now. It connects again when systemd has executed itself anew. */
int service_bus_next(struct service_bus *bus, struct service_failure *failure, struct error *error);
