/* viewer: who asks. Root and profd's group see everything. Anyone else sees the processes that they could have
 * debugged, and nothing of the kernel. A zeroed viewer sees everything. */
#pragma once

#include "daemon/machine/identity/identity.h"

#define VIEWER_GROUPS_MAX 64

struct viewer {
	bool is_restricted;
	uint32_t uid;
	uint32_t gids[VIEWER_GROUPS_MAX];
	size_t n_gids;
};

/* The kernel lets a user debug what runs under one of their groups, since they can make that their own. */
static inline bool viewer_may_see(const struct viewer *viewer, struct debugger debugger)
{
	if (!viewer || !viewer->is_restricted)
		return true;
	for (size_t i = 0; i < viewer->n_gids && debugger.uid == viewer->uid && debugger.uid != UID_UNKNOWN; i++)
		if (viewer->gids[i] == debugger.gid)
			return true;
	return false;
}
