/* The sentences around a ledger: how the capture went, and what else bears on its numbers. */
#pragma once

#include "common/ledger.h"

/* "ls (pid 7) exited with 0 after 1.2 ms", escaped, in one line of the terminal. */
char *pf_headline(const PfSummary *summary);
/* The number from getrusage, taken apart. */
char *pf_accounting_sentence(const PfSummary *summary, const PfLedger *ledger);
/* Strings, not escaped. `warnings` come first. */
GPtrArray *pf_ledger_notes(const PfSummary *summary, const PfLedger *ledger,
			   const GPtrArray *warnings);
