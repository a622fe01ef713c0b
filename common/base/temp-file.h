/* A file that gets its name only once it is whole and on the disk. */
#pragma once

#include "common/base/util.h"

struct draft {
	int fd, folder_fd;
	char temporary[48]; /* its name meanwhile, where the file system has no unnamed files */
};

#define DRAFT_INIT ((struct draft){.fd = -1, .folder_fd = -1})

int draft_open(struct draft *draft, int folder_fd, mode_t mode);
/* Names the file, which the caller has synced. -EEXIST if the name is taken. */
int draft_publish(struct draft *draft, int folder_fd, const char *name);
/* Discards the file unless it was published. */
void draft_done(struct draft *draft);

/* Removes the drafts of killed writers. Nobody may be writing in the folder. */
void draft_sweep(const char *folder);
