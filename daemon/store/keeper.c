#include "daemon/store/keeper.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/io.h"
#include "daemon/store/batch.h"

/* A larger store is verified only once damage has shown, since that would hold up the first batches. */
#define VERIFIED_BYTES_MAX (64 * MIB)

/* The keeper of a daemon that has just been killed may still be dying. */
#define LOCK_ATTEMPTS 50
#define LOCK_PAUSE_US 10000

#define UPKEEP_INTERVAL_S 60

/* After a boot, the wall clock is usually set within this time. */
#define CLOCK_SETTLES_NS (600 * NS_PER_S)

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
	closep(&keeper->lock_fd);
}

void keeper_done(struct keeper *keeper)
{
	if (keeper->store.db)
		sqlite3_db_config(keeper->store.db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false, NULL);
	close_store(keeper);
}

static int lock_directory(struct keeper *keeper)
{
	int r = make_directories(keeper->directory, STORE_DIRECTORY_MODE);
	_cleanup_close_ int fd = r < 0 ? -1 : open(keeper->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return r ?: negative_errno();
	for (int i = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; i++) {
		if (errno != EWOULDBLOCK || i == LOCK_ATTEMPTS)
			return negative_errno();
		usleep(LOCK_PAUSE_US);
	}
	keeper->lock_fd = TAKE_FD(fd);
	return 0;
}

/* SQLite would say only that it cannot find its log. */
static int check_writable(const struct keeper *keeper)
{
	return faccessat(keeper->lock_fd, ".", W_OK, AT_EACCESS) < 0 ? negative_errno() : 0;
}

static uint64_t count_bytes(const struct keeper *keeper)
{
	static const char *const names[] = { STORE_FILE_NAME, STORE_FILE_NAME "-wal", STORE_FILE_NAME "-shm" };
	struct stat status;
	uint64_t n_bytes = 0;

	ARRAY_FOREACH(name, names)
		if (fstatat(keeper->lock_fd, *name, &status, 0) == 0)
			n_bytes += (uint64_t)status.st_size;
	return n_bytes;
}

static bool clock_may_be_wrong(const struct keeper *keeper)
{
	return keeper->now_at < keeper->settings.run.begin_at + CLOCK_SETTLES_NS;
}

static struct upkeep_time upkeep_time_of(struct keeper *keeper)
{
	const struct run *run = &keeper->settings.run;
	int64_t shift_s = store_shift_of(&keeper->store, run);
	struct upkeep_time time = { shifted(keeper->now_at, shift_s), shifted(keeper->now_at, keeper->wall_offset_s),
				    shifted(run->begin_at, shift_s), 0 };

	if (clock_may_be_wrong(keeper))
		time.doubtful_ns = ns_minus(time.run_begin_ns, store_place_run(&keeper->store, run, 0).earlier_end_ns);
	return time;
}

static void enforce_limits(struct keeper *keeper)
{
	struct upkeep_time time = upkeep_time_of(keeper);

	upkeep_enforce_limits(&keeper->store, keeper->settings.limits, &time);
}

static int open_store(struct keeper *keeper)
{
	struct sql *store = &keeper->store;
	int has_moved = false, r;

	if (store->db && sqlite3_file_control(store->db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved) == SQLITE_OK &&
	    has_moved)
		close_store(keeper);
	if (store->db)
		return 0;
	r = (keeper->lock_fd < 0 ? lock_directory(keeper) : 0) ?: check_writable(keeper) ?: store_open(store, keeper->directory, STORE_OWN) ?:
	    count_bytes(keeper) <= VERIFIED_BYTES_MAX ? store_verify(store) : 0;
	if (r < 0)
		return r;
	keeper->has_upkeep = true;
	SQL_RUN(store, "BEGIN IMMEDIATE");
	enforce_limits(keeper);
	return sql_end_transaction(store);
}

static int describe(struct keeper *keeper, struct sql *store)
{
	struct keeper_report *report = &keeper->report;
	const struct run *run = &keeper->settings.run;
	uint64_t oldest_at = keeper->now_at - keeper->settings.limits.age_ns;
	int64_t shift_s = store_shift_of(store, run);

	SQL_FOREACH(row, store,
		    "SELECT begin_ns, wall_offset_s FROM blocks WHERE " BLOCK_IS_KEPT " ORDER BY begin_ns LIMIT 1",
		    SQL_INT(shifted(oldest_at, shift_s)), SQL_INT(shifted(oldest_at, keeper->wall_offset_s))) {
		report->oldest_at = shifted(sql_unsigned(row, 0), -shift_s);
		report->oldest_wall_ns = shifted(sql_unsigned(row, 0), sqlite3_column_int64(row, 1));
	}
	SQL_FOREACH(row, store,
		    "SELECT end_ns, run FROM blocks CROSS JOIN epochs ON epoch = id ORDER BY begin_ns DESC LIMIT 1")
		if (sql_unsigned(row, 0) > shifted(run->begin_at, shift_s))
			*(sqlite3_column_int64(row, 1) == run->id ? &report->run_until_at : &report->others_until_at) =
				shifted(sql_unsigned(row, 0), -shift_s);
	return TAKE(store->error, 0);
}

/* What cannot be written may still be read. */
static void update_report(struct keeper *keeper, bool is_freshly_opened)
{
	_cleanup_(sql_close) struct sql reader = {};
	struct keeper_report *report = &keeper->report;
	struct sql *store = keeper->store.db ? &keeper->store : &reader;

	report->oldest_at = report->oldest_wall_ns = report->run_until_at = report->others_until_at = 0;
	report->n_bytes = count_bytes(keeper);
	report->is_readable = keeper->lock_fd >= 0 &&
			      (store->db || store_open(store, keeper->directory, STORE_READ) == 0) &&
			      describe(keeper, store) == 0;
	report->is_complete = report->is_readable && store == &keeper->store;
	if (report->is_readable && is_freshly_opened)
		report->has_late_names = SQL_GET(store, "SELECT 1 FROM builds WHERE names IS NOT NULL LIMIT 1");
	store->error = 0;
}

static int conclude(struct keeper *keeper, int r, bool was_open)
{
	char name[NAME_MAX + 1];

	if (r == -EBADMSG) {
		sql_close(&keeper->store);
		r = store_set_aside(keeper->directory, name);
		if (r == 0)
			STRING_SET(keeper->report.set_aside, name);
		r = r ?: open_store(keeper) ?: -ESTALE;
		was_open = false;
	}
	/* On a full disk the log's index could not be made again, and readers need it. */
	if (r < 0 && r != -ESTALE && r != -ENOSPC && r != -EDQUOT && r != -EBUSY)
		sql_close(&keeper->store);
	update_report(keeper, !was_open);
	if (!keeper->store.db)
		close_store(keeper);
	keeper->has_upkeep &= r == 0;
	return keeper->report.error = r;
}

int keeper_open(struct keeper *keeper)
{
	/* The limits may be new. */
	keeper->has_upkeep = true;
	return conclude(keeper, open_store(keeper), false);
}

int keeper_verify(struct keeper *keeper)
{
	return conclude(keeper, open_store(keeper) ?: store_verify(&keeper->store), false);
}

static int64_t begin_epoch(struct keeper *keeper, uint32_t number, int64_t shift_s, struct cursor events)
{
	const struct run *run = &keeper->settings.run;
	struct sql *store = &keeper->store;
	int64_t epoch;

	SQL_RUN(store, "INSERT INTO epochs VALUES(NULL, ?, ?, ?, ?, ?, 0, 0)", SQL_INT(run->id), SQL_INT(number),
		SQL_TEXT(run->boot), SQL_INT(shifted(run->boot_at, shift_s)), SQL_INT(shift_s));
	epoch = sqlite3_last_insert_rowid(store->db);
	for (int i = 0; events.left > 0; i++) {
		struct stored_event event;

		cursor_copy(&events, &event, sizeof(event));
		if (*event.name)
			SQL_RUN(store, "INSERT INTO events VALUES(?, ?, ?, ?, ?)", SQL_INT(epoch), SQL_INT(i),
				SQL_TEXT(event.name), SQL_INT(event.is_clock), SQL_INT(event.period));
	}
	return epoch;
}

static void note_builds(struct sql *store, int64_t epoch, struct cursor builds)
{
	while (builds.left > 0) {
		struct stored_build build;
		struct debug_link link;
		const char *path;

		cursor_copy(&builds, &build, sizeof(build));
		path = cursor_string(&builds);
		link = debug_link_of(&build.clues);
		SQL_RUN(store,
			"INSERT INTO builds VALUES(?1, ?2, ?3, ?4, ?5, ?6, NULL, NULL)"
			" ON CONFLICT DO UPDATE SET has_symbols = min(has_symbols, ?5), last_epoch = ?6, tried = NULL",
			SQL_TEXT(path),
			SQL_BLOB(build.clues.build_id.bytes, MIN(build.clues.build_id.size, BUILD_ID_MAX)),
			SQL_TEXT(link.text), SQL_INT(build.clues.checksum), SQL_INT(build.has_symbols), SQL_INT(epoch));
	}
}

struct epoch {
	int64_t id; /* 0 if the store does not have it */
	int64_t n_batches;
};

static struct epoch find_epoch(struct keeper *keeper, int64_t number)
{
	SQL_FOREACH(row, &keeper->store, "SELECT id, batches FROM epochs WHERE run = ? AND number = ?",
		    SQL_INT(keeper->settings.run.id), SQL_INT(number))
		return (struct epoch){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1) };
	return (struct epoch){};
}

