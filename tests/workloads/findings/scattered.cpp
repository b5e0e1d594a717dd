// 128 small functions that run, each followed by 128 KiB of code that never does. Build it with
// -ffunction-sections. With -DDENSE, the large functions run too.
#include <cstdlib>

#define KEEP __attribute__((noinline))

static volatile int sink;

template <int N> KEEP void hot()
{
	sink = N;
}

template <int N> KEEP void cold()
{
#ifdef __aarch64__
	asm volatile(".fill 32768, 4, 0xd503201f");
#else
	asm volatile(".fill 131072, 1, 0x90");
#endif
	sink = -N;
}

#define TIMES_4(F, n) F(n) F((n) + 1) F((n) + 2) F((n) + 3)
#define TIMES_16(F, n) TIMES_4(F, n) TIMES_4(F, (n) + 4) TIMES_4(F, (n) + 8) TIMES_4(F, (n) + 12)
#define TIMES_64(F, n)                                                                             \
	TIMES_16(F, n) TIMES_16(F, (n) + 16) TIMES_16(F, (n) + 32) TIMES_16(F, (n) + 48)
#define EACH(F) TIMES_64(F, 0) TIMES_64(F, 64)

#define DEFINE(n)                                                                                  \
	template void hot<n>();                                                                    \
	template void cold<n>();
#ifdef DENSE
#define CALL(n)                                                                                    \
	hot<n>();                                                                                  \
	cold<n>();
#else
#define CALL(n) hot<127 - (n)>();
#endif

EACH(DEFINE)

// It lies beside main, so it takes no fault of its own and shows only as a caller.
extern "C" KEEP void run_all()
{
	EACH(CALL)
	sink = 0;
}

int main()
{
	run_all();
	return EXIT_SUCCESS;
}
