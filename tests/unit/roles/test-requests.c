#include <fcntl.h>

#include "common/clock.h"
#include "daemon/roles/bundle.h"
#include "tests/unit/support/fake-helpers.h"
#include "tests/unit/support/test.h"

#define TAGS_MAX 4000

static struct fake_helpers fake;
static unsigned n_replies[TAGS_MAX];
static int errors[TAGS_MAX];

static void note_reply(void *owner, struct reply *reply)
{
	n_replies[reply->tag]++;
	errors[reply->tag] = reply->error;
	assert_true(reply->error == 0 || (reply->fate && reply->body.left == 0));
}

static struct request request_to(enum helper helper, uint64_t tag)
{
	static const struct job jobs[] = { { .kind = JOB_LOAD }, { .kind = JOB_NAME }, { .kind = JOB_LOCATE } };
	static const enum message_type types[N_HELPERS] = {
		[HELPER_READER] = MESSAGE_INSPECT,      [HELPER_OPENER] = MESSAGE_LIST_PIDS,
		[HELPER_WRITER] = MESSAGE_STORE_VERIFY, [HELPER_DOWNLOADER] = MESSAGE_DOWNLOAD,
		[HELPER_RENAMER] = MESSAGE_RENAME,
	};
	struct request request = { .type = types[helper], .on_reply = note_reply, .tag = tag };

	if (helper < ARRAY_SIZE(jobs)) {
		request.type = MESSAGE_JOB;
		request.head = &jobs[helper];
		request.head_size = sizeof(*jobs);
	}
	return request;
}

static uint64_t send_request(struct request request)
{
	uint64_t id;

	assert_ok(requests_send(fake.requests, &request, &id));
	return id;
}

static void answer_letter(size_t index, struct parcel answer)
{
	_cleanup_(letter_done) struct letter letter = fake_helpers_take(&fake, &fake.letters.items[index]);

	fake_helpers_answer(&fake, &letter, answer);
}

static int start(void **state)
{
	fake_helpers_init(&fake);
	memset(n_replies, 0, sizeof(n_replies));
	return 0;
}

static int stop(void **state)
{
	fake_helpers_done(&fake);
	return 0;
}

static void every_request_gets_one_reply_whatever_happens(void **state)
{
	unsigned short seed[3] = { 15 };
	bool is_cancelled[TAGS_MAX] = {};
	uint64_t ids[TAGS_MAX];

	for (uint32_t tag = 0; tag < TAGS_MAX; tag++) {
		enum helper helper = random_below(seed, N_HELPERS);
		uint32_t other = random_below(seed, tag + 1), fate = random_below(seed, 10);

		fake.send_error = random_below(seed, 10) == 0 ? -ENOBUFS : 0;
		ids[tag] = send_request(request_to(random_below(seed, N_HELPERS), tag));
		assert_int_equal(n_replies[tag], 0);
		if (fate < 6 && fake.letters.n > 0) {
			answer_letter(random_below(seed, (uint32_t)fake.letters.n), (struct parcel){});
		} else if (fate == 6) {
			fake_helpers_kill(&fake, helper, "died");
		} else if (fate == 7) {
			requests_advance(fake.requests, helper, random_below(seed, 300) * NS_PER_S, 0);
		} else if (fate == 8 && n_replies[other] == 0) {
			requests_cancel(fake.requests, ids[other]);
			is_cancelled[other] = true;
		}
	}
	for (enum helper helper = 0; helper < N_HELPERS; helper++) {
		requests_advance(fake.requests, helper, protocol_time_limit_ns(helper), 0);
		assert_int_equal(requests_count(fake.requests, helper), 0);
	}
	for (uint32_t tag = 0; tag < TAGS_MAX; tag++)
		assert_int_equal(n_replies[tag], !is_cancelled[tag]);
}

