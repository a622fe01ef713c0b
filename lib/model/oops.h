/* What the kernel's own report of an oops says. It prints registers on x86-64 and arm64 for a WARN too. */
#pragma once

#include "lib/model/crash-registers.h"

enum { OOPS_FRAMES_MAX = 64, OOPS_NAME_MAX = 256 };

/* "name+0x1c/0x40 [module]" */
struct oops_place {
	char function[OOPS_NAME_MAX], module[64];
	uint64_t offset, size;
};

struct oops {
	bool is_oops; /* else the log is of something that the kernel carries on after */
	bool has_address;
	uint64_t address;
	struct crash_registers registers;
	uint8_t code[16]; /* from the instruction on */
	size_t code_size;
	/* Where it happened, and then the callers that the kernel is sure of. None if that place has no name.
	 */
	struct oops_place frames[OOPS_FRAMES_MAX];
	size_t frame_count;
};

/* Of the first report in the log. Its lines have no prefix. */
void oops_parse(const char *log, struct oops *oops);
/* Such as "Oops: 0002 [#1] SMP" */
bool oops_line_numbers_it(const char *line);
bool oops_has_registers(const char *log);
/* Takes the lines that have any out of the log. */
void oops_drop_registers(char *log);
