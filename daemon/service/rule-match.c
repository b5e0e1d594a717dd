/* Decides whether a process or a cgroup gets a watch from a rule, and starts that watch. */
#include "common/error.h"
#include "daemon/base/clock.h"
#include "daemon/kernel/proc/census.h"
#include "daemon/kernel/proc/cgroup-tree.h"
#include "daemon/service/rule.h"

enum {
	/* Only the first few of those that wait can start, so more would be over the rate anyway.
	 */
	MOST_WAITING = 64,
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

static PfMembership check_membership(const PfRule *rule, const PfUnattended *with)
{
	g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(gid_t));

	return pf_members_check(with->members, with->config->group, rule->owner.uid, groups);
}

/* Returns how many ended watches the rule has, and the oldest of them. */
static int64_t count_ended(const PfRule *rule, const PfRegistry *registry, PfEntry **oldest)
{
	const GPtrArray *entries = pf_registry_entries(registry);
	int64_t count = 0;

	for (guint i = entries->len; i-- > 0;) {
		PfEntry *entry = entries->pdata[i];

		if (pf_rule_made(rule, entry) && !entry->capture && !entry->may_resume &&
		    !entry->is_unconfirmed) {
			*oldest = entry;
			count++;
		}
	}
	return count;
}

/*
 * Deletes the oldest ended watch of whichever rule of this user has the most, so that a busy rule
 * neither shuts out a quiet one nor deletes its results. It deletes nothing unless the user's rules
 * have all the `needed` ended watches between them.
 */
static bool delete_one_watch(const PfUnattended *with, uid_t uid, int64_t needed)
{
	PfRule *busiest = NULL;
	PfEntry *victim = NULL;
	int64_t most = 0, total = 0;

	for (guint i = 0; i < with->rules->len; i++) {
		PfRule *rule = with->rules->pdata[i];
		PfEntry *oldest = NULL;
		const int64_t count =
			rule->owner.uid == uid ? count_ended(rule, with->registry, &oldest) : 0;

		total += count;
		if (count > most) {
			most = count;
			busiest = rule;
			victim = oldest;
		}
	}
	if (!busiest || total < needed)
		return false;
	busiest->counts.replaced++;
	pf_registry_forget(with->registry, victim);
	return true;
}

