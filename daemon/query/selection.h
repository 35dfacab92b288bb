/* selection: which tasks a filter selects, of those that the viewer may see. Zeroed apart from those two to
 * begin with. */
#pragma once

#include "common/filter.h"
#include "daemon/history/segment.h"
#include "daemon/query/viewer.h"

struct selection {
	const struct filter *filter;
	const struct viewer *viewer;
	struct ancestor_vec holders; /* of the filter's pids in the period, as far as this run knows */
	unsigned merged;             /* of the tasks that were selected, or might have been if they were not merged */
};

void selection_done(struct selection *selection);

static inline bool selection_has_reason(const struct selection *selection, enum wait_reason reason)
{
	return reason == WAIT_NONE || selection->filter->waits == 0 || (selection->filter->waits & WAIT_BIT(reason));
}

/* Serials mean something only within a run. */
bool selection_judge(struct selection *selection, const struct task *task, bool is_of_this_run);
