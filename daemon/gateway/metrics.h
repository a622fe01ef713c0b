/* The daemon's status in Prometheus's text format. docs/remote.md lists the metrics. */
#pragma once

#include <event2/buffer.h>
#include <jansson.h>
#include <stdint.h>

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* status is NULL if the daemon gave none. What it lacks is left out, and never reported as 0. */
void metrics_write(struct evbuffer *out, const json_t *status, int64_t certificate_expiry);
