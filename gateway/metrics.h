/* The daemon's status in Prometheus's text format. docs/remote.md lists the metrics. */
#pragma once

#include <event2/buffer.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

struct gateway_figures {
	int64_t certificate_expiry, crl_expiry; /* seconds since the epoch; 0 if no list ends */
	bool reload_failed;
};

/* status is NULL if the daemon gave none. What it lacks is left out, and never reported as 0. */
void metrics_write(struct evbuffer *out, const json_t *status, const struct gateway_figures *own);
