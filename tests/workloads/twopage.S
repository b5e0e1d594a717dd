/* No libc, no data, no use of the stack: its only faults are its two distant pages of code. */
	.text
	.globl _start
_start:
#ifdef __aarch64__
	/* A direct branch reaches only 128 MiB. */
	adrp x0, far_away
	br x0
#else
	jmp far_away
#endif

	/* Beyond the reach of fault-around, and of the largest folio. */
	.section .far, "ax"
far_away:
#ifdef __aarch64__
	mov x8, #93 /* exit(0) */
	mov x0, #0
	svc #0
#else
	mov $60, %eax /* exit(0) */
	xor %edi, %edi
	syscall
#endif

	.section .note.GNU-stack, "", @progbits
