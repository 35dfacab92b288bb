#include "daemon/store/writer/upkeep.h"

#include "daemon/store/writer/coarsen.h"

/* Blocks are joined in memory, and dropped whole. */
#define JOINED_SAMPLES_MAX (1024 * 1024)
#define BLOCKS_PER_STORE 16

/* Of the limit, for the log. */
#define RESERVE_BYTES_MAX (16 * MIB)

/* A minute of batches. Packing tightly costs much more than a few loose pieces do. */
#define PIECES_MIN 12

/* Batches are tier 0. A window moves up to the tier that is its index here plus one, once its end is that old. */
static const struct tier {
	uint32_t age_s, window_s, step_s;
	bool merges_tasks;
} tiers[] = {
	{ 0, 60, 1, false },
	/* Memory answers for the last 5 minutes, and the store for the rest from any second. */
	{ 360, 300, 10, false },
	{ 86400, 300, 300, true },
};

static uint64_t used_bytes(struct sql *store)
{
	int64_t n_pages = SQL_GET(store, "PRAGMA page_count") - SQL_GET(store, "PRAGMA freelist_count");

	/* A damaged count must not make the store look over its limit. */
	if (n_pages < 0) {
		sql_note_errno(store, -EBADMSG);
		return 0;
	}
	return (uint64_t)n_pages * STORE_PAGE_SIZE;
}

static void drop_oldest(struct sql *store, const struct stored_block *oldest)
{
	struct extent extent = store_read_extent(store);
	struct stored_block next = { .epoch = INT64_MAX };

	store_delete_block(store, oldest);
	store_write_extent(store, (struct extent){ oldest->times.end_at, extent.end_ns });
	store_first_block(store, &next);
	if (next.epoch == oldest->epoch)
		return;
	SQL_RUN(store, "DELETE FROM epochs WHERE id < ?", SQL_INT(next.epoch));
	SQL_RUN(store, "DELETE FROM events WHERE epoch < ?", SQL_INT(next.epoch));
	SQL_RUN(store, "DELETE FROM dictionaries WHERE epoch < ?", SQL_INT(next.epoch));
	SQL_RUN(store, "DELETE FROM builds WHERE last_epoch < ?", SQL_INT(next.epoch));
}

void upkeep_enforce_limits(struct sql *store, struct store_limits limits, uint64_t now_ns)
{
	uint64_t room = limits.bytes - MIN(limits.bytes / 4, RESERVE_BYTES_MAX);
	struct stored_block oldest;

	while (store_first_block(store, &oldest) && (has_age(oldest.times.end_at, limits.age_ns, now_ns) ||
						     (oldest.times.end_at < now_ns && used_bytes(store) > room)))
		drop_oldest(store, &oldest);
}

static bool continues(const struct stored_block *last, const struct stored_block *next)
{
	return next->times.begin_at == last->times.end_at && next->epoch == last->epoch &&
	       next->times.wall_offset_s == last->times.wall_offset_s;
}

/* The oldest blocks that are due for the tier, as far as they can be joined. */
static void gather(struct sql *store, const struct tier *tier, struct store_limits limits, uint64_t now_ns,
		   struct stored_block_vec *out)
{
	uint64_t window_end_ns = 0, n_samples = 0, n_bytes = 0;

	SQL_FOREACH(row, store,
		    "SELECT " BLOCK_ROW " FROM blocks WHERE +tier <= ?1 AND begin_ns >="
		    " (SELECT min(begin_ns) FROM blocks INDEXED BY blocks_by_tier WHERE tier <= ?1) ORDER BY begin_ns",
		    SQL_INT(tier - tiers)) {
		struct stored_block block = store_block_of(store, row);

		if (out->n == 0)
			window_end_ns = grid_floor(block.times.begin_at, block.times.wall_offset_s, tier->window_s) +
					tier->window_s * NS_PER_S;
		n_samples += block.n_samples;
		if (!has_age(window_end_ns, tier->age_s * NS_PER_S, now_ns) ||
		    (out->n > 0 && (block.times.end_at > window_end_ns || !continues(&VEC_LAST(out), &block) ||
				    n_samples > JOINED_SAMPLES_MAX || n_bytes > limits.bytes / BLOCKS_PER_STORE)))
			return;
		n_bytes += (uint64_t)SQL_GET(store,
					     "SELECT length(stacks) + length(details) FROM counts WHERE begin_ns = ?",
					     SQL_INT(block.counts_key));
		sql_note_errno(store, stored_block_vec_push(out, block));
	}
}

