/*
 * usage: skid direct|indirect
 * For half a second of CPU time, spins in main > serve > dispatch > skidding after each instruction there
 * that moves the stack pointer. The labels NAME_at and NAME_end enclose such an instruction and its loop.
 *
 * The stack is set up to mislead. `decoy` leaves a return address where the frame rule from before the `sub`
 * looks for one, and the rule from before the `add` finds the return address of `dispatch`.
 */
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "tests/workloads/workload.h"

void dispatch_direct(unsigned rounds);
void dispatch_indirect(unsigned rounds);

__asm__(".macro begin name\n"
	"	.globl \\name\n"
	"	.type \\name, @function\n"
	"\\name:	.cfi_startproc\n"
	".endm\n"
	".macro end name\n"
	"	ret\n"
	"	.cfi_endproc\n"
	"	.size \\name, . - \\name\n"
	".endm\n"
	".macro move growth, instruction:vararg\n"
	"	\\instruction\n"
	"	.cfi_adjust_cfa_offset \\growth\n"
	".endm\n"
	".macro stage name, growth, instruction:vararg\n"
	"\\name\\()_at: move \\growth, \\instruction\n"
	"	mov %edi, %ecx\n"
	"1:	dec %ecx\n"
	"	jnz 1b\n"
	"\\name\\()_end:\n"
	".endm\n"
	".macro dispatcher name, callee\n"
	"begin \\name\n"
	"	move 24, sub $24, %rsp\n"
	"	mov %edi, %esi\n"
	"	mov $1, %edi\n"
	"	call decoy\n"
	"	mov %esi, %edi\n"
	"	lea skidding(%rip), %rax\n"
	"	call \\callee\n"
	"	move -24, add $24, %rsp\n"
	"end \\name\n"
	".endm\n"
	".pushsection .text\n"
	"begin skidding\n"
	"	stage push, 8, push %rax\n"
	"	stage sub, 32, sub $32, %rsp\n"
	"	stage add, -32, add $32, %rsp\n"
	"	stage pop, -8, pop %rax\n"
	"end skidding\n"
	"begin decoy\n"
	"	move 24, sub $24, %rsp\n"
	"	call skidding\n"
	"	move -24, add $24, %rsp\n"
	"end decoy\n"
	"dispatcher dispatch_direct, skidding\n"
	"dispatcher dispatch_indirect, *%rax\n"
	".popsection\n");

static TRACED void serve(bool direct)
{
	void (*volatile dispatch)(unsigned) = dispatch_indirect;

	if (direct)
		dispatch_direct(1000000);
	else
		dispatch(1000000);
}

int main(int argc, char **argv)
{
	while (clock() < CLOCKS_PER_SEC / 2)
		serve(argc > 1 && strcmp(argv[1], "direct") == 0);
	return 0;
}
