/* stored-spans: the store's blocks -> spans on this run's clock.
 * The store's clock stands still while the machine is off. How long that was is worked out here, for each query, from
 * the wall clock as it is by then. So a wrong wall clock misplaces earlier boots only for as long as it is wrong. */
#pragma once

#include "daemon/query/period.h"

/* Fills the period's spans, of which it has none, with all that is stored before `end_at`. With `learns_event`,
 * what the store says of the period's event is taken over. */
int period_add_stored_spans(struct period *period, uint64_t now_at, uint64_t end_at, bool learns_event);
