/* The control API's Unix socket: the service manager's if it passed one, else our own. */
#pragma once

#include "common/http/http.h"

struct server;

/* A socket that it creates at path is for our user, and for ACCESS_GROUP if that exists. */
int server_new(struct event_base *base, const char *path, const struct server_handler *handler,
	       struct server **server, struct error *error);
/* Sends what it can of the answers given, and removes a socket that it made. Calls the handler no more. */
void server_free(struct server *server);
