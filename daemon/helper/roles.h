/* The jobs that a helper process can have. Each runs until the daemon hangs up. */
#pragma once

/* Opens the files that the target maps, and passes them on unread. */
void pf_run_opener(void);
/* Turns copies of stacks into lists of code addresses. */
void pf_run_unwinder(void);
/* Finds the names that the log's faults need. */
void pf_run_namer(void);
