/* The methods that deal with rules, and with the watches that a name stands for. */
#pragma once

#include "daemon/service/methods.h"

PfCallResult pf_method_add_rule(PfCall *call);
PfCallResult pf_method_remove_rule(PfCall *call);
/* Find, for a name, a unit or a cgroup. */
PfCallResult pf_method_find_named(PfCall *call, const PfTarget *asked);
/* Adds `rules` to the reply of List. */
void pf_method_list_rules(PfCall *call);
