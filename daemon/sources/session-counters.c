#include "daemon/sources/session-counters.h"

#include <inttypes.h>

#include "daemon/capture/perf/event-probe.h"
#include "daemon/loop/watches.h"
#include "daemon/sources/copier-link.h"
#include "daemon/sources/turn-timer.h"

/* In a request's tag, beside the CPU. */
#define TAG_TWIN (UINT64_C(1) << 32)

struct session_counters {
	struct source source;
	struct session *session;
	struct counters counters;
	struct event_list events; /* just one. The session may have waits too. */

	unsigned n_awaited; /* answers from the opener */
	int error;          /* the first among them */

	struct drain drain;
	struct watch_vec watches;
	struct turn_timer turns;
	struct copier_link copier;
};

static void free_source(struct source *source)
{
	struct session_counters *self = (struct session_counters *)source;

	requests_cancel_all(source->pipeline->requests, self);
	copier_link_done(&self->copier);
	turn_timer_done(&self->turns);
	watches_done(&self->watches);
	drain_done(&self->drain);
	/* They go on until they are closed, which comes later. */
	(void)counters_stop_sampling(&self->counters);
	counters_done(&self->counters);
	free(self);
}

static void read_samples(struct source *source, uint64_t until_ns)
{
	struct session_counters *self = (struct session_counters *)source;

	if (self->session->state == SESSION_SAMPLING)
		drain_samples_until(&self->drain, until_ns);
}

static void progress(struct source *source)
{
	copier_link_progress(&((struct session_counters *)source)->copier);
}

static void on_watermark(evutil_socket_t fd, short what, void *pipeline)
{
	pass_request(pipeline);
}

static int start(struct source *source)
{
	struct session_counters *self = (struct session_counters *)source;
	struct pipeline *pipeline = self->source.pipeline;
	int r;

	VEC_FOREACH(cpu, &self->counters.cpus) {
		r = watches_add(&self->watches, pipeline->loop->base, cpu->counters.items[0].fd, on_watermark,
				pipeline);
		if (r < 0)
			return r;
	}
	r = drain_init(&self->drain, &self->counters, self->source.sink, pipeline->loop->clock);
	if (r < 0)
		return r;
	self->drain.idle_judge = recorder_idle_judge(&self->session->recorder);
	r = counters_enable(&self->counters);
	if (r < 0)
		return r;
	turn_timer_start(&self->turns, &self->counters);
	copier_link_init(&self->copier, pipeline, &self->counters);
	return 0;
}

static const struct source_kind kind = {
	.start = start, .free = free_source, .read_samples = read_samples, .progress = progress
};

static void on_counter_opened(void *owner, struct reply *reply);

static int ask_for_counter(struct session_counters *self, unsigned cpu, bool is_twin)
{
	const struct event_list *events = &self->events;
	const struct pipeline *pipeline = self->source.pipeline;
	struct counter_request body = { .cpu = cpu };
	struct request request = {
		.type = MESSAGE_OPEN_COUNTER,
		.head = &body,
		.head_size = sizeof(body),
		.path = pipeline->config->cgroup ?: "",
		.on_reply = on_counter_opened,
		.owner = self,
		.tag = cpu,
		.close_fd = self->counters.host.close_later,
	};
	int r;

	if (is_twin) {
		body.attr = counters_twin_attr(&self->counters, events, cpu);
		request.tag |= TAG_TWIN;
	} else {
		body.attr = counters_sampler_attr(&self->counters, events, cpu);
	}
	r = requests_send(pipeline->requests, &request, NULL);
	if (r < 0)
		return r;
	self->n_awaited++;
	return 0;
}

/* The counters that get the rings. Each one's twin is asked for once it has come. */
static int ask_for_first_counters(struct session_counters *self)
{
	struct cpuset cpus = event_cpus(&self->events.events[0]);

	CPUSET_FOREACH(cpu, &cpus) {
		int r = ask_for_counter(self, cpu, false);

		if (r < 0)
			return r;
	}
	return 0;
}

