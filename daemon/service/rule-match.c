/* Decides whether a process or a cgroup gets a watch from a rule, and starts that watch. */
#include "common/error.h"
#include "daemon/base/clock.h"
#include "daemon/kernel/proc/census.h"
#include "daemon/kernel/proc/cgroup-tree.h"
#include "daemon/service/rule.h"

enum {
	MOST_WAITING = 4096,
	MOST_ANCESTORS = 64,
};

typedef enum {
	STARTED,
	PENDING,
	OVER_RATE,
	REFUSED,
} Outcome;

static bool is_owners_live_watch(const PfRule *rule, const PfEntry *entry)
{
	return entry->watch && entry->uid == rule->owner.uid &&
	       (entry->may_resume || pf_entry_is_running(entry));
}

/* A rule that has used up its share of watches keeps its newest results. */
static void make_room(PfRule *rule, const PfUnattended *with)
{
	const GPtrArray *entries = pf_registry_entries(with->registry);
	PfQuota *share = pf_quota_rules_share(with->quota);

	if (pf_quota_room(share, rule->owner.uid, PF_RESOURCE_WATCHES) != 0 ||
	    pf_quota_room(share, rule->owner.uid, PF_RESOURCE_CAPTURES) <= 0)
		return;
	for (guint i = 0; i < entries->len; i++) {
		PfEntry *entry = entries->pdata[i];

		if (pf_rule_made(rule, entry) && !entry->capture && !entry->may_resume &&
		    !entry->is_unconfirmed) {
			rule->counts.replaced++;
			pf_registry_forget(with->registry, entry);
			return;
		}
	}
}

static bool is_within_rate(PfRule *rule)
{
	const int64_t now_ns = pf_now_ns();

	if (now_ns - rule->second_began_ns >= PF_SECOND) {
		rule->second_began_ns = now_ns;
		rule->starts_this_second = 0;
	}
	return rule->starts_this_second < PF_RULE_STARTS_PER_SECOND;
}

/* `request` has its target. */
static Outcome start(PfRule *rule, const PfUnattended *with, PfRequest *request)
{
	if (!is_within_rate(rule)) {
		rule->is_due = true;
		return OVER_RATE;
	}

	g_autoptr(json_object) options = json_object_new_object();
	g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));
	g_autoptr(GError) error = NULL;

	request->owner = rule->owner;
	request->origin.rule = g_strdup(rule->target.name);
	pf_options_to_json(&rule->options, options);
	if (pf_members_check(with->members, with->config->group, rule->owner.uid, groups) ==
	    PF_MEMBERSHIP_HELD)
		make_room(rule, with);
	if (pf_options_from_json(&request->options, options, &error) &&
	    pf_unattended_start(with, request, &error)) {
		rule->starts_this_second++;
		pf_rule_set_problem(rule, NULL);
		return STARTED;
	}
	if (!error)
		return PENDING;
	pf_rule_set_problem(rule, error);
	return REFUSED;
}

/*
 * Whether the entry follows the process `pid`, and with it a child that was born at `child_ticks`.
 * A watch of a bare pid leaves out the children that are older than it.
 */
static bool follows(const PfEntry *entry, uint32_t pid, const PfStat *stat, int64_t child_ticks)
{
	const int64_t tick_ns = PF_SECOND / sysconf(_SC_CLK_TCK);
	bool has_pid = false;

	for (size_t i = 0; i < entry->target.pid_count; i++)
		has_pid |= entry->target.pids[i] == pid;
	return has_pid && (pid != entry->pid || stat->start_ticks == entry->start_ticks) &&
	       (entry->target.kind == PF_TARGET_TREE || child_ticks == PF_UNKNOWN ||
		pf_ticks_to_wall_ns(child_ticks) + tick_ns >= entry->started_wall_ns);
}

static bool was_served(const PfRule *rule, uint32_t pid, const PfStat *stat)
{
	void *ticks = NULL;

	return g_hash_table_lookup_extended(rule->served, GUINT_TO_POINTER(pid), NULL, &ticks) &&
	       (int64_t)GPOINTER_TO_SIZE(ticks) == stat->start_ticks;
}

/* With `ever`, a tree also counts if its watch has been stopped, so that it stays stopped. */
static bool is_in_watched_tree(const PfRule *rule, const PfUnattended *with, uint32_t pid,
			       bool ever)
{
	const GPtrArray *entries = pf_registry_entries(with->registry);
	int64_t child_ticks = PF_UNKNOWN;
	PfStat stat;

	for (int depth = 0; depth < MOST_ANCESTORS && pid && pf_pid_stat(pid, &stat); depth++) {
		if (ever && was_served(rule, pid, &stat))
			return true;
		for (guint i = 0; i < entries->len; i++)
			if (follows(entries->pdata[i], pid, &stat, child_ticks) &&
			    is_owners_live_watch(rule, entries->pdata[i]))
				return true;
		child_ticks = stat.start_ticks;
		pid = stat.parent;
	}
	return false;
}

/* A process that has gone is judged by its parent, so that no member counts another's. */
static void count_if_missed(PfRule *rule, const PfUnattended *with, const PfExec *exec)
{
	if (!pf_rights_check(&rule->owner, exec->parent, NULL) ||
	    is_in_watched_tree(rule, with, exec->parent, false))
		return;
	rule->counts.too_short++;
	/* It may have left a child of the same name behind, as a daemon does. */
	rule->is_due = true;
}

