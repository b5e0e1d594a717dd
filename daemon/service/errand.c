#include "daemon/service/errand.h"

#include <sys/eventfd.h>

#include "daemon/kernel/clock.h"

/* Counted, because the thread may outlive its owner. */
struct PfErrand {
	PfErrandFunc func;
	GThread *thread;
	char *question;

	GMutex lock; /* guards the rest */
	int notify_fd;
	json_object *answer; /* NULL while the thread is at work */
	int64_t answered_ns;
};

static void clear(void *data)
{
	PfErrand *errand = data;

	json_object_put(errand->answer);
	g_free(errand->question);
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
	json_object *answer = errand->func(errand->question);

	g_mutex_lock(&errand->lock);
	errand->answer = answer;
	errand->answered_ns = pf_now_ns();
	if (errand->notify_fd >= 0)
		eventfd_write(errand->notify_fd, 1);
	g_mutex_unlock(&errand->lock);
	g_atomic_rc_box_release_full(errand, clear);
	return NULL;
}

json_object *pf_errand_ask(PfErrand *errand, const char *question, int64_t since_ns)
{
	g_mutex_lock(&errand->lock);
	json_object *answer = errand->answer;
	g_mutex_unlock(&errand->lock);

	if (!answer && errand->thread)
		return NULL;
	pf_errand_wait(errand);
	if (answer && errand->answered_ns >= since_ns && g_str_equal(question, errand->question))
		return answer;
	json_object_put(g_steal_pointer(&errand->answer));
	g_free(errand->question);
	errand->question = g_strdup(question);
	errand->thread = g_thread_try_new("errand", run, g_atomic_rc_box_acquire(errand), NULL);
	if (!errand->thread)
		g_atomic_rc_box_release_full(errand, clear);
	return NULL;
}
