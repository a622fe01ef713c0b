#include "gateway/tcp.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

union ip_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int listen_at(const char *host, uint16_t port)
{
	union ip_address v4 = {.v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
	union ip_address v6 = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
	bool is_v6 = inet_pton(AF_INET6, host, &v6.v6.sin6_addr) == 1;

	if (!is_v6 && inet_pton(AF_INET, host, &v4.v4.sin_addr) != 1)
		return -EDESTADDRREQ;

	CLEANUP(closep)
	int fd = socket(is_v6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	/* Connections inherit TCP_NODELAY; without it an answer's last record waits for an acknowledgement.
	 */
	if (fd < 0 || set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) < 0 ||
	    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) < 0 ||
	    (is_v6 && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) < 0) ||
	    bind(fd, is_v6 ? &v6.any : &v4.any, is_v6 ? sizeof(v6.v6) : sizeof(v4.v4)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return negative_errno();
	return take_fd(&fd);
}

int tcp_listen(const struct address *address, struct error *error)
{
	const char *host = address->host;
	int fd = listen_at(*host ? host : "::", address->port);

	if (fd == -EAFNOSUPPORT && !*host)
		fd = listen_at("0.0.0.0", address->port);
	if (fd == -EDESTADDRREQ)
		return error_set(error, fd, "Listen: %s is not a numeric address", host);
	if (fd < 0)
		return error_set(error, fd, "cannot listen at port %u%s%s: %m", address->port,
				 *host ? " of " : "", host);
	return fd;
}

const char *tcp_peer_name(const struct sockaddr *peer, char out[static TCP_NAME_SIZE])
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)peer;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)peer;

	if (peer && peer->sa_family == AF_INET)
		inet_ntop(AF_INET, &v4->sin_addr, out, TCP_NAME_SIZE);
	else if (!peer || peer->sa_family != AF_INET6)
		snprintf(out, TCP_NAME_SIZE, "an unknown address");
	else if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
		inet_ntop(AF_INET, &v6->sin6_addr.s6_addr32[3], out, TCP_NAME_SIZE);
	else
		inet_ntop(AF_INET6, &v6->sin6_addr, out, TCP_NAME_SIZE);
	return out;
}

const char *tcp_own_name(int fd, char out[static TCP_NAME_SIZE])
{
	union ip_address own = {.v6 = {0}};
	char host[TCP_NAME_SIZE];

	getsockname(fd, &own.any, &(socklen_t){sizeof(own)});
	tcp_peer_name(&own.any, host);
	if (own.any.sa_family == AF_INET6)
		snprintf(out, TCP_NAME_SIZE, "[%.46s]:%u", host, ntohs(own.v6.sin6_port));
	else
		snprintf(out, TCP_NAME_SIZE, "%.46s:%u", host, ntohs(own.v4.sin_port));
	return out;
}
