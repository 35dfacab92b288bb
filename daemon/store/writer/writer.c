#include "daemon/store/writer/writer.h"

#include <fcntl.h>

#include "daemon/store/writer/salvage.h"

/* A larger store is verified only once damage has shown, since that would hold up the first batches. */
#define VERIFIED_BYTES_MAX (64 * MIB)

#define UPKEEP_INTERVAL_S 60

/* A failure that recurs must not have a large store read over and over. */
#define EXAMINATION_INTERVAL_NS (600 * NS_PER_S)

void writer_init(struct writer *writer, const char *directory, struct writer_settings settings)
{
	*writer = (struct writer){ .directory = directory,
				   .settings = settings,
				   .lock_fd = -1,
				   .now_at = settings.run.begin_at,
				   .wall_offset_s = settings.run.first_wall_offset_s };
}

static void close_store(struct writer *writer)
{
	sql_close(&writer->store);
	writer->is_ready = false;
}

void writer_done(struct writer *writer)
{
	if (writer->is_ready)
		sqlite3_db_config(writer->store.db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);
	close_store(writer);
	closep(&writer->lock_fd);
}

static uint64_t store_now_ns(struct writer *writer)
{
	return shifted(writer->now_at, store_shift_of(&writer->store, &writer->settings.run));
}

static void note_repairs(struct writer *writer, const struct repairs *repairs)
{
	if (!repairs->found_damage)
		return;
	writer->report.n_repairs++;
	writer->report.lost_ns = repairs->lost_ns;
	writer->report.may_have_lost_more = repairs->may_have_lost_more;
}

static int repair(struct writer *writer, enum scrutiny scrutiny)
{
	struct repairs repairs = {};
	int r = store_repair(&writer->store, scrutiny, &repairs);

	note_repairs(writer, &repairs);
	return r;
}

static int connect_store(struct writer *writer)
{
	int r;

	close_store(writer);
	if (writer->lock_fd < 0) {
		r = directory_lock(writer->directory);
		if (r < 0)
			return r;
		writer->lock_fd = r;
	}
	r = directory_make_private(writer->lock_fd, writer->report.exposed);
	if (r < 0)
		return r;
	/* SQLite would say only that it cannot find its log. */
	if (faccessat(writer->lock_fd, ".", W_OK, AT_EACCESS) < 0)
		return negative_errno();
	r = salvage_finish(writer->lock_fd, writer->report.set_aside);
	if (r < 0)
		return r;
	return store_open(&writer->store, writer->directory, STORE_OWN);
}

/* It opens the store anew, since what SQLite has cached would hide damage. -EBADMSG if that is
 * beyond store_repair(). */
static int reopen_store(struct writer *writer, enum scrutiny scrutiny)
{
	struct sql *store = &writer->store;
	int r = connect_store(writer);
	bool verifies;

	if (r < 0)
		return r;
	verifies = scrutiny == CHECK_CONTENTS || directory_count_bytes(writer->lock_fd) <= VERIFIED_BYTES_MAX;
	r = verifies ? store_check_pages(store) : store_check_small_tables(store);
	if (r < 0)
		return r;
	r = store_migrate(store);
	if (r < 0 || !verifies)
		return r;
	return repair(writer, scrutiny);
}

static int examine(struct writer *writer)
{
	struct repairs repairs = {};
	int r = reopen_store(writer, CHECK_CONTENTS);

	if (r != -EBADMSG)
		return r;
	close_store(writer);
	r = salvage_build(writer->directory, writer->lock_fd, &repairs);
	writer->report.awaits_salvage = r < 0;
	if (r < 0)
		return r;
	note_repairs(writer, &repairs);
	return connect_store(writer);
}

/* The limits apply at once, since a store that has outgrown them may be why the disk is full. */
static int make_ready(struct writer *writer)
{
	int r;

	SQL_RUN(&writer->store, "BEGIN IMMEDIATE");
	upkeep_enforce_limits(&writer->store, writer->settings.limits, store_now_ns(writer));
	r = sql_end_transaction(&writer->store);
	writer->is_ready = r == 0;
	writer->has_upkeep = true;
	return r;
}

static int open_store(struct writer *writer)
{
	int has_moved = false, r;

	if (writer->store.db)
		sqlite3_file_control(writer->store.db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
	if (writer->is_ready && !has_moved)
		return 0;
	/* The directory may have gone with it. */
	if (has_moved)
		closep(&writer->lock_fd);
	r = reopen_store(writer, CHECK_SUMS);
	if (r < 0)
		return r;
	return make_ready(writer);
}

static void describe_oldest(struct writer *writer, struct sql *store, int64_t shift_s)
{
	struct writer_report *report = &writer->report;
	struct stored_block block;
	struct stored_epoch epoch;

	SQL_FOREACH(row, store, "SELECT " BLOCK_ROW " FROM blocks ORDER BY begin_ns") {
		int64_t off_s;

		if (!store_parse_block(row, &block) || block.tier == TIER_LOST ||
		    has_age(block.times.end_at, writer->settings.limits.age_ns, shifted(writer->now_at, shift_s)))
			continue;
		report->oldest_at = shifted(block.times.begin_at, -shift_s);
		report->oldest_wall_ns = shifted(block.times.begin_at, block.times.wall_offset_s);

		/* As in a query, the wall clock tells how long the machine was off. */
		off_s = writer->wall_offset_s - shift_s - block.times.wall_offset_s;
		store_read_epoch(store, block.epoch, &epoch);
		if (!sql_skip_damage(store) && !streq(epoch.boot, writer->settings.run.boot) && off_s > 0)
			report->oldest_at = shifted(report->oldest_at, -off_s);
		return;
	}
}

static void describe_newest(struct writer *writer, struct sql *store, int64_t shift_s)
{
	const struct run *run = &writer->settings.run;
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
			writer->report.run_until_at = shifted(block.times.end_at, -shift_s);
		else
			writer->report.others_until_at = shifted(block.times.end_at, -shift_s);
		return;
	}
}

