/*
 * usage: daemon-status SOCKET [settled]
 * Prints the daemon's status, and fails unless it records. For polling: in the emulated machine `lookback`
 * takes seconds to load its libraries, and the daemon far longer to copy them.
 * Starting this program gives the daemon a few files to check. With `settled`, it asks again while so few
 * wait.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { OWN_FILES_MAX = 8, TRIES = 10, PAUSE_US = 5000 };

static char answer[1 << 20];

/* Returns how many files wait to be checked. */
static long ask(const char *path)
{
	static const char request[] = "GET /v1/status HTTP/1.0\r\n\r\n", key[] = "\"pending\":";
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	ssize_t size;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    write(fd, request, strlen(request)) < 0 ||
	    (size = recv(fd, answer, sizeof(answer) - 1, MSG_WAITALL)) < 0)
		err(1, "%s", path);
	close(fd);
	answer[size] = '\0';

	const char *pending = strstr(answer, key);

	return pending ? strtol(pending + strlen(key), NULL, 10) : 0;
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 3)
		errx(2, "usage: daemon-status SOCKET [settled]");

	long pending = ask(argv[1]);

	for (int i = 1; argc == 3 && i < TRIES && pending && pending <= OWN_FILES_MAX; i++) {
		usleep(PAUSE_US);
		pending = ask(argv[1]);
	}

	const char *body = strchr(answer, '{'), *recording = strstr(answer, "\"recording\":");

	if (!body || !recording)
		errx(1, "no status in the answer: %s", answer);
	puts(body);
	return recording[strcspn(recording, "tf")] != 't';
}
