/* One standing rule: what it asks for, what it has done, and how it starts watches. */
#pragma once

#include "daemon/kernel/perf/execs.h"
#include "daemon/service/unattended.h"

enum {
	PF_RULE_STARTS_PER_SECOND = 10,
};

typedef struct {
	int64_t started;
	int64_t replaced; /* its ended watches that were deleted to make room for new ones */
	int64_t lost;	  /* records of the whole machine's processes that were never looked at */
	/* Matches that got no watch. */
	int64_t too_short;
	int64_t over_rate;
	int64_t refused;
} PfRuleCounts;

typedef struct {
	PfOwner owner;
	PfTarget target; /* a name, or a unit or cgroup by its full name */
	PfOptions options;
	bool from_config;
	PfRuleCounts counts;
	char *problem; /* why its last match was refused, or NULL */

	/* A "look" goes through the processes or cgroups that exist, in search of matches. */
	bool is_due;	 /* it needs another look */
	bool has_looked; /* its first look is over; later ones do not count the same matches again
			  */
	/* The process at which a look ran out of time, and will go on. The pid is 0 if none did. */
	uint32_t paused_pid;
	int64_t paused_ticks;

	GArray *waiting;	/* PfExec; matches that wait for the owner's membership */
	GHashTable *served;	/* the start ticks, by pid, of the processes that it gave a watch */
	uint64_t served_cgroup; /* the id of the last cgroup that had its watch */
	uint64_t refused_cgroup; /* and of the last that was counted as refused */
	bool had_watch;		 /* of its unit or cgroup, at the last look */
	int64_t second_began_ns;
	int starts_this_second;
} PfRule;

/* Reads `target` and `options`, which may come from anyone. */
PfRule *pf_rule_new(const PfOwner *owner, const json_object *json, GError **error);
void pf_rule_free(PfRule *rule);
/* The same JSON is a line of List and an item of rules.json, so its keys must never change. */
json_object *pf_rule_to_json(const PfRule *rule);
PfRule *pf_rule_from_json(const json_object *json, GError **error);
bool pf_rule_made(const PfRule *rule, const PfEntry *entry);
/* Keeps later looks from giving this process another watch once the present one has ended. */
void pf_rule_note_served(PfRule *rule, uint32_t pid, int64_t start_ticks);
void pf_rule_set_problem(PfRule *rule, const GError *error);

/* These are in rule-match.c. The first three are for a name, and the last for a unit or cgroup. */
void pf_rule_take_exec(PfRule *rule, const PfUnattended *with, const PfExec *exec);
void pf_rule_take_census(PfRule *rule, const PfUnattended *with, const GArray *census,
			 int64_t allowed_ns);
void pf_rule_take_waiting(PfRule *rule, const PfUnattended *with);
void pf_rule_take_cgroup(PfRule *rule, const PfUnattended *with);
/* Whether its unit or cgroup has a running watch. */
bool pf_rule_is_served(const PfRule *rule, const PfRegistry *registry);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfRule, pf_rule_free)
