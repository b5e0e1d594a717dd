/* Records faults through ftrace and perf at once, and reconciles them. */
#pragma once

#include "daemon/capture/engine.h"

extern const PfEngineClass pf_fault_engine_class;
