/* A process's core dump: its memory, and the registers of the thread that crashed. */
#pragma once

#include <gelf.h>

#include "lib/model/crash-registers.h"

struct core_file {
	int fd;
	Elf *elf;
	struct crash_registers registers;
};

int core_file_open(const char *path, struct core_file **core, struct error *error);
/* Returns how many bytes it has there, up to `size`. */
size_t core_file_read(const struct core_file *core, uint64_t address, uint8_t *bytes, size_t size);
void core_file_free(struct core_file *core);
DEFINE_CLEANUP(struct core_file *, core_file_free)
