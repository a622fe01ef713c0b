/* The library that library-user opens. */
#include <time.h>

void library_function(void);

void library_function(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	for (volatile long i = now.tv_nsec % 97; i > 0; i--)
		continue;
}
