/* Offset or address against time for each mapping, binned so that size does not grow with faults.
 */
#pragma once

#include "client/output.h"
#include "common/fault.h"

typedef struct PfPlots PfPlots;

PfPlots *pf_plots_new(void);
void pf_plots_free(PfPlots *plots);

/* Two passes over the faults, each a PfFaultFunc: measure, lay out, then draw. */
void pf_plots_measure(const PfFault *fault, void *data);
void pf_plots_lay_out(PfPlots *plots);
void pf_plots_draw(const PfFault *fault, void *data);
/* As HTML figures. A kind's marks have the class "k" and its number. */
void pf_plots_print(const PfPlots *plots, PfOutput *output);

/* Escaped for a terminal, and then for HTML. */
char *pf_html_escape(const char *text);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfPlots, pf_plots_free)
