/* Damage to a day's store, and failures that only look like it. */

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/io.h"
#include "daemon/store/database/late-names.h"
#include "tests/unit/support/store-test.h"

#define WINDOW_S 300
#define N_WINDOWS (26 * 3600 / WINDOW_S)
#define N_LEAVES 64
#define PAUSE_WINDOW 100 /* in which profd is not running */

/* What the day's store holds, and its file. */
static struct {
	uint32_t samples[N_WINDOWS][N_LEAVES];
	int64_t epochs[N_WINDOWS];
	struct byte_vec bytes;
	uint64_t monotonic_ns, wall_ns;
	char (*owners)[40]; /* by page, from 0: the table or index */
} day;

static const char *path_of(const char *suffix)
{
	static char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/" STORE_FILE_NAME "%s", station->directory, suffix);
	return path;
}

static void write_file(const char *path, const struct byte_vec *bytes)
{
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert_ok(write_all(fd, bytes->items, bytes->n));
}

static void empty_directory(void)
{
	_cleanup_(closedirp) DIR *listing = must(opendir(station->directory));

	for (struct dirent *entry; (entry = readdir(listing));)
		unlinkat(dirfd(listing), entry->d_name, 0);
}

static void flip(uint64_t bit)
{
	_cleanup_close_ int fd = open(path_of(""), O_RDWR);
	uint8_t byte = 0;

	assert_int_equal(pread(fd, &byte, 1, (off_t)(bit / 8)), 1);
	byte ^= 1 << bit % 8;
	assert_int_equal(pwrite(fd, &byte, 1, (off_t)(bit / 8)), 1);
}

static void live_through_day(void)
{
	unsigned short seed[3] = { 26 };

	start_with_app();
	for (uint32_t window = 0; window < N_WINDOWS; window++) {
		if (window == PAUSE_WINDOW) {
			restart(WINDOW_S);
			station_spawn(station, 1, PID, "app", 1000);
			continue;
		}
		station_spawn(station, 1, 200 + window, "job", 0);
		/* Some blocks fit into a page, and some do not. */
		for (uint32_t i = 0, n = window % 8 ? 10 : 500; i < n; i++) {
			uint32_t leaf = 1 + random_below(seed, N_LEAVES - 1);

			day.samples[window][leaf]++;
			station_sample(station,
				       (struct made_sample){ i % 2 ? PID : 200 + window,
							     .cpu = (uint16_t)random_below(seed, 16),
							     .addresses = { 1 + random_below(seed, 9), leaf << 8 } });
			if (i % (n / 5) == 0)
				station_wait(station, i + n / 5 < n ? 60 : 0);
		}
		station_wait(station, 60);
	}
	station_wait(station, 600);
}

static void make_day(void)
{
	struct sql *store = &station->writer.store;

	live_through_day();
	SQL_FOREACH(row, store, "SELECT begin_ns, epoch FROM blocks WHERE samples > 0")
		day.epochs[(sql_unsigned(row, 0) / NS_PER_S - FIRST_WALL_S) / WINDOW_S] = sqlite3_column_int64(row, 1);
	day.owners = must(calloc((size_t)SQL_GET(store, "PRAGMA page_count"), sizeof(*day.owners)));
	SQL_FOREACH(row, store, "SELECT pageno, name FROM dbstat")
		STRING_SET(day.owners[sql_unsigned(row, 0) - 1], sql_text(row, 1));
	assert_ok(store->error);
	station_stop(station);
	assert_ok(read_file_at(AT_FDCWD, path_of(""), 16 * MIB, &day.bytes));
	day.monotonic_ns = station->monotonic_ns;
	day.wall_ns = station->wall_ns;
}

/* The station is stopped afterwards. */
static void restore_day(void)
{
	if (day.bytes.n == 0)
		make_day();
	station->is_writing = false;
	if (station->sim)
		station_stop(station);
	empty_directory();
	write_file(path_of(""), &day.bytes);
	station->monotonic_ns = day.monotonic_ns;
	station->wall_ns = day.wall_ns;
	station->suspended_ns = 0;
}

