#include "daemon/service/lookout.h"

#include <sys/inotify.h>

#include "common/error.h"
#include "common/fd.h"
#include "daemon/base/clock.h"
#include "daemon/base/log.h"
#include "daemon/kernel/proc/cgroup-tree.h"

#define SHORTEST_REST_NS (5 * PF_MS)

enum {
	/* Resting this many times as long as it worked keeps a post under a quarter of one CPU. */
	REST_FACTOR = 3,
};

/* A descriptor that is ignored for a moment after each read, so that a flood comes in batches. */
typedef struct {
	PfLookout *lookout;
	bool (*read)(PfLookout *lookout); /* returns whether it found anything */
	sd_event_source *io;
	sd_event_source *rest;
} Post;

struct PfLookout {
	sd_event *loop;
	PfLookoutSink sink;
	PfExecs *execs;
	int inotify_fd;
	Post exec_post;
	Post cgroup_post;
};

static void rest(Post *post, int64_t began_ns)
{
	const int64_t rest_ns = MAX(SHORTEST_REST_NS, (pf_now_ns() - began_ns) * REST_FACTOR);

	sd_event_source_set_enabled(post->io, SD_EVENT_OFF);
	sd_event_source_set_time(post->rest,
				 (uint64_t)((pf_clock_ns(CLOCK_MONOTONIC) + rest_ns) / PF_US));
	sd_event_source_set_enabled(post->rest, SD_EVENT_ONESHOT);
}

static int on_readable(sd_event_source *source G_GNUC_UNUSED, int fd G_GNUC_UNUSED,
		       uint32_t events G_GNUC_UNUSED, void *data)
{
	Post *post = data;
	const int64_t began_ns = pf_now_ns();

	post->read(post->lookout);
	rest(post, began_ns);
	return 0;
}

static int on_rested(sd_event_source *source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED, void *data)
{
	Post *post = data;
	const int64_t began_ns = pf_now_ns();

	/* Starting to poll a perf ring clears its sign of new records, so it is read here too. */
	sd_event_source_set_enabled(post->io, SD_EVENT_ON);
	if (post->read(post->lookout))
		rest(post, began_ns);
	return 0;
}

static void close_post(Post *post)
{
	post->io = sd_event_source_disable_unref(post->io);
	post->rest = sd_event_source_disable_unref(post->rest);
}

static bool open_post(Post *post, int fd, GError **error)
{
	sd_event *loop = post->lookout->loop;
	int result =
		fd < 0 ? -errno : sd_event_add_io(loop, &post->io, fd, EPOLLIN, on_readable, post);

	if (result >= 0)
		result = sd_event_add_time(loop, &post->rest, CLOCK_MONOTONIC, 0, PF_MS / PF_US,
					   on_rested, post);
	return result >= 0 ||
	       pf_fail(error, PF_ERROR_LIMIT,
		       "the daemon cannot wait for new processes or cgroups: %s; check its file "
		       "limit and fs.inotify.max_user_instances",
		       g_strerror(-result));
}

static bool read_execs(PfLookout *lookout)
{
	g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(PfExec));
	const int64_t lost = pf_execs_read(lookout->execs, found);

	if (!found->len && !lost)
		return false;
	lookout->sink.execs(found, lost, lookout->sink.data);
	return true;
}

static bool read_cgroups(PfLookout *lookout)
{
	g_autoptr(GError) error = NULL;
	char events[16384];

	if (read(lookout->inotify_fd, events, sizeof(events)) <= 0)
		return false;
	if (!pf_cgroup_notify_of_new(lookout->inotify_fd, &error))
		pf_log(LOG_WARNING, "%s", error->message);
	lookout->sink.cgroups(lookout->sink.data);
	return true;
}

PfLookout *pf_lookout_new(sd_event *loop, const PfLookoutSink *sink)
{
	PfLookout *lookout = g_new(PfLookout, 1);

	*lookout = (PfLookout){ .loop = loop,
				.sink = *sink,
				.inotify_fd = -1,
				.exec_post = { .lookout = lookout, .read = read_execs },
				.cgroup_post = { .lookout = lookout, .read = read_cgroups } };
	return lookout;
}

void pf_lookout_free(PfLookout *lookout)
{
	pf_lookout_want_execs(lookout, false, NULL);
	pf_lookout_want_cgroups(lookout, false, NULL);
	g_free(lookout);
}

bool pf_lookout_want_execs(PfLookout *lookout, bool wanted, GError **error)
{
	if (wanted && lookout->execs)
		return true;
	if (wanted)
		lookout->execs = pf_execs_new(error);
	if (wanted && lookout->execs &&
	    open_post(&lookout->exec_post, pf_execs_fd(lookout->execs), error))
		return true;
	close_post(&lookout->exec_post);
	pf_execs_free(g_steal_pointer(&lookout->execs));
	return !wanted;
}

bool pf_lookout_want_cgroups(PfLookout *lookout, bool wanted, GError **error)
{
	if (wanted && lookout->inotify_fd >= 0)
		return true;
	if (wanted)
		lookout->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (wanted && open_post(&lookout->cgroup_post, lookout->inotify_fd, error) &&
	    pf_cgroup_notify_of_new(lookout->inotify_fd, error))
		return true;
	close_post(&lookout->cgroup_post);
	pf_close(&lookout->inotify_fd);
	return !wanted;
}
