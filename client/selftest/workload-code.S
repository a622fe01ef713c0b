/* One program for both architectures, from macros. Those that end in a branch put the given label on it. */
#include <asm/unistd.h>

#include "client/selftest/workload-code.h"

#define CALLEE_ALIGNMENT 4
#define ACTION_ALIGNMENT 6

#if defined(__x86_64__)
#include <cet.h>

/* r8: the script. r9: its end. r10: the system calls. */
.macro	landing
	endbr64
.endm
.macro	open_frame
	push	%rbp
	mov	%rsp, %rbp
.endm
.macro	close_frame
	pop	%rbp
.endm
.macro	go target
	jmp	\target
.endm
.macro	invoke target
	call	\target
.endm
.macro	invoke_second_argument
	call	*%rsi
.endm
.macro	take_arguments
	mov	%rdi, %r8
	mov	%rsi, %r9
	mov	%rdx, %r10
.endm
.macro	unless_round_calls label, target
	testb	$ROUND_CALLS, (%r8)
\label:	jz	\target
.endm
.macro	pick table, shift, mask, alignment
	movzbl	(%r8), %ecx
	shr	$\shift, %ecx
	and	$\mask, %ecx
	shl	$\alignment, %ecx
	lea	\table(%rip), %rax
	add	%rcx, %rax
.endm
.macro	invoke_picked
	call	*%rax
.endm
.macro	go_picked
	jmp	*%rax
.endm
.macro	system_call label, offset, base=%r10
	mov	\offset(\base), %rax
	mov	\offset+16(\base), %rsi
	mov	\offset+24(\base), %rdx
	mov	\offset+8(\base), %rdi
\label:	syscall
.endm
.macro	system_call_of_argument label
	system_call \label, 0, %rdi
.endm
.macro	sigreturn label
	mov	$__NR_rt_sigreturn, %eax
\label:	syscall
.endm
.macro	touch_page label
	mov	CALLS_MADVISE+8(%r10), %rax
\label:	movb	$1, (%rax)
.endm
.macro	set_depth
	mov	$RECURSION_DEPTH, %edi
.endm
.macro	count_down label, condition, target
	dec	%rdi
\label:	j\condition \target
.endm
.macro	while_script_lasts label, target
	inc	%r8
	cmp	%r9, %r8
\label:	jne	\target
.endm
.macro	seed_dice callee
	mov	%rdi, %rdx
	lea	\callee(%rip), %rax
.endm
.macro	unless_one_in_eight target
	imul	$1103515245, %edx, %edx
	add	$12345, %edx
	test	$0x7000000, %edx
	jnz	\target
.endm
#define ZERO z
#define NOT_ZERO nz

#elif defined(__aarch64__)

/* x9: the script. x10: its end. x11: the system calls. */
.macro	landing
	hint	38 /* bti jc */
.endm
.macro	open_frame
	stp	x29, x30, [sp, -16]!
	mov	x29, sp
.endm
.macro	close_frame
	ldp	x29, x30, [sp], 16
.endm
.macro	go target
	b	\target
.endm
.macro	invoke target
	bl	\target
.endm
.macro	invoke_second_argument
	blr	x1
.endm
.macro	take_arguments
	mov	x9, x0
	mov	x10, x1
	mov	x11, x2
.endm
.macro	unless_round_calls label, target
	ldrb	w12, [x9]
	tst	w12, ROUND_CALLS
\label:	b.eq	\target
.endm
.macro	pick table, shift, mask, alignment
	ldrb	w12, [x9]
	lsr	w12, w12, \shift
	and	w12, w12, \mask
	adr	x13, \table
	add	x13, x13, x12, lsl \alignment
.endm
.macro	invoke_picked
	blr	x13
.endm
.macro	go_picked
	br	x13
.endm
.macro	system_call label, offset, base=x11
	ldp	x1, x2, [\base, \offset+16]
	ldp	x8, x0, [\base, \offset]
\label:	svc	0
.endm
.macro	system_call_of_argument label
	system_call \label, 0, x0
.endm
.macro	sigreturn label
	mov	x8, __NR_rt_sigreturn
\label:	svc	0
.endm
.macro	touch_page label
	ldr	x12, [x11, CALLS_MADVISE+8]
\label:	strb	w12, [x12]
.endm
.macro	set_depth
	mov	x0, RECURSION_DEPTH
.endm
.macro	count_down label, condition, target
	subs	x0, x0, 1
\label:	b.\condition \target
.endm
.macro	while_script_lasts label, target
	add	x9, x9, 1
	cmp	x9, x10