static bool is_in_damage(const struct coverage *coverage, uint32_t window)
{
	uint64_t wall_ns = (FIRST_WALL_S + (uint64_t)window * WINDOW_S) * NS_PER_S;

	for (size_t i = 0; i < coverage->n_gaps; i++)
		if (coverage->gaps[i].cause == GAP_DAMAGED && coverage->gaps[i].begin_wall_ns <= wall_ns &&
		    wall_ns < coverage->gaps[i].end_wall_ns)
			return true;
	return false;
}

struct loss {
	uint32_t n_windows, n_epochs;
};

static struct loss check_profile(void)
{
	uint64_t expected[N_LEAVES] = {}, found[N_LEAVES] = {}, total = 0;
	struct loss loss = {};
	int64_t last_epoch = 0;

	assert_true(profile->coverage.n_gaps <= GAPS_LISTED_MAX);
	for (uint32_t window = 0; window < N_WINDOWS; window++) {
		if (window != PAUSE_WINDOW && is_in_damage(&profile->coverage, window)) {
			loss.n_windows++;
			loss.n_epochs += day.epochs[window] != last_epoch;
			last_epoch = day.epochs[window];
			continue;
		}
		for (size_t leaf = 0; leaf < N_LEAVES; leaf++) {
			expected[leaf] += day.samples[window][leaf];
			total += day.samples[window][leaf];
		}
	}
	VEC_FOREACH(stack, &profile->stacks) {
		const char *name =
			profile_string(profile, profile->functions.items[profile_function_at(profile, stack, 0)].name);

		found[strtoul(name + 1, NULL, 16) % N_LEAVES] += stack->samples;
		assert_int_equal(stack->weight, stack->samples * SAMPLE_NS);
	}
	assert_memory_equal(found, expected, sizeof(found));
	assert_int_equal(profile->samples_taken, total);
	assert_true(profile->measure == MEASURE_CPU_TIME && profile->period == SAMPLE_NS);
	return loss;
}

/* Every sample is in the window where it was taken, and a window either is whole or counts as not recorded. */
static void check_timeline(const json_t *timeline)
{
	const json_t *buckets = json_object_get(timeline, "buckets");
	struct coverage coverage;

	coverage_from_json(json_object_get(timeline, "coverage"), &coverage);
	assert_int_equal(json_array_size(buckets), N_WINDOWS);
	for (uint32_t window = 0; window < N_WINDOWS; window++) {
		const json_t *bucket = json_array_get(buckets, window);
		bool is_gap = window == PAUSE_WINDOW || is_in_damage(&coverage, window);
		uint64_t n_samples = 0;

		ARRAY_FOREACH(count, day.samples[window])
			n_samples += is_gap ? 0 : *count;
		assert_int_equal(json_unsigned_at(bucket, "begin_ns") / NS_PER_S, FIRST_WALL_S + window * WINDOW_S);
		assert_int_equal(json_unsigned_at(bucket, "samples"), n_samples);
		assert_int_equal(json_unsigned_at(bucket, "recorded_ns"), is_gap ? 0 : WINDOW_S * NS_PER_S);
	}
}

/* Before a repair, a query may refuse the store, but what it answers must be true. */
static struct loss check_answers(bool is_repaired)
{
	struct query query = station_query(station, wall_time(0), wall_time(N_WINDOWS * WINDOW_S));
	struct loss loss = {};
	bool met_damage = false;
	struct complaint why;
	json_t *timeline = NULL;
	int r;

	query.met_damage = &met_damage;
	query.n_buckets_max = N_WINDOWS;
	profile_done(&station->profile);
	r = query_profile(&query, &station->profile, &why);
	if (is_repaired || r != -EBADMSG) {
		assert_ok(r);
		assert_string_equal(profile->coverage.problem, "");
		loss = check_profile();
		assert_true(is_repaired ? !met_damage : met_damage || loss.n_windows == 0);
	}
	r = query_timeline(&query, &timeline, &why);
	if (is_repaired || r != -EBADMSG) {
		assert_ok(r);
		if (json_unsigned_at(timeline, "bucket_ns") == WINDOW_S * NS_PER_S)
			check_timeline(timeline);
		else
			assert_false(is_repaired);
	}
	json_decref(timeline);
	return loss;
}

