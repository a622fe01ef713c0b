/*
 * The program in format-1-leaks.lbk, which the first release recorded under emulated Intel PT. It is built as
 * sample-program.c is, and with -z execstack. Its environment held the secret of tests/lib/secrets.bash.
 */
__asm__(".globl _start\n"
	".type _start, @function\n"
	"_start:\n"
	"	mov 24(%rsp), %rbp\n" /* the first variable, as a frame */
	"	mov $2000000, %ecx\n"
	"1:	loop 1b\n"
	"	mov $110, %eax\n" /* kill(getppid(), SIGUSR2) */
	"	syscall\n"
	"	mov %eax, %edi\n"
	"	mov $12, %esi\n"
	"	mov $62, %eax\n"
	"	syscall\n"
	"	mov $34, %eax\n" /* pause() */
	"	syscall\n"
	".size _start, . - _start\n");
