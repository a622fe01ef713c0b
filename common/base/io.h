/* Whole reads and writes. Each returns 0 or a negative errno. */
#pragma once

#include <sys/types.h>

#include "common/base/util.h"

int write_all(int fd, const void *data, size_t size);
/* -ENODATA if the file ends first. */
int pread_all(int fd, void *data, size_t size, uint64_t offset);

/* Reads a file, /proc's too, into an empty buffer, with an uncounted NUL after it. -EFBIG past limit. */
int read_file_at(int dir_fd, const char *path, size_t limit, struct buffer *content);
/* Reads the first line, without its newline, of a small file such as sysfs has. -ENOBUFS if too long. */
int read_line(char *line, size_t size, const char *path_format, ...) PRINTF_LIKE(3, 4);
int read_u64(uint64_t *value, const char *path_format, ...) PRINTF_LIKE(2, 3);

/* $TMPDIR, or else /var/tmp: what goes there may be too large for memory. */
const char *scratch_folder(void);
/* Returns the descriptor of a new file there, which has no name. */
int open_scratch_file(void);
/* Like write_all(), but -ENOSPC if that would leave under 64 MiB for the rest of the machine. */
int write_scratch_file(int fd, const void *data, size_t size);
/* As far as it is allowed: the usual soft limit is for the sake of select(). */
void raise_file_limit(void);

/* Creates a folder with this mode, and its missing parents with 0755. */
int make_directories(const char *path, mode_t mode);
