#include "daemon/roles/requests.h"

#include <sys/queue.h>

/* A request that has yet to get its reply. */
struct pending {
	TAILQ_ENTRY(pending) entry;
	uint64_t id, tag;
	enum message_type type;
	enum helper helper;
	int send_error;         /* 0 if the transport has taken it */
	uint64_t sent_at_ns;    /* on its helper's clock */
	reply_handler on_reply; /* NULL once cancelled */
	void (*close_fd)(int fd);
	bool (*should_yield)(void *owner, uint64_t tag, uint64_t delay_ns);
	void *owner;
};

TAILQ_HEAD(pending_list, pending);
DEFINE_HASH(pending_hash, uint64_t, struct pending *);

/* One helper's requests. Both lists are in the order of the ids, which is that of the deadlines too. */
struct queue {
	struct pending_list sent, unsent;
	size_t n;
	uint64_t clock_ns; /* the sum of what requests_advance() has been told */
	struct helper_listener listener;
};

struct requests {
	struct transport transport;
	void (*observe)(void *userdata, enum message_type type);
	void *observer_data;
	struct queue queues[N_HELPERS];
	struct pending_hash by_id; /* owns them */
	uint64_t last_id;
	bool is_frozen;
};

int reply_descriptor_error(struct reply *reply)
{
	int error = reply->error < 0 ? reply->error : (int32_t)cursor_u32(&reply->body);

	/* The kernel drops a descriptor for which we have no room. */
	return error == 0 && reply->fd < 0 ? -EMFILE : error;
}

int requests_new(struct transport transport, struct requests **ret)
{
	struct requests *requests = malloc(sizeof(*requests));

	if (!requests)
		return -ENOMEM;
	*requests = (struct requests){ .transport = transport };
	ARRAY_FOREACH(queue, requests->queues) {
		TAILQ_INIT(&queue->sent);
		TAILQ_INIT(&queue->unsent);
	}
	*ret = requests;
	return 0;
}

void requests_free(struct requests *requests)
{
	if (!requests)
		return;
	HASH_FOREACH(slot, &requests->by_id)
		free(slot->value);
	pending_hash_done(&requests->by_id);
	free(requests);
}

void requests_freeze(struct requests *requests)
{
	requests->is_frozen = true;
}

void requests_set_observer(struct requests *requests, void (*observe)(void *userdata, enum message_type type),
			   void *userdata)
{
	requests->observe = observe;
	requests->observer_data = userdata;
}

void requests_set_listener(struct requests *requests, enum helper helper, struct helper_listener listener)
{
	requests->queues[helper].listener = listener;
}

size_t requests_count(const struct requests *requests, enum helper helper)
{
	return requests->queues[helper].n;
}

int requests_read_changes(struct requests *requests, struct u32_vec *ended)
{
	assert(requests->transport.read_changes);
	return requests->transport.read_changes(requests->transport.userdata, ended);
}

struct usage_totals requests_read_usage(const struct requests *requests)
{
	return requests->transport.read_usage(requests->transport.userdata);
}

uint64_t requests_running_cpu_ns(const struct requests *requests)
{
	return requests->transport.running_cpu_ns(requests->transport.userdata);
}

static struct pending *find(const struct requests *requests, uint64_t id)
{
	struct pending *const *found = pending_hash_get(&requests->by_id, id);

	return found ? *found : NULL;
}

static struct pending_list *list_of(struct requests *requests, const struct pending *pending)
{
	struct queue *queue = &requests->queues[pending->helper];

	return pending->send_error < 0 ? &queue->unsent : &queue->sent;
}

static struct parcel parcel_for(const struct request *request, uint64_t id)
{
	struct parcel parcel = {
		.type = request->type,
		.id = id,
		.head = request->head,
		.head_size = request->head_size,
		.tail = request->tail,
		.tail_size = request->tail_size,
	};

	if (request->path) {
		assert(!request->tail);
		parcel.tail = request->path;
		parcel.tail_size = strlen(request->path) + 1;
	}
	return parcel;
}

int requests_send(struct requests *requests, const struct request *request, uint64_t *ret_id)
{
	enum helper helper = protocol_helper_for(request->type, request->head);
	struct queue *queue = &requests->queues[helper];
	uint64_t id = requests->last_id + 1;
	struct parcel parcel = parcel_for(request, id);
	struct pending *pending;

	assert(request->on_reply);
	assert(!request->should_yield || helper_is_worker(helper));
	if (requests->is_frozen)
		return -ENOTCONN;

	/* Note it first, since a message cannot be taken back. */
	pending = malloc(sizeof(*pending));
	if (!pending)
		return -ENOMEM;
	*pending = (struct pending){
		.id = id,
		.tag = request->tag,
		.type = request->type,
		.helper = helper,
		.sent_at_ns = queue->clock_ns,
		.on_reply = request->on_reply,
		.close_fd = request->close_fd,
		.should_yield = request->should_yield,
		.owner = request->owner,
	};
	if (pending_hash_put(&requests->by_id, id, pending) < 0) {
		free(pending);
		return -ENOMEM;
	}
	requests->last_id = id;

	pending->send_error = requests->transport.send(requests->transport.userdata, helper, &parcel);
	TAILQ_INSERT_TAIL(list_of(requests, pending), pending, entry);
	queue->n++;
	if (ret_id)
		*ret_id = id;
	return 0;
}

