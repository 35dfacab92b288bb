/* The routes and the questions, on a real socket and with real query processes, but on a fake clock. */

#include "common/pprof.h"
#include "common/socket-path.h"
#include "daemon/serve/server.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/testbed.h"

#define PID 100

static struct testbed bed;
static struct server *server;
static char directory[PATH_MAX];
static struct sockaddr_un address;
static struct byte_vec reply;

static int start(void **state)
{
	char path[PATH_MAX + 16];
	struct complaint why;

	scratch_make(directory);
	snprintf(path, sizeof(path), "%s/socket", directory);
	assert_ok(socket_address_from_path(path, &address, &why));
	testbed_init(&bed, 100 * NS_PER_S, FIRST_WALL_S * NS_PER_S);
	bed.loop.loop.base = must(event_base_new());
	assert_ok(testbed_start(&bed, testbed_config(), (const struct source_kind *[]){ &source_made, NULL }));
	assert_ok(server_new(&bed.loop.loop, (struct server_settings){ path, -1, NO_GROUP, false }, &bed.pipeline,
			     &server));
	assert_ok(server_start(server));
	testbed_spawn(&bed, PID, "/bin/app");
	testbed_run_for(&bed, NS_PER_S);
	return 0;
}

static int stop(void **state)
{
	server_free(server);
	testbed_done(&bed);
	event_base_free(bed.loop.loop.base);
	byte_vec_done(&reply);
	scratch_remove(directory);
	return 0;
}

static void put_sample(void)
{
	struct sample_weight weight = { 0, 1 };
	struct sample sample = { .ip = 0x1100, .weights = cursor_over(&weight, sizeof(weight)) };

	testbed_put(&bed, (struct record){ .type = RECORD_SAMPLE, .pid = PID, .tid = PID, .sample = sample });
}

static int send_request(const char *line)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	assert_ok(connect(fd, (const struct sockaddr *)&address, sizeof(address)));
	assert_true(dprintf(fd, "%s HTTP/1.0\r\nContent-Length: 0\r\n\r\n", line) > 0);
	reply.n = 0;
	return fd;
}

/* Runs the loop, with the fake clock standing still, for at most that many turns. True once the reply is whole. */
static bool await_reply(int fd, unsigned n_turns)
{
	for (unsigned turn = 0; turn < n_turns; turn++) {
		char piece[4096];
		ssize_t n_read;

		event_base_loop(bed.loop.loop.base, EVLOOP_NONBLOCK);
		testbed_settle(&bed);
		n_read = read(fd, piece, sizeof(piece));
		if (n_read == 0)
			return byte_vec_push(&reply, '\0') == 0;
		if (n_read > 0)
			assert_ok(byte_vec_append(&reply, piece, (size_t)n_read));
		else
			usleep(1000);
	}
	return false;
}

static const char *ask(const char *line)
{
	_cleanup_close_ int fd = send_request(line);

	assert_true(await_reply(fd, 60000));
	return reply.items;
}

static struct profile profile_in_reply(void)
{
	const char *body = must(strstr(reply.items, "\r\n\r\n")) + 4;
	struct profile profile = {};

	assert_contains(reply.items, "200 OK");
	assert_ok(pprof_decode((const uint8_t *)body, (size_t)(reply.items + reply.n - 1 - body), &profile));
	return profile;
}

static void a_wrong_path_or_method_is_told_the_right_ones(void **state)
{
	assert_contains(ask("GET /v2/status"), "Try /v1/status, /v1/profile, /v1/timeline, /v1/sightings, /v1/export, "
					       "/v1/closeup, /v1/process or /v1/reload.");
	assert_contains(ask("GET /v1/reload"), " 405 ");
	assert_contains(ask("POST /v1/status"), " 405 ");
}

static void the_status_counts_samples_that_still_wait(void **state)
{
	bed.silent_helpers = 1U << HELPER_LOADER;
	put_sample();
	assert_contains(ask("GET /v1/status"), "\"samples\": 1,");
	assert_contains(reply.items, "\"samples_waiting\": 1,");
	assert_contains(reply.items, "\"uptime_seconds\": 1.0,");
}

static void a_question_waits_for_names(void **state)
{
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_close_ int fd = -1;

	bed.silent_helpers = 1U << HELPER_NAMER;
	put_sample();
	fd = send_request("GET /v1/profile");
	assert_false(await_reply(fd, 20));
	testbed_run_for(&bed, 4 * NS_PER_S);
	assert_false(await_reply(fd, 20));

	bed.silent_helpers = 0;
	testbed_run_for(&bed, 10 * NS_PER_MS);
	assert_true(await_reply(fd, 60000));
	profile = profile_in_reply();
	assert_string_equal(profile_name_at(&profile, profile.stacks.items, 0), "f11");
	assert_int_equal(profile.names_pending, 0);
}

static void a_question_that_has_waited_its_time_says_what_is_pending(void **state)
{
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_close_ int fd = -1;

	bed.silent_helpers = 1U << HELPER_NAMER;
	put_sample();
	fd = send_request("GET /v1/profile?wait_ms=500");
	assert_false(await_reply(fd, 20));
	testbed_run_for(&bed, 510 * NS_PER_MS);
	assert_true(await_reply(fd, 60000));
	profile = profile_in_reply();
	assert_string_equal(profile_name_at(&profile, profile.stacks.items, 0), "app+0x1100");
	assert_int_equal(profile.names_pending, 1);
}

static void a_source_without_sessions_refuses_one_in_words(void **state)
{
	assert_contains(ask("GET /v1/closeup"), "cannot record that event at a higher rate");
	assert_contains(ask("GET /v1/profile?closeup=1"), " 404 ");
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(a_wrong_path_or_method_is_told_the_right_ones), TEST(the_status_counts_samples_that_still_wait),
	  TEST(a_question_waits_for_names), TEST(a_question_that_has_waited_its_time_says_what_is_pending),
	  TEST(a_source_without_sessions_refuses_one_in_words));