enum discovery {
	AT_THE_START,
	BY_A_QUERY,
	BY_UPKEEP,
	AT_A_LARGE_START, /* of a store that is too large to be verified whole */
};

static struct loss try_flip(uint64_t bit, enum discovery discovery)
{
	const char *owner;
	struct loss loss;

	restore_day();
	owner = day.owners[bit / 8 / STORE_PAGE_SIZE];
	print_message("# Bit %" PRIu64 ", in %s, discovery %d\n", bit, owner, discovery);
	if (discovery == AT_THE_START || discovery == AT_A_LARGE_START)
		flip(bit);
	if (discovery == AT_A_LARGE_START) {
		write_file(path_of("-wal"), &(struct byte_vec){});
		assert_ok(truncate(path_of("-wal"), 100 * MIB));
	}
	station_start(station);
	if (discovery == BY_A_QUERY || discovery == BY_UPKEEP) {
		/* Or the log would hide the page. */
		assert_ok(sql_execute(&station->writer.store, "PRAGMA wal_checkpoint(TRUNCATE)"));
		sqlite3_db_release_memory(station->writer.store.db);
		flip(bit);
		check_answers(false);
		if (discovery == BY_UPKEEP) {
			station_suspend(station, DAY_S / 2);
			run(1, 60);
		}
		assert_ok(writer_verify(&station->writer));
	}
	assert_ok(station->writer.report.error);
	run(1, 60);
	loss = check_answers(true);
	if (streq(owner, "dictionaries"))
		assert_in_range(loss.n_epochs, 0, 1);
	else
		assert_in_range(loss.n_windows, 0, streq(owner, "blocks") || streq(owner, "counts"));
	return loss;
}

static void two_hundred_flipped_bits_each_cost_a_block_or_an_epoch_at_most_and_change_no_count(void **state)
{
	unsigned short seed[3] = { 200 };
	unsigned n_by_loss[3] = {};

	restore_day();
	for (int i = 0; i < FEWER_IF_SANITIZED(200, 40); i++) {
		struct loss loss = try_flip(random_below(seed, (uint32_t)day.bytes.n * 8), i % 3);

		n_by_loss[MIN(loss.n_windows, 2U)]++;
	}
	print_message("# In %zu KiB, %u flips cost nothing, %u a block and %u an epoch\n", day.bytes.n / KIB,
		      n_by_loss[0], n_by_loss[1], n_by_loss[2]);
	assert_true(n_by_loss[0] > 0 && n_by_loss[1] > 0 && n_by_loss[2] > 0);
}

/* Chance alone would hardly ever hit these. */
static void flips_in_sqlites_own_structures_and_the_small_tables_cost_no_more(void **state)
{
	static const char *const owners[] = {
		"",
		"sqlite_schema",
		"epochs",
		"events",
		"epochs_copy",
		"events_copy",
		"dictionaries",
		"blocks",
		"blocks_by_tier",
		"counts",
		"extent",
		"builds",
		"sqlite_autoindex_dictionaries_1",
	};
	unsigned short seed[3] = { 1 };

	restore_day();
	ARRAY_FOREACH(owner, owners)
		for (int i = 0; i < FEWER_IF_SANITIZED(12, 3);) {
			uint32_t page = random_below(seed, (uint32_t)(day.bytes.n / STORE_PAGE_SIZE));
			/* A page has its header and the pointers to its cells first, and the cells last. */
			uint32_t offset = i % 2 ? random_below(seed, 16) : STORE_PAGE_SIZE - 1 - random_below(seed, 40);

			if (!streq(day.owners[page], *owner) || day.bytes.items[page * STORE_PAGE_SIZE] == 0)
				continue;
			try_flip(((uint64_t)page * STORE_PAGE_SIZE + offset) * 8 + random_below(seed, 8), i / 2 % 3);
			i++;
		}
}

