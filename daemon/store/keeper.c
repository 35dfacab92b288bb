#include "daemon/store/keeper.h"

#include <fcntl.h>

#include "daemon/store/salvage.h"

/* A larger store is verified only once damage has shown, since that would hold up the first batches. */
#define VERIFIED_BYTES_MAX (64 * MIB)

#define UPKEEP_INTERVAL_S 60

/* A failure that recurs must not have a large store read over and over. */
#define EXAMINATION_INTERVAL_NS (600 * NS_PER_S)

void keeper_init(struct keeper *keeper, const char *directory, struct keeper_settings settings)
{
	*keeper = (struct keeper){ .directory = directory,
				   .settings = settings,
				   .lock_fd = -1,
				   .now_at = settings.run.begin_at,
				   .wall_offset_s = settings.run.first_wall_offset_s };
}

static void close_store(struct keeper *keeper)
{
	sql_close(&keeper->store);
	keeper->is_ready = false;
}

void keeper_done(struct keeper *keeper)
{
	if (keeper->is_ready)
		sqlite3_db_config(keeper->store.db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);
	close_store(keeper);
	closep(&keeper->lock_fd);
}

static uint64_t store_now_ns(struct keeper *keeper)
{
	return shifted(keeper->now_at, store_shift_of(&keeper->store, &keeper->settings.run));
}

static void note_repairs(struct keeper *keeper, const struct repairs *repairs)
{
	if (!repairs->found_damage)
		return;
	keeper->report.n_repairs++;
	keeper->report.lost_ns = repairs->lost_ns;
	keeper->report.may_have_lost_more = repairs->may_have_lost_more;
}

static int repair(struct keeper *keeper, enum scrutiny scrutiny)
{
	struct repairs repairs = {};
	int r = store_repair(&keeper->store, scrutiny, &repairs);

	note_repairs(keeper, &repairs);
	return r;
}

static int connect_store(struct keeper *keeper)
{
	int r;

	close_store(keeper);
	if (keeper->lock_fd < 0) {
		r = directory_lock(keeper->directory);
		if (r < 0)
			return r;
		keeper->lock_fd = r;
	}
	r = directory_make_private(keeper->lock_fd, keeper->report.exposed);
	if (r < 0)
		return r;
	/* SQLite would say only that it cannot find its log. */
	if (faccessat(keeper->lock_fd, ".", W_OK, AT_EACCESS) < 0)
		return negative_errno();
	r = salvage_finish(keeper->lock_fd, keeper->report.set_aside);
	if (r < 0)
		return r;
	return store_open(&keeper->store, keeper->directory, STORE_OWN);
}

/* It opens the store anew, since what SQLite has cached would hide damage. -EBADMSG if that is beyond store_repair().
 */
static int reopen_store(struct keeper *keeper, enum scrutiny scrutiny)
{
	struct sql *store = &keeper->store;
	int r = connect_store(keeper);
	bool verifies;

	if (r < 0)
		return r;
	verifies = scrutiny == CHECK_CONTENTS || directory_count_bytes(keeper->lock_fd) <= VERIFIED_BYTES_MAX;
	r = verifies ? store_check_pages(store) : store_check_small_tables(store);
	if (r < 0)
		return r;
	r = store_migrate(store);
	if (r < 0 || !verifies)
		return r;
	return repair(keeper, scrutiny);
}

static int examine(struct keeper *keeper)
{
	struct repairs repairs = {};
	int r = reopen_store(keeper, CHECK_CONTENTS);

	if (r != -EBADMSG)
		return r;
	close_store(keeper);
	r = salvage_build(keeper->directory, keeper->lock_fd, &repairs);
	keeper->report.awaits_salvage = r < 0;
	if (r < 0)
		return r;
	note_repairs(keeper, &repairs);
	return connect_store(keeper);
}