void requests_notify(struct requests *requests, enum message_type type, const void *body, size_t size)
{
	struct parcel parcel = { .type = type, .head = body, .head_size = size };

	assert(type == MESSAGE_RELEASE_FILE || type == MESSAGE_RELEASE_JIT);
	if (!requests->is_frozen)
		(void)requests->transport.send(requests->transport.userdata, HELPER_OPENER, &parcel);
}

/* It stays in its queue, because the helper is still busy with it and must still keep the deadline. */
static void cancel(struct pending *pending)
{
	pending->on_reply = NULL;
	pending->should_yield = NULL;
	pending->owner = NULL;
}

void requests_cancel(struct requests *requests, uint64_t id)
{
	struct pending *pending = find(requests, id);

	if (pending)
		cancel(pending);
}

void requests_cancel_all(struct requests *requests, const void *owner)
{
	HASH_FOREACH(slot, &requests->by_id)
		if (slot->value->owner == owner)
			cancel(slot->value);
}

/* The request is forgotten before its owner hears of it, so the owner may send and cancel as it likes. */
static void finish(struct requests *requests, struct pending *pending, struct reply *reply)
{
	struct pending done = *pending;

	TAILQ_REMOVE(list_of(requests, pending), pending, entry);
	requests->queues[pending->helper].n--;
	pending_hash_remove(&requests->by_id, pending->id);
	free(pending);
	if (!done.on_reply) {
		if (done.close_fd && reply->fd >= 0)
			done.close_fd(TAKE_FD(reply->fd));
		return;
	}

	reply->id = done.id;
	reply->tag = done.tag;
	reply->type = done.type;
	done.on_reply(done.owner, reply);
	if (requests->observe)
		requests->observe(requests->observer_data, done.type);
}

static void fail(struct requests *requests, struct pending *pending, int error, const char *fate)
{
	struct reply reply = { .error = error, .is_unsent = pending->send_error < 0, .fate = fate, .fd = -1 };

	assert(error < 0 && fate);
	finish(requests, pending, &reply);
}

/* The list's first request, unless it is younger than `last_id`. Those that the handlers of failures send are younger,
 * so a handler that asks again cannot keep a round of failures going for ever. */
static struct pending *first_through(const struct pending_list *list, uint64_t last_id)
{
	struct pending *first = TAILQ_FIRST(list);

	return first && first->id <= last_id ? first : NULL;
}

static void fail_sent(struct requests *requests, enum helper helper, uint64_t last_id, int error, const char *fate)
{
	for (;;) {
		struct pending *pending = first_through(&requests->queues[helper].sent, last_id);

		if (!pending)
			return;
		fail(requests, pending, error, fate);
	}
}

static void fail_unsent(struct requests *requests, enum helper helper, uint64_t last_id)
{
	for (;;) {
		struct pending *pending = first_through(&requests->queues[helper].unsent, last_id);
		char fate[128];

		if (!pending)
			return;
		snprintf(fate, sizeof(fate), "could not be reached (%s)", strerror(-pending->send_error));
		fail(requests, pending, pending->send_error, fate);
	}
}

void requests_stop_helper(struct requests *requests, enum helper helper)
{
	uint64_t last_id = requests->last_id;

	assert(helper != HELPER_OPENER);
	requests->transport.stop(requests->transport.userdata, helper);
	fail_sent(requests, helper, last_id, -ECANCELED, "was stopped");
	fail_unsent(requests, helper, last_id);
}

void requests_stop_idle_workers(struct requests *requests)
{
	for (enum helper worker = 0; helper_is_worker(worker); worker++)
		if (requests->queues[worker].n == 0)
			requests->transport.stop(requests->transport.userdata, worker);
}

void requests_take_death(struct requests *requests, enum helper helper, const char *fate)
{
	struct helper_listener listener = requests->queues[helper].listener;
	uint64_t last_id = requests->last_id;

	if (listener.on_death)
		listener.on_death(listener.owner, fate);
	fail_sent(requests, helper, last_id, -EPIPE, fate);
}

/* The opener holds each file that it has opened until it is told otherwise, even if nobody awaits the answer. */
static void release_unwanted_file(struct requests *requests, struct cursor body)
{
	struct release_request release;
	struct open_reply opened;

	cursor_copy(&body, &opened, sizeof(opened));
	if (body.failed || opened.error < 0)
		return;
	release = (struct release_request){ .stamp = opened.stamp, .n_holds = 1 };
	requests_notify(requests, MESSAGE_RELEASE_FILE, &release, sizeof(release));
}

