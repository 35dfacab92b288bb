/* A writer that is killed in the middle of writing, joining and dropping blocks. */

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/unit/support/station.h"
#include "tests/unit/support/test.h"

#define SAMPLES_A_MINUTE 50

struct progress_so_far {
	uint64_t begun_wall_ns, stored_wall_ns;
};

static _Noreturn void write_until_killed(struct station *station, volatile struct progress_so_far *progress,
					 unsigned short seed[3])
{
	station_start(station);
	/* A minute is stored a second after its end. */
	station_wait(station, 1);
	for (;;) {
		uint64_t end_wall_ns;

		for (int i = 0; i < SAMPLES_A_MINUTE; i++)
			station_sample(station,
				       (struct made_sample){ 1, .addresses = { 1 + random_below(seed, 50),
									       1 + random_below(seed, 50000) } });
		station_wait(station, 59);
		end_wall_ns = station->wall_ns;
		if (random_below(seed, 4) == 0)
			station_suspend(station, 3600);
		progress->begun_wall_ns = station->wall_ns;
		station_wait(station, 1);
		progress->stored_wall_ns = end_wall_ns;
	}
}

static void two_hundred_kills_each_leave_a_sound_store_with_all_that_was_written(void **state)
{
	volatile struct progress_so_far *progress =
		mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	_cleanup_(station_freep) struct station *station = station_new();
	const struct coverage *coverage = &station->profile.coverage;
	unsigned short seed[3] = { 200 };

	station->limits.age_ns = NS_PER_S * 2 * DAY_S;
	for (int i = 0; i < FEWER_IF_SANITIZED(200, 50); i++) {
		uint64_t last_stored_ns = progress->stored_wall_ns;
		pid_t child = fork();
		struct query query;
		uint64_t n_samples;
		int status;

		if (child == 0)
			write_until_killed(station, progress, seed);
		while (i % 10 != 0 && progress->stored_wall_ns == last_stored_ns &&
		       waitpid(child, &status, WNOHANG) == 0)
			usleep(100);
		usleep(random_below(seed, 5000));
		assert_ok(kill(child, SIGKILL));
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

		station_suspend(station, ns_minus(progress->begun_wall_ns, station->wall_ns) / NS_PER_S + 3600);
		station_start(station);
		assert_string_equal(station->writer.report.set_aside, "");
		query = station_query(station, "3d", NULL);
		query.detail = DETAIL_NAMES;
		n_samples = station_ask(station, &query);
		assert_int_equal(n_samples,
				 (coverage->duration_ns - coverage->missing_ns) / NS_PER_S / 60 * SAMPLES_A_MINUTE);
		assert_true((uint64_t)SQL_GET(&station->writer.store, "SELECT max(end_ns) FROM blocks") >=
			    progress->stored_wall_ns);
		station_stop(station);
		station_wait(station, 60);
	}
	assert_int_equal(coverage->resolution_ns, 300 * NS_PER_S);
}

RUN_TESTS(TEST(two_hundred_kills_each_leave_a_sound_store_with_all_that_was_written));
