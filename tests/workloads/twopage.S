/* No libc, no data, no use of the stack: its only faults are its two distant pages of code. */
	.text
	.globl _start
_start:
	jmp far_away

	/* Beyond the reach of fault-around, and of the largest folio. */
	.section .far, "ax"
far_away:
	mov $60, %eax /* exit(0) */
	xor %edi, %edi
	syscall

	.section .note.GNU-stack, "", @progbits
