/* Prints the nanoseconds that each of several copies of a 4 MiB ring takes, between pages that are there. */
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { RING_SIZE = 4 << 20, ROUNDS = 9 };

/* Not a power of two apart, which would make the two fight over each entry of the emulator's TLB. */
static char memory[2 * RING_SIZE + 37 * 4096];
static char *const ring = memory, *const copy = memory + sizeof(memory) - RING_SIZE;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(void)
{
	void *(*const volatile copy_bytes)(void *, const void *, size_t) = memcpy;

	memset(ring, 1, RING_SIZE);
	copy_bytes(copy, ring, RING_SIZE);
	for (int i = 0; i < ROUNDS; i++) {
		long long start = now();

		copy_bytes(copy, ring, RING_SIZE);
		printf("%lld\n", now() - start);
	}
	return 0;
}
