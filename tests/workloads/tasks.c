/* Threads, children and execs. Each of M tasks touches N pages of its own. */
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "workload.h"

#define WRITABLE (PROT_READ | PROT_WRITE)

enum {
	MOST_THREADS = 10000,
};

static pthread_rwlock_t start_line = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t threads[MOST_THREADS];
static size_t thread_count, pages_each;
static atomic_bool released;

static void *touch_own_pages(void *start)
{
	pthread_rwlock_rdlock(&start_line);
	pthread_rwlock_unlock(&start_line);
	touch_pages(start, pages_each);
	return NULL;
}

static void hold_threads(const Job *job)
{
	must(job->m <= MOST_THREADS, "too many threads");
	pages_each = job->n;
	fresh(job->n * job->m, WRITABLE);
	pthread_rwlock_wrlock(&start_line);
}

static void add_thread(void)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 16 * PAGE);
	must(!pthread_create(&threads[thread_count], &small, touch_own_pages,
			     REGION + thread_count * pages_each * PAGE),
	     "pthread_create");
	thread_count++;
}

static void release_threads(const Job *job)
{
	while (thread_count < job->m)
		add_thread();
	pthread_rwlock_unlock(&start_line);
	for (size_t i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
}

static void new_threads(const Job *job)
{
	hold_threads(job);
	gate();
	release_threads(job);
}

static void old_threads(const Job *job)
{
	hold_threads(job);
	while (thread_count < job->m)
		add_thread();
	gate();
	release_threads(job);
}

static void *spawn(void *job)
{
	while (!released && thread_count < ((const Job *)job)->m) {
		add_thread();
		usleep(200);
	}
	return NULL;
}

/* Threads are being born all through the attach. */
static void churn(const Job *job)
{
	pthread_t spawner;

	hold_threads(job);
	must(!pthread_create(&spawner, NULL, spawn, (void *)job), "pthread_create");
	gate();
	released = true;
	pthread_join(spawner, NULL);
	release_threads(job);
}

static void fork_children(const Job *job, bool waits)
{
	char *region = fresh(job->n * job->m, WRITABLE);

	gate();
	for (size_t i = 0; i < job->m; i++) {
		if (fork() == 0) {
			warm_up_code();
			touch_pages(region + i * job->n * PAGE, job->n);
			_exit(0);
		}
		if (waits)
			wait_for_children();
	}
}

static void children(const Job *job)
{
	fork_children(job, true);
}

/* The children are born straight into the cgroup whose folder is ARG. */
static void children_in(const Job *job)
{
	char *region = fresh(job->n * job->m, WRITABLE);
	const int cgroup = open(job->rest[0], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct clone_args how = { .flags = CLONE_INTO_CGROUP,
				  .exit_signal = SIGCHLD,
				  .cgroup = (unsigned)cgroup };

	must(cgroup >= 0, "open");
	gate();
	for (size_t i = 0; i < job->m; i++) {
		const long child = syscall(SYS_clone3, &how, sizeof(how));

		must(child >= 0, "clone3");
		if (child == 0) {
			touch_pages(region + i * job->n * PAGE, job->n);
			_exit(0);
		}
		wait_for_children();
	}
}

static void unwaited(const Job *job)
{
	int ends[2];
	char byte;

	must(pipe(ends) == 0, "pipe");
	fork_children(job, false);
	close(ends[1]);
	must(read(ends[0], &byte, 1) == 0, "read");
}

static void *exec_rest(void *job)
{
	execv(((const Job *)job)->rest[0], ((const Job *)job)->rest);
	must(false, "execv");
	return NULL;
}

static void exec(const Job *job)
{
	gate();
	exec_rest((void *)job);
}

static void exec_from_thread(const Job *job)
{
	gate();
	must(!pthread_create(&threads[0], NULL, exec_rest, (void *)job), "pthread_create");
	pause();
}

static void *touch_under_name(void *name)
{
	prctl(PR_SET_NAME, name);
	touch_pages(REGION, pages_each);
	return NULL;
}

static void named(const Job *job)
{
	pages_each = job->n;
	fresh(job->n, WRITABLE);
	gate();
	must(!pthread_create(&threads[0], NULL, touch_under_name, job->rest[0]), "pthread_create");
	pthread_join(threads[0], NULL);
}

static void undumpable(const Job *job __attribute__((unused)))
{
	prctl(PR_SET_DUMPABLE, 0);
	gate();
}

const Mode task_modes[] = {
	{ "new-threads", new_threads },
	{ "old-threads", old_threads },
	{ "churn", churn },
	{ "children", children },
	{ "children-in", children_in },
	{ "unwaited", unwaited },
	{ "exec", exec },
	{ "exec-from-thread", exec_from_thread },
	{ "named", named },
	{ "undumpable", undumpable },
	{ NULL, NULL },
};
