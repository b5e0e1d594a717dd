/* Names that tell which daemon owns a piece of kernel state, so that a dead one's can be removed.
 */
#pragma once

#include <stdint.h>

/* "pfdiff-PID-START-CAPTURE". Probe groups cannot hold '-', and use '_'. */
char *pf_kernel_state_name(int64_t capture_id, char separator);

/* Removes the instances and probes of daemons that are gone. Returns how many. */
unsigned pf_sweep_leftovers(void);