static void extend_epoch(struct sql *store, struct epoch epoch, struct cursor tasks, struct cursor code)
{
	if (tasks.left + code.left > 0)
		store_write_dictionaries(store, epoch.id, epoch.n_batches, tasks, code);
	SQL_RUN(store, "UPDATE epochs SET batches = batches + 1 WHERE id = ?", SQL_INT(epoch.id));
}

/* A clock that is set soon after the start was wrong then, and so was the length of the pause that it gave. */
static int64_t place_run(struct keeper *keeper)
{
	const struct run *run = &keeper->settings.run;
	int64_t shift_s = store_shift_of(&keeper->store, run);
	struct placing placing = {};

	if (clock_may_be_wrong(keeper))
		placing = store_place_run(&keeper->store, run, keeper->wall_offset_s);
	if (placing.earlier_end_ns == 0 || placing.shift_s == shift_s)
		return shift_s;
	store_move_run(&keeper->store, run, placing.shift_s - shift_s);
	return placing.shift_s;
}

static void insert_batch(struct keeper *keeper, const struct batch_head *head, const struct cursor parts[N_PARTS])
{
	struct sql *store = &keeper->store;
	int64_t shift_s = place_run(keeper);
	struct epoch epoch = find_epoch(keeper, head->epoch_number), earlier = {};

	if (head->number < epoch.n_batches)
		return;
	if (head->number > epoch.n_batches ||
	    shifted(head->times.begin_at, shift_s) <
		    (uint64_t)SQL_GET(store, "SELECT end_ns FROM blocks ORDER BY begin_ns DESC LIMIT 1"))
		sql_note_errno(store, -ESTALE);
	if (parts[PART_EARLIER_CODE].left > 0)
		earlier = find_epoch(keeper, (int64_t)head->epoch_number - 1);
	if (earlier.id != 0)
		extend_epoch(store, earlier, (struct cursor){}, parts[PART_EARLIER_CODE]);
	epoch.id = epoch.id ?: begin_epoch(keeper, head->epoch_number, shift_s, parts[PART_EVENTS]);
	extend_epoch(store, epoch, parts[PART_TASKS], parts[PART_CODE]);
	store_write_block(store,
			  &(struct stored_block){ block_times_shifted(head->times, shift_s), epoch.id, head->n_sleeps,
						  0, head->n_samples },
			  parts);
	note_builds(store, epoch.id, parts[PART_BUILDS]);
	if (head->ends_run)
		SQL_RUN(store, "UPDATE epochs SET ends_run = 1 WHERE id = ?", SQL_INT(epoch.id));
	enforce_limits(keeper);
}