\label:	b.ne	\target
.endm
.macro	seed_dice callee
	mov	w2, w0
	mov	w3, 1103515245 & 0xffff
	movk	w3, 1103515245 >> 16, lsl 16
	mov	w4, 12345
	adr	x13, \callee
.endm
.macro	unless_one_in_eight target
	madd	w2, w2, w3, w4
	tst	w2, 0x7000000
	b.ne	\target
.endm
#define ZERO eq
#define NOT_ZERO ne

#ifdef __ARM_FEATURE_BTI_DEFAULT
/* Without this note, the whole program would lose branch target identification. */
	.section .note.gnu.property, "a"
	.p2align 3
	.long	4, 16, 5 /* NT_GNU_PROPERTY_TYPE_0 */
	.asciz	"GNU"
	.long	0xc0000000, 4, 1, 0 /* GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI */
#endif

#else
#error "the workload is written for x86-64 and arm64"
#endif

.macro	function name
	.globl	\name
	.type	\name, %function
	.p2align 4
\name:	landing
.endm
.macro	end_function name
	.size	\name, . - \name
.endm
.macro	mark name
	.globl	\name
	.hidden	\name
\name:
.endm
.macro	action label
	.p2align ACTION_ALIGNMENT
\label:	landing
.endm

	.text

function selftest_path
	open_frame
	take_arguments
.Lround:
	unless_round_calls .Lskip, .Lchoose_callee
.Lcall:	invoke	.Lleaf
.Lchoose_callee:
	pick	.Lcallee_0, ROUND_CALLEE_SHIFT, (CALLEES-1), CALLEE_ALIGNMENT
.Lcall_callee:
	invoke_picked
.Lchoose_action:
	pick	.Lnothing, ROUND_ACTION_SHIFT, 7, ACTION_ALIGNMENT
.Lact:	go_picked

	/* In the order of enum action. */
	action	.Lnothing
.Lafter_nothing:
	go	.Lnext

	action	.Lsyscall
	system_call .Lgetppid, CALLS_GETPPID
.Lafter_syscall:
	go	.Lnext

	action	.Lsignal
	system_call .Lkill, CALLS_KILL
.Lafter_signal:
	go	.Lnext

	action	.Lfault
	system_call .Lmadvise, CALLS_MADVISE
.Ltouch:
	touch_page .Lstore
.Lafter_fault:
	go	.Lnext

	action	.Lmigration
	system_call .Lset_affinity, CALLS_SET_AFFINITY
.Lafter_migration:
	go	.Lnext

	action	.Lrecursion
	set_depth
.Lrecurse:
	invoke	.Ldescend
.Lafter_recursion:
	go	.Lnext

.Lleaf:	ret

.irp	number, 0, 1, 2, 3
	.p2align CALLEE_ALIGNMENT
.Lcallee_\number:
	landing
.Lreturn_\number:
	ret
.endr

.Ldescend:
	open_frame
	count_down .Lat_bottom, ZERO, .Lascend
.Ldeeper:
	invoke	.Ldescend
.Lascend:
	close_frame
.Lup:	ret

	mark	selftest_handler
.Lhandler:
	landing
.Lleave_handler:
	ret

	mark	selftest_restorer
.Lrestorer:
	sigreturn .Lsigreturn

.Lnext:	while_script_lasts .Lagain, .Lround
	close_frame
	mark	selftest_path_end
	ret
end_function selftest_path

function selftest_enter
	open_frame
	invoke_second_argument
	close_frame
	ret
end_function selftest_enter

.macro	caller name, callee
function \name
	open_frame
	invoke	\callee
	close_frame
	ret
end_function \name
.endm

caller	selftest_first, .Lspin
caller	selftest_second, .Lspin
caller	selftest_wait, .Lsleep

	.p2align 4
.Lspin:
function selftest_spin
	open_frame
	seed_dice .Lspin_leaf
	mark	selftest_spin_loop
	unless_one_in_eight .Lspun
	invoke_picked
.Lspun:	count_down .Lspin_again, NOT_ZERO, selftest_spin_loop
	mark	selftest_spin_loop_end
	close_frame
	ret
.Lspin_leaf:
	landing
	ret
end_function selftest_spin

	.p2align 4
.Lsleep:
function selftest_sleep
	open_frame
	system_call_of_argument .Lnanosleep
	close_frame
	ret
end_function selftest_sleep

#define OFFSETS(name, kind, from, to) .long .L##from - selftest_path, .L##to - selftest_path;

	.section .rodata
	.p2align 2
	mark	selftest_edges
	PATH_EDGES(OFFSETS)

	.section .note.GNU-stack, "", %progbits
