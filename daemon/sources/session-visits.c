#include "daemon/sources/session-visits.h"

#include "daemon/sources/visit-link.h"

struct session_visits {
	struct source source;
	struct session *session;
	struct visit_link link;
};

static struct session_visits *self_of(struct source *source)
{
	return (struct session_visits *)source;
}

static void free_source(struct source *source)
{
	struct session_visits *self = self_of(source);

	visit_link_close(&self->link);
	wait_table_end_visits(&self->session->recorder.waits, source->pipeline->until_ns);
	free(self);
}

static int start(struct source *source)
{
	visit_link_read(&self_of(source)->link, loop_now_ns(source->pipeline->loop));
	return self_of(source)->link.error;
}

static void read_samples(struct source *source, uint64_t until_ns)
{
	if (self_of(source)->session->state == SESSION_SAMPLING)
		visit_link_read(&self_of(source)->link, until_ns);
}

static const struct source_kind kind = { .start = start, .free = free_source, .read_samples = read_samples };

static void on_opened(struct source *source, int error)
{
	if (self_of(source)->session->state != SESSION_OPENING)
		return;
	if (error < 0)
		session_fail(self_of(source)->session, error);
	else
		session_ready(self_of(source)->session);
}

int session_visits_open(struct session *session, uint64_t frequency, struct complaint *why)
{
	struct session_visits *self = calloc(1, sizeof(*self));
	struct event_list *events = &session->events.all;
	uint32_t number = (uint32_t)events->n;

	if (!self)
		return complain(why, "Out of memory.");
	session_attach(session, &self->source, &kind);
	self->session = session;
	visit_link_init(&self->link, &self->source, &session->recorder, on_opened);
	self->link.frequency = frequency;
	self->link.decoder.event = number;
	events->events[number] = visit_event(frequency);
	events->events[number].leader = events->events[number].source = number;
	events->n++;
	if (visit_link_open(&self->link) < 0)
		return complain(why, "Out of memory.");
	return 0;
}