static int adopt(struct session_counters *self, struct reply *reply)
{
	const struct event_list *events = &self->events;
	struct counters *counters = &self->counters;
	unsigned cpu = (uint32_t)reply->tag;
	int r = reply_descriptor_error(reply);

	/* That CPU has gone offline. */
	if (r == -ENODEV)
		return 0;
	if (r < 0)
		return r;
	if (reply->tag & TAG_TWIN)
		return counters_adopt_twin(counters, events, cpu, TAKE_FD(reply->fd));
	r = counters_adopt(counters, events, cpu, TAKE_FD(reply->fd), counters->settings.ring_size);
	if (r < 0)
		return r;
	return ask_for_counter(self, cpu, true);
}

/* With new counters, since a counter's watermark follows from the size of its ring. */
static int retry_with_smaller_rings(struct session_counters *self)
{
	counters_done(&self->counters);
	self->counters.settings.ring_size /= 2;
	self->error = 0;
	return ask_for_first_counters(self);
}

static void on_counter_opened(void *owner, struct reply *reply)
{
	struct session_counters *self = owner;
	int r;

	if (self->error == 0)
		self->error = adopt(self, reply);
	if (reply->fd >= 0)
		self->counters.host.close_later(TAKE_FD(reply->fd));
	self->n_awaited--;
	if (self->n_awaited > 0)
		return;

	r = self->error;
	if (r == -EMLINK && self->counters.settings.ring_size > SAMPLE_RING_MIN) {
		r = retry_with_smaller_rings(self);
		if (r == 0)
			return;
	}

	if (r < 0)
		session_fail(self->session, r);
	else
		session_ready(self->session);
}

static int choose_event(const struct event_list *events, const struct filter *filter, uint64_t frequency,
			struct event_spec *ret, struct complaint *why)
{
	uint64_t frequency_max = read_kernel_limit("perf_event_max_sample_rate", UINT64_MAX);
	int index = *filter->event ? event_list_find(events, filter->event) : 0;
	struct cpuset cpus;

	if (streq(filter->event, WALL_EVENT_NAME)) {
		index = event_list_find_cpu_time(events, 0, 0);
		if (index < 0)
			return complain(why, NO_CLOCK_MESSAGE);
	}

	if (index < 0)
		return complain(why, "profd has no event named '%s'. 'profctl status' lists those that it has.",
				filter->event);
	if (frequency > frequency_max)
		return complain(why,
				"The kernel allows at most %" PRIu64
				" Hz. Lower --frequency, or raise kernel.perf_event_max_sample_rate.",
				frequency_max);
	*ret = events->events[index];
	ret->leader = 0;
	ret->period = 0;
	ret->frequency = frequency;
	for (size_t i = 0; filter->has_cpus && i < ret->n_variants; i++)
		cpuset_intersect(&ret->variants[i].cpus, &filter->cpus);
	cpus = event_cpus(ret);
	if (cpuset_count(&cpus) == 0)
		return complain(why, "profd does not sample CPU %s. 'profctl status' lists those that it does.",
				cpuset_format(&filter->cpus).text);
	return 0;
}

int session_counters_open(struct session *session, const struct sampler *sampler, uint64_t frequency,
			  struct complaint *why)
{
	struct event_list *events = &session->events.all;
	struct session_counters *self;
	int r = choose_event(&sampler->events, &session->filter, frequency, &events->events[0], why);

	if (r < 0)
		return r;
	events->n = 1;

	self = calloc(1, sizeof(*self));
	if (!self)
		return complain(why, "Out of memory.");
	session_attach(session, &self->source, &kind);
	self->session = session;
	self->events = *events;
	counters_init_like(&self->counters, session->pipeline->host->perf, &sampler->counters, &self->events);
	if (turn_timer_init(&self->turns, session->pipeline) < 0)
		return complain(why, "Out of memory.");
	if (ask_for_first_counters(self) < 0) {
		complaint_set(why, "profd is too busy to open more counters. Try again in a moment.");
		return -EBUSY;
	}
	return 0;
}
