/*
 * The program in the kept snapshots, which hold no code but this. To record it for a new format version:
 *
 *   gcc -O1 -static -nostdlib -fno-omit-frame-pointer -fcf-protection=none -o sample-program sample-program.c
 *   tests/vm/ptvm --append vdso=0 --out . 'cp /out/sample-program /dev/shm; cd /dev/shm; hostname sample;
 *     BUILD/lookbackd --set Store=/out --set Trace=user --set SampleFrequency=499 -- ./sample-program'
 *
 * Release 1.0.0 recorded format-1-sampled.lbk with Source=sampling and SampleFrequency=50000 instead.
 */
#define CALLED __attribute__((noinline))

static volatile unsigned total;

static CALLED void leaf(unsigned value)
{
	for (unsigned i = 0; i < 100; i++)
		total += value;
}

static CALLED void branch(unsigned value)
{
	leaf(value);
	leaf(value + 1);
}

void _start(void);

void _start(void)
{
	for (unsigned i = 0; i < 500; i++)
		branch(i);
	__asm__ volatile("syscall" : : "a"(231), "D"(0)); /* exit_group(0) */
}
