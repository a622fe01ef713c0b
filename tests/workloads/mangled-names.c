/*
 * usage: mangled-names [once]
 * Prints "ready", then spins in main > Rust (v0) > Rust (legacy) > C++ until it is killed, or goes round
 * once. With -DREBUILT it is a later version: its functions have moved, and one has another name.
 */
#include "tests/workloads/workload.h"

#ifdef REBUILT
#define TOTAL "impostor"
#define EXTRA(state) ((state) = (state) / 7 + (state) / 11 + (state) / 13)
#else
#define TOTAL "_ZNK4shop4Cart5totalEj"
#define EXTRA(state)
#endif

static unsigned total(unsigned rounds) __asm__(TOTAL);
static unsigned settle(unsigned rounds) __asm__("_ZN6ledger4Book6settle17h0123456789abcdefE");
static unsigned audit(unsigned rounds) __asm__("_RNvNtCs1234_6ledger6report5audit");

static TRACED unsigned total(unsigned rounds)
{
	/* On the stack, because GCC gives a leaf function no frame unless it needs one. */
	volatile unsigned state = rounds;

	for (unsigned i = 0; i < rounds; i++)
		state = state * 1664525 + 1013904223;
	EXTRA(state);
	return state;
}

static TRACED unsigned settle(unsigned rounds)
{
	return total(rounds) + 1;
}

static TRACED unsigned audit(unsigned rounds)
{
	return settle(rounds) + 1;
}

int main(int argc, char **argv __attribute__((unused)))
{
	announce_ready();
	if (argc > 1) {
		audit(3);
		return 0;
	}
	for (;;)
		audit(100000);
}
