#include "daemon/sources/visit-link.h"

#include <sys/socket.h>

/* For one pass, so that the counters' rings do not fill up meanwhile. */
#define READ_SIZE_MAX MIB

/* Less than the socket holds, even where net.core.wmem_max has its default. */
#define LARGE_VISIT_SIZE (128 * KIB)

/* The visitor has room for so many in a message. */
#define ORDERS_PER_MESSAGE 2048

/* A visitor that says nothing for so long is stuck in some process's memory, unless all of profd has stood still. One
 * that has failed is replaced after as long. */
#define SILENCE_MAX_NS (6 * NS_PER_S)
#define SILENT_READS_MIN 3

struct event_spec visit_event(uint64_t frequency)
{
	return (struct event_spec){
		.name = WAIT_EVENT_NAME, .text = WAIT_EVENT_NAME, .frequency = frequency, .measure = MEASURE_WAIT_TIME
	};
}

void visit_link_init(struct visit_link *link, struct source *source, struct recorder *recorder,
		     void (*on_opened)(struct source *source, int error))
{
	*link = (struct visit_link){
		.source = source, .recorder = recorder, .on_opened = on_opened, .is_stopped = true, .fd = -1
	};
}

void visit_link_close(struct visit_link *link)
{
	requests_cancel_all(link->source->pipeline->requests, link);
	if (link->watch)
		event_free(TAKE_PTR(link->watch));
	closep(&link->fd);
	byte_vec_done(&link->bytes);
	link->is_opening = link->is_watching = false;
	link->sent = (struct visit_schedule){};
	link->decoder = (struct visit_decoder){ .sink = link->source->sink, .event = link->decoder.event };
}

static void on_readable(evutil_socket_t fd, short what, void *pipeline)
{
	pass_request(pipeline);
}

static int adopt(struct visit_link *link, struct reply *reply)
{
	struct pipeline *pipeline = link->source->pipeline;
	struct cursor body = reply->body;
	int r = reply_descriptor_error(reply);

	if (r < 0)
		return r;
	cursor_copy(&body, &link->opened, sizeof(link->opened));
	link->watch = event_new(pipeline->loop->base, reply->fd, EV_READ | EV_PERSIST, on_readable, pipeline);
	if (!link->watch)
		return -ENOMEM;
	link->fd = TAKE_FD(reply->fd);
	return 0;
}

static void on_reply(void *owner, struct reply *reply)
{
	struct visit_link *link = owner;

	link->is_opening = false;
	link->heard_ns = loop_now_ns(link->source->pipeline->loop);
	link->error = adopt(link, reply);
	pass_request(link->source->pipeline);
	link->on_opened(link->source, link->error);
}

int visit_link_open(struct visit_link *link)
{
	const struct pipeline *pipeline = link->source->pipeline;
	struct visits_request body = { .stack_size = (uint32_t)pipeline->config->stack_size };
	struct request request = {
		.type = MESSAGE_OPEN_VISITS,
		.head = &body,
		.head_size = sizeof(body),
		.path = pipeline->config->cgroup ?: "",
		.on_reply = on_reply,
		.owner = link,
	};

	visit_link_close(link);
	link->is_stopped = false;
	link->heard_ns = loop_now_ns(pipeline->loop);
	link->error = requests_send(pipeline->requests, &request, NULL);
	link->is_opening = link->error == 0;
	return link->error;
}

void visit_link_stop(struct visit_link *link)
{
	link->is_stopped = true;
	if (link->fd >= 0)
		(void)shutdown(link->fd, SHUT_WR);
}

/* Periods begin with history's seconds, so that each second has the same number of visits. */
static struct visit_schedule schedule_of(const struct visit_link *link, uint64_t now_ns)
{
	uint64_t second_ns = now_ns + NS_PER_S - timebase_at(&link->recorder->history.timebase, now_ns) % NS_PER_S;

	return (struct visit_schedule){ NS_PER_S / link->frequency, second_ns % NS_PER_S, link->slowdown };
}

