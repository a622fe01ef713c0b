/* What the fuzz targets share with each other, and with the program that makes their seeds. */
#pragma once

#include <assert.h>

#include "lib/trace/flow.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Starts each member of an unpacked snapshot. Its name and a newline follow, and then its bytes. */
#define MEMBER_MARK "\n--member "

enum { FUZZ_COMMANDS = 15, PT_REGIONS = 4, PT_SWITCHES = 6 };

enum pt_case_flag {
	CASE_MTC = 1 << 0,
	CASE_CYC = 1 << 1,
	CASE_RETURN_COMPRESSION = 1 << 2,
	CASE_UNTIMED = 1 << 3,
	CASE_UNFROZEN = 1 << 4,
	CASE_USER_ONLY = 1 << 5,
	CASE_FILTERED = 1 << 6,
	CASE_MUTABLE = 1 << 7,
};

#define PT_CASE_EPOCH NSEC_PER_SEC

/* Starts an input of the PT target. Each region's code follows, and then the trace. Times add to the epoch.
 */
struct pt_case {
	uint64_t addresses[PT_REGIONS];
	uint16_t sizes[PT_REGIONS];
	uint16_t switch_delays[PT_SWITCHES], trigger;
	uint16_t poke_time, poke_offset;
	uint8_t poke[2][5];
	uint8_t flags, model, mtc_period, first_name;
};

/* Replays the calls, and checks that they nest. */
void fuzz_calls(struct recording *recording);
/* A file in memory, empty again at each call. Returns its descriptor, and its path in *path. */
int fuzz_file(const char **path);
/* Runs one of the commands that read a file. The size of the input chooses which. */
void fuzz_command(const char *path, size_t size);