static void a_flip_in_the_files_header_costs_nothing_even_if_it_makes_a_newer_version(void **state)
{
	/* All of SQLite's fields, up to the application id. */
	for (uint64_t offset = 15; offset < 72; offset += FEWER_IF_SANITIZED(1, 4))
		try_flip(offset * 8 + (offset + 1) % 8, AT_THE_START);
	/* So many free pages would make the store seem to be over any limit. */
	try_flip(37 * 8, BY_UPKEEP);
	/* Version 0 is what a store has before its first table. */
	try_flip(63 * 8 + 1, BY_A_QUERY);
}

/* SQLite believes where a page says that its cells begin, and would write the next one over others. */
static void a_large_store_does_not_spread_damage_by_writing_into_a_damaged_table(void **state)
{
	uint64_t page = 0;

	restore_day();
	while (!streq(day.owners[page], "epochs"))
		page++;
	for (uint64_t bit = 0; bit < 16; bit++)
		assert_int_equal(try_flip((page * STORE_PAGE_SIZE + 5) * 8 + bit, AT_A_LARGE_START).n_windows, 0);
}

static void overwrite_page(size_t page)
{
	_cleanup_close_ int fd = open(path_of(""), O_WRONLY);

	assert_int_equal(pwrite(fd, (char[STORE_PAGE_SIZE]){}, STORE_PAGE_SIZE, (off_t)(page * STORE_PAGE_SIZE)),
			 STORE_PAGE_SIZE);
}

static bool is_interior(size_t page)
{
	return day.bytes.items[page * STORE_PAGE_SIZE] == 5;
}

static void without_its_header_schema_indexes_and_interior_pages_every_block_is_carried_over(void **state)
{
	restore_day();
	for (size_t page = 0; page < day.bytes.n / STORE_PAGE_SIZE; page++)
		if (!*day.owners[page] || startswith(day.owners[page], "sqlite_") ||
		    streq(day.owners[page], "blocks_by_tier") || is_interior(page))
			overwrite_page(page);
	station_start(station);
	assert_contains(station->writer.report.set_aside, "damaged");
	assert_int_equal(check_answers(true).n_windows, 0);
}

/* One page of these describes many epochs, and they begin in the file's first sector. */
static void a_lost_page_of_the_epochs_or_their_events_costs_nothing(void **state)
{
	unsigned n_tried = 0;

	restore_day();
	for (size_t page = 0; page < day.bytes.n / STORE_PAGE_SIZE; page++) {
		if (!startswith(day.owners[page], "epochs") && !startswith(day.owners[page], "events"))
			continue;
		restore_day();
		overwrite_page(page);
		station_start(station);
		assert_int_equal(check_answers(true).n_windows, 0);
		n_tried++;
	}
	assert_true(n_tried >= 2);

	restore_day();
	for (size_t page = 0; page < 4 * KIB / STORE_PAGE_SIZE; page++)
		overwrite_page(page);
	station_start(station);
	assert_int_equal(check_answers(true).n_windows, 0);
	assert_false(station->writer.report.may_have_lost_more);
}

static void a_loss_that_cannot_be_measured_is_not_told_as_none(void **state)
{
	restore_day();
	assert_ok(truncate(path_of(""), STORE_PAGE_SIZE));
	station_start(station);
	assert_int_equal(station->writer.report.n_repairs, 1);
	assert_true(station->writer.report.may_have_lost_more);
}

static void what_was_only_in_the_log_is_carried_over_too(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec file = {}, log = {};

	start_with_app();
	assert_ok(sql_execute(&station->writer.store, "PRAGMA wal_autocheckpoint = 0"));
	run(PID, 901);
	assert_ok(read_file_at(AT_FDCWD, path_of(""), MIB, &file));
	assert_ok(read_file_at(AT_FDCWD, path_of("-wal"), MIB, &log));
	run(PID, 1);
	station->is_writing = false;
	station_stop(station);
	empty_directory();
	write_file(path_of(""), &file);
	write_file(path_of("-wal"), &log);
	flip(16 * 8);
	station_start(station);
	assert_contains(station->writer.report.set_aside, "damaged");
	assert_int_equal(ask("1h", NULL), 900);
}

