#include "daemon/service/errand.h"

#include <sys/eventfd.h>

#include "daemon/base/clock.h"

typedef struct {
	char *question;
	json_object *answer;
	int64_t answered_ns;
} Result;

/* This is reference-counted, because the thread may outlive its owner. */
struct PfErrand {
	PfErrandFunc func;
	GThread *thread;
	Result last; /* stays of use while the thread is at work */

	GMutex lock; /* guards the rest */
	int notify_fd;
	Result next;
};

static void clear_result(Result *result)
{
	json_object_put(result->answer);
	g_free(result->question);
}

static void clear(void *data)
{
	PfErrand *errand = data;

	clear_result(&errand->last);
	clear_result(&errand->next);
	g_mutex_clear(&errand->lock);
}

PfErrand *pf_errand_new(PfErrandFunc func, int notify_fd)
{
	PfErrand *errand = g_atomic_rc_box_new0(PfErrand);

	errand->func = func;
	errand->notify_fd = notify_fd;
	g_mutex_init(&errand->lock);
	return errand;
}

void pf_errand_free(PfErrand *errand)
{
	if (!errand)
		return;
	g_mutex_lock(&errand->lock);
	errand->notify_fd = -1;
	g_mutex_unlock(&errand->lock);
	if (errand->thread)
		g_thread_unref(errand->thread);
	g_atomic_rc_box_release_full(errand, clear);
}

void pf_errand_wait(PfErrand *errand)
{
	if (errand->thread)
		g_thread_join(g_steal_pointer(&errand->thread));
}

static void *run(void *data)
{
	PfErrand *errand = data;
	json_object *answer = errand->func(errand->next.question);

	g_mutex_lock(&errand->lock);
	errand->next.answer = answer;
	errand->next.answered_ns = pf_now_ns();
	if (errand->notify_fd >= 0)
		eventfd_write(errand->notify_fd, 1);
	g_mutex_unlock(&errand->lock);
	g_atomic_rc_box_release_full(errand, clear);
	return NULL;
}

static void collect(PfErrand *errand)
{
	g_mutex_lock(&errand->lock);
	const bool answered = errand->next.answer != NULL;
	g_mutex_unlock(&errand->lock);

	if (!answered)
		return;
	pf_errand_wait(errand);
	clear_result(&errand->last);
	errand->last = errand->next;
	errand->next = (Result){ 0 };
}

json_object *pf_errand_ask(PfErrand *errand, const char *question, int64_t since_ns)
{
	collect(errand);
	if (g_strcmp0(question, errand->last.question) == 0 && errand->last.answered_ns >= since_ns)
		return errand->last.answer;
	if (errand->thread)
		return NULL;
	g_free(errand->next.question);
	errand->next.question = g_strdup(question);
	errand->thread = g_thread_try_new("errand", run, g_atomic_rc_box_acquire(errand), NULL);
	if (!errand->thread)
		g_atomic_rc_box_release_full(errand, clear);
	return NULL;
}
