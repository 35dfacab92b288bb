/* timeline-chart: a timeline as bars of text. */
#pragma once

#include "client/analysis/timeline.h"
#include "client/formats/period-text.h"

/* The columns left of the chart. */
#define CHART_MARGIN 8

/* With as much of the date as the period needs. */
struct time_text timeline_format_time(const struct timeline *timeline, uint64_t wall_ns);

/* One character of its bar, in a chart of that many rows. Row 0 is the lowest. */
const char *bucket_cell(const struct bucket *bucket, double top_rate, int height, int row);

/* The buckets are no more than the width less the margin. */
void timeline_print_chart(const struct timeline *timeline, size_t width, FILE *out);
