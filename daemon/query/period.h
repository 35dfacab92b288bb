/* period: a query's times -> the spans of history that it covers, in memory and in the store. Memory answers for as
 * much as it can. Every time here is on this run's clock, also those of earlier runs. */
#pragma once

#include "daemon/query/query.h"
#include "daemon/store/database/store.h"

#define NO_TIMES_MESSAGE                                                                                               \
	"The file has only totals, and not the times of its samples. 'profctl export' writes one that has those."

/* A stored block, or a stretch in memory. */
struct span {
	uint64_t begin_at, end_at; /* the whole steps that count */
	struct block_times times;
	int64_t epoch;      /* 0 for memory. In a slice it is the part, */
	int64_t counts_key; /* and this is the block's index. */
	int64_t run;        /* 0 if damage has made it unknown */
	uint32_t n_sleeps;
	uint32_t events; /* the set of the numbers that the query's have there; empty unless it has them all */
	bool is_lost;    /* to damage, so that it is a gap */
	bool follows_other_events;
	bool run_ends_cleanly; /* if it is in the run's last epoch */
};

DEFINE_VEC(span_vec, struct span);

/* A gap between two spans. */
struct pause {
	uint64_t at;
	struct gap gap;
};

DEFINE_VEC(pause_vec, struct pause);

/* Zeroed to begin with. */
struct period {
	const struct query *query;
	struct sql store;          /* in one transaction, if it is open */
	struct span_vec spans;     /* in order */
	struct pause_vec pauses;   /* likewise */
	struct stored_event event; /* as the answer names it */
	const char *parts[2];      /* the names of those that it is made of: one, or for wall time two */
	uint32_t events;           /* the set of their numbers in this run, if it has them all */
	struct coverage coverage;
};

int period_open(struct period *period, const struct query *query, struct complaint *why);
void period_done(struct period *period);

/* The events that have those numbers in the span's counts. Returns the set that it has filled in. */
uint32_t period_list_events(struct period *period, const struct span *span, struct stored_event ret[EVENTS_MAX]);

/* Brings the coverage up to date, after more spans have turned out to be lost. */
void period_count_gaps(struct period *period);

static inline uint64_t span_wall_ns(const struct span *span, uint64_t at)
{
	return shifted(at, span->times.wall_offset_s);
}

static inline bool period_has_late_names(const struct period *period)
{
	return period->store.db && period->query->archive->report.has_late_names;
}
