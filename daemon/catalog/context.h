/* context: what all the parts of the catalog share. */
#pragma once

#include "common/clock.h"
#include "daemon/capture/origin.h"
#include "daemon/roles/requests.h"

struct catalog_context {
	struct requests *requests;
	const struct clock *clock;
	uint64_t tick_ns; /* when the catalog last expired, which is near enough for the ages of files */

	bool is_recording;
	bool is_same_kernel;            /* as the one that runs here */
	struct recording_origin origin; /* zeroed unless it is a recording */
	bool is_frozen;                 /* this is a forked copy, so no file is opened or read any more */
};
