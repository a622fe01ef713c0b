/* A file that gets its name only once it is whole. A writer that is killed leaves nothing, where it can. */
#pragma once

#include "common/base/util.h"

struct temp_file {
	int fd, folder_fd;
	char name[48]; /* meanwhile, if it needs one: not all file systems have unnamed files */
};

#define TEMP_FILE_INIT ((struct temp_file){.fd = -1, .folder_fd = -1})

/* The file must be TEMP_FILE_INIT, and needs temp_file_done() also after a failure. The umask has no say. */
int temp_file_open(struct temp_file *file, int folder_fd, mode_t mode);
/* In the folder that this path's last part is in. */
int temp_file_open_for(struct temp_file *file, const char *path, mode_t mode);

/* Names the file, as linkat() would. Syncing it first is up to the caller. -EEXIST if the name is taken. */
int temp_file_publish(struct temp_file *file, int folder_fd, const char *path);
/* The same, but it takes the place of any file of that name, at once. */
int temp_file_replace(struct temp_file *file, int folder_fd, const char *path);
/* Discards the file unless it was named. */
void temp_file_done(struct temp_file *file);

/* Removes what killed writers left. Nobody may be writing in the folder. */
void temp_file_sweep(const char *folder);
