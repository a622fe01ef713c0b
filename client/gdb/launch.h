/* Runs the user's gdb on a session. */
#pragma once

#include "client/gdb/session.h"

/* Returns its exit status, or a negative errno. */
int gdb_launch(struct gdb_session *session);
