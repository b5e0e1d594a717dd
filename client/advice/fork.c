#include "client/advice/finders.h"

/* An address space that has forked, and its children. */
typedef struct {
	PfFaultSet in_parent;
	PfFaultSet in_children;
	int64_t forks;
	int64_t execs;
} Family;

typedef struct {
	GHashTable *families; /* by the parent's space */
	GHashTable *parents;  /* the Family of each child's space */
	GHashTable *children; /* by pid, the space that a child got from fork */
	uint32_t latest_space;
} Forks;

static void free_family(void *data)
{
	Family *family = data;

	pf_fault_set_clear(&family->in_parent);
	pf_fault_set_clear(&family->in_children);
	g_free(family);
}

static void see_change(void *state, PfAdviceContext *context G_GNUC_UNUSED, const PfChange *change)
{
	Forks *self = state;
	void *parent = GUINT_TO_POINTER((uint32_t)change->other);

	if (change->type != PF_CHANGE_FORK)
		return;
	if (!self->families) {
		self->families = g_hash_table_new_full(NULL, NULL, NULL, free_family);
		self->parents = g_hash_table_new(NULL, NULL);
		self->children = g_hash_table_new(NULL, NULL);
	}

	Family *family = g_hash_table_lookup(self->families, parent);

	if (!family) {
		family = g_new0(Family, 1);
		g_hash_table_insert(self->families, parent, family);
	}
	family->forks++;
	g_hash_table_insert(self->parents, GUINT_TO_POINTER(change->space), family);
}

/* A child has called exec if its pid turns up in a space that no fork made. */
static void see_streak(void *state, PfAdviceContext *context G_GNUC_UNUSED, const PfFault *fault)
{
	Forks *self = state;
	void *pid = GUINT_TO_POINTER(fault->pid), *space = GUINT_TO_POINTER(fault->space);

	if (!self->families || !fault->space || fault->space == self->latest_space)
		return;
	self->latest_space = fault->space;
	if (g_hash_table_contains(self->parents, space)) {
		g_hash_table_insert(self->children, pid, space);
		return;
	}

	Family *family =
		g_hash_table_lookup(self->parents, g_hash_table_lookup(self->children, pid));

	if (family)
		family->execs++;
	g_hash_table_remove(self->children, pid);
}

/* The author of a script cannot change how the shell starts a command. */
static bool is_shell(const char *name)
{
	static const char *const shells[] = { "sh", "bash", "dash", "zsh", "ksh", "busybox", NULL };

	return g_strv_contains(shells, name);
}

static bool concerns(const PfFault *fault)
{
	return fault->reason == PF_REASON_AFTER_FORK && !is_shell(fault->process) &&
	       !(fault->code.object && is_shell(pf_short_name(fault->code.object->name)));
}

static bool claim(void *state, PfAdviceContext *context, const PfFault *fault)
{
	const Forks *self = state;
	void *space = GUINT_TO_POINTER(fault->space);

	if (!self->families)
		return false;

	Family *family = g_hash_table_lookup(self->families, space);

	if (family)
		return pf_claim(&family->in_parent, context, fault);
	family = g_hash_table_lookup(self->parents, space);
	return family && pf_claim(&family->in_children, context, fault);
}

/* All families, by whether every child went on to run another program. */
typedef struct {
	PfFaultSet spawning;
	int64_t spawns;
	Family staying;
} Totals;

static void add_family(void *space G_GNUC_UNUSED, void *value, void *data)
{
	const Family *family = value;
	Totals *totals = data;

	if (!family->in_parent.faults && !family->in_children.faults)
		return;
	if (family->execs >= family->forks) {
		pf_fault_set_merge(&totals->spawning, &family->in_parent);
		pf_fault_set_merge(&totals->spawning, &family->in_children);
		totals->spawns += family->forks;
	} else {
		pf_fault_set_merge(&totals->staying.in_parent, &family->in_parent);
		pf_fault_set_merge(&totals->staying.in_children, &family->in_children);
		totals->staying.forks += family->forks;
	}
}

typedef struct {
	const char *purpose;
	const char *side;
	const char *remedy;
	const char *price;
} Wording;

static PfFinding *add(PfAdviceContext *context, const PfFaultSet *set, int64_t forks,
		      const Wording *wording)
{
	PfFinding *finding = pf_finding_add(context, set);

	if (!finding)
		return NULL;

	g_autofree char *code = pf_fault_set_subject(set);

	finding->why = g_strdup_printf(
		"The program forked %s%s. A fork makes every private page read-only, and %s then "
		"wrote to them%s.",
		pf_format_count(forks, "time").text, wording->purpose, code, wording->side);
	finding->remedy = g_strdup(wording->remedy);
	finding->price = g_strdup(wording->price);
	return finding;
}

static void finish(void *state, PfAdviceContext *context)
{
	static const Wording spawning = {
		", only to run another program", "",
		"start the program with posix_spawn, which leaves the parent's pages alone.",
		"Before the exec, the child can do only what posix_spawn offers."
	};
	static const Wording parent = {
		"", " in the parent",
		"mark the memory that the children do not need with madvise(MADV_DONTFORK).",
		"A child that touches that memory gets SIGSEGV."
	};
	static const Wording children = {
		"", " in the children", "do the children's work in threads, which need no copies.",
		"The workers see each other's writes, and a crash ends them all."
	};
	const Forks *self = state;
	Totals totals = { 0 };

	if (!self->families)
		return;
	g_hash_table_foreach(self->families, add_family, &totals);

	PfFinding *finding = add(context, &totals.spawning, totals.spawns, &spawning);

	/* For the other two, a log does not tell which memory a child needs to itself. */
	if (finding)
		finding->avoidable = finding->faults;
	add(context, &totals.staying.in_parent, totals.staying.forks, &parent);
	add(context, &totals.staying.in_children, totals.staying.forks, &children);
	pf_fault_set_clear(&totals.spawning);
	pf_fault_set_clear(&totals.staying.in_parent);
	pf_fault_set_clear(&totals.staying.in_children);
}

static void clear(void *state)
{
	Forks *self = state;

	g_clear_pointer(&self->families, g_hash_table_unref);
	g_clear_pointer(&self->parents, g_hash_table_unref);
	g_clear_pointer(&self->children, g_hash_table_unref);
}

const PfFinder pf_fork_finder = {
	.id = "fork",
	.brief = "pages are written after a fork",
	.why = "A fork makes every private page read-only in both processes. The next write to each "
	       "one faults, even if the child has long since run another program.",
	.evidence = "Faults with the reason after-fork, except those of a shell.",
	.remedy = "If the children only run another program, use posix_spawn. Otherwise keep "
		  "memory from them with MADV_DONTFORK, or use threads.",
	.price = "The child no longer has a copy of the memory to itself.",
	.state_size = sizeof(Forks),
	.see_change = see_change,
	.see_streak = see_streak,
	.concerns = concerns,
	.claim = claim,
	.finish = finish,
	.clear = clear,
};
