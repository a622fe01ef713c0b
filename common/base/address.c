#include "common/base/address.h"

#include <arpa/inet.h>

#include "common/base/parse.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

int address_parse(const char *text, struct address *address)
{
	bool bracketed = *text == '[';
	const char *host = text + bracketed;
	size_t length = bracketed ? strcspn(host, "]") : strspn(host, NAME_CHARACTERS);
	struct address parsed = {0};
	uint64_t port = DEFAULT_PORT;
	struct in6_addr binary;

	if (!length || length > ADDRESS_HOST_MAX)
		return -EINVAL;
	memcpy(parsed.host, host, length);
	if (bracketed && (!host[length] || inet_pton(AF_INET6, parsed.host, &binary) != 1))
		return -EINVAL;

	const char *rest = host + length + bracketed;

	if (*rest && (*rest != ':' || rest[1 + strspn(rest + 1, DIGITS)] || parse_u64(rest + 1, &port) < 0 ||
		      port > UINT16_MAX))
		return -EINVAL;
	parsed.port = port;
	*address = parsed;
	return 0;
}
