/* visits: the opener's threads that visit all others, on a timer of their own. visit-format.h has what they send.
 * Each lasts until the loop closes its socket. */
#pragma once

#include "daemon/opener/pool.h"

int visits_serve_open(struct call *call);
