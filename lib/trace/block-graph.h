/*
 * Basic blocks of x86 code, decoded on first use and linked by pointers. Blocks go by offsets in their
 * object, so processes that map it at different addresses share them. One graph serves one thread.
 */
#pragma once

#include "common/base/hashmap.h"
#include "lib/model/code.h"
#include "lib/trace/pt/instruction-memo.h"

/* A block's kind is the enum branch_kind of its last instruction, or one of these, which hold none. */
enum {
	BLOCK_OUTSIDE = 32, /* the place is outside the section */
	BLOCK_MISSING,      /* its bytes are not known */
	BLOCK_DAMAGED,      /* they are, but the file is broken there */
	BLOCK_DEAD_END,     /* they trap, or are no instruction */
	BLOCK_UNKNOWN,      /* they may be an instruction that is newer than this program */
	BLOCK_PATCHED,      /* they change with time: see block_version() */
	BLOCK_TASK_SWITCH,  /* the kernel changes tasks here; next[0] is the code */
};

enum { EDGE_ONWARD, EDGE_TAKEN };

struct block {
	struct block
		*next[2]; /* by edge; NULL until first followed. An indirect branch's is the last taken. */
	uint64_t offset;
	uint64_t target; /* offset that a direct branch goes to */
	uint16_t size;
	uint8_t last_size, instructions;
	uint8_t kind;
	uint8_t trait;    /* of the last instruction */
	uint8_t entrance; /* FLOW_TO_INSIDE or FLOW_TO_SETJMP, if the graph knows functions */
	bool has_memos;   /* it is that of a struct call_block */
};

/* One way from a call to its compressed return, which the same outcomes will take again. */
struct call_memo {
	uint64_t outcomes; /* from the top, and a 1 behind them; 0 if there is no memo */
	uint16_t instructions, branches;
	uint16_t blocks; /* that consume no trace */
};

enum { MEMOS_KEPT = 4 };

struct call_block {
	struct block block;
	struct call_memo memos[MEMOS_KEPT]; /* the newest first */
};

/* The blocks of one mapped piece of an object, in one mode. Edges never leave a section. */
struct code_section {
	uint64_t start, size; /* offsets */
	unsigned mode;
	struct hashmap blocks;

	const void *owner;
	uint64_t task_switch; /* offset of __switch_to, or UINT64_MAX */
	struct code_section *sibling;
};

struct block_graph {
	struct recording *recording;
	struct hashmap sections;
	struct block_slab *slabs;
	bool knows_functions;
	struct instruction_memo memo;
};

/* All of these return NULL only when memory runs out. `code` must be a region that gave this section. */
struct code_section *graph_section(struct block_graph *graph, const struct code_region *code, unsigned mode);
struct block *graph_block(struct block_graph *graph, struct code_section *section,
			  const struct code_region *code, uint64_t offset);

/*
 * The one instruction that a BLOCK_PATCHED was at this time, and for how long. The result is overwritten
 * when another version of that block is asked for.
 */
struct block *block_version(struct block_graph *graph, const struct code_section *section,
			    const struct code_region *code, struct block *patched, uint64_t time,
			    struct time_span *span);

/* How many of a block's instructions lie before offset, or -1 if none starts there. */
int block_instructions_before(struct block_graph *graph, const struct code_section *section,
			      const struct code_region *code, const struct block *block, uint64_t offset);

void graph_done(struct block_graph *graph);
