/* The C library's heap, set up for a short process that fills tens of megabytes once. */
#pragma once

/* Before any thread is started. It only saves time. */
void heap_prepare(void);
/* After much has been freed in small pieces, whose holes might never be filled again. */
void heap_give_back(void);
