/* metrics: profd's status and the busiest services, in Prometheus's text format. */
#pragma once

#include "common/profile.h"

#define METRICS_SPAN_S 60

/* `status` is from /v1/status, or NULL if profd did not answer. `recent` is about the last METRICS_SPAN_S, or empty. */
int format_metrics(const json_t *status, const struct profile *recent, FILE *out);
