/* The twin of odd.S. Each caller takes a function, and calls it. */
	.macro function name
	.globl \name
	.type \name, %function
\name:
	.endm

	.text
	/* It uses the frame pointer's register for something else. */
	function without_rule
	stp x29, x30, [sp, #-16]!
	mov x29, #1
	blr x0
	ldp x29, x30, [sp], #16
	ret
	.size without_rule, . - without_rule

	/* It leaves its caller's frame pointer in place. */
	function without_rule_or_frame
	str x30, [sp, #-16]!
	blr x0
	ldr x30, [sp], #16
	ret
	.size without_rule_or_frame, . - without_rule_or_frame

	/* Its rule leaves out the push, and so takes the link register for its return address. */
	function with_wrong_rule
	.cfi_startproc
	str x30, [sp, #-16]!
	blr x0
	ldr x30, [sp], #16
	ret
	.cfi_endproc
	.size with_wrong_rule, . - with_wrong_rule

	/* Only a branch can name a stub, so this reads the distance out of one. */
	function plt_stub
	adr x0, 1f
	ldr w1, [x0]
	sbfiz x1, x1, #2, #26
	add x0, x0, x1
	ret
1:	b getppid
	.size plt_stub, . - plt_stub

	/* These two are copied to anonymous memory. */
	.section .rodata
	.balign 4
	.globl framed_code, framed_code_end, trampoline_code, trampoline_code_end
framed_code:
	stp x29, x30, [sp, #-48]!
	mov x29, sp
	blr x0
	ldp x29, x30, [sp], #48
	ret
framed_code_end:

	/* It keeps no frame pointer, as Java's code does by default. */
trampoline_code:
	stp x29, x30, [sp, #-16]!
	mov x29, #1
	blr x0
	ldp x29, x30, [sp], #16
	ret
trampoline_code_end:

	.section .note.GNU-stack, "", %progbits
