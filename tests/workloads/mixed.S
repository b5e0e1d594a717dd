/*
 * The same faults on every run, of each sort that tells views apart: 300 touches, 20 in read(),
 * and 40 in a vfork child. With no libc and no copied address space, nothing depends on timing.
 */
	.macro touch first, count
	lea pages + \first * 4096(%rip), %rdi
	mov $\count, %ecx
1:	movb $1, (%rdi)
	add $4096, %rdi
	loop 1b
	.endm

	.macro call_kernel number
	mov $\number, %eax
	syscall
	.endm

	.text
	.globl _start
_start:
	touch 0, 300
	lea zero(%rip), %rdi
	xor %esi, %esi
	call_kernel 2 /* open */
	mov %eax, %edi
	lea pages + 300 * 4096(%rip), %rsi
	mov $20 * 4096, %edx
	call_kernel 0 /* read */
	call_kernel 58 /* vfork */
	test %eax, %eax
	jnz 2f
	touch 320, 40
2:	xor %edi, %edi
	call_kernel 60 /* exit */
zero:
	.asciz "/dev/zero"

	.bss
	.balign 4096
pages:
	.skip 360 * 4096

	.section .note.GNU-stack, "", @progbits