static void an_overdue_job_costs_its_worker_but_the_opener_lives_on(void **state)
{
	send_request(request_to(HELPER_LOADER, 0));
	send_request(request_to(HELPER_OPENER, 1));
	requests_advance(fake.requests, HELPER_LOADER, protocol_time_limit_ns(HELPER_LOADER) - 1, 0);
	assert_int_equal(n_replies[0], 0);

	requests_advance(fake.requests, HELPER_LOADER, 1, 0);
	requests_advance(fake.requests, HELPER_OPENER, protocol_time_limit_ns(HELPER_OPENER), 0);
	assert_int_equal(errors[0], -ETIMEDOUT);
	assert_int_equal(errors[1], -ETIMEDOUT);
	assert_int_equal(fake.n_stops[HELPER_LOADER], 1);
	assert_int_equal(fake.n_stops[HELPER_OPENER], 0);

	answer_letter(0, (struct parcel){});
	assert_int_equal(n_replies[1], 1);
}

static void a_worker_cannot_answer_for_another_helper(void **state)
{
	struct letter forged = { .helper = HELPER_NAMER, .type = MESSAGE_STORE_VERIFY };

	forged.id = send_request(request_to(HELPER_WRITER, 0));
	fake_helpers_answer(&fake, &forged, (struct parcel){});
	forged.type = MESSAGE_FAILURE;
	fake_helpers_answer(&fake, &forged, PARCEL_OF(&(int32_t){ -EIO }));
	assert_int_equal(n_replies[0], 0);
}

static void a_file_that_nobody_awaits_is_released(void **state)
{
	requests_cancel(fake.requests,
			send_request((struct request){ .type = MESSAGE_OPEN_FILE, .on_reply = note_reply }));
	answer_letter(0, PARCEL_OF(&(struct open_reply){}));
	assert_int_equal(n_replies[0], 0);
	assert_int_equal(fake.n_released, 1);
}

static unsigned n_closed;

static void count_close(int fd)
{
	n_closed += close(fd) == 0;
}

static void a_counter_that_nobody_awaits_is_closed_as_its_request_said(void **state)
{
	struct request request = { .type = MESSAGE_OPEN_COUNTER, .on_reply = note_reply, .close_fd = count_close };
	_cleanup_close_ int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

	requests_cancel(fake.requests, send_request(request));
	answer_letter(0, (struct parcel){ .fd = &fd });
	assert_int_equal(n_closed, 1);
}

static void a_frozen_copy_sends_nothing(void **state)
{
	struct request request = request_to(HELPER_OPENER, 0);

	requests_freeze(fake.requests);
	assert_int_equal(requests_send(fake.requests, &request, NULL), -ENOTCONN);
	assert_int_equal(fake.letters.n, 0);
}

static void a_bundle_gives_its_messages_back_and_a_cut_one_is_refused(void **state)
{
	static char bytes[BUNDLE_SIZE_MAX];
	struct parcel parcel = { .type = 3, .head = "ab", .head_size = 2, .tail = "c", .tail_size = 2 };
	struct message bundle = { .type = BUNDLE_TYPE, .fd = -1, .body.items = bytes };
	struct bundle_reader reader;
	struct delivery delivery;

	for (parcel.id = 1; bundle_has_room(bundle.body.n, &parcel); parcel.id++)
		bundle.body.n = bundle_append(bytes, bundle.body.n, &parcel);
	assert_in_range(bundle.body.n, sizeof(bytes) - 64, sizeof(bytes));

	bundle.body.n -= 5;
	reader = bundle_read(&bundle);
	for (uint64_t id = 1; id < parcel.id - 1; id++) {
		assert_int_equal(bundle_next(&reader, &delivery), 1);
		assert_int_equal(delivery.id, id);
		assert_string_equal(cursor_string(&delivery.body), "abc");
	}
	assert_int_equal(bundle_next(&reader, &delivery), -EBADMSG);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(every_request_gets_one_reply_whatever_happens),
	  TEST(an_overdue_job_costs_its_worker_but_the_opener_lives_on),
	  TEST(a_worker_cannot_answer_for_another_helper), TEST(a_file_that_nobody_awaits_is_released),
	  TEST(a_counter_that_nobody_awaits_is_closed_as_its_request_said), TEST(a_frozen_copy_sends_nothing),
	  TEST(a_bundle_gives_its_messages_back_and_a_cut_one_is_refused));