static void offer(PfRule *rule, const PfUnattended *with, const PfExec *exec, bool is_news)
{
	g_auto(PfRequest) request = { .binary_fd = -1, .log_fd = -1 };
	g_autoptr(GError) refusal = NULL;
	PfStat stat;

	if (!pf_rights_check(&rule->owner, exec->pid, &refusal) && refusal->code == PF_ERROR_DENIED)
		return;
	request.process = refusal ? NULL : pf_process_from_pid(exec->pid, NULL);
	if (!request.process || !pf_process_stat(request.process, &stat) ||
	    (stat.state == 'Z' && stat.threads <= 1)) {
		if (is_news)
			count_if_missed(rule, with, exec);
		return;
	}
	if (!pf_census_includes(exec->pid, &stat) ||
	    is_in_watched_tree(rule, with, exec->pid, !is_news))
		return;
	request.target = (PfTarget){ PF_TARGET_TREE, 1, g_new(uint32_t, 1), NULL };
	request.target.pids[0] = exec->pid;
	request.origin.comm = g_strdup(exec->comm);

	const Outcome outcome = start(rule, with, &request);

	if (outcome == STARTED)
		g_hash_table_insert(rule->served, GUINT_TO_POINTER(exec->pid),
				    GSIZE_TO_POINTER((gsize)stat.start_ticks));
	else if (!is_news)
		rule->is_due |= outcome == PENDING;
	else if (outcome == PENDING && rule->waiting->len < MOST_WAITING)
		g_array_append_val(rule->waiting, *exec);
	else if (outcome == OVER_RATE)
		rule->counts.over_rate++;
	else
		rule->counts.refused++;
}

void pf_rule_take_exec(PfRule *rule, const PfUnattended *with, const PfExec *exec)
{
	if (rule->target.kind == PF_TARGET_NAME && pf_comm_matches(rule->target.name, exec->comm))
		offer(rule, with, exec, true);
}

void pf_rule_take_waiting(PfRule *rule, const PfUnattended *with)
{
	g_autoptr(GArray) waiting = rule->waiting;

	rule->waiting = g_array_new(FALSE, FALSE, sizeof(PfExec));
	for (guint i = 0; i < waiting->len; i++)
		offer(rule, with, &g_array_index(waiting, PfExec, i), true);
}

static gboolean has_gone(void *pid, void *ticks, void *unused G_GNUC_UNUSED)
{
	PfStat stat;

	return !pf_pid_stat(GPOINTER_TO_UINT(pid), &stat) ||
	       stat.start_ticks != (int64_t)GPOINTER_TO_SIZE(ticks);
}

/* The census has parents before their children, so a family gets one watch. */
void pf_rule_take_census(PfRule *rule, const PfUnattended *with, const GArray *census)
{
	rule->is_due = false;
	g_hash_table_foreach_remove(rule->served, has_gone, NULL);
	for (guint i = 0; i < census->len; i++) {
		const PfCensusRow *row = &g_array_index(census, PfCensusRow, i);
		PfExec exec = { .pid = row->pid, .parent = row->stat.parent };

		g_strlcpy(exec.comm, row->stat.comm, sizeof(exec.comm));
		if (pf_comm_matches(rule->target.name, exec.comm))
			offer(rule, with, &exec, !rule->has_looked);
	}
	rule->has_looked = true;
}

bool pf_rule_is_served(const PfRule *rule, const PfRegistry *registry)
{
	const GPtrArray *entries = pf_registry_entries(registry);

	for (guint i = 0; i < entries->len; i++) {
		const PfEntry *entry = entries->pdata[i];

		if (pf_target_equal(&entry->target, &rule->target) &&
		    is_owners_live_watch(rule, entry))
			return true;
	}
	return false;
}

/* A watch that was stopped is followed by another only once the cgroup has been made anew. */
void pf_rule_take_cgroup(PfRule *rule, const PfUnattended *with)
{
	g_auto(PfRequest) request = { .binary_fd = -1, .log_fd = -1 };
	g_auto(PfCgroup) cgroup = { 0 };
	g_autoptr(GError) error = NULL;
	/* A unit's watch goes on through restarts, so it ends in a later cgroup than it began in.
	 */
	const bool follows_unit = rule->had_watch && rule->target.kind == PF_TARGET_UNIT;

	rule->is_due = false;
	rule->has_looked = true;
	rule->had_watch = pf_rule_is_served(rule, with->registry);
	if (rule->had_watch && rule->served_cgroup)
		return;
	if (!pf_cgroup_resolve(&cgroup, &rule->target, rule->owner.uid, &error)) {
		pf_rule_set_problem(rule, error);
		return;
	}

	const uint64_t id = pf_cgroup_id(&cgroup);

	if (id == rule->served_cgroup || rule->had_watch || follows_unit) {
		rule->served_cgroup = id;
		return;
	}
	pf_target_copy(&request.target, &rule->target);

	const Outcome outcome = start(rule, with, &request);

	rule->had_watch = outcome == STARTED;
	if (outcome == STARTED)
		rule->served_cgroup = id;
	if (outcome == PENDING)
		rule->has_looked = false;
	if (outcome == REFUSED && id != rule->refused_cgroup) {
		rule->refused_cgroup = id;
		rule->counts.refused++;
	}
}
