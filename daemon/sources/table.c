#include "daemon/sources/table.h"

extern const struct source_kind source_counters, source_visits, source_replay;

/* A question that names no event is about the first event of the first source that is wanted. */
const struct source_kind *const source_table[] = {
	&source_counters,
	&source_visits,
	&source_replay,
	NULL,
};
