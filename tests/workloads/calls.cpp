/*
 * calls MODE: functions that end in every way that C and C++ allow. It is built with and without
 * optimisation. Each mode checks that it ran as it would with no probe, and then prints "fine".
 */
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <pthread.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#ifdef __clang__
#define PROBED extern "C" __attribute__((noinline))
#else
#define PROBED extern "C" __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

// NOLINTBEGIN(misc-no-recursion,cert-err52-cpp): these are the hazards under test

static const size_t page = 4096, all_pages = 2000;
static char *next_page;
static char **arguments;

PROBED void touch(int pages)
{
	for (; pages > 0; pages--, next_page += page)
		*static_cast<volatile char *>(next_page) = 1;
}

PROBED int element(const std::vector<int> &numbers, size_t index)
{
	touch(1);
	return numbers.at(index);
}

/* Every other call ends in an exception from libstdc++. All are made from one place. */
static bool library_throws()
{
	const std::vector<int> numbers(1);
	int caught = 0;

	for (size_t i = 0; i < 20; i++) {
		try {
			element(numbers, i % 2);
		} catch (const std::out_of_range &) {
			caught++;
		}
	}
	return caught == 10;
}

PROBED void thrower()
{
	throw std::runtime_error("on purpose");
}

/* Its only return that runs is in the handler, which no jump leads to. */
PROBED int catcher()
{
	try {
		thrower();
	} catch (const std::runtime_error &) {
		return 1;
	}
	return 0;
}

/* Its handler leaves by an exit of its own. */
PROBED void swallows()
{
	try {
		thrower();
	} catch (...) {
		return;
	}
}

static bool swallows_all()
{
	for (int i = 0; i < 10; i++)
		swallows();
	return true;
}

static bool catches()
{
	int caught = 0;

	for (int i = 0; i < 10; i++)
		caught += catcher();
	return caught == 10;
}

static ucontext_t scheduler, coroutines[2];
static int turns;

PROBED void yield(int self)
{
	swapcontext(&coroutines[self], &scheduler);
	turns++;
}

static void coroutine(int self)
{
	for (int i = 0; i < 10; i++)
		yield(self);
}

static bool take_turns()
{
	static char stacks[2][1 << 16];

	for (int i = 0; i < 2; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack = { stacks[i], 0, sizeof(stacks[i]) };
		coroutines[i].uc_link = &scheduler;
		makecontext(&coroutines[i], reinterpret_cast<void (*)()>(coroutine), 1, i);
	}
	for (int i = 0; i < 22; i++)
		swapcontext(&scheduler, &coroutines[i % 2]);
	return turns == 20;
}

PROBED void end_thread()
{
	pthread_exit(nullptr);
}

static std::mutex mutex;

static void *hold_lock(void *unused)
{
	const std::lock_guard<std::mutex> guard(mutex);

	end_thread();
	return unused;
}

static bool unlocks()
{
	pthread_t thread;

	pthread_create(&thread, nullptr, hold_lock, nullptr);
	pthread_join(thread, nullptr);
	return mutex.try_lock();
}

PROBED void signalled(bool outer)
{
	if (outer)
		kill(getpid(), SIGUSR1);
	NO_TAIL_CALL();
}

/* The handler's stack lies above that of the call which it interrupts. */
static bool signal_stack()
{
	char stack[1 << 16];
	const stack_t alternate = { stack, 0, sizeof(stack) };
	struct sigaction action = {};

	action.sa_handler = [](int) { signalled(false); };
	action.sa_flags = SA_ONSTACK;
	sigaltstack(&alternate, nullptr);
	sigaction(SIGUSR1, &action, nullptr);
	for (int i = 0; i < 10; i++)
		signalled(true);
	return true;
}

static jmp_buf way_out;

PROBED void escapes(bool jump)
{
	touch(10);
	if (jump)
		longjmp(way_out, 1);
}

PROBED void deeper()
{
	for (int i = 0; i < 100; i++)
		escapes(false);
	NO_TAIL_CALL();
}

static bool jumps_out()
{
	if (!setjmp(way_out))
		escapes(true);
	deeper();
	return true;
}

PROBED bool is_odd(int number);

PROBED bool is_even(int number)
{
	if (!number)
		return true;
	touch(10);
	return is_odd(number - 1);
}

PROBED bool is_odd(int number)
{
	return number ? is_even(number - 1) : false;
}

