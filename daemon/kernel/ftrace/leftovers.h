/* Names that tell which daemon owns a piece of kernel state, so that a dead one's can be removed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns "pfdiff-PID-START-NUMBER". A probe group's name cannot hold '-', so it uses '_'. */
char *pf_kernel_state_name(int64_t number, char separator);

/* Removes the instances and probes of daemons that are gone. Returns how many. */
unsigned pf_sweep_leftovers(void);
