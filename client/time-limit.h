/* The limit on the demangler's CPU time. */
#pragma once

/* Takes SIGVTALRM. Call it before any thread is started. */
void time_limit_install(void);