/* What cannot be written may still be read. */
static void update_report(struct writer *writer, bool looks_for_late_names)
{
	_cleanup_(sql_close) struct sql reader = {};
	struct writer_report *report = &writer->report;
	struct sql *store = writer->is_ready ? &writer->store : &reader;
	int64_t shift_s;

	report->oldest_at = report->oldest_wall_ns = report->run_until_at = report->others_until_at = 0;
	report->is_readable = report->is_complete = false;
	report->n_bytes = directory_count_bytes(writer->lock_fd);
	if (writer->lock_fd < 0 || (!writer->is_ready && store_open(store, writer->directory, STORE_READ) < 0))
		return;
	shift_s = store_shift_of(store, &writer->settings.run);
	describe_oldest(writer, store, shift_s);
	describe_newest(writer, store, shift_s);
	/* Damage is for the query that meets it to report. */
	report->is_readable = store->error == 0 || store->error == -EBADMSG;
	report->is_complete = store->error == 0 && writer->is_ready;
	store->error = 0;
	if (looks_for_late_names)
		report->has_late_names = SQL_GET(store, "SELECT 1 FROM builds WHERE names IS NOT NULL LIMIT 1");
	store->error = 0;
}

static int conclude(struct writer *writer, int r, bool looks_for_late_names)
{
	if (r == -SQL_REFUSED)
		STRING_SET(writer->report.refusal, writer->store.refusal);
	/* On a full disk the log's index could not be made again, and readers need it. */
	if (r < 0 && r != -STORE_OUT_OF_STEP && r != -ENOSPC && r != -EDQUOT && r != -EBUSY)
		close_store(writer);
	update_report(writer, looks_for_late_names);
	if (!writer->store.db)
		closep(&writer->lock_fd);
	writer->has_upkeep &= r == 0;
	writer->report.error = r;
	return r;
}

/* It runs in a transaction. */
typedef void (*writer_work)(struct writer *writer, const void *userdata);

static int attempt(struct writer *writer, writer_work work, const void *userdata)
{
	int r = open_store(writer);

	if (r < 0 || !work)
		return r;
	SQL_RUN(&writer->store, "BEGIN IMMEDIATE");
	work(writer, userdata);
	return sql_end_transaction(&writer->store);
}

static bool may_be_damage(int r)
{
	return r == -EBADMSG || r == -SQL_REFUSED;
}

static int examine_and_open(struct writer *writer)
{
	int r = examine(writer);

	if (r < 0)
		return r;
	return make_ready(writer);
}

static int carry_out(struct writer *writer, writer_work work, const void *userdata)
{
	bool looks_for_late_names = !writer->is_ready || !work;
	uint64_t n_repairs = writer->report.n_repairs;
	int r;

	writer->report.awaits_salvage = false;
	r = attempt(writer, work, userdata);
	if (may_be_damage(r) && monotonic_ns() >= writer->next_examination_ns) {
		r = examine_and_open(writer);
		if (r == 0)
			r = attempt(writer, work, userdata);
		if (may_be_damage(r) && writer->report.n_repairs == n_repairs)
			writer->next_examination_ns = monotonic_ns() + EXAMINATION_INTERVAL_NS;
	}
	return conclude(writer, r, looks_for_late_names);
}

int writer_open(struct writer *writer)
{
	/* The limits may be new. */
	writer->has_upkeep = true;
	return carry_out(writer, NULL, NULL);
}

int writer_verify(struct writer *writer)
{
	writer->report.awaits_salvage = false;
	return conclude(writer, examine_and_open(writer), true);
}

struct batch {
	struct batch_head head;
	struct cursor parts[N_PARTS];
};

static void write_batch(struct writer *writer, const void *userdata)
{
	const struct batch *batch = userdata;
	const struct block_times *times = &batch->head.times;

	writer->has_upkeep |= grid_floor(times->end_at, times->wall_offset_s, UPKEEP_INTERVAL_S) > writer->now_at;
	writer->now_at = times->end_at;
	writer->wall_offset_s = times->wall_offset_s;
	store_append_batch(&writer->store, &writer->settings.run, &batch->head, batch->parts);
	upkeep_enforce_limits(&writer->store, writer->settings.limits, store_now_ns(writer));
}

int writer_write(struct writer *writer, struct cursor bytes)
{
	struct batch batch;

	cursor_copy(&bytes, &batch.head, sizeof(batch.head));
	for (size_t i = 0; i < N_PARTS; i++)
		batch.parts[i] = cursor_take(&bytes, batch.head.sizes[i]);
	if (bytes.failed)
		return conclude(writer, -EINVAL, false);
	return carry_out(writer, write_batch, &batch);
}

static void tidy(struct writer *writer, const void *unused)
{
	writer->has_upkeep = upkeep_step(&writer->store, writer->settings.limits, store_now_ns(writer));
}

int writer_tidy(struct writer *writer)
{
	return carry_out(writer, tidy, NULL);
}