/* Watches by hand can take the count past the rules' share, so more than one may have to go. */
static void make_room(const PfUnattended *with, uid_t uid)
{
	PfQuota *share = pf_quota_rules_share(with->quota);
	int64_t needed = 1 - pf_quota_room(share, uid, PF_RESOURCE_WATCHES);

	if (pf_quota_room(share, uid, PF_RESOURCE_CAPTURES) <= 0)
		return;
	while (needed > 0 && delete_one_watch(with, uid, needed))
		needed--;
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
	g_autoptr(GError) error = NULL;

	request->owner = rule->owner;
	request->origin.rule = g_strdup(rule->target.name);
	pf_options_to_json(&rule->options, options);
	if (check_membership(rule, with) == PF_MEMBERSHIP_HELD)
		make_room(with, rule->owner.uid);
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

/* Whose a process was is unknown once it has gone, so it counts if the owner may trace its parent.
 */
static void count_if_missed(PfRule *rule, const PfUnattended *with, const PfExec *exec)
{
	if (!pf_rights_check(&rule->owner, exec->parent, NULL) ||
	    is_in_watched_tree(rule, with, exec->parent, false))
		return;
	rule->counts.too_short++;
	/* It may have left a child of the same name behind, as a daemon does. */
	rule->is_due = true;
}

/* A match that `is_new` is counted if it gets no watch. Any other has been counted before. */
static void offer(PfRule *rule, const PfUnattended *with, const PfExec *exec, bool is_new)
{
	g_auto(PfRequest) request = { .binary_fd = -1, .log_fd = -1 };
	g_autoptr(GError) refusal = NULL;
	PfStat stat;

	if (!pf_rights_check(&rule->owner, exec->pid, &refusal) && refusal->code == PF_ERROR_DENIED)
		return;
	request.process = refusal ? NULL : pf_process_from_pid(exec->pid, NULL);
	if (!request.process || !pf_process_stat(request.process, &stat) ||
	    (stat.state == 'Z' && stat.threads <= 1)) {
		if (is_new)
			count_if_missed(rule, with, exec);
		return;
	}
	if (!pf_census_includes(exec->pid, &stat) ||
	    is_in_watched_tree(rule, with, exec->pid, !is_new))
		return;
	request.target = (PfTarget){ PF_TARGET_TREE, 1, g_new(uint32_t, 1), NULL };
	request.target.pids[0] = exec->pid;
	request.origin.comm = g_strdup(exec->comm);

	const Outcome outcome = start(rule, with, &request);

	if (outcome == STARTED) {
		pf_rule_note_served(rule, exec->pid, stat.start_ticks);
	} else if (!is_new) {
		rule->is_due |= outcome == PENDING;
	} else if (outcome == REFUSED) {
		rule->counts.refused++;
	} else if (outcome == PENDING && rule->waiting->len < MOST_WAITING) {
		g_array_append_val(rule->waiting, *exec);
	} else {
		rule->counts.over_rate++;
		rule->is_due = true;
	}
}

void pf_rule_take_exec(PfRule *rule, const PfUnattended *with, const PfExec *exec)
{
	if (rule->target.kind == PF_TARGET_NAME && pf_comm_matches(rule->target.name, exec->comm))
		offer(rule, with, exec, true);
}

void pf_rule_take_waiting(PfRule *rule, const PfUnattended *with)
{
	if (!rule->waiting->len || check_membership(rule, with) == PF_MEMBERSHIP_PENDING)
		return;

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

static bool is_before_pause(const PfRule *rule, const PfCensusRow *row)
{
	return rule->paused_pid && (row->stat.start_ticks == rule->paused_ticks
					    ? row->pid < rule->paused_pid
					    : row->stat.start_ticks < rule->paused_ticks);
}

/*
 * The census has parents before their children, so a family gets one watch. A user can make any
 * number of matches, so the look pauses after `allowed_ns` to let the service answer its clients.
 */
void pf_rule_take_census(PfRule *rule, const PfUnattended *with, const GArray *census,
			 int64_t allowed_ns)
{
	const int64_t deadline_ns = pf_now_ns() + allowed_ns;
	bool is_late = false;

	if (!rule->has_looked && check_membership(rule, with) == PF_MEMBERSHIP_PENDING)
		return;
	if (!rule->paused_pid)
		rule->is_due = false;
	g_hash_table_foreach_remove(rule->served, has_gone, NULL);
	for (guint i = 0; i < census->len; i++) {
		const PfCensusRow *row = &g_array_index(census, PfCensusRow, i);
		PfExec exec = { .pid = row->pid, .parent = row->stat.parent };

		if (is_before_pause(rule, row) ||
		    !pf_comm_matches(rule->target.name, row->stat.comm))
			continue;
		if (is_late) {
			rule->paused_pid = row->pid;
			rule->paused_ticks = row->stat.start_ticks;
			return;
		}
		g_strlcpy(exec.comm, row->stat.comm, sizeof(exec.comm));
		offer(rule, with, &exec, !rule->has_looked);
		is_late = pf_now_ns() > deadline_ns;
	}
	rule->paused_pid = 0;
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
	/* A unit's watch goes on through restarts, so the present cgroup has had it too. */
	const bool follows_unit = rule->had_watch && rule->target.kind == PF_TARGET_UNIT;

	rule->is_due = false;
	rule->has_looked = true;
	rule->had_watch = pf_rule_is_served(rule, with->registry);
	if (rule->had_watch && rule->served_cgroup)
		return;
	if (!pf_unattended_find_cgroup(&cgroup, &rule->target, rule->owner.uid, &error)) {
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
