#include "common/core/regions.h"

/* A treap: ordered by address, and kept shallow by random ranks that fall towards the leaves. */
typedef struct PfRegionNode {
	PfRegion region;
	struct PfRegionNode *lower;
	struct PfRegionNode *higher;
	uint32_t rank;
	uint32_t refs;
} Node;

static Node *ref(Node *node)
{
	if (node)
		node->refs++;
	return node;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is logarithmic
static void unref(PfRegions *regions, Node *node)
{
	if (!node || --node->refs)
		return;
	unref(regions, node->lower);
	unref(regions, node->higher);
	pf_object_unref(node->region.object);
	g_free(node);
	--*regions->nodes;
}

static Node *new_node(PfRegions *regions, const PfRegion *region, uint32_t rank)
{
	Node *node = g_new(Node, 1);

	*node = (Node){ .region = *region, .rank = rank, .refs = 1 };
	pf_object_ref(region->object);
	++*regions->nodes;
	return node;
}

/* Returns a node that is safe to change: `node` itself, or a copy if another set shares it. */
static Node *make_private(PfRegions *regions, Node *node)
{
	if (node->refs == 1)
		return node;

	Node *copy = new_node(regions, &node->region, node->rank);

	copy->lower = ref(node->lower);
	copy->higher = ref(node->higher);
	node->refs--;
	return copy;
}

/* Makes the node at `link` private, and gives its link that leads towards `start`. */
static Node **descend(PfRegions *regions, Node **link, uint64_t start)
{
	Node *node = *link = make_private(regions, *link);

	return start < node->region.start ? &node->lower : &node->higher;
}

PfRegions pf_regions_copy(const PfRegions *regions)
{
	return (PfRegions){ ref(regions->root), regions->nodes };
}

void pf_regions_clear(PfRegions *regions)
{
	unref(regions, g_steal_pointer(&regions->root));
}

const PfRegion *pf_regions_next(const PfRegions *regions, uint64_t address)
{
	const PfRegion *next = NULL;

	for (const Node *node = regions->root; node;) {
		if (node->region.end <= address) {
			node = node->higher;
		} else {
			next = &node->region;
			node = next->start <= address ? NULL : node->lower;
		}
	}
	return next;
}

const PfRegion *pf_regions_find(const PfRegions *regions, uint64_t address)
{
	const PfRegion *region = pf_regions_next(regions, address);

	return region && region->start <= address ? region : NULL;
}

/*
 * Ranks that look random keep the tree shallow. The hash includes an address in this process, which
 * a target cannot know, so it cannot choose mappings that make the tree deep.
 */
static uint32_t rank_of(const PfRegions *regions, const PfRegion *region)
{
	uint64_t hash = region->start ^ (uintptr_t)regions->nodes;

	for (int round = 0; round < 3; round++)
		hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return (uint32_t)(hash >> 32);
}

void pf_regions_add(PfRegions *regions, const PfRegion *region)
{
	Node *added = new_node(regions, region, rank_of(regions, region));
	Node **link = &regions->root, **lower = &added->lower, **higher = &added->higher;

	while (*link && (*link)->rank > added->rank)
		link = descend(regions, link, region->start);

	/* The subtree that the new node replaces is split by address into its two children. */
	for (Node *rest = *link; rest;) {
		Node ***side = rest->region.start < region->start ? &lower : &higher;

		**side = rest;
		*side = descend(regions, *side, region->start);
		rest = g_steal_pointer(*side);
	}
	*link = added;
}

void pf_regions_remove(PfRegions *regions, uint64_t start)
{
	Node **link = &regions->root;

	while ((*link)->region.start != start)
		link = descend(regions, link, start);

	Node *lower = ref((*link)->lower), *higher = ref((*link)->higher);

	unref(regions, *link);
	/* The removed node's two subtrees are merged, with the higher rank on top. */
	while (lower && higher) {
		Node **side = lower->rank > higher->rank ? &lower : &higher;

		*link = *side;
		link = descend(regions, link, start);
		*side = *link;
	}
	*link = lower ? lower : higher;
}
