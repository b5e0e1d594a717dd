/* Times the calls of one system call or function, and counts inside them. */
#pragma once

#include "daemon/capture/engine.h"

extern const PfEngineClass pf_scope_engine_class;