static void what_memory_still_has_takes_the_place_of_what_was_lost(void **state)
{
	start_with_app();
	run(PID, 601);
	assert_ok(sql_execute(&station->writer.store, "UPDATE dictionaries SET code = zeroblob(9)"));
	assert_ok(writer_verify(&station->writer));
	assert_int_equal(station->writer.report.lost_ns, 600 * NS_PER_S);
	run(PID, 59);
	restart(0);
	assert_int_equal(ask("1h", NULL), 359);
	assert_gap(0, GAP_DAMAGED, 0, 301);
	station_suspend(station, UINT64_C(8) * DAY_S);
	run(1, 61);
	assert_int_equal(SQL_GET(&station->writer.store, "SELECT count(*) FROM blocks"), 1);
}

static void store_late_names(const char *path)
{
	_cleanup_(byte_vec_done) struct byte_vec names = {};
	struct image *image = must(image_new(IMAGE_ELF, path));

	image->clues = station->image->clues;
	frame_site(image_frame(image, 0x210))->name = image_add_text(image, "late");
	assert_ok(late_names_pack(image, &names));
	SQL_RUN(&station->writer.store, "UPDATE builds SET tried = 1, names = ?", SQL_BLOB(names.items, names.n));
	station->state.report.has_late_names = true;
	image_unref(image);
}

static void damaged_late_names_cost_no_samples_and_are_looked_for_again(void **state)
{
	struct sql *store = &station->writer.store;

	start_with_app();
	run(PID, 60);
	restart(0);
	store_late_names("/bin/app");
	assert_int_equal(ask("1h", NULL), 60);
	assert_string_equal(leaf_name(), "late");
	store_late_names("/bin/other");
	assert_int_equal(ask("1h", NULL), 60);
	assert_string_equal(leaf_name(), "f2");

	assert_ok(sql_execute(store, "UPDATE builds SET names = substr(names, 1, length(names) - 1)"));
	assert_int_equal(ask("1h", NULL), 60);
	assert_string_equal(leaf_name(), "f2");
	assert_ok(writer_verify(&station->writer));
	assert_int_equal(SQL_GET(store, "SELECT count(*) FROM builds WHERE names IS NULL AND tried IS NULL"), 1);
}

/* SQLite's own way to replace its system calls and its allocator. Each counts down to one failure, or to many. */

static struct {
	int64_t n_left, n_failures;
	bool kills;
} fault;

static bool is_due_to_fail(void)
{
	if (fault.n_failures == 0)
		return false;
	if (fault.n_left > 0) {
		fault.n_left--;
		return false;
	}
	if (fault.kills)
		raise(SIGKILL);
	fault.n_failures--;
	return true;
}

static ssize_t failing_read(int fd, void *out, size_t size, off_t offset)
{
	if (!is_due_to_fail())
		return pread(fd, out, size, offset);
	errno = EIO;
	return -1;
}

static ssize_t failing_write(int fd, const void *data, size_t size, off_t offset)
{
	if (!is_due_to_fail())
		return pwrite(fd, data, size, offset);
	errno = ENOSPC;
	return -1;
}

/* Builds of SQLite differ in which of two names they call. */
static void replace_call(const char *name, const char *other_name, void *function)
{
	sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);

	vfs->xSetSystemCall(vfs, NULL, NULL);
	vfs->xSetSystemCall(vfs, name, (sqlite3_syscall_ptr)function);
	vfs->xSetSystemCall(vfs, other_name, (sqlite3_syscall_ptr)function);
}

static sqlite3_mem_methods real_allocator;

static void *failing_malloc(int size)
{
	if (!is_due_to_fail())
		return real_allocator.xMalloc(size);
	errno = ENOMEM;
	return NULL;
}

static void assert_store_is_as_it_was(void)
{
	_cleanup_(closedirp) DIR *listing = must(opendir(station->directory));

	for (struct dirent *entry; (entry = readdir(listing));)
		assert_null(strstr(entry->d_name, STORE_FILE_NAME "."));
	assert_int_equal(station->writer.report.n_repairs, 0);
}

