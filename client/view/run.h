/* run: the interactive top's loop over keys, signals and profd's answers. */
#pragma once

#include "client/query/query.h"

/* -ENOTTY if the terminal cannot be used. Only the first question's failure is one: later ones are shown
 * and retried. */
int view_run(const struct client *client, const struct profile_request *asked, const struct ranking_choice *choice,
	     struct complaint *why);
