/* Sentences on how the files were recorded. */
#pragma once

#include "client/import/causes.h"

/* What each tool's command line did that its user may not have meant. The caller owns the list. */
char **pf_remark_on_commands(const PfFileCauses *causes);
/* What the files cannot show of each fault, and how to record it. The caller owns the list. */
char **pf_remark_on_limits(const PfFileCauses *causes);
