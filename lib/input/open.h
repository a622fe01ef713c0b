/* Makes a recording of a path, with the input that reads its kind. */
#pragma once

#include "lib/model/recording.h"

struct recording_options {
	/* For inputs that do not hold their code. Either may be NULL. */
	const char *symfs;
	void (*warn)(const char *format, ...) PRINTF_LIKE(1, 2);
	unsigned threads;         /* 0: one for each CPU of this machine */
	bool counts_samples_only; /* samples_visit() reads stacks when needed, which saves much memory */
};

/* A snapshot, or a perf.data file or directory. Succeeds if anything in it can be used. */
int recording_open_with(const char *path, const struct recording_options *options,
			struct recording **recording, struct error *error);
int recording_open(const char *path, struct recording **recording, struct error *error);
