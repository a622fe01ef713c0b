/* For a process that is about to parse hostile input. */
#pragma once

/* Gives up, for good, root, all capabilities, and every system call but writing and managing memory. */
int sandbox_enter(void);
