/* format: the ways to write a profile. */
#pragma once

#include "client/analysis/summary.h"
#include "common/filter.h"
#include "common/profile.h"

/* The filter is the one that was asked for. */
int format_text(const struct profile *profile, const struct filter *filter, FILE *out);
int format_folded(const struct profile *profile, FILE *out);
int format_json(const struct profile *profile, FILE *out);
int format_pprof(const struct profile *profile, const struct filter *filter, FILE *out);

/* The rows of top's table. */
int format_ranking_json(const struct profile *profile, struct ranking_choice choice, FILE *out);

/* For a whole document. It takes the reference, and NULL is -ENOMEM. */
int print_json_document(json_t *json, FILE *out);

/* How a pprof file is packed. Appends to `out`. */
int gzip(const struct byte_vec *bytes, struct byte_vec *out);