/* Fails ever later in an examination, until that gets through. */
static void examine_with_faults(int expected_error)
{
	unsigned n_refusals = 0;

	restore_day();
	station_start(station);
	for (int64_t n_calls = 0, round = 0; round == 0 || fault.n_left == 0; n_calls += 1 + n_calls / 12, round++) {
		int r;

		fault.n_left = n_calls;
		fault.n_failures = round % 2 ? 1 : INT64_MAX;
		r = writer_verify(&station->writer);
		fault.n_failures = 0;
		if (r != 0)
			assert_int_equal(r, expected_error);
		n_refusals += r != 0;
		assert_store_is_as_it_was();
	}
	assert_true(n_refusals > 20);
	station->state.report = station->writer.report;
	assert_int_equal(check_answers(true).n_windows, 0);
}

static void reads_that_fail_leave_the_store_as_it_was(void **state)
{
	replace_call("pread", "pread64", failing_read);
	examine_with_faults(-EIO);
}

static void a_lack_of_memory_leaves_the_store_as_it_was(void **state)
{
	sqlite3_mem_methods allocator;

	assert_ok(sqlite3_shutdown());
	assert_ok(sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_allocator));
	allocator = real_allocator;
	allocator.xMalloc = failing_malloc;
	assert_ok(sqlite3_config(SQLITE_CONFIG_MALLOC, &allocator));
	assert_ok(sqlite3_initialize());
	replace_call("pread", "pread64", NULL);
	examine_with_faults(-ENOMEM);
	station_stop(station);
	assert_ok(sqlite3_shutdown());
	assert_ok(sqlite3_config(SQLITE_CONFIG_MALLOC, &real_allocator));
}

static void a_blob_that_claims_to_be_huge_is_damage_even_without_the_memory_for_it(void **state)
{
	/* A frame that states 768 MiB, and has one byte. */
	static const char blob[] = "\x28\xb5\x2f\xfd\xa0\x00\x00\x00\x30\x09\x00\x00x";
	int status = 0;
	pid_t child;

	child = fork();
	if (child == 0) {
#ifndef __SANITIZE_ADDRESS__ /* the sanitizer cannot run with a limit on its address space */
		setrlimit(RLIMIT_AS, &(struct rlimit){ 512 * MIB, 512 * MIB });
#endif
		_exit(-columns_unpack(cursor_over(blob, sizeof(blob) - 1), &(struct columns){}));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(WEXITSTATUS(status), EBADMSG);
}

/* Opens the store in a child, whose writes fail or kill it from one on. False if it did not get that far. */
static bool open_with_fault(int64_t n_writes, bool kills)
{
	pid_t child = fork();
	int status = 0;

	if (child == 0) {
		replace_call("pwrite", "pwrite64", failing_write);
		fault = (typeof(fault)){ n_writes, INT64_MAX, kills };
		station_start(station);
		_exit(-station->writer.report.error);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
		assert_int_equal(WEXITSTATUS(status), ENOSPC);
	return status != 0;
}

static void a_kill_or_a_full_disk_while_blocks_are_carried_over_loses_none(void **state)
{
	bool was_hit = true;
	int round = 0;

	for (int64_t n_writes = 0; was_hit; n_writes += 1 + n_writes / 2, round++) {
		restore_day();
		overwrite_page(0);
		was_hit = open_with_fault(n_writes, round % 2);
		station_start(station);
		assert_int_equal(check_answers(true).n_windows, 0);
	}
	assert_true(round > 10);
}

static void a_kill_while_the_new_store_takes_the_old_ones_place_loses_nothing(void **state)
{
	for (int is_set_aside = 0; is_set_aside <= 1; is_set_aside++) {
		restore_day();
		write_file(path_of(".built"), &day.bytes);
		overwrite_page(0);
		if (is_set_aside)
			assert_ok(unlink(path_of("")));
		station_start(station);
		assert_int_equal(check_answers(true).n_windows, 0);
		assert_int_equal(access(path_of(".built"), F_OK), -1);
	}
}

/* Three scenes of 79 samples, two days before its end, an hour before, and just then. */
static void restore_version_1(void)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};

	if (station->sim)
		station_stop(station);
	assert_ok(read_file_at(AT_FDCWD, must(getenv("STORE_VERSION_1")), MIB, &bytes));
	empty_directory();
	write_file(path_of(""), &bytes);
	station->wall_ns = (FIRST_WALL_S + 2 * DAY_S + 3720) * NS_PER_S;
	station->n_boots = 10;
}

