/* Does one task on every host of --host, side by side, and reports each as soon as it has ended. */
#pragma once

#include <jansson.h>

#include "client/cli.h"

struct fleet_task {
	const char *route; /* NULL to go straight to the download */
	bool post;
	const json_t *body; /* may be NULL */
	bool download;      /* of name, or else of the snapshot that the answer names */
	const char *name;
	/* For people, unless the task downloads. host is NULL for the local daemon. */
	void (*print)(const char *host, const json_t *answer);
	/* Optional. Returns NULL, or why this answer counts as a failure. */
	const char *(*judge)(const json_t *answer);
};

/* Returns the exit status: a failure if any host failed. */
int fleet_run(const struct cli *cli, const struct fleet_task *task);