/* Half of the calls end in the other function, which is also called by itself. */
static bool tail_calls()
{
	int even = 0;

	for (int i = 0; i < 10; i++)
		even += is_even(8 - i % 2) + is_odd(0);
	return even == 5;
}

PROBED int into_library(bool really)
{
	return really ? getppid() : 0;
}

PROBED int through_pointer(int (*function)())
{
	return function();
}

static int (*pointers[])() = { getppid, getpid };

PROBED int through_table(int (**table)(), size_t index)
{
	return table[index]();
}

PROBED int choose(int choice, int value)
{
	switch (choice) {
	case 0:
		return value + 3;
	case 1:
		return value * 5;
	case 2:
		return value ^ 7;
	case 3:
		return value << 2;
	case 4:
		return value - 11;
	case 5:
		return value / 13;
	default:
		return 0;
	}
}

PROBED __attribute__((cold)) int rarely(int value)
{
	return value + 1;
}

PROBED int split(int value)
{
	if (value % 2)
		return rarely(value) * rarely(value + 1);
	return value;
}

#ifdef __x86_64__
__asm__(".pushsection .text\n"
	/* Its first instruction is the head of a loop. */
	".type count_down, @function\n"
	"count_down: dec %edi\n"
	"middle: jnz count_down\n"
	"ret\n"
	".size count_down, . - count_down\n"
	".type falls_through, @function\n"
	"falls_through: xor %eax, %eax\n"
	".size falls_through, . - falls_through\n"
	"nop\n"
	".type fallen_into, @function\n"
	"fallen_into: ret\n"
	".size fallen_into, . - fallen_into\n"
	".type only_returns, @function\n"
	"only_returns: ret\n"
	".size only_returns, . - only_returns\n"
	/* The constant's bytes would read as returns. */
	".type own_constant, @function\n"
	"own_constant: mov 1f(%rip), %eax\n"
	"ret\n"
	"1: .long 0xc3c3c3c3\n"
	".size own_constant, . - own_constant\n"
	".type falls_into_table, @function\n"
	"falls_into_table: xor %eax, %eax\n"
	".size falls_into_table, . - falls_into_table\n"
	".type own_table, @function\n"
	"own_table: lea 1f(%rip), %rax\n"
	"jmp *(%rax)\n"
	"1: .quad 0xc3c3c3c3c3c3c3c3\n"
	".size own_table, . - own_table\n"
	/* Read from its second byte, the mov is a return. */
	".type rounds, @function\n"
	"rounds: nop\n"
	"vfmadd213pd {rz-sae}, %zmm1, %zmm2, %zmm3\n"
	"mov $0xc3c3c3c3, %eax\n"
	"ret\n"
	".size rounds, . - rounds\n"
	".type data_after_abort, @function\n"
	"data_after_abort: mov 2f(%rip), %eax\n"
	"test %edi, %edi\n"
	"jnz 1f\n"
	"ret\n"
	"1: call abort@PLT\n"
	"nop\n"
	"2: .long 0xc3c3c3c3\n"
	".size data_after_abort, . - data_after_abort\n"
	".type calls_over_data, @function\n"
	"calls_over_data: call 1f\n"
	".long 0xc3c3c3c3\n"
	"1: pop %rax\n"
	"ret\n"
	".size calls_over_data, . - calls_over_data\n"
	".type starts_locked, @function\n"
	"starts_locked: lock incl (%rdi)\n"
	"ret\n"
	".size starts_locked, . - starts_locked\n"
	".type starts_with_avx, @function\n"
	"starts_with_avx: vmovd %xmm0, %eax\n"
	"ret\n"
	".size starts_with_avx, . - starts_with_avx\n"
	".popsection");
#else
extern "C" void leaves_if_less(long), leaves_if_zero(long), leaves_if_bit(long), returns_by_x15();
#endif
extern "C" void count_down(int from);
extern "C" void falls_through();
extern "C" void only_returns();
extern "C" unsigned own_constant();

static bool shapes()
{
	bool intact = true;

	for (int i = 0; i < 60; i++) {
		into_library(i % 2);
		through_pointer(getppid);
		through_table(pointers, i % 2);
		choose(i % 6, i);
		split(i);
		count_down(5);
		falls_through();
		only_returns();
#ifdef __x86_64__
		intact &= own_constant() == 0xc3c3c3c3;
#else
		intact &= own_constant() == 0xd65f03c0;
		leaves_if_less(i);
		leaves_if_zero(i);
		leaves_if_bit(i);
		returns_by_x15();
#endif
	}
	return intact;
}