int keeper_write(struct keeper *keeper, struct cursor batch)
{
	bool was_open = keeper->store.db;
	struct cursor parts[N_PARTS];
	struct batch_head head;
	int r = open_store(keeper);

	cursor_copy(&batch, &head, sizeof(head));
	for (size_t i = 0; i < N_PARTS; i++)
		parts[i] = cursor_take(&batch, head.sizes[i]);
	if (r < 0 || batch.failed)
		return conclude(keeper, r ?: -EINVAL, was_open);
	keeper->has_upkeep |=
		grid_floor(head.times.end_at, head.times.wall_offset_s, UPKEEP_INTERVAL_S) > keeper->now_at;
	keeper->now_at = head.times.end_at;
	keeper->wall_offset_s = head.times.wall_offset_s;
	SQL_RUN(&keeper->store, "BEGIN IMMEDIATE");
	insert_batch(keeper, &head, parts);
	return conclude(keeper, sql_end_transaction(&keeper->store), was_open);
}

int keeper_tidy(struct keeper *keeper)
{
	struct upkeep_time time;
	int r = open_store(keeper);

	if (r == 0) {
		SQL_RUN(&keeper->store, "BEGIN IMMEDIATE");
		time = upkeep_time_of(keeper);
		keeper->has_upkeep = upkeep_step(&keeper->store, keeper->settings.limits, &time);
		r = sql_end_transaction(&keeper->store);
	}
	return conclude(keeper, r, true);
}
