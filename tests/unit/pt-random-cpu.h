/* A CPU that runs a random program and traces it in all the ways that real ones may. */
#pragma once

#include "tests/unit/pt-fixture.h"

enum cpu_habit {
	HABIT_LONG_TNT = 1 << 0,
	HABIT_DEFERRED_TIP = 1 << 1,
	HABIT_SIDE_PACKETS = 1 << 2, /* PAD, PIP, VMCS, MNT, PTWRITE and power events */
	HABIT_TRANSACTIONS = 1 << 3,
	HABIT_CYC = 1 << 4, /* with changes of frequency */
	HABIT_OVERFLOWS = 1 << 5,
	HABIT_NO_RETURN_COMPRESSION = 1 << 6,
	HABIT_RETPOLINES = 1 << 7, /* returns go elsewhere than their calls said */
	HABITS = 1 << 8,
	/* Apart from their mixes: short functions in two mappings a region, which mostly go the same ways. */
	HABIT_ROUTINE = HABITS,
	HABIT_WITHHELD_CODE = HABITS << 1, /* 1 to 20% of it is not in the recording */
};

enum { REGIONS = 4, REGION_INSTRUCTIONS = 150 };

struct random_instruction {
	uint64_t address;
	enum branch_kind kind;
	uint8_t size;
	bool ptwrite;
	size_t target;
};

/* An instruction that ran and was traced. */
struct executed {
	uint64_t address, tsc;
};

/* A taken branch or an interrupt, with both ends traced. */
struct taken {
	uint64_t from, to, tsc;
};

struct random_run {
	struct fixture fixture;
	struct random_instruction program[REGIONS * REGION_INSTRUCTIONS];
	struct executed *truth;
	size_t count, capacity, overflows;
	struct taken *branches;
	size_t branch_count, branch_capacity;
};

void random_run(struct random_run *run, uint64_t seed, unsigned habits, uint64_t first_tsc, size_t length);
void random_run_done(struct random_run *run);
const struct random_instruction *instruction_at(const struct random_run *run, uint64_t address);
