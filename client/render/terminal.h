/* Takes over the terminal with ncurses, and gives it back as it was, even at a fatal signal. */
#pragma once

#include <stdbool.h>

/*
 * Returns false if standard output is no terminal that can be redrawn. Handlers for SIGINT and
 * SIGTERM that are already set still get the first such signal.
 */
bool pf_terminal_open(void);
/* Does nothing unless the terminal is open. */
void pf_terminal_close(void);
