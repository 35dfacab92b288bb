/* peak-causes: who is to blame for each of a timeline's peaks, by the reasoning of "profctl why". */
#pragma once

#include "client/analysis/timeline.h"
#include "client/connection/request.h"

struct peak_cause {
	char process[128], unit[512], function[1024]; /* each may be empty */
	size_t n_processes;
	uint32_t pid; /* if one process has most of it */
	bool is_beyond_variation;
};

/* One rise can have several summits. Those that nothing of their own explains are taken out of the timeline. */
int request_peak_causes(const struct client *client, const struct filter *filter, struct timeline *timeline,
			struct peak_cause ret[PEAKS_MAX], struct complaint *why);