struct joiner {
	struct sql *store;
	const struct tier *tier;
	struct coarsener coarsener;
	struct block_reader in;
	struct block_writer out;
	struct u32_vec members, steps; /* from the reader's to the writer's */
	struct byte_vec blobs[N_BLOBS];
};

static void joiner_done(struct joiner *joiner)
{
	coarsener_done(&joiner->coarsener);
	block_reader_done(&joiner->in);
	block_writer_done(&joiner->out);
	u32_vec_done(&joiner->members);
	u32_vec_done(&joiner->steps);
	ARRAY_FOREACH(blob, joiner->blobs)
		byte_vec_done(blob);
}

static struct cursor read_blob(struct joiner *joiner, const struct stored_block *block, enum block_blob kind)
{
	return store_read_blob(joiner->store, block->counts_key, kind, &joiner->blobs[kind]);
}

static int open_block(struct joiner *joiner, const struct stored_block *block)
{
	struct cursor members = read_blob(joiner, block, BLOB_MEMBERS);
	uint32_t n_tasks = UINT32_MAX;

	if (joiner->store->error < 0)
		return joiner->store->error;
	if (joiner->tier->merges_tasks)
		n_tasks = (uint32_t)joiner->coarsener.dictionary.tasks.n;
	return block_reader_open(&joiner->in, block->times, members, n_tasks);
}

/* A row that repeats becomes one for each of the writer's steps, which the writer joins again. */
static int copy_row(void *userdata, const struct block_row *row)
{
	struct joiner *joiner = userdata;
	const uint32_t *steps = joiner->steps.items;
	uint32_t end = row->step + row->n_repeats + 1U;
	struct block_row copy = {
		.member = joiner->members.items[row->member],
		.stack = row->stack,
		.cpu = joiner->tier->merges_tasks ? CPU_UNKNOWN : row->cpu,
	};

	for (uint32_t first = row->step, next; first < end; first = next) {
		int r;

		for (next = first + 1; next < end && steps[next] == steps[first];)
			next++;
		copy.step = (uint16_t)steps[first];
		copy.samples = row->samples * (next - first);
		copy.weight = row->weight * (next - first);
		r = block_writer_add_row(&joiner->out, &copy);
		if (r < 0)
			return r;
	}
	return 0;
}

static int copy_block(struct joiner *joiner, const struct stored_block *block)
{
	struct cursor stacks = read_blob(joiner, block, BLOB_STACKS), rows = read_blob(joiner, block, BLOB_ROWS);
	struct block_reader *in = &joiner->in;
	int r = open_block(joiner, block);

	if (r < 0)
		return r;
	if (u32_vec_extend_to(&joiner->members, in->members.n) < 0 ||
	    u32_vec_extend_to(&joiner->steps, in->tallies.n) < 0)
		return -ENOMEM;

	for (uint32_t step = 0; r == 0 && step < in->tallies.n; step++) {
		joiner->steps.items[step] = block_step_of(&joiner->out.times, block_step_begin(&in->times, step));
		for (enum tally_kind kind = 0; r == 0 && kind < N_TALLY_KINDS; kind++)
			r = block_writer_add_tally(&joiner->out, joiner->steps.items[step], kind,
						   &in->tallies.items[step].of[kind]);
	}
	for (size_t i = 0; r == 0 && i < in->members.n; i++)
		r = block_writer_add_member(&joiner->out,
					    coarsener_key_for(&joiner->coarsener, in->members.items[i].key),
					    &joiner->members.items[i]);
	if (r < 0)
		return r;
	return block_reader_visit_rows(in, stacks, rows, UINT32_MAX, copy_row, joiner);
}

