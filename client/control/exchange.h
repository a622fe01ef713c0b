/* One request and its answer, as a libcurl handle, to the daemon's socket or to a gateway. */
#pragma once

#include <jansson.h>

#include "client/control/hosts.h"
#include "client/control/libcurl.h"

/* The caller fills in the first group; the rest starts as zeros. It must not move once it is prepared. */
struct exchange {
	const char *socket; /* or else: */
	const struct host *host;
	const struct credentials *credentials;
	const char *route;
	const char *body; /* NULL for GET */
	int fd;           /* takes a successful answer, unless it is -1 */
	uint64_t size;    /* what that must come to; 0 if it is not known */

	CURL *curl;
	struct buffer answer;
	uint64_t written;
	int write_error;
	char detail[CURL_ERROR_SIZE];
};

/* Sets up exchange->curl, for the caller to run. */
int exchange_prepare(struct exchange *exchange, struct error *error);
/*
 * Judges the finished transfer. An error has the daemon's own words, where it answered. Unless answer is
 * NULL, it gets the JSON object that came.
 */
int exchange_finish(struct exchange *exchange, CURLcode code, json_t **answer, struct error *error);
/* The seconds after which a rate limit said to try again, or 0. */
int64_t exchange_retry_after(const struct exchange *exchange);
void exchange_done(struct exchange *exchange);
