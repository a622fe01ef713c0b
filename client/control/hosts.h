/* The gateways that --host names, and the certificates with which to meet them. */
#pragma once

#include <limits.h>

#include "client/cli.h"
#include "common/base/address.h"

struct host {
	char name[ADDRESS_HOST_MAX + sizeof("[]:65535")]; /* as it was typed, and safe to print */
	char label[SNAPSHOT_HOST_MAX + 1];                /* for file names; no other host has it */
	struct address address;
};

struct host_list {
	struct host *hosts;
	size_t count, capacity;
};

int host_list_parse(const char *text, struct host_list *list, struct error *error);
void host_list_done(struct host_list *list);

struct credentials {
	char certificate[PATH_MAX], key[PATH_MAX], ca[PATH_MAX];
};

/* Each file is the option's, the environment's, the user's or the system's. Fails unless all can be read. */
int credentials_find(const struct remote_options *options, struct credentials *credentials,
		     struct error *error);
