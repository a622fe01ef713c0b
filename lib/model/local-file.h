/* Files of this machine whose paths an input names, and which may therefore be anything. */
#pragma once

#include <sys/stat.h>

#include "common/base/error.h"

/* Returns the descriptor of a regular file. -ENOENT if there is no such file; else error says what is wrong.
 */
int local_file_open(int folder, const char *path, struct stat *status, struct error *error);
/* Fills an empty buffer with the object image of an open file, as elf_image_build() does. */
int local_file_image(int fd, const struct stat *status, struct buffer *image);
