/* The functions of a program or library, by its symbols and unwind tables. The file may be hostile. */
#pragma once

#include <elfutils/libdw.h>

#include "common/base/error.h"
#include "common/elf/reader.h"

/* A run of code: a function, or a part that the compiler has moved out of one. */
struct function_part {
	uint64_t start, size; /* in link addresses */
	uint64_t offset;      /* in the file */
	const uint8_t *bytes;
	const char *name; /* "" if it has no symbol */
	bool is_go;
	bool has_landing_pads; /* which only an unwinder jumps to */
};

enum { FUNCTION_VERSIONS_MAX = 8 };

struct function_version {
	struct function_part code; /* its size is 0 if neither the symbol nor an unwind table has it */
	bool is_exported;
	bool is_old;      /* only programs that were linked with an older library call it */
	bool is_resolver; /* of an IFUNC: it only chooses the function, when a program starts */
};

enum stack_frame { STACK_FRAME_UNKNOWN, STACK_FRAME_NONE, STACK_FRAME_SET_UP };

struct program {
	struct elf_reader reader;
	unsigned machine;
	unsigned call_pushes; /* bytes */
	struct elf_symbols symbols[2];
	Dwarf_CFI *cfi;
	uint64_t go_start, go_end;
	bool go_has_register_abi;
};

/* program_done() is needed after a failure too. */
int program_open(struct program *program, void *file, size_t size, struct error *error);
void program_done(struct program *program);

/* Returns how many versions it has, each at an address of its own. */
int program_find_function(const struct program *program, const char *name,
			  struct function_version versions[static FUNCTION_VERSIONS_MAX],
			  struct error *error);
/* Returns false if nothing says where the code around the address begins and ends. */
bool program_part_at(const struct program *program, uint64_t address, struct function_part *part);
/* The first address above `after` whose bytes read as a direct call of target, or 0. It may be no
 * instruction. */
uint64_t program_next_call(const struct program *program, uint64_t target, uint64_t after);
/* Whether the address is that of a stub which leads to another file. */
bool program_is_plt(const struct program *program, uint64_t address);
/* STACK_FRAME_NONE if the stack pointer is there as it was at the call. */
enum stack_frame program_frame_at(const struct program *program, uint64_t address);
