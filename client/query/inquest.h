/* inquest: the further questions about a finding: its line, its process and who started that, and what shows more. */
#pragma once

#include "client/connection/request.h"
#include "client/formats/report.h"

/* A question that fails leaves its part unknown. `details` starts zeroed, and must not move afterwards. */
int inquest_hold(const struct client *client, const struct filter *filter, const struct finding *finding,
		 struct finding_details *details);
