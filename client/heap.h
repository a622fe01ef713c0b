/* The C library's heap, set up for a short process that fills tens of megabytes once. */
#pragma once

/* Before any thread is started. It only saves time. */
void heap_prepare(void);
