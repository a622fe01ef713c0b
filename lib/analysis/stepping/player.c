#include "lib/analysis/stepping/player.h"

#include "common/base/search.h"

/* Where one thread would get to by itself. */
struct motion {
	struct tape_position to;
	enum player_stop stop;
	size_t gaps;
};

static struct tape_position end_of(const struct tape_thread *thread, bool backwards)
{
	return backwards ? (struct tape_position){0}
			 : (struct tape_position){thread->count - 1,
						  thread->runs[thread->count - 1].block->count - 1};
}

bool player_is_at_end(const struct player *player, size_t thread, bool backwards)
{
	struct tape_position end = end_of(&player->tape->threads[thread], backwards),
			     at = player->positions[thread];

	return at.run == end.run && at.instruction == end.instruction;
}

/* Each other thread stands before the first of its instructions that ran later. */
static void settle(struct player *player, size_t except, uint64_t time)
{
	for (size_t i = 0; i < player->tape->thread_count; i++) {
		const struct tape_thread *thread = &player->tape->threads[i];
		size_t run = PARTITION_POINT(k, thread->count, thread->runs[k].time <= time);

		if (i != except)
			player->positions[i] =
				run < thread->count ? (struct tape_position){run, 0} : end_of(thread, false);
	}
}

int player_init(struct player *player, const struct tape *tape, uint64_t time)
{
	uint64_t latest = 0;

	*player = (struct player){tape,
				  .positions = calloc(tape->thread_count + 1, sizeof(*player->positions))};
	if (!player->positions)
		return -ENOMEM;
	if (tape->marked) {
		player->thread = (size_t)(tape->marked - tape->threads);
		player->positions[player->thread] = tape->mark;
		settle(player, player->thread, tape->marked->runs[tape->mark.run].time);
		return 0;
	}
	settle(player, SIZE_MAX, time);
	for (size_t i = 0; i < tape->thread_count; i++) {
		const struct tape_run *run = player_run(player, i);

		run -= run->time > time && run > tape->threads[i].runs;
		if (run->time <= time && run->time >= latest && !tape->threads[i].name.is_recorder) {
			latest = run->time;
			player->thread = i;
		}
	}
	return 0;
}

void player_done(struct player *player)
{
	free(player->positions);
	free(player->breakpoints);
}

int player_add_breakpoint(struct player *player, uint64_t address)
{
	if (ARRAY_RESERVE(player->breakpoints, player->breakpoint_capacity, player->breakpoint_count + 1) < 0)
		return -ENOMEM;
	player->breakpoints[player->breakpoint_count++] = address;
	return 0;
}

void player_remove_breakpoint(struct player *player, uint64_t address)
{
	for (size_t i = player->breakpoint_count; i-- > 0;)
		if (player->breakpoints[i] == address)
			player->breakpoints[i] = player->breakpoints[--player->breakpoint_count];
}

static bool has_breakpoint(const struct player *player, uint64_t first, uint64_t last)
{
	for (size_t i = 0; i < player->breakpoint_count; i++)
		if (player->breakpoints[i] >= first && player->breakpoints[i] <= last)
			return true;
	return false;
}

/* By one instruction, or with `far` to the next that may have a breakpoint. False if it is stopped. */
static bool advance(const struct player *player, const struct tape_thread *thread, bool backwards, bool far,
		    struct motion *motion)
{
	struct tape_position *at = &motion->to;
	const struct block *block = thread->runs[at->run].block;
	uint32_t edge = backwards ? 0 : block->count - 1;

	if (far && !has_breakpoint(player, block->range.start, block->range.from))
		at->instruction = edge;
	if (at->instruction != edge) {
		at->instruction += backwards ? -1 : 1;
		return true;
	}
	if (at->run == (backwards ? 0 : thread->count - 1)) {
		motion->stop = STOP_END;
		return false;
	}

	const struct tape_run *later = &thread->runs[at->run + !backwards];

	if (later->follows_gap && !player->passes_gaps && later != player->gap) {
		motion->stop = STOP_GAP;
		return false;
	}
	motion->gaps += later->follows_gap;
	at->run += backwards ? -1 : 1;
	at->instruction = backwards ? thread->runs[at->run].block->count - 1 : 0;
	return true;
}

static enum player_stop move(struct player *player, size_t thread, bool backwards,
			     const struct motion *motion)
{
	player->thread = thread;
	player->positions[thread] = motion->to;
	player->gap = motion->stop == STOP_GAP ? player_run(player, thread) + !backwards : NULL;
	player->gaps_passed = motion->gaps;
	settle(player, thread, player_run(player, thread)->time);
	return motion->stop;
}

enum player_stop player_step(struct player *player, size_t thread, bool backwards)
{
	const struct tape_thread *own = &player->tape->threads[thread];
	struct motion motion = {player->positions[thread], .stop = STOP_STEPPED};

	while (advance(player, own, backwards, false, &motion) && player->passes_thunks &&
	       own->runs[motion.to.run].in_thunk)
		;
	return move(player, thread, backwards, &motion);
}

static struct motion run_alone(const struct player *player, size_t index, bool backwards)
{
	const struct tape_thread *thread = &player->tape->threads[index];
	struct motion motion = {player->positions[index], .stop = STOP_BREAKPOINT};
	uint64_t address = tape_address(thread, motion.to);

	/* A thread that only kept to the time has yet to run the instruction at which it stands. */
	if (!backwards && index != player->thread && has_breakpoint(player, address, address) &&
	    player_run(player, index)->time > player_run(player, player->thread)->time)
		return motion;
	while (advance(player, thread, backwards, true, &motion)) {
		address = tape_address(thread, motion.to);
		if (has_breakpoint(player, address, address))
			break;
	}
	return motion;
}

enum player_stop player_continue(struct player *player, size_t thread, bool backwards)
{
	size_t chosen = thread == SIZE_MAX ? player->thread : thread;
	struct motion nearest = run_alone(player, chosen, backwards);

	for (size_t i = 0; thread == SIZE_MAX && i < player->tape->thread_count; i++) {
		const struct motion motion = i == player->thread ? (struct motion){.stop = STOP_END}
								 : run_alone(player, i, backwards);
		uint64_t time = player->tape->threads[i].runs[motion.to.run].time;
		uint64_t best = player->tape->threads[chosen].runs[nearest.to.run].time;

		if (motion.stop == STOP_BREAKPOINT &&
		    (nearest.stop == STOP_END || (backwards ? time > best : time < best))) {
			nearest = motion;
			chosen = i;
		}
	}
	return move(player, chosen, backwards, &nearest);
}
