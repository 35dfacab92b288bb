#include "daemon/sources/copier-link.h"

/* Scripts come and go, and each change takes a new set of counters. */
#define LINGER_NS (30 * NS_PER_S)

#define SAMPLES_IN_RING_MIN 4

static struct interpreters *interpreters_of(const struct copier_link *link)
{
	return &link->pipeline->model.catalog->interpreters;
}

void copier_link_init(struct copier_link *link, struct pipeline *pipeline, struct counters *counters)
{
	*link = (struct copier_link){ .pipeline = pipeline, .counters = counters };
}

void copier_link_done(struct copier_link *link)
{
	if (link->state != COPIER_DETACHED) {
		requests_cancel_all(link->pipeline->requests, link);
		link->pipeline->copier_instances &= ~(1U << link->instance);
	}
	*link = (struct copier_link){};
}

static void on_reply(void *owner, struct reply *reply);

static void ask(struct copier_link *link, enum copier_part part, unsigned cpu)
{
	struct copier_request body = {
		.part = part,
		.instance = link->instance,
		.cpu = cpu,
		.attempt = link->attempt,
		.attr = attr_for_copier(&link->counters->settings),
	};
	struct request request = {
		.type = MESSAGE_OPEN_COPIER,
		.head = &body,
		.head_size = sizeof(body),
		.on_reply = on_reply,
		.owner = link,
		.tag = pair_key(part, cpu),
		.close_fd = link->counters->host.close_later,
	};
	int r = requests_send(link->pipeline->requests, &request, NULL);

	if (r == 0)
		link->n_awaited++;
	else if (link->error == 0)
		link->error = r;
}

static void finish(struct copier_link *link)
{
	link->state = link->error < 0 ? COPIER_FAILED : COPIER_ATTACHED;
	link->needed_ns = loop_now_ns(link->pipeline->loop);
	interpreters_set_copier_error(interpreters_of(link), link->error);
}

static int adopt(struct copier_link *link, struct reply *reply)
{
	int r = reply_descriptor_error(reply);

	/* That CPU has gone offline. */
	if (r == -ENODEV)
		return 0;
	if (r < 0)
		return r;
	if (reply->tag >> 32 == COPIER_PROGRAM)
		return counters_attach_copier(link->counters, reply->fd);
	return counters_adopt_copier_output(link->counters, (uint32_t)reply->tag, TAKE_FD(reply->fd));
}

static void on_reply(void *owner, struct reply *reply)
{
	struct copier_link *link = owner;

	if (link->error == 0)
		link->error = adopt(link, reply);
	if (reply->fd >= 0)
		link->counters->host.close_later(TAKE_FD(reply->fd));
	link->n_awaited--;
	/* The program comes last, since it drops a sample whose record it cannot write. */
	if (link->n_awaited == 0 && link->error == 0 && reply->tag >> 32 == COPIER_OUTPUT)
		ask(link, COPIER_PROGRAM, 0);
	if (link->n_awaited == 0)
		finish(link);
}

/* One sample must not crowd the others out of the smallest ring that the copier writes to. */
static void limit_depth(const struct copier_link *link)
{
	struct recipe_book *book = interpreters_of(link)->book.shared;
	size_t depth_max = link->pipeline->copier_instances == 0 ? ORDER_DEPTH_MAX : book->depth_max;

	VEC_FOREACH(cpu, &link->counters->cpus)
		if (cpu->samples.control)
			depth_max = MIN(depth_max, cpu->samples.size / SAMPLES_IN_RING_MIN);
	book->depth_max = (uint32_t)depth_max;
}

void copier_link_progress(struct copier_link *link)
{
	struct pipeline *pipeline = link->pipeline;

	if (!link->counters)
		return;
	/* Whoever has made the kernel's copy smaller wants no more than that. */
	pipeline->model.catalog->stack_orders.is_allowed = link->counters->settings.stack_size > KERNEL_COPY_MIN;
	stack_orders_progress(&pipeline->model.catalog->stack_orders);
	if (link->state != COPIER_DETACHED || !book_is_in_use(&interpreters_of(link)->book))
		return;
	limit_depth(link);
	link->instance = (uint32_t)__builtin_ctz(~pipeline->copier_instances);
	assert(link->instance < COPIER_INSTANCES);
	pipeline->copier_instances |= 1U << link->instance;
	link->attempt = ++pipeline->n_copier_attempts;
	link->state = COPIER_ATTACHING;
	VEC_FOREACH(cpu, &link->counters->cpus)
		if (cpu->samples.control)
			ask(link, COPIER_OUTPUT, cpu->cpu);
	if (link->n_awaited == 0)
		finish(link);
}

bool copier_link_is_stale(struct copier_link *link, uint64_t now_ns)
{
	if (link->state == COPIER_ATTACHED && book_is_in_use(&interpreters_of(link)->book))
		link->needed_ns = now_ns;
	return link->state >= COPIER_ATTACHED && now_ns > link->needed_ns + LINGER_NS;
}