/* The limits apply at once, since a store that has outgrown them may be why the disk is full. */
static int make_ready(struct keeper *keeper)
{
	int r;

	SQL_RUN(&keeper->store, "BEGIN IMMEDIATE");
	upkeep_enforce_limits(&keeper->store, keeper->settings.limits, store_now_ns(keeper));
	r = sql_end_transaction(&keeper->store);
	keeper->is_ready = r == 0;
	keeper->has_upkeep = true;
	return r;
}

static int open_store(struct keeper *keeper)
{
	int has_moved = false, r;

	if (keeper->store.db)
		sqlite3_file_control(keeper->store.db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
	if (keeper->is_ready && !has_moved)
		return 0;
	/* The directory may have gone with it. */
	if (has_moved)
		closep(&keeper->lock_fd);
	r = reopen_store(keeper, CHECK_SUMS);
	if (r < 0)
		return r;
	return make_ready(keeper);
}

static void describe_oldest(struct keeper *keeper, struct sql *store, int64_t shift_s)
{
	struct keeper_report *report = &keeper->report;
	struct stored_block block;
	struct stored_epoch epoch;

	SQL_FOREACH(row, store, "SELECT " BLOCK_ROW " FROM blocks ORDER BY begin_ns") {
		int64_t off_s;

		if (!store_parse_block(row, &block) || block.tier == TIER_LOST ||
		    has_age(block.times.end_at, keeper->settings.limits.age_ns, shifted(keeper->now_at, shift_s)))
			continue;
		report->oldest_at = shifted(block.times.begin_at, -shift_s);
		report->oldest_wall_ns = shifted(block.times.begin_at, block.times.wall_offset_s);

		/* As in a query, the wall clock tells how long the machine was off. */
		off_s = keeper->wall_offset_s - shift_s - block.times.wall_offset_s;
		store_read_epoch(store, block.epoch, &epoch);
		if (!sql_skip_damage(store) && !streq(epoch.boot, keeper->settings.run.boot) && off_s > 0)
			report->oldest_at = shifted(report->oldest_at, -off_s);
		return;
	}
}

static void describe_newest(struct keeper *keeper, struct sql *store, int64_t shift_s)
{
	const struct run *run = &keeper->settings.run;
	struct stored_block block;
	struct stored_epoch epoch;

	SQL_FOREACH(row, store, "SELECT " BLOCK_ROW " FROM blocks ORDER BY begin_ns DESC") {
		if (!store_parse_block(row, &block) || block.tier == TIER_LOST)
			continue;
		if (block.times.end_at <= shifted(run->begin_at, shift_s))
			return;
		store_read_epoch(store, block.epoch, &epoch);
		if (sql_skip_damage(store))
			continue;
		if (epoch.run == run->id)
			keeper->report.run_until_at = shifted(block.times.end_at, -shift_s);
		else
			keeper->report.others_until_at = shifted(block.times.end_at, -shift_s);
		return;
	}
}

/* What cannot be written may still be read. */
static void update_report(struct keeper *keeper, bool looks_for_late_names)
{
	_cleanup_(sql_close) struct sql reader = {};
	struct keeper_report *report = &keeper->report;
	struct sql *store = keeper->is_ready ? &keeper->store : &reader;
	int64_t shift_s;

	report->oldest_at = report->oldest_wall_ns = report->run_until_at = report->others_until_at = 0;
	report->is_readable = report->is_complete = false;
	report->n_bytes = directory_count_bytes(keeper->lock_fd);
	if (keeper->lock_fd < 0 || (!keeper->is_ready && store_open(store, keeper->directory, STORE_READ) < 0))
		return;
	shift_s = store_shift_of(store, &keeper->settings.run);
	describe_oldest(keeper, store, shift_s);
	describe_newest(keeper, store, shift_s);
	/* Damage is for the query that meets it to report. */
	report->is_readable = store->error == 0 || store->error == -EBADMSG;
	report->is_complete = store->error == 0 && keeper->is_ready;
	store->error = 0;
	if (looks_for_late_names)
		report->has_late_names = SQL_GET(store, "SELECT 1 FROM builds WHERE names IS NOT NULL LIMIT 1");
	store->error = 0;
}

static int conclude(struct keeper *keeper, int r, bool looks_for_late_names)
{
	if (r == -SQL_REFUSED)
		STRING_SET(keeper->report.refusal, keeper->store.refusal);
	/* On a full disk the log's index could not be made again, and readers need it. */
	if (r < 0 && r != -STORE_OUT_OF_STEP && r != -ENOSPC && r != -EDQUOT && r != -EBUSY)
		close_store(keeper);
	update_report(keeper, looks_for_late_names);
	if (!keeper->store.db)
		closep(&keeper->lock_fd);
	keeper->has_upkeep &= r == 0;
	keeper->report.error = r;
	return r;
}

/* It runs in a transaction. */
typedef void (*keeper_work)(struct keeper *keeper, const void *userdata);

static int attempt(struct keeper *keeper, keeper_work work, const void *userdata)
{
	int r = open_store(keeper);

	if (r < 0 || !work)
		return r;
	SQL_RUN(&keeper->store, "BEGIN IMMEDIATE");
	work(keeper, userdata);
	return sql_end_transaction(&keeper->store);
}

static bool may_be_damage(int r)
{
	return r == -EBADMSG || r == -SQL_REFUSED;
}

static int examine_and_open(struct keeper *keeper)
{
	int r = examine(keeper);

	if (r < 0)
		return r;
	return make_ready(keeper);
}

static int carry_out(struct keeper *keeper, keeper_work work, const void *userdata)
{
	bool looks_for_late_names = !keeper->is_ready || !work;
	uint64_t n_repairs = keeper->report.n_repairs;
	int r;

	keeper->report.awaits_salvage = false;
	r = attempt(keeper, work, userdata);
	if (may_be_damage(r) && monotonic_ns() >= keeper->next_examination_ns) {
		r = examine_and_open(keeper);
		if (r == 0)
			r = attempt(keeper, work, userdata);
		if (may_be_damage(r) && keeper->report.n_repairs == n_repairs)
			keeper->next_examination_ns = monotonic_ns() + EXAMINATION_INTERVAL_NS;
	}
	return conclude(keeper, r, looks_for_late_names);
}

int keeper_open(struct keeper *keeper)
{
	/* The limits may be new. */
	keeper->has_upkeep = true;
	return carry_out(keeper, NULL, NULL);
}

int keeper_verify(struct keeper *keeper)
{
	keeper->report.awaits_salvage = false;
	return conclude(keeper, examine_and_open(keeper), true);
}

struct batch {
	struct batch_head head;
	struct cursor parts[N_PARTS];
};

static void write_batch(struct keeper *keeper, const void *userdata)
{
	const struct batch *batch = userdata;
	const struct block_times *times = &batch->head.times;

	keeper->has_upkeep |= grid_floor(times->end_at, times->wall_offset_s, UPKEEP_INTERVAL_S) > keeper->now_at;
	keeper->now_at = times->end_at;
	keeper->wall_offset_s = times->wall_offset_s;
	store_append_batch(&keeper->store, &keeper->settings.run, &batch->head, batch->parts);
	upkeep_enforce_limits(&keeper->store, keeper->settings.limits, store_now_ns(keeper));
}

int keeper_write(struct keeper *keeper, struct cursor bytes)
{
	struct batch batch;

	cursor_copy(&bytes, &batch.head, sizeof(batch.head));
	for (size_t i = 0; i < N_PARTS; i++)
		batch.parts[i] = cursor_take(&bytes, batch.head.sizes[i]);
	if (bytes.failed)
		return conclude(keeper, -EINVAL, false);
	return carry_out(keeper, write_batch, &batch);
}

static void tidy(struct keeper *keeper, const void *unused)
{
	keeper->has_upkeep = upkeep_step(&keeper->store, keeper->settings.limits, store_now_ns(keeper));
}

int keeper_tidy(struct keeper *keeper)
{
	return carry_out(keeper, tidy, NULL);
}
