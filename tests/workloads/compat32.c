/*
 * A 32-bit x86 program without a C library. It makes ten system calls through the vDSO, as
 * compat_main > call_kernel > __kernel_vsyscall, prints "ready" and waits to be killed.
 */
enum { CALL_WRITE = 4, CALL_GETPID = 20, CALL_PAUSE = 29, AUX_SYSINFO = 32 };

void compat_main(const unsigned long *stack);

__asm__(".pushsection .text\n.globl _start\n_start: push %esp\ncall compat_main\n.popsection");

static __attribute__((noipa)) void call_kernel(unsigned long entry, long number)
{
	__asm__ volatile("call *%1" : "+a"(number) : "r"(entry) : "memory");
}

static void call_without_vdso(long number, long a, const void *b, long c)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
}

void compat_main(const unsigned long *stack)
{
	const unsigned long *word = stack + 1 + stack[0] + 1;

	/* Past the environment to the auxiliary vector. */
	while (*word++)
		continue;
	while (word[0] != AUX_SYSINFO)
		word += 2;
	for (int i = 0; i < 10; i++)
		call_kernel(word[1], CALL_GETPID);
	call_without_vdso(CALL_WRITE, 1, "ready\n", 6);
	for (;;)
		call_without_vdso(CALL_PAUSE, 0, 0, 0);
}
