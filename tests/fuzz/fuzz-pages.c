/* A store's file and its log, of which the writer must make a store that can be asked about, whatever they hold. */

#include <fcntl.h>

#include "common/io.h"
#include "tests/fuzz/answers.h"
#include "tests/unit/support/station.h"

static int open_in(const struct station *station, const char *name, int flags)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/%s", station->directory, name);
	return open(path, flags, 0600);
}

static void write_in(const struct station *station, const char *name, struct cursor bytes)
{
	_cleanup_close_ int fd = open_in(station, name, O_WRONLY | O_CREAT);

	expect(write_all(fd, bytes.at, bytes.left) == 0);
}

/* Only pages.c gets to read them, since SQLite refuses a file that begins like this. */
static void spoil_header(const struct station *station)
{
	_cleanup_close_ int fd = open_in(station, STORE_FILE_NAME, O_WRONLY);

	expect(pwrite(fd, "\xff\xff", 2, 16) == 2 && pwrite(fd, "\0\0\0\1\0\0\0\0prfd", 12, 60) == 12);
}

bool fuzz_input(struct cursor input)
{
	_cleanup_(station_freep) struct station *station = station_new();
	struct answer_totals totals;
	struct query query;

	write_in(station, STORE_FILE_NAME, take_until(&input, PART_END));
	write_in(station, STORE_FILE_NAME "-wal", input);
	spoil_header(station);
	station_wait(station, 3600);
	station_start(station);
	station->is_writing = false;
	expect(station->writer.report.error == 0);
	query = station_query(station, "1d", NULL);
	expect(ask_for_profile(&query, &totals) == 0);
	return totals.selected > 0;
}

static void seed_files(const struct station *station)
{
	static const char *const names[] = { STORE_FILE_NAME, STORE_FILE_NAME "-wal" };

	ARRAY_FOREACH(name, names) {
		_cleanup_close_ int fd = open_in(station, *name, O_RDONLY);
		_cleanup_(byte_vec_done) struct byte_vec bytes = {};

		if (fd >= 0)
			expect(read_to_end(fd, MIB, &bytes) == 0);
		seed_put(bytes.items, bytes.n);
		seed_put_text(PART_END);
	}
	seed_save();
}

void fuzz_make_seeds(char **files)
{
	_cleanup_(station_freep) struct station *station = station_new();

	station_start(station);
	/* Enough for overflow pages. */
	for (uint32_t i = 1; i < 1000; i++)
		station_sample(station, (struct made_sample){ 1, .addresses = { i * i * 2654435761U } });
	station_wait(station, 120);
	seed_files(station);
	station_stop(station);
	seed_files(station);
}
