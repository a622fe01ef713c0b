#include "daemon/sys/uevents.h"

#include <linux/netlink.h>
#include <sys/socket.h>

enum { UEVENT_ROOM = 2 * MIB, KERNEL_UEVENT_GROUP = 1 };

/* No socket filter keeps other uevents out: it would be code that the kernel reports to nobody. */
int uevents_open(void)
{
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENT_GROUP};
	int room = UEVENT_ROOM;
	CLEANUP(closep)
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return negative_errno();
	/* Without the privilege, a storm of devices counts as a loss sooner. */
	(void)setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room));
	return take_fd(&fd);
}

int uevents_next(int fd, char message[static PATH_MAX])
{
	struct sockaddr_nl sender = {0};
	socklen_t sender_size = sizeof(sender);
	ssize_t size = recvfrom(fd, message, PATH_MAX - 1, 0, (struct sockaddr *)&sender, &sender_size);

	if (size < 0)
		return errno == EAGAIN ? 0 : negative_errno();
	message[sender.nl_pid ? 0 : size] = '\0';
	return 1;
}
