#include "daemon/api/server.h"

#include <grp.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "common/base/io.h"
#include "common/format/snapshot-name.h"
#include "daemon/sys/log.h"

enum { SOCKET_MODE = 0660, CONNECTIONS_MAX = 128, GROUP_ENTRY_MAX = 1024 * 1024 };

struct server {
	struct sockaddr_un address;
	struct stat socket_file; /* all zeros unless we made it */
	struct http_server *http;
};

/* How many descriptors the service manager passed, or a negative errno. */
static int passed_count;

/* This marks them close-on-exec and edits the environment, so it must precede every child and thread. */
__attribute__((constructor)) static void claim_passed_sockets(void)
{
	passed_count = sd_listen_fds(true);
}

static int take_passed_socket(struct error *error)
{
	int count = passed_count, fd = SD_LISTEN_FDS_START;

	passed_count = 0;
	if (count < 0)
		return error_set(error, count, "cannot take the service manager's socket: %m");
	if (count > 1)
		return error_set(error, -EINVAL, "the service manager passed %d sockets; expected one",
				 count);
	/* The API trusts whoever can connect, so it must never face a network. */
	if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) <= 0)
		return error_set(error, -EINVAL,
				 "the service manager passed no listening Unix stream socket");
	return evutil_make_socket_nonblocking(fd) < 0 ? error_set(error, negative_errno(), "%m") : fd;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int remove_stale_socket(const struct sockaddr_un *address, struct error *error)
{
	CLEANUP(closep) int fd = new_socket();
	struct stat status;

	if (lstat(address->sun_path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return error_set(error, -EEXIST, "it exists and is no socket");
	if (fd >= 0 &&
	    (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN))
		return error_set(error, -EADDRINUSE, "another process serves it");
	if (errno != ECONNREFUSED || unlink(address->sun_path) < 0)
		return error_set(error, negative_errno(), "%m");
	return 0;
}

/* Returns 0 also if there is no such group. */
static int give_to_group(const char *path)
{
	struct group entry, *found = NULL;
	CLEANUP(freep) char *members = malloc(GROUP_ENTRY_MAX);
	int r = members ? -getgrnam_r(ACCESS_GROUP, &entry, members, GROUP_ENTRY_MAX, &found) : -ENOMEM;

	if (!found)
		return r == -ENOENT ? 0 : r;
	return lchown(path, -1, found->gr_gid) < 0 ? negative_errno() : 0;
}

static int open_socket(struct server *server, const char *path, struct error *error)
{
	struct sockaddr_un *address = &server->address, folder;

	if (strlen(path) >= sizeof(address->sun_path))
		return error_set(error, -ENAMETOOLONG, "%m");
	address->sun_family = AF_UNIX;
	memcpy(address->sun_path, path, strlen(path) + 1);
	folder = *address;
	int r = make_directories(dirname(folder.sun_path), 0755);

	if (r < 0)
		return error_set(error, r, "%m");
	r = remove_stale_socket(address, error);
	if (r < 0)
		return r;
	CLEANUP(closep) int fd = new_socket();

	/* The file starts with the socket's mode less the umask, so it is never open to others. */
	if (fd < 0 || fchmod(fd, SOCKET_MODE) < 0 ||
	    bind(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 ||
	    lstat(path, &server->socket_file) < 0 || chmod(path, SOCKET_MODE) < 0)
		return error_set(error, negative_errno(), "%m");
	r = give_to_group(path);
	/* A user's own daemon cannot give its socket away, and need not. */
	if (r < 0 && geteuid() == 0)
		log_warning("cannot give %s to the group " ACCESS_GROUP ": %s", path, strerror(-r));
	if (listen(fd, SOMAXCONN) < 0)
		return error_set(error, negative_errno(), "%m");
	return take_fd(&fd);
}

DEFINE_CLEANUP(struct server *, server_free)

int server_new(struct event_base *base, const char *path, const struct server_handler *handler,
	       struct server **server, struct error *error)
{
	CLEANUP(server_freep) struct server *made = calloc(1, sizeof(*made));

	if (!made)
		return error_set(error, -ENOMEM, "%m");
	CLEANUP(closep) int fd = passed_count ? take_passed_socket(error) : open_socket(made, path, error);

	if (fd < 0)
		return fd;
	int r = http_server_new(base, &fd, CONNECTIONS_MAX, handler, &made->http);

	if (r < 0)
		return error_set(error, r, "%m");
	*server = TAKE_PTR(made);
	return 0;
}

void server_free(struct server *server)
{
	struct stat status;

	if (!server)
		return;
	if (lstat(server->address.sun_path, &status) == 0 && status.st_dev == server->socket_file.st_dev &&
	    status.st_ino == server->socket_file.st_ino)
		unlink(server->address.sun_path);
	http_server_free(server->http);
	free(server);
}
