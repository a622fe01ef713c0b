/*
 * usage: daemon-status SOCKET
 * Prints the daemon's status, and fails unless it records. For polling: in the emulated machine `lookback`
 * takes seconds to load its libraries, and the daemon far longer to copy them.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static const char request[] = "GET /v1/status HTTP/1.0\r\n\r\n";
	static char answer[1 << 20];
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (argc != 2)
		errx(2, "usage: daemon-status SOCKET");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    write(fd, request, strlen(request)) < 0 || recv(fd, answer, sizeof(answer) - 1, MSG_WAITALL) < 0)
		err(1, "%s", argv[1]);

	const char *body = strchr(answer, '{'), *recording = strstr(answer, "\"recording\":");

	if (!body || !recording)
		errx(1, "no status in the answer: %s", answer);
	puts(body);
	return recording[strcspn(recording, "tf")] != 't';
}
