#include <fcntl.h>
#include <sys/socket.h>

#include "daemon/helper/link.h"
#include "tests/unit/support/test.h"

static void a_large_body_and_a_descriptor_arrive_together(void **state)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	_cleanup_close_ int passenger = open("/dev/zero", O_RDONLY);
	static char large[MIB];
	char byte = 1;
	int pair[2];

	large[MIB - 1] = 'z';
	assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	assert_ok(message_send(pair[0], &(struct parcel){ 5, "head", large, 4, sizeof(large), &passenger }));
	close(pair[0]);

	assert_int_equal(message_receive(pair[1], &message), 1);
	assert_int_equal(message.type, 5);
	assert_int_equal(message.body.n, 4 + MIB);
	assert_memory_equal(message.body.items, "head", 4);
	assert_int_equal(VEC_LAST(&message.body), 'z');
	assert_int_equal(read(message.fd, &byte, 1), 1);
	assert_int_equal(byte, 0);
	assert_int_equal(message_receive(pair[1], &message), 0);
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
	while ((r = link_send(link, &(struct parcel){ .type = n_sent, .head = body, .head_size = sizeof(body) })) == 0)
		n_sent++;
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
	  TEST(a_helper_that_does_not_read_fills_a_bounded_queue_in_order));
