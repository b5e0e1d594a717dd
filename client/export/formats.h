/* A capture in the forms that viewers read. */
#pragma once

#include "client/target/source.h"

bool pf_export_folded(PfOutput *output, PfSource *source, const PfArguments *arguments,
		      GError **error);
bool pf_export_chrome(PfOutput *output, PfSource *source, const PfArguments *arguments,
		      GError **error);
bool pf_export_chrome_full(PfOutput *output, PfSource *source, const PfArguments *arguments,
			   GError **error);
bool pf_export_order(PfOutput *output, PfSource *source, const PfArguments *arguments,
		     GError **error);
bool pf_export_pprof(PfOutput *output, PfSource *source, const PfArguments *arguments,
		     GError **error);
bool pf_export_html(PfOutput *output, PfSource *source, const PfArguments *arguments,
		    GError **error);
