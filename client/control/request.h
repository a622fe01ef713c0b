/* Requests to the daemon's control API. An error has the daemon's own words, where it answered. */
#pragma once

#include <jansson.h>

#include "common/base/error.h"

/* Both return -ECONNREFUSED if no daemon listens. The answer is an object, and the caller's. */
int request_get(const char *socket, const char *route, json_t **answer, struct error *error);
/* Waits for as long as the daemon takes. body may be NULL. */
int request_post(const char *socket, const char *route, const json_t *body, json_t **answer,
		 struct error *error);
/* Writes a snapshot to fd. Fails unless all of it came. */
int request_snapshot_file(const char *socket, const char *name, int fd, struct error *error);
/* Likewise a new one, which the daemon does not store. body may be NULL. */
int request_peek(const char *socket, const json_t *body, int fd, struct error *error);
/* What a POST sends for this JSON, or for NULL. To be freed; NULL if memory is out. */
char *request_body(const json_t *body);

/* A member's text, or fallback if it is absent or empty. */
const char *member_text(const json_t *object, const char *key, const char *fallback);
/* 0 if it is absent. */
uint64_t member_number(const json_t *object, const char *key);
/* To standard output, in ASCII, so that no name can steer a terminal. */
void print_answer(const json_t *answer);
/* Scripts get the path as it is; a terminal gets it harmless. */
void print_path(const char *path);
