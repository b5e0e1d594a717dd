/* The twins of the assembly in calls.cpp, and the exits that only arm64 has. */
	.arch armv8.3-a
	.macro function name
	.globl \name
	.type \name, %function
\name:
	.endm
	.macro end name
	.size \name, . - \name
	.endm
	/* Data that reads as a return. */
	.macro false_return
	.word 0xd65f03c0
	.endm

	.text
	/* Its first instruction is the head of a loop. */
	function count_down
	subs w0, w0, #1
middle:	b.ne count_down
	ret
	end count_down

	function falls_through
	mov w0, #0
	end falls_through
	nop
	function fallen_into
	ret
	end fallen_into

	function only_returns
	ret
	end only_returns

	function own_constant
	nop
	ldr w0, 1f
	ret
1:	false_return
	end own_constant

	/* Of the numbers 0 to 59, each of these three leaves by its jump for a different share. */
	function leaves_if_less
	cmp w0, #10
	b.lt 1f
	ret
	end leaves_if_less

	function leaves_if_zero
	orr x0, x0, #1 << 40
	cbz w0, 1f
	ret
	end leaves_if_zero

	function leaves_if_bit
	lsl x0, x0, #40
	tbnz x0, #45, 1f
	ret
	end leaves_if_bit
	/* No symbol or rule tells where this code ends, so it cannot be followed. */
1:	ret

	function returns_by_x15
	mov x15, x30
	mov x30, #0
	ret x15
	end returns_by_x15

	function falls_into_table
	mov w0, #0
	end falls_into_table
	function own_table
	adr x1, 1f
	ldrsw x0, [x1]
	add x1, x1, x0
	br x1
1:	false_return
	end own_table

	function data_after_abort
	adrp x1, 2f
	ldr w1, [x1, :lo12:2f]
	cbnz w0, 1f
	ret
1:	bl abort
	nop
2:	false_return
	end data_after_abort

	function calls_over_data
	bl 1f
	false_return
1:	mov x0, x30
	ret
	end calls_over_data

	/* Only the assembler's mark shows that this is data. */
	function unnamed_data
	br x0
	false_return
	end unnamed_data

	function only_data
	false_return
	end only_data

	function starts_with_svc
	svc #0
	ret
	end starts_with_svc

	function starts_with_literal
	ldr w0, 1f
	ret
1:	.word 0
	end starts_with_literal

	function leaves_atomic
	nop
1:	ldxr w1, [x0]
	cbz w1, 2f
	stxr w2, wzr, [x0]
	cbnz w2, 1b
	ret
	end leaves_atomic
2:	ret

	function jumps_to_retaa
	paciasp
	cbz w0, 1f
	mov w0, #1
1:	retaa
	end jumps_to_retaa

	.section .note.GNU-stack, "", %progbits
