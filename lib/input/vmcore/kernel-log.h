/* What the kernel's log says of the crash. */
#pragma once

#include "lib/input/vmcore/vmcore.h"

/* Starts as zeros. */
struct last_words {
	char message[256]; /* the panic's, or that of the oops which led to it; empty if there is none */
	uint64_t time;     /* when it was logged, on the kernel's own clock */
	/* If the message is that of an oops: the kernel's report of it, as far as that fits. */
	char report[8192];
	/* When the last suspend took the other CPUs away, and when the machine then woke. 0 for never. */
	uint64_t suspended_at, woke_at;

	/* What last_words_note() has seen. */
	struct log_line {
		char text[192];
		uint64_t time, number;
	} cause, oops;
	uint64_t lines;
	bool is_reporting;
};

/* Takes the log's lines, oldest first. */
void last_words_note(struct last_words *words, const char *line, uint64_t time);
/* Reads them from the dump, as far as it has them. */
void last_words_read(struct vmcore *core, struct last_words *words);