static void assert_version_1_is_whole(void)
{
	station_start(station);
	assert_ok(station->writer.report.error);
	assert_int_equal(ask("3d", NULL), 3 * 79);
	assert_int_equal(profile->coverage.n_gaps, 3);
	assert_gap(0, GAP_NOT_RUNNING, 71, INT64_C(2) * DAY_S);
	assert_int_equal(ask("2h", NULL), 2 * 79);
}

static void a_kill_or_a_full_disk_in_the_migration_loses_nothing(void **state)
{
	for (int kills = 0; kills <= 1; kills++) {
		int64_t n_writes = 0;

		for (bool was_hit = true; was_hit; n_writes++) {
			restore_version_1();
			was_hit = open_with_fault(n_writes, kills);
			assert_version_1_is_whole();
			assert_store_is_as_it_was();
		}
		assert_true(n_writes > 20);
	}
}

static void the_pauses_that_version_1_took_from_the_wall_clock_age_nothing(void **state)
{
	station->limits.age_ns = DAY_S * NS_PER_S;
	restore_version_1();
	assert_version_1_is_whole();
}

static void version_1_can_be_asked_about_while_its_migration_cannot_be_written(void **state)
{
	restore_version_1();
	replace_call("pwrite", "pwrite64", failing_write);
	fault = (typeof(fault)){ .n_left = 12, .n_failures = INT64_MAX };
	station_start(station);
	fault.n_failures = 0;
	station->is_writing = false;
	assert_int_equal(station->writer.report.error, -ENOSPC);
	assert_int_equal(ask("3d", NULL), 3 * 79);
	assert_int_equal(ask("2h", NULL), 2 * 79);
}

static void a_damaged_store_of_version_1_is_carried_over_too(void **state)
{
	restore_version_1();
	overwrite_page(0);
	assert_version_1_is_whole();
	restore_version_1();
	flip(63 * 8 + 1);
	assert_version_1_is_whole();
}

static void an_epoch_of_version_1_without_its_events_is_told_as_damage(void **state)
{
	const size_t events_page = 3;

	restore_version_1();
	overwrite_page(events_page);
	station_start(station);
	assert_int_equal(ask("3d", NULL), 0);
	assert_int_equal(profile->coverage.gaps[0].cause, GAP_DAMAGED);
	assert_true(station->writer.report.lost_ns > 0);
}

RUN_TESTS(TEST(two_hundred_flipped_bits_each_cost_a_block_or_an_epoch_at_most_and_change_no_count),
	  TEST(flips_in_sqlites_own_structures_and_the_small_tables_cost_no_more),
	  TEST(a_flip_in_the_files_header_costs_nothing_even_if_it_makes_a_newer_version),
	  TEST(a_large_store_does_not_spread_damage_by_writing_into_a_damaged_table),
	  TEST(without_its_header_schema_indexes_and_interior_pages_every_block_is_carried_over),
	  TEST(a_lost_page_of_the_epochs_or_their_events_costs_nothing),
	  TEST(a_loss_that_cannot_be_measured_is_not_told_as_none), TEST(what_was_only_in_the_log_is_carried_over_too),
	  TEST(what_memory_still_has_takes_the_place_of_what_was_lost),
	  TEST(damaged_late_names_cost_no_samples_and_are_looked_for_again),
	  TEST(reads_that_fail_leave_the_store_as_it_was), TEST(a_lack_of_memory_leaves_the_store_as_it_was),
	  TEST(a_blob_that_claims_to_be_huge_is_damage_even_without_the_memory_for_it),
	  TEST(a_kill_or_a_full_disk_while_blocks_are_carried_over_loses_none),
	  TEST(a_kill_while_the_new_store_takes_the_old_ones_place_loses_nothing),
	  TEST(a_kill_or_a_full_disk_in_the_migration_loses_nothing),
	  TEST(the_pauses_that_version_1_took_from_the_wall_clock_age_nothing),
	  TEST(version_1_can_be_asked_about_while_its_migration_cannot_be_written),
	  TEST(a_damaged_store_of_version_1_is_carried_over_too),
	  TEST(an_epoch_of_version_1_without_its_events_is_told_as_damage));
