#include <sys/mman.h>

#include "common/clock.h"
#include "common/io.h"
#include "daemon/capture/recording.h"
#include "tests/unit/support/test.h"

struct made_sample {
	struct perf_event_header header;
	uint64_t ip, ids, time_ns;
};

/* The words of the header are its sizes and its sections. */
static void open_recording_of(const uint64_t *times_ns, size_t n, struct recording *recording)
{
	const struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					      .sample_period = 1,
					      .sample_id_all = true };
	const uint64_t no_ids[2] = {}, header_size = 104, entry_size = sizeof(attr) + sizeof(no_ids);
	const uint64_t header[12] = { header_size,
				      entry_size,
				      header_size,
				      entry_size,
				      header_size + entry_size,
				      n * sizeof(struct made_sample) };
	_cleanup_close_ int fd = memfd_create("recording", MFD_CLOEXEC);
	static struct event_list events;
	struct complaint why;
	char path[32];

	assert_ok(write_all(fd, "PERFILE2", 8) ?: write_all(fd, header, sizeof(header)));
	assert_ok(write_all(fd, &attr, sizeof(attr)) ?: write_all(fd, no_ids, sizeof(no_ids)));
	for (size_t i = 0; i < n; i++) {
		struct made_sample sample = { { PERF_RECORD_SAMPLE, .size = sizeof(sample) }, .time_ns = times_ns[i] };

		assert_ok(write_all(fd, &sample, sizeof(sample)));
	}
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	events.n = 0;
	assert_ok(recording_open(recording, path, &events, &why));
}

static void a_time_that_history_cannot_hold_is_malformed_but_the_wall_clocks_is_not(void **state)
{
	const uint64_t wall_ns = 1798200000 * NS_PER_S;
	const uint64_t times_ns[] = { wall_ns + 5, UINT64_MAX, NS_PER_S << 32, wall_ns };
	_cleanup_(recording_done) struct recording recording = {};

	open_recording_of(times_ns, ARRAY_SIZE(times_ns), &recording);
	assert_int_equal(recording.index.n, 2);
	assert_int_equal(recording.n_malformed, 2);
	assert_int_equal(recording.begin_ns, wall_ns);
	assert_int_equal(recording.end_ns, wall_ns + 6);
}

RUN_TESTS(TEST(a_time_that_history_cannot_hold_is_malformed_but_the_wall_clocks_is_not));
