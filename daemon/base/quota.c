#include "daemon/base/quota.h"

#include <string.h>

#include "common/error.h"

static const struct {
	const char *key;
	PfUnit unit;
	const char *remedy;
} resources[PF_RESOURCE_COUNT] = {
	[PF_RESOURCE_CAPTURES] = { "captures", PF_UNIT_COUNT, "stop one (see 'pfctl list')" },
	[PF_RESOURCE_WATCHES] = { "watches", PF_UNIT_COUNT, "forget one (see 'pfctl list')" },
	[PF_RESOURCE_CONNECTIONS] = { "connections", PF_UNIT_COUNT, "end another pfctl" },
	[PF_RESOURCE_THREADS] = { "threads", PF_UNIT_COUNT, "trace the program from its start" },
	[PF_RESOURCE_BUFFER_MEMORY] = { "buffer_memory", PF_UNIT_BYTES, "lower --buffer-size" },
	[PF_RESOURCE_DISK] = { "disk", PF_UNIT_BYTES, "forget a watch (see 'pfctl list')" },
};

typedef struct {
	int64_t held[PF_RESOURCE_COUNT];
} Holdings;

struct PfQuota {
	GMutex lock;
	PfLimit limits[PF_RESOURCE_COUNT];
	Holdings everyone;
	GHashTable *users; /* Holdings by uid */
};

PfQuota *pf_quota_new(void)
{
	PfQuota *quota = g_new0(PfQuota, 1);

	g_mutex_init(&quota->lock);
	quota->users = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return quota;
}

void pf_quota_free(PfQuota *quota)
{
	if (!quota)
		return;
	g_mutex_clear(&quota->lock);
	g_hash_table_unref(quota->users);
	g_free(quota);
}

void pf_quota_set_limits(PfQuota *quota, const PfLimit limits[PF_RESOURCE_COUNT])
{
	g_mutex_lock(&quota->lock);
	memcpy(quota->limits, limits, sizeof(quota->limits));
	g_mutex_unlock(&quota->lock);
}

static Holdings *holdings_of(PfQuota *quota, uid_t uid)
{
	Holdings *holdings = g_hash_table_lookup(quota->users, GUINT_TO_POINTER(uid));

	if (!holdings) {
		holdings = g_new0(Holdings, 1);
		g_hash_table_insert(quota->users, GUINT_TO_POINTER(uid), holdings);
	}
	return holdings;
}

static bool refuse(PfResource resource, const char *suffix, int64_t limit, GError **error)
{
	return pf_fail(error, PF_ERROR_LIMIT,
		       "limit reached: %s%s is %s; %s, or have it raised in pfdiffd.conf",
		       resources[resource].key, suffix,
		       pf_format_quantity(limit, resources[resource].unit).text,
		       resources[resource].remedy);
}

bool pf_quota_take(PfQuota *quota, uid_t uid, PfResource resource, int64_t amount, GError **error)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&quota->lock);
	const PfLimit *limit = &quota->limits[resource];
	int64_t *own = &holdings_of(quota, uid)->held[resource];
	int64_t *all = &quota->everyone.held[resource];
	/*
	 * Root can always connect, so that an administrator can see who holds the other
	 * connections.
	 */
	const bool unbounded = uid == 0 && resource == PF_RESOURCE_CONNECTIONS;

	if (uid != 0 && *own + amount > limit->per_user)
		return refuse(resource, "_per_user", limit->per_user, error);
	if (!unbounded && *all + amount > limit->total)
		return refuse(resource, "", limit->total, error);
	*own += amount;
	*all += amount;
	return true;
}

int64_t pf_quota_room(PfQuota *quota, uid_t uid, PfResource resource)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&quota->lock);
	const PfLimit *limit = &quota->limits[resource];
	const int64_t own = limit->per_user - holdings_of(quota, uid)->held[resource];
	const int64_t all = limit->total - quota->everyone.held[resource];

	return uid == 0 ? all : MIN(own, all);
}

void pf_quota_adjust(PfQuota *quota, uid_t uid, PfResource resource, int64_t amount)
{
	g_mutex_lock(&quota->lock);
	holdings_of(quota, uid)->held[resource] += amount;
	quota->everyone.held[resource] += amount;
	g_mutex_unlock(&quota->lock);
}