/* The request may be a job, which the opener has failed to pass on. */
static void take_failure(struct requests *requests, struct pending *pending, struct cursor body)
{
	int error = (int32_t)cursor_u32(&body);

	if (pending)
		fail(requests, pending, error < 0 ? error : -EBADMSG, "could not take the request");
}

/* Such an answer must not be taken for what the file holds. */
static bool has_lacked_descriptor(const struct delivery *answer)
{
	struct cursor body = answer->body;
	struct job_reply reply;

	cursor_copy(&body, &reply, sizeof(reply));
	return answer->has_lost_fd || reply.error == -EMFILE || reply.error == -ENFILE;
}

/* Its process is killed before the handler runs, so that the handler's next request gets a new one. */
static void finish_single_use(struct requests *requests, struct pending *pending, struct reply *reply)
{
	enum helper helper = pending->helper;
	uint64_t last_id = requests->last_id;

	requests->transport.stop(requests->transport.userdata, helper);
	finish(requests, pending, reply);
	fail_sent(requests, helper, last_id, -EPIPE, "was killed");
}

void requests_take_answer(struct requests *requests, enum helper helper, struct delivery *answer)
{
	struct helper_listener listener = requests->queues[helper].listener;
	struct reply reply = { .body = answer->body, .fd = answer->fd };
	struct pending *pending;

	if (answer->id == 0) {
		if (listener.on_notice)
			listener.on_notice(listener.owner, answer->type, answer->body);
		return;
	}
	pending = find(requests, answer->id);
	if (helper == HELPER_OPENER && answer->type == MESSAGE_FAILURE) {
		take_failure(requests, pending, answer->body);
		return;
	}
	if (helper == HELPER_OPENER && answer->type == MESSAGE_OPEN_FILE && (!pending || !pending->on_reply))
		release_unwanted_file(requests, answer->body);

	/* A worker reads hostile files, and must not be able to answer for another helper. */
	if (!pending || pending->helper != helper || pending->type != answer->type)
		return;
	if (helper_is_worker(helper) && has_lacked_descriptor(answer))
		fail(requests, pending, -EMFILE, "lacked a file descriptor");
	else if (helper == HELPER_DOWNLOADER || helper == HELPER_RENAMER)
		finish_single_use(requests, pending, &reply);
	else
		finish(requests, pending, &reply);
	answer->fd = reply.fd;
}

/* The opener has a thread for each request, so one that is overdue costs no other. */
static void expire_openers(struct requests *requests)
{
	const struct queue *queue = &requests->queues[HELPER_OPENER];

	for (;;) {
		struct pending *oldest = TAILQ_FIRST(&queue->sent);

		if (!oldest || queue->clock_ns - oldest->sent_at_ns < protocol_time_limit_ns(HELPER_OPENER))
			return;
		fail(requests, oldest, -ETIMEDOUT, "ran out of time");
	}
}

/* Any other helper takes its requests one at a time, and is freed of one only by its death, which ends the rest too. */
static void give_up(struct requests *requests, struct pending *pending, int error, const char *fate)
{
	enum helper helper = pending->helper;
	uint64_t last_id = requests->last_id;

	requests->transport.stop(requests->transport.userdata, helper);
	fail(requests, pending, error, fate);
	fail_sent(requests, helper, last_id, -EPIPE, "was killed");
}

static void check_current_request(struct requests *requests, enum helper helper, uint64_t blocked_ns)
{
	const struct queue *queue = &requests->queues[helper];
	struct pending *current = TAILQ_FIRST(&queue->sent);
	uint64_t age_ns, delay_ns;

	if (!current)
		return;
	age_ns = queue->clock_ns - current->sent_at_ns;
	if (age_ns >= protocol_time_limit_ns(helper)) {
		give_up(requests, current, -ETIMEDOUT, "ran out of time");
		return;
	}

	/* Samples wait for a load, so all its time counts. Other jobs may take long, as long as they are at work. */
	delay_ns = helper == HELPER_LOADER ? age_ns : blocked_ns;
	if (current->should_yield && current->should_yield(current->owner, current->tag, delay_ns))
		give_up(requests, current, -ECANCELED, "made way for other jobs");
}

void requests_advance(struct requests *requests, enum helper helper, uint64_t elapsed_ns, uint64_t blocked_ns)
{
	uint64_t last_id = requests->last_id;

	requests->queues[helper].clock_ns += elapsed_ns;
	if (helper == HELPER_OPENER)
		expire_openers(requests);
	else
		check_current_request(requests, helper, blocked_ns);
	fail_unsent(requests, helper, last_id);
}
