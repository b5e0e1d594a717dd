/* For programs whose stacks are known by construction, though they are optimised. */
#pragma once

/* A function that is neither inlined nor copied under another name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

/* After a call, this keeps the compiler from making it a jump. */
#define STAY() __asm__ volatile("" ::: "memory")
