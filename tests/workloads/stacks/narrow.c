/* A 32-bit program. It has a loader but no libc, so that it builds without 32-bit headers. */
#include "tests/workloads/stacks/frames.h"

static volatile char pages[5 * 4096];

FRAME static void construct(void)
{
	pages[4 * 4096] = 1;
}

/* The loader runs .preinit_array itself, while .init_array would need libc. */
__attribute__((used, section(".preinit_array"))) static void (*const constructor)(void) = construct;

FRAME static void touch(void)
{
	pages[2 * 4096] = 1;
}

FRAME static void call_touch(void)
{
	touch();
	STAY();
}

FRAME __attribute__((used)) static void run(void)
{
	call_touch();
	STAY();
}

__asm__(".text\n"
	".globl _start\n"
	".type _start, @function\n"
	"_start:\n"
	".cfi_startproc\n"
	".cfi_undefined eip\n"
	"call run\n"
	"mov $1, %eax\n" /* exit */
	"xor %ebx, %ebx\n"
	"int $0x80\n"
	".cfi_endproc\n"
	".size _start, . - _start\n");
