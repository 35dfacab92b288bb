/* readers: one for each foreign format. Each fails with a complaint, or as the importer does. */
#pragma once

#include "daemon/import/importer.h"

#define FOREIGN_MESSAGE "It is not a profile. Give an export, a pprof file, folded lines or perf.data."

int import_folded(struct importer *importer, struct cursor text, struct complaint *why);
int import_pprof(struct importer *importer, struct cursor bytes, struct complaint *why);
