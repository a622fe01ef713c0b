/* What a recording holds that its owner may not want to pass on. */
#pragma once

#include "lib/model/recording.h"

enum private_kind {
	PRIVATE_NAMES,
	PRIVATE_CODE,
	PRIVATE_GENERATED_CODE,
	PRIVATE_ARGUMENTS,
	PRIVATE_KERNEL_LOG,
	/* From here on, programs' memory and registers, which `lookback trim` drops. */
	PRIVATE_GENERATED_PAGES,
	PRIVATE_CALLER_WORDS,
	PRIVATE_REGISTERS,
	PRIVATE_STACK_BYTES,
	PRIVATE_KINDS,
};

struct private_data {
	bool holds[PRIVATE_KINDS];
	bool stack_as_code; /* format version 1 took an executable stack or heap for generated code */
};

struct private_data private_data_find(struct recording *recording);

/* A stable word ("stack-bytes"), and a phrase for people. */
const char *private_kind_name(enum private_kind kind);
const char *private_kind_text(enum private_kind kind);
