/* What the parts of `lookback gdb` share. */
#pragma once

#include "client/commands/reading.h"
#include "client/gdb/core-file.h"
#include "lib/analysis/stepping/player.h"

/* Where gdb is told that the frames lie. No trace has the stack pointer, but gdb tells frames apart by it. */
#define PRETENDED_STACK 0x10000000000ULL

struct gdb_session {
	struct reading *reading;
	struct tape_options options;
	struct tape tape;
	struct player player;
	bool is_arm;
	/* Of the marked thread at its last instruction. */
	struct crash_registers registers;
	struct core_file *core; /* may be NULL */
};

/* Whether the thread stands at the crash, the one moment of which anything but the path is known. */
static inline bool gdb_is_at_crash(const struct gdb_session *session, size_t thread)
{
	return !session->options.call && &session->tape.threads[thread] == session->tape.marked &&
	       player_is_at_end(&session->player, thread, false);
}

/* Puts a file for each piece of code into the folder, and returns gdb's commands that load them, by `path`.
 */
json_t *gdb_symbol_files(struct gdb_session *session, int folder, const char *path);

/* The registers that gdb is told of, as its target description. For the caller to free; NULL without memory.
 */
char *gdb_registers_describe(const struct gdb_session *session);
/* Writes their values for a `g` packet, and returns the end. It takes less than 2 KiB. */
char *gdb_registers_put(const struct gdb_session *session, size_t thread, char *at);

/* Answers gdb's packets until it hangs up. */
int gdb_serve(struct gdb_session *session, int connection);
