/*
 * usage: notify-listener SOCKET FILE
 * Stands in for the service manager: prints "ready", then writes each datagram to FILE as a line.
 */
#include <err.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/workload.h"

int main(int argc, char **argv)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	char message[4096];

	if (argc != 3)
		errx(2, "usage: notify-listener SOCKET FILE");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);

	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "%s", argv[1]);
	announce_ready();
	if (!freopen(argv[2], "w", stdout))
		err(1, "%s", argv[2]);
	for (ssize_t size; (size = recv(fd, message, sizeof(message), 0)) >= 0; fflush(stdout))
		printf("%.*s\n", (int)size, message);
	err(1, "recv");
}
