/* Moves along a tape, forwards and backwards. The threads that do not move by themselves keep to the same
 * time. */
#pragma once

#include "lib/analysis/stepping/tape.h"

enum player_stop { STOP_STEPPED, STOP_BREAKPOINT, STOP_GAP, STOP_END };

/* All zeros is an empty one. */
struct player {
	const struct tape *tape;
	struct tape_position *positions; /* by thread */
	size_t thread;                   /* the one that moved last */
	uint64_t *breakpoints;
	size_t breakpoint_count, breakpoint_capacity;

	bool passes_gaps;   /* else a motion stops at one, and only the next in that direction crosses it */
	bool passes_thunks; /* a step does not end in one */
	size_t gaps_passed;
	const struct tape_run *gap; /* the run after the one at which the last motion stopped, or NULL */
};

/* It stands at the mark, or else at this time, in the thread that ran last before it. */
int player_init(struct player *player, const struct tape *tape, uint64_t time);
void player_done(struct player *player);

int player_add_breakpoint(struct player *player, uint64_t address);
void player_remove_breakpoint(struct player *player, uint64_t address);

enum player_stop player_step(struct player *player, size_t thread, bool backwards);
/* To the next breakpoint of this thread, or with SIZE_MAX of any. */
enum player_stop player_continue(struct player *player, size_t thread, bool backwards);

static inline const struct tape_run *player_run(const struct player *player, size_t thread)
{
	return &player->tape->threads[thread].runs[player->positions[thread].run];
}

static inline uint64_t player_address(const struct player *player, size_t thread)
{
	return tape_address(&player->tape->threads[thread], player->positions[thread]);
}

/* Whether the thread stands at its first instruction, or its last. */
bool player_is_at_end(const struct player *player, size_t thread, bool backwards);
