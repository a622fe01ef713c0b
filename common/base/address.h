/* A gateway's place in the network, as people write it. */
#pragma once

#include "common/base/util.h"

/* Where lookback-gateway listens, unless it is told otherwise. */
#define DEFAULT_PORT 7457

enum { ADDRESS_HOST_MAX = 253 };

struct address {
	char host[ADDRESS_HOST_MAX + 1]; /* without brackets */
	uint16_t port;
};

/*
 * HOST, HOST:PORT, [IPV6] or [IPV6]:PORT, with DEFAULT_PORT where there is none. Returns 0 or -EINVAL. A host
 * holds nothing that means something in a URL.
 */
int address_parse(const char *text, struct address *address);
