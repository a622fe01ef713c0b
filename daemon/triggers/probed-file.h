/*
 * The program in which uprobes are set. They belong to its inode, so they would keep its mount busy, and
 * would corrupt a new program that is written over the old one. For one thread.
 */
#pragma once

#include <sys/stat.h>

#include "common/base/error.h"

struct probed_file {
	int fd, signals_fd, mounts_fd;
	bool has_lease;
	struct stat status;
	char link[48]; /* a path to this very file, for the kernel and the helper */
};

#define PROBED_FILE_INIT ((struct probed_file){.fd = -1, .signals_fd = -1, .mounts_fd = -1})

int probed_file_open(struct probed_file *file, const char *path, struct error *error);
/* After its probes have been removed: a writer waits for this. */
void probed_file_done(struct probed_file *file);
/* Makes an epoll descriptor readable whenever probed_file_check() may fail. */
int probed_file_watch(const struct probed_file *file, int epoll_fd);
/* Fails if the probes must be removed at once. */
int probed_file_check(const struct probed_file *file, const char *path, struct error *error);
bool probed_file_is_replaced(const struct probed_file *file, const char *path);
