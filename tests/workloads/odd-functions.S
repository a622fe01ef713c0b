/* Functions as compilers seldom write them, for x86-64 and arm64. The program's main is in odd-functions.c. */
#define FUNCTION(name) .globl name; .protected name; .type name, %function; name:
#define END(name) .size name, . - name

	.text
#if defined(__x86_64__)
/* int loops(volatile int *busy): its first instruction is the head of its loop. */
FUNCTION(loops)
	cmpl $0, (%rdi)
	jne loops
	ret
END(loops)

/* int leaves_if(volatile int *busy): a conditional tail call. */
FUNCTION(leaves_if)
	cmpl $0, (%rdi)
	jne loops
	ret
END(leaves_if)

/* It calls leaves_if, and returns, in a part that lies elsewhere. */
FUNCTION(has_cold_part)
	.cfi_startproc
	push %rbx
	.cfi_adjust_cfa_offset 8
	jmp 1f
	.cfi_endproc
END(has_cold_part)
	.pushsection .text.unlikely
1:	.cfi_startproc
	.cfi_adjust_cfa_offset 8
	call leaves_if
	pop %rbx
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc
	.popsection

/* Its table reads as returns. */
FUNCTION(holds_table)
	mov 1f(%rip), %eax
	ret
1:	.long 0xc3c3c3c3
END(holds_table)

FUNCTION(hides_table)
	mov 1f(%rip), %eax
	jmp *%rdi
1:	.long 0xc3c3c3c3
END(hides_table)

FUNCTION(overlaps)
	jz 1f + 1
1:	mov $0xc3, %eax
	ret
END(overlaps)

	.globl misplaced
	.type misplaced, %function
	.set misplaced, 1b + 1

FUNCTION(starts_oddly)
	vpbroadcastb %esi, %ymm16
	ret
END(starts_oddly)

FUNCTION(only_jumps)
	jmp *%rdi
END(only_jumps)

FUNCTION(never_returns)
	nop
	ud2
END(never_returns)

FUNCTION(jumps_away)
	jmp *%rdi
END(jumps_away)

/* Only the first call's return site is reached in no other way, and the last call is an operand. */
FUNCTION(calls_thrice)
	call jumps_away
	jz 1f
	call jumps_away
1:	.byte 0x48, 0xb8 /* movabs */
	call jumps_away
	.fill 3, 1, 0x90
	ret
END(calls_thrice)
#else
	.balign 4
FUNCTION(loops)
	ldr w1, [x0]
	cbnz w1, loops
	ret
END(loops)

FUNCTION(leaves_if)
	ldr w1, [x0]
	tbnz w1, 0, loops
	ret
END(leaves_if)

FUNCTION(has_cold_part)
	.cfi_startproc
	str x30, [sp, -16]!
	.cfi_adjust_cfa_offset 16
	b 1f
	.cfi_endproc
END(has_cold_part)
	.pushsection .text.unlikely
	.balign 4
1:	.cfi_startproc
	.cfi_adjust_cfa_offset 16
	bl leaves_if
	ldr x30, [sp], 16
	.cfi_adjust_cfa_offset -16
	ret
	.cfi_endproc
	.popsection

FUNCTION(holds_table)
	bti c
	ldr w0, 1f
	ret
1:	.word 0xd65f03c0
END(holds_table)

FUNCTION(hides_table)
	adr x1, 1f
	.rept 4
	nop
	.endr
	br x0
1:	.word 0xd65f03c0
END(hides_table)

FUNCTION(starts_oddly)
	ldxr w1, [x0]
	ret
END(starts_oddly)

#define STARTS_WITH(name, ...) FUNCTION(name) __VA_ARGS__; ret; 1: .word 0; END(name)
STARTS_WITH(starts_with_literal, ldr w0, 1f)
STARTS_WITH(starts_with_yield, yield)
STARTS_WITH(starts_with_msr, msr fpcr, x0)
STARTS_WITH(starts_with_signing, paciasp; autiasp)

FUNCTION(only_jumps)
	br x0
END(only_jumps)

FUNCTION(never_returns)
	nop
	brk 0
END(never_returns)

FUNCTION(jumps_away)
	br x0
END(jumps_away)

FUNCTION(calls_twice)
	bl jumps_away
	cbz w0, 1f
	bl jumps_away
1:	ret
END(calls_twice)
#endif

FUNCTION(runs_on)
#if defined(__x86_64__)
	xor %eax, %eax
#else
	mov w0, 0
#endif
END(runs_on)

FUNCTION(has_no_size)
	nop
	ret

	.section .note.GNU-stack, "", %progbits