static int plan_merging(struct joiner *joiner, const struct stored_block_vec *blocks)
{
	struct coarsener *coarsener = &joiner->coarsener;
	struct stored_epoch epoch;
	int r;

	store_read_epoch(joiner->store, blocks->items[0].epoch, &epoch);
	r = store_read_dictionary(joiner->store, epoch.id, DICTIONARY_TASKS, &coarsener->dictionary);
	if (r < 0)
		return r;
	VEC_FOREACH(block, blocks) {
		r = open_block(joiner, block);
		if (r < 0)
			return r;
		r = coarsener_note_block(coarsener, &joiner->in);
		if (r < 0)
			return r;
	}
	return coarsener_decide(coarsener, epoch.boot_ns, joiner->out.times.end_at);
}

static int pack_joined(struct joiner *joiner, const struct stored_block_vec *blocks)
{
	int r;

	if (joiner->tier->merges_tasks) {
		r = plan_merging(joiner, blocks);
		if (r < 0)
			return r;
	}
	VEC_FOREACH(block, blocks) {
		r = copy_block(joiner, block);
		if (r < 0)
			return r;
	}
	return block_writer_pack(&joiner->out, joiner->blobs);
}

static void join_blocks(struct sql *store, const struct tier *tier, const struct stored_block_vec *blocks)
{
	_cleanup_(joiner_done) struct joiner joiner = { .store = store, .tier = tier };
	struct stored_block joined = blocks->items[0];
	struct cursor packed[N_BLOBS];

	joined.times.end_at = VEC_LAST(blocks).times.end_at;
	joined.times.step_s = tier->step_s;
	joined.tier = (uint32_t)(tier - tiers) + 1;
	joined.n_samples = 0;
	joiner.out.times = joined.times;
	VEC_FOREACH(block, blocks)
		joined.n_samples += block->n_samples;
	sql_note_errno(store, pack_joined(&joiner, blocks));
	for (size_t i = 0; i < N_BLOBS; i++)
		packed[i] = cursor_over(joiner.blobs[i].items, joiner.blobs[i].n);
	VEC_FOREACH(block, blocks)
		store_delete_block(store, block);
	store_write_block(store, &joined, packed);
}

static void join_pieces(struct sql *store, int64_t id, int64_t first_batch)
{
	struct stored_epoch epoch;

	store_read_epoch(store, id, &epoch);
	store_join_pieces(store, &epoch, first_batch);
	store_write_epoch(store, &epoch);
}

/* A piece of the open epoch is written again only when as much has followed it, so that happens a few times at most. */
static bool tidy_dictionaries(struct sql *store)
{
	int64_t open_epoch = SQL_GET(store, "SELECT max(id) FROM epochs"), first_batch = 0, n_later_bytes = 0;
	int64_t epoch =
		SQL_GET(store, "SELECT epoch FROM dictionaries WHERE epoch < ? GROUP BY epoch HAVING count(*) > 1",
			SQL_INT(open_epoch));
	size_t n_seen = 0, n_joined = 0;

	SQL_FOREACH(row, store,
		    "SELECT batch, length(tasks) + length(code) FROM dictionaries WHERE epoch = ? ORDER BY batch DESC",
		    SQL_INT(epoch ? 0 : open_epoch)) {
		n_seen++;
		if (sqlite3_column_int64(row, 1) <= n_later_bytes) {
			first_batch = sqlite3_column_int64(row, 0);
			n_joined = n_seen;
		}
		n_later_bytes += sqlite3_column_int64(row, 1);
	}
	if (epoch == 0 && n_joined < PIECES_MIN)
		return false;
	join_pieces(store, epoch ?: open_epoch, first_batch);
	return true;
}

bool upkeep_step(struct sql *store, struct store_limits limits, uint64_t now_ns)
{
	/* The coarsest first, so that what has waited through a long pause is written only once. */
	for (size_t i = ARRAY_SIZE(tiers); i > 0; i--) {
		_cleanup_(stored_block_vec_done) struct stored_block_vec blocks = {};

		gather(store, &tiers[i - 1], limits, now_ns, &blocks);
		if (blocks.n > 0) {
			join_blocks(store, &tiers[i - 1], &blocks);
			return true;
		}
	}
	return tidy_dictionaries(store);
}
