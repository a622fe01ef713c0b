/* The gateway's listening socket, and the names of a connection's ends. */
#pragma once

#include <sys/socket.h>

#include "common/base/address.h"
#include "common/base/error.h"

enum { TCP_NAME_SIZE = 80 };

/* Returns a socket that does not block. The host is a numeric address, or empty for all of them. */
int tcp_listen(const struct address *address, struct error *error);

/* "192.0.2.1:7457" or "[2001:db8::1]:7457". Returns out. */
const char *tcp_own_name(int fd, char out[static TCP_NAME_SIZE]);
/* The address alone. Returns out. */
const char *tcp_peer_name(const struct sockaddr *peer, char out[static TCP_NAME_SIZE]);
