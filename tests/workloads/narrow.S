/* A 32-bit program whose functions use fixed addresses, as code built without -fpic does. */
	.macro function name
	.type \name, @function
\name:
	.endm

	.text
	.globl _start
_start:
	call loads_first
	call jumps_through_pointer
	mov $1, %eax /* exit */
	xor %ebx, %ebx
	int $0x80

	function loads_first
	mov pointer, %edx
	ret
	.size loads_first, . - loads_first

	function jumps_through_pointer
	xor %eax, %eax
	jmp *pointer
	.size jumps_through_pointer, . - jumps_through_pointer

	.data
pointer:
	.long loads_first

	.section .note.GNU-stack, "", @progbits
