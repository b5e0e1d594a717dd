#include "tests/unit/list-feed.h"

struct ListFeed {
	PfEventCursor cursor;
	GArray *events;
	guint read;
	PfFeed base;
	PfMerge *merge;
};

static bool next(PfEventCursor *cursor, PfEvent *event)
{
	ListFeed *feed = (ListFeed *)cursor;

	if (feed->read == feed->events->len)
		return false;
	*event = g_array_index(feed->events, PfEvent, feed->read++);
	return true;
}

ListFeed *list_feed_new(PfEventFunc each, void *data)
{
	ListFeed *feed = g_new0(ListFeed, 1);

	feed->cursor.next = next;
	feed->events = g_array_new(FALSE, FALSE, sizeof(PfEvent));
	feed->base.cursors = g_ptr_array_new();
	g_ptr_array_add(feed->base.cursors, &feed->cursor);
	feed->merge = pf_merge_new(&feed->base, each, data);
	return feed;
}

void list_feed_free(ListFeed *feed)
{
	pf_merge_free(feed->merge);
	g_ptr_array_unref(feed->base.cursors);
	g_array_unref(feed->events);
	g_free(feed);
}

void list_feed_add(ListFeed *feed, const PfEvent *event)
{
	g_array_append_vals(feed->events, event, 1);
	pf_merge_drain(feed->merge);
}
