#include "daemon/query/stored-spans.h"

/* Nothing is placed earlier, so that no step or bucket begins before the clock does. */
#define EARLIEST_AT (366 * 86400 * NS_PER_S)

/* A clock that is this little out of step with a later one is not taken for wrong. */
#define DRIFT_MAX_S 60

#define NO_CLAIM INT64_MAX

/* The spans of one boot of the machine. */
struct boot {
	uint64_t id;
	size_t first, end;
	/* How much longer ago it was than the store's clock says: by the wall clock at its end, and by the setting of
	 * the wall clock that lasted longest in it. */
	int64_t claims_s[2];
};

DEFINE_VEC(boot_vec, struct boot);

static uint64_t boot_id_of(const char *boot, int64_t run)
{
	return *boot ? hash_text(boot, 0) : (uint64_t)run;
}

/* Sets what the spans of an epoch have in common, and returns the boot's id. */
static uint64_t describe_epoch(struct period *period, int64_t id, bool learns_event, struct span *span)
{
	struct stored_event event = period->event;
	struct sql *store = &period->store;
	struct stored_epoch epoch;

	*span = (struct span){ .epoch = id };
	store_read_epoch(store, id, &epoch);
	span->run = epoch.run;
	span->run_ends_cleanly = epoch.ends_run;
	for (size_t i = 0; i < ARRAY_SIZE(period->parts) && period->parts[i]; i++) {
		int number = store_find_event(store, &epoch, period->parts[i], &event);

		if (number < 0) {
			span->events = 0;
			break;
		}
		span->events |= UINT32_C(1) << number;
	}
	if (period->query->has_all_events)
		span->events = UINT32_MAX;
	/* Lost blocks outlive their epoch, so it takes one that is not lost to show new damage. */
	span->is_lost = store->error == -EBADMSG;
	if (span->is_lost)
		store->error = 0;
	else if (learns_event)
		period->event = event;
	return epoch.id == 0 ? (uint64_t)id : boot_id_of(epoch.boot, epoch.run);
}

static void make_claims(struct boot *boot, const struct span *spans, int64_t wall_offset_s)
{
	uint64_t longest_ns = 0, since_at = 0;

	for (size_t i = boot->first; i < boot->end; i++) {
		const struct block_times *times = &spans[i].times;

		if (i == boot->first || times->wall_offset_s != spans[i - 1].times.wall_offset_s)
			since_at = times->begin_at;
		boot->claims_s[0] = wall_offset_s - times->wall_offset_s;
		if (times->end_at - since_at < longest_ns)
			continue;
		longest_ns = times->end_at - since_at;
		boot->claims_s[1] = boot->claims_s[0];
	}
}

/* The smaller claim, but none that would put the boot after a later one. */
static int64_t credible_claim(const struct boot *boot, int64_t later_s)
{
	int64_t least_s = NO_CLAIM;

	ARRAY_FOREACH(claim_s, boot->claims_s)
		if (*claim_s >= later_s - DRIFT_MAX_S)
			least_s = MIN(least_s, *claim_s);
	return least_s;
}

/* In doubt a boot counts as recent, since an answer shows the times of what it has, but not of what it lacks. */
static int64_t choose_distance(const struct boot_vec *boots, size_t index, int64_t later_s)
{
	int64_t claim_s = credible_claim(&boots->items[index], later_s), earlier_s = NO_CLAIM;

	if (claim_s == NO_CLAIM)
		return later_s;
	for (size_t i = 0; i < index; i++)
		earlier_s = MIN(earlier_s, credible_claim(&boots->items[i], later_s));
	/* It claims to be older than an earlier boot. The further off that is, the less its clock is worth. */
	if (claim_s > earlier_s)
		claim_s = earlier_s - (claim_s - earlier_s);
	return MAX(claim_s, later_s);
}

static void place_earlier_boots(struct period *period, struct boot_vec *boots)
{
	const struct timebase *timebase = &period->query->history->timebase;
	uint64_t this_boot = boot_id_of(timebase->run.boot, timebase->run.id);
	struct span *spans = period->spans.items;
	int64_t distance_s = 0;
	size_t n_earlier = 0;

	for (; n_earlier < boots->n && boots->items[n_earlier].id != this_boot; n_earlier++)
		make_claims(&boots->items[n_earlier], spans, VEC_LAST(&timebase->stretches).wall_offset_s);
	for (size_t index = n_earlier; index > 0; index--) {
		const struct boot *boot = &boots->items[index - 1];

		distance_s = MIN(choose_distance(boots, index - 1, distance_s),
				 (int64_t)((spans[0].begin_at - EARLIEST_AT) / NS_PER_S));
		for (struct span *span = spans + boot->first; span < spans + boot->end; span++) {
			span->times = block_times_shifted(span->times, -distance_s);
			span->begin_at = shifted(span->begin_at, -distance_s);
			span->end_at = shifted(span->end_at, -distance_s);
		}
	}
}

int period_add_stored_spans(struct period *period, uint64_t now_at, uint64_t end_at, bool learns_event)
{
	_cleanup_(stored_block_vec_done) struct stored_block_vec blocks = {};
	_cleanup_(boot_vec_done) struct boot_vec boots = {};
	const struct query *query = period->query;
	struct sql *store = &period->store;
	int64_t shift_s = store_shift_of(store, &query->history->timebase.run);
	struct span common = {};
	uint64_t boot = 0;

	if (store_list_blocks(store, &blocks) < 0)
		return store->error;
	VEC_FOREACH(block, &blocks) {
		struct block_times times = block_times_shifted(block->times, -shift_s);
		struct span span;

		/* The writer drops what is too old, but only while it can write. */
		if (times.begin_at < EARLIEST_AT || times.begin_at >= end_at ||
		    has_age(times.end_at, query->archive->limits.age_ns, now_at))
			continue;
		if (block->epoch != common.epoch)
			boot = describe_epoch(period, block->epoch, learns_event, &common);
		span = common;
		span.times = times;
		span.begin_at = times.begin_at;
		span.end_at = MIN(times.end_at, end_at);
		span.n_sleeps = block->n_sleeps;
		span.counts_key = block->counts_key;
		if (block->tier == TIER_LOST)
			span.is_lost = true;
		else if (span.is_lost)
			store->met_damage = true;
		if ((boots.n == 0 || VEC_LAST(&boots).id != boot) &&
		    boot_vec_push(&boots, (struct boot){ .id = boot, .first = period->spans.n }) < 0)
			return -ENOMEM;
		if (span_vec_push(&period->spans, span) < 0)
			return -ENOMEM;
		VEC_LAST(&boots).end = period->spans.n;
	}
	if (store->error < 0)
		return store->error;
	place_earlier_boots(period, &boots);
	return 0;
}
