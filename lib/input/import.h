/* Makes a snapshot of a bare Intel PT stream and the code that it ran. */
#pragma once

#include "common/format/snapshot-parts.h"

struct imported_code {
	char *path;
	bool raw; /* bytes, which need an address; otherwise an ELF file */
	bool has_address;
	uint64_t address;
};

enum { TSC_MHZ_MIN = 100, TSC_MHZ_MAX = 10000 };

struct import_sources {
	const char *trace;
	uint16_t family; /* of the CPU that wrote it */
	uint8_t model, stepping;
	unsigned tsc_mhz; /* within those limits; 0 if it is not known */
	struct imported_code *code;
	size_t code_count;
};

/* Fills empty parts. */
int import_pt(const struct import_sources *sources, struct snapshot_parts *parts, struct error *error);