/* What does not fit now goes with a later pass. */
static void send_orders(struct visit_link *link, uint64_t now_ns)
{
	struct visit_order_vec *orders = &link->recorder->waits.orders;
	struct visit_schedule schedule = schedule_of(link, now_ns);

	while (orders->n > 0 || memcmp(&schedule, &link->sent, sizeof(schedule)) != 0) {
		size_t n = MIN(orders->n, ORDERS_PER_MESSAGE);
		struct iovec parts[] = { { &schedule, sizeof(schedule) },
					 { n > 0 ? orders->items + orders->n - n : NULL, n * sizeof(*orders->items) } };

		if (sendmsg(link->fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) },
			    MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
			return;
		link->sent = schedule;
		orders->n -= n;
	}
}

static int decode(struct visit_link *link, uint64_t until_ns)
{
	struct cursor rest = cursor_over(link->bytes.items, link->bytes.n);
	uint64_t cpu_ns = link->decoder.cpu_ns;
	int r = visit_decoder_feed(&link->decoder, &rest, until_ns);

	byte_vec_splice(&link->bytes, 0, link->bytes.n - rest.left, NULL, 0);
	link->source->cpu_ns += link->decoder.cpu_ns - cpu_ns;
	return r;
}

/* Returns how many bytes have come. */
static ssize_t receive(struct visit_link *link, uint64_t until_ns)
{
	size_t n_bytes = 0;
	int r = decode(link, until_ns);

	/* What is left beyond a record's size is from after this pass. */
	while (r == 0 && n_bytes < READ_SIZE_MAX && link->bytes.n < VISIT_RECORD_SIZE_MAX + sizeof(struct visit_copy)) {
		ssize_t n;

		if (byte_vec_reserve(&link->bytes, VISIT_MESSAGE_SIZE_MAX) < 0)
			return -ENOMEM;
		n = recv(link->fd, link->bytes.items + link->bytes.n, VISIT_MESSAGE_SIZE_MAX, MSG_DONTWAIT);
		if (n < 0 && errno == EAGAIN)
			break;
		if (n <= 0)
			return n == 0 ? -EPIPE : negative_errno();
		link->bytes.n += (size_t)n;
		n_bytes += (size_t)n;
		r = decode(link, until_ns);
	}
	return r < 0 ? r : (ssize_t)n_bytes;
}

/* The visitor would stand still until the next beat, in the middle of this visit or of the next one like it. */
static void watch_if_large(struct visit_link *link, size_t n_bytes, bool has_ended_visit)
{
	bool should_watch = link->is_watching;

	link->n_visit_bytes += n_bytes;
	if (link->n_visit_bytes > LARGE_VISIT_SIZE)
		should_watch = true;
	else if (has_ended_visit)
		should_watch = false;
	if (has_ended_visit)
		link->n_visit_bytes = 0;
	if (should_watch != link->is_watching &&
	    (should_watch ? event_add(link->watch, NULL) : event_del(link->watch)) == 0)
		link->is_watching = should_watch;
}

static void replace_if_silent(struct visit_link *link, uint64_t now_ns)
{
	if (link->is_stopped || link->is_opening || now_ns < link->heard_ns + SILENCE_MAX_NS) {
		link->n_silent_reads = 0;
		return;
	}
	if (++link->n_silent_reads <= SILENT_READS_MIN)
		return;
	if (link->fd >= 0)
		log_warning("A visit of the threads is stuck in some process's memory. Until that answers, the waits "
			    "of its user lack their user frames.");
	(void)visit_link_open(link);
}

void visit_link_read(struct visit_link *link, uint64_t until_ns)
{
	uint64_t n_visits = link->decoder.n_visits;
	ssize_t n_bytes;

	replace_if_silent(link, until_ns);
	if (link->fd < 0)
		return;
	n_bytes = receive(link, until_ns);
	if (n_bytes < 0) {
		visit_link_close(link);
		link->error = (int)n_bytes;
		return;
	}
	if (n_bytes > 0)
		link->heard_ns = until_ns;
	watch_if_large(link, (size_t)n_bytes, link->decoder.n_visits > n_visits);
	if (!link->is_stopped)
		send_orders(link, until_ns);
}
