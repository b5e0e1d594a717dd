/*
 * The kinds of core in a hybrid CPU. Each has a PMU of its own, and a hardware counter that follows
 * a thread counts only while the thread runs on that PMU's cores.
 */
#pragma once

#include "daemon/kernel/perf/open.h"

typedef struct {
	uint32_t pmu_type;
	int cpu; /* one core of this kind */
} PfCoreKind;

/* A PfCoreKind for each kind. It is empty if all cores are alike. */
GArray *pf_core_kinds(void);
bool pf_is_hardware_event(const struct perf_event_attr *attr);
/* The same hardware event, on the PMU of that kind of core. */
struct perf_event_attr pf_core_event(const PfCoreKind *kind, const struct perf_event_attr *attr);
