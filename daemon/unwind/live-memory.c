#include "daemon/unwind/live-memory.h"

#include "common/clock.h"

#define VIEWS_MAX 1024
#define BYTES_MAX (32 * MIB)
#define KEEP_NS NS_PER_S
#define ODDS_MEMORY 256

/* Between a sample and a reading. */
#define DISTANCE_MAX_NS NS_PER_S
#define ASK_WITHIN_NS (DISTANCE_MAX_NS / 2)

/* A thread is read again on the first beat after this, however often it is sampled. */
#define INTERVAL_NS (50 * NS_PER_MS)

/* A process can make a read block for ever, and each takes one of the opener's threads. */
#define PENDING_MAX 8
#define PENDING_PER_PROCESS_MAX 2
#define PATIENCE_NS NS_PER_S

static void view_done(struct memory_view *view)
{
	byte_vec_done(&view->latest.bytes);
	byte_vec_done(&view->earlier.bytes);
}

void live_memory_done(struct live_memory *memory)
{
	VEC_FOREACH(view, &memory->views)
		view_done(view);
	memory_view_vec_done(&memory->views);
}

struct memory_view *live_memory_find(const struct live_memory *memory, const struct memory_request *request)
{
	VEC_FOREACH(view, &memory->views)
		if (view->request.tid == request->tid && view->request.code_address == request->code_address)
			return view;
	return NULL;
}

void odds_note(struct odds *odds, bool is_for)
{
	++*(is_for ? &odds->n_for : &odds->n_against);
	if (odds->n_for + odds->n_against == ODDS_MEMORY)
		*odds = (struct odds){ odds->n_for / 2, odds->n_against / 2 };
}

const struct memory_reading *memory_view_after(const struct memory_view *view, uint64_t time_ns)
{
	return view && view->latest.read_ns - time_ns < DISTANCE_MAX_NS ? &view->latest : NULL;
}

bool memory_reading_is_near(const struct memory_reading *reading, uint64_t time_ns)
{
	return reading->bytes.n > 0 &&
	       MAX(reading->read_ns, time_ns) - MIN(reading->read_ns, time_ns) < DISTANCE_MAX_NS;
}

bool live_memory_ask(struct live_memory *memory, const struct memory_request *request, uint64_t sample_ns)
{
	struct memory_view *view = live_memory_find(memory, request);
	size_t n_pending = 0, n_own = 0, n_bytes = request->size;
	uint64_t now_ns = monotonic_ns();

	memory->wanted_ns = now_ns;
	if (!memory->read || now_ns > sample_ns + ASK_WITHIN_NS)
		return false;
	if (view && !view->is_pending && request->size <= view->request.size &&
	    memory->beat_ns < view->asked_ns + INTERVAL_NS)
		return true;
	VEC_FOREACH(other, &memory->views) {
		bool is_overdue = now_ns > other->asked_ns + PATIENCE_NS;

		if (other->is_pending && other->request.pid == request->pid && is_overdue)
			return false;
		n_pending += other->is_pending && !is_overdue;
		n_own += other->is_pending && other->request.pid == request->pid;
		n_bytes += other->latest.bytes.n +
			   (other == view ? 0 : other->earlier.bytes.n + (other->is_pending ? other->request.size : 0));
	}
	if (n_pending >= PENDING_MAX || n_own >= PENDING_PER_PROCESS_MAX || (view && view->is_pending))
		return true;
	if (n_bytes > BYTES_MAX || (!view && (memory->views.n == VIEWS_MAX ||
					      memory_view_vec_push(&memory->views, (struct memory_view){}) < 0)))
		return false;
	view = view ?: &VEC_LAST(&memory->views);
	view->request = *request;
	view->asked_ns = now_ns;
	return view->is_pending = memory->read(memory->userdata, request) == 0;
}

void live_memory_take_answer(struct live_memory *memory, struct cursor answer)
{
	struct memory_reply reply;
	struct memory_view *view;

	cursor_copy(&answer, &reply, sizeof(reply));
	view = live_memory_find(memory, &reply.request);
	if (!view)
		return;
	view->is_pending = false;
	/* Once the thread has gone, its last reading is the only one that can help. */
	if (view->latest.bytes.n > 0) {
		byte_vec_done(&view->earlier.bytes);
		view->earlier = view->latest;
	}
	view->latest = (struct memory_reading){ .start = reply.request.start,
						.size_asked = reply.request.size,
						.read_ns = reply.read_ns,
						.resting_sp = reply.resting_sp };
	(void)byte_vec_append(&view->latest.bytes, (const char *)answer.at, answer.left);
}

void live_memory_expire(struct live_memory *memory, uint64_t now_ns)
{
	size_t n_kept = 0;

	VEC_FOREACH(view, &memory->views)
		if (view->is_pending || now_ns < view->asked_ns + KEEP_NS)
			memory->views.items[n_kept++] = *view;
		else
			view_done(view);
	memory->views.n = n_kept;
}
