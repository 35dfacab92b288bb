#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "daemon/roles/link.h"
#include "tests/unit/support/test.h"

static char large[MIB];

/* Neither end blocks, so the two take turns. */
static void pass(const int pair[2], const struct parcel *parcel, struct message *message)
{
	size_t offset = 0;
	int r;

	do {
		r = message_send_from(pair[0], parcel, &offset);
		assert_true(r == 0 || r == -EAGAIN);
		r = message_receive(pair[1], message);
	} while (r == -EAGAIN);
	assert_int_equal(r, 1);
}

static void a_large_body_and_a_descriptor_arrive_together(void **state)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	_cleanup_close_ int passenger = open("/dev/zero", O_RDONLY);
	const size_t head_sizes[] = { 0, 4, 32 * KIB, 100000 };
	char byte = 1;
	int pair[2];

	for (size_t i = 0; i < sizeof(large); i++)
		large[i] = (char)(i % 251);
	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
	ARRAY_FOREACH(size, head_sizes) {
		pass(pair, &(struct parcel){ 5, 77, large + 1, large, *size, sizeof(large), &passenger }, &message);
		assert_int_equal(message.type, 5);
		assert_int_equal(message.id, 77);
		assert_int_equal(message.body.n, *size + MIB);
		assert_memory_equal(message.body.items, large + 1, *size);
		assert_memory_equal(message.body.items + *size, large, MIB);
		assert_int_equal(read(message.fd, &byte, 1), 1);
		assert_int_equal(byte, 0);
	}
	close(pair[0]);
	assert_int_equal(message_receive(pair[1], &message), 0);
	close(pair[1]);
}

static void without_a_free_descriptor_a_large_body_still_arrives(void **state)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	struct rlimit limit;
	int pair[2];

	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
	assert_ok(getrlimit(RLIMIT_NOFILE, &limit));
	assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)pair[1] + 1, limit.rlim_max }));
	pass(pair, &(struct parcel){ .head = large, .head_size = sizeof(large), .fd = &(int){ STDERR_FILENO } },
	     &message);
	assert_ok(setrlimit(RLIMIT_NOFILE, &limit));
	assert_int_equal(message.body.n, MIB);
	assert_true(message.has_lost_fd);
	close(pair[0]);
	close(pair[1]);
}

static void a_successor_skips_the_rest_of_a_message_that_was_begun(void **state)
{
	_cleanup_(message_done) struct message first = MESSAGE_EMPTY, successor = MESSAGE_EMPTY;
	struct parcel parcel = { .type = 1, .head = large, .head_size = sizeof(large) };
	size_t offset = 0;
	int pair[2];

	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
	assert_int_equal(message_send_from(pair[0], &parcel, &offset), -EAGAIN);
	assert_int_equal(message_receive(pair[1], &first), -EAGAIN);
	while (message_send_from(pair[0], &parcel, &offset) == -EAGAIN)
		assert_int_equal(message_receive(pair[1], &successor), -EAGAIN);
	parcel.type = 2;
	pass(pair, &parcel, &successor);
	assert_int_equal(successor.type, 2);
	assert_int_equal(successor.body.n, MIB);
	close(pair[0]);
	close(pair[1]);
}

static void a_helper_that_does_not_read_fills_a_bounded_queue_in_order(void **state)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	struct event_base *base = must(event_base_new());
	static char body[4096];
	uint32_t n_sent = 0;
	struct link *link;
	int pair[2], r;

	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	assert_ok(link_new(base, pair[0], (struct link_handlers){}, &link));
	for (;; n_sent++) {
		r = link_send(link, &(struct parcel){ .type = n_sent, .head = body, .head_size = sizeof(body) });
		if (r < 0)
			break;
	}
	assert_int_equal(r, -ENOBUFS);

	for (uint32_t i = 0; i < n_sent; i++) {
		event_base_loop(base, EVLOOP_NONBLOCK);
		assert_int_equal(message_receive(pair[1], &message), 1);
		assert_int_equal(message.type, i);
	}
	link_free(link);
	close(pair[1]);
	event_base_free(base);
}

RUN_TESTS(TEST(a_large_body_and_a_descriptor_arrive_together),
	  TEST(without_a_free_descriptor_a_large_body_still_arrives),
	  TEST(a_successor_skips_the_rest_of_a_message_that_was_begun),
	  TEST(a_helper_that_does_not_read_fills_a_bounded_queue_in_order));
