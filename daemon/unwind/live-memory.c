#include "daemon/unwind/live-memory.h"

#define VIEWS_MAX 256
#define KEEP_NS NS_PER_S

/* Between a sample and a reading. */
#define DISTANCE_MAX_NS NS_PER_S
#define ASK_WITHIN_NS (DISTANCE_MAX_NS / 2)

/* A block is read no more often than this, however often it is sampled. */
#define INTERVAL_NS (50 * NS_PER_MS)

/* A process can make a read block for ever, and each takes one of the opener's threads. */
#define PENDING_MAX 8
#define PENDING_PER_PROCESS_MAX 2
#define PATIENCE_NS NS_PER_S

void live_memory_init(struct live_memory *memory, struct requests *requests, const struct clock *clock)
{
	*memory = (struct live_memory){ .requests = requests, .clock = clock };
}

static void view_done(struct memory_view *view)
{
	byte_vec_done(&view->bytes);
	late_rules_done(&view->rules);
}

void live_memory_done(struct live_memory *memory)
{
	if (memory->requests)
		requests_cancel_all(memory->requests, memory);
	VEC_FOREACH(view, &memory->views)
		view_done(view);
	memory_view_vec_done(&memory->views);
}

static struct memory_view *find_view(const struct live_memory *memory, const struct memory_request *request)
{
	VEC_FOREACH(view, &memory->views)
		if (view->request.pid == request->pid && view->request.address == request->address)
			return view;
	return NULL;
}

static void take_answer(struct memory_view *view, struct cursor answer)
{
	struct memory_reply reply;

	cursor_copy(&answer, &reply, sizeof(reply));
	view->tried_ns = reply.read_ns;
	/* Once the thread has gone, the reading before is the only one that can help. */
	if (!answer.at || answer.left == 0)
		return;
	view->read_ns = reply.read_ns;
	if (answer.left == view->bytes.n && memcmp(answer.at, view->bytes.items, answer.left) == 0)
		return;
	view_done(view);
	(void)byte_vec_append(&view->bytes, (const char *)answer.at, MIN(answer.left, MEMORY_READ_SIZE));
}

static void on_reply(void *owner, struct reply *reply)
{
	struct live_memory *memory = owner;

	VEC_FOREACH(view, &memory->views) {
		if (view->request_id != reply->id)
			continue;
		view->request_id = 0;
		if (reply->error < 0)
			view->tried_ns = clock_monotonic_ns(memory->clock);
		else
			take_answer(view, reply->body);
	}
}

static bool send_request(struct live_memory *memory, struct memory_view *view)
{
	struct request request = {
		.type = MESSAGE_READ_MEMORY,
		.head = &view->request,
		.head_size = sizeof(view->request),
		.on_reply = on_reply,
		.owner = memory,
	};

	return requests_send(memory->requests, &request, &view->request_id) == 0;
}

bool live_memory_ask(struct live_memory *memory, const struct memory_request *request, uint64_t sample_ns)
{
	struct memory_view *view = find_view(memory, request);
	size_t n_pending = 0, n_own = 0;
	uint64_t now_ns;

	if (!memory->requests || (view && view->tried_ns >= sample_ns))
		return false;
	now_ns = clock_monotonic_ns(memory->clock);
	if (now_ns > sample_ns + ASK_WITHIN_NS)
		return false;

	VEC_FOREACH(other, &memory->views) {
		bool is_overdue = now_ns > other->asked_ns + PATIENCE_NS;
		bool is_own = other->request.pid == request->pid;

		if (other->request_id == 0)
			continue;
		if (is_own && is_overdue)
			return false;
		n_pending += !is_overdue;
		n_own += is_own;
	}
	if (n_pending >= PENDING_MAX || n_own >= PENDING_PER_PROCESS_MAX)
		return true;
	if (view && (view->request_id != 0 || now_ns < view->asked_ns + INTERVAL_NS))
		return true;

	if (!view) {
		if (memory->views.n == VIEWS_MAX || memory_view_vec_push(&memory->views, (struct memory_view){}) < 0)
			return false;
		view = &VEC_LAST(&memory->views);
	}
	view->request = *request;
	view->asked_ns = now_ns;
	return send_request(memory, view);
}

struct memory_view *live_memory_get(const struct live_memory *memory, const struct memory_request *request,
				    uint64_t sample_ns)
{
	struct memory_view *view = find_view(memory, request);

	if (!view || view->bytes.n == 0 ||
	    MAX(view->read_ns, sample_ns) - MIN(view->read_ns, sample_ns) >= DISTANCE_MAX_NS)
		return NULL;
	return view;
}

void live_memory_expire(struct live_memory *memory, uint64_t now_ns)
{
	size_t n_kept = 0;

	VEC_FOREACH(view, &memory->views)
		if (view->request_id != 0 || now_ns < view->asked_ns + KEEP_NS)
			memory->views.items[n_kept++] = *view;
		else
			view_done(view);
	memory->views.n = n_kept;
}