PROBED void nest(int depth)
{
	usleep(1000);
	if (depth > 1)
		nest(depth - 1);
	NO_TAIL_CALL();
}

static bool nests()
{
	for (int i = 0; i < 5; i++)
		nest(10);
	return true;
}

/* Asked once, because older C libraries read the clock for it, and that can fault. */
static const long cpu_count = sysconf(_SC_NPROCESSORS_ONLN);

/* It moves to the next CPU five times, so its records are spread over several rings. */
PROBED void hop()
{
	static long turn;

	for (int i = 0; i < 5; i++) {
		cpu_set_t one;

		CPU_ZERO(&one);
		CPU_SET(turn++ % cpu_count, &one);
		sched_setaffinity(0, sizeof(one), &one);
		touch(1);
	}
}

static bool hops()
{
	char byte;

	if (puts("ready") < 0 || fflush(stdout) || read(STDIN_FILENO, &byte, 1) != 1)
		return false;
	for (int i = 0; i < 100; i++)
		hop();
	return puts("done") >= 0 && !fflush(stdout) && read(STDIN_FILENO, &byte, 1) >= 0;
}

PROBED void *exec_again(void *unused)
{
	char left[24];

	(void)snprintf(left, sizeof(left), "%ld", strtol(arguments[2], nullptr, 10) - 1);
	execl(arguments[0], arguments[0], arguments[1], left, nullptr);
	return unused;
}

/* As many times as the next argument says, a second thread execs the program. */
static bool thread_execs()
{
	pthread_t thread;

	if (strcmp(arguments[2], "0") == 0)
		return true;
	pthread_create(&thread, nullptr, exec_again, nullptr);
	pthread_join(thread, nullptr);
	return false;
}

static void make_quick_calls()
{
	for (int i = 0; i < 1000; i++)
		syscall(SYS_getpgid, 0);
}

/*
 * It makes more mappings than a ring holds records, forks, and waits for a line. Then parent and
 * child make their calls. With more arguments, the child runs that command instead.
 */
static bool floods()
{
	int go[2], status = 1;
	char byte;

	if (puts("ready") < 0 || fflush(stdout) || read(STDIN_FILENO, &byte, 1) != 1 || pipe(go))
		return false;
	for (int i = 0; i < 60000; i++)
		munmap(mmap(nullptr, page, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), page);
	if (arguments[2])
		execv(arguments[2], arguments + 2);

	const pid_t child = fork();

	if (child && (puts("done") < 0 || fflush(stdout) || read(STDIN_FILENO, &byte, 1) != 1 ||
		      write(go[1], &byte, 1) != 1))
		return false;
	if (!child && read(go[0], &byte, 1) != 1)
		_exit(1);
	make_quick_calls();
	if (!child)
		_exit(0);
	return wait(&status) == child && status == 0;
}

static bool waits_then_calls()
{
	char byte;

	if (puts("done") < 0 || fflush(stdout) || read(STDIN_FILENO, &byte, 1) != 1)
		return false;
	make_quick_calls();
	return true;
}

// NOLINTEND(misc-no-recursion,cert-err52-cpp)

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		bool (*run)();
	} modes[] = {
		{ "library-throws", library_throws },
		{ "catches", catches },
		{ "swallows", swallows_all },
		{ "take-turns", take_turns },
		{ "unlocks", unlocks },
		{ "signal-stack", signal_stack },
		{ "jumps-out", jumps_out },
		{ "tail-calls", tail_calls },
		{ "shapes", shapes },
		{ "nests", nests },
		{ "hops", hops },
		{ "thread-execs", thread_execs },
		{ "floods", floods },
		{ "waits-then-calls", waits_then_calls },
	};

	arguments = argv + (argc > 1 && strcmp(argv[1], "--gate") == 0);
	/* Code and data are mapped now, so that only touch() faults inside a call. */
	mlockall(MCL_CURRENT);
	next_page = static_cast<char *>(mmap(nullptr, all_pages * page, PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	madvise(next_page, all_pages * page, MADV_NOHUGEPAGE);
	for (const auto &mode : modes)
		if (arguments[1] && strcmp(arguments[1], mode.name) == 0)
			return mode.run() ? puts("fine") < 0 : 1;
	return 2;
}
