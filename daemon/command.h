/* `lookbackd -- COMMAND`: the child, and the private places that its recording goes to. */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>

#include "daemon/config/config.h"
#include "daemon/snapshot/snapshot.h"

struct command {
	_Atomic pid_t pid; /* 0 if there is none, or no longer */
	int gate;          /* the child waits on it before its exec */
	int status;        /* as a shell would give it, once the child has ended */
	char name[128], line[512];
	int cache_lock;
	char scratch[PATH_MAX]; /* a cache that is removed at the end; may be empty */
};

/* Forks a child that waits, with this signal mask. Call it before there are threads. */
int command_spawn(struct command *command, char **argv, const sigset_t *mask, struct error *error);
/* Lets it exec. If that fails, status is 126 or 127. */
int command_release(struct command *command, struct error *error);
/* Passes on a signal that we got in its place. */
void command_forward(const struct command *command, const struct signalfd_siginfo *info);
/* Returns whether it has ended, and then describes how. */
bool command_reap(struct command *command, struct trigger *trigger);
/* Ends a child that was never released. */
void command_done(struct command *command);

/* Writes the user's own store, or returns false if they have no home. */
bool command_default_store(char path[static PATH_MAX]);
/* The user's own cache, or a temporary one if another recording has that. */
int command_default_cache(struct command *command, char path[static PATH_MAX], struct error *error);
