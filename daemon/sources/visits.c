/* The source of history's waits: a visitor that looks at every thread about once a second. */

#include "daemon/capture/bpf/copier-support.h"
#include "daemon/sources/session-visits.h"
#include "daemon/sources/visit-link.h"

struct visit_source {
	struct source source;
	struct visit_link link;
	struct event_list events; /* none while the visits are off */

	bool has_told_method, has_told_failure;
};

extern const struct source_kind source_visits;

static struct visit_source *self_of(const struct source *source)
{
	return (struct visit_source *)source;
}

static bool is_wanted(const struct config *config)
{
	return !config->replay;
}

static void free_source(struct source *source)
{
	visit_link_close(&self_of(source)->link);
	free(source);
}

/* False if there is nothing to say. */
static bool word_problem(const struct visit_source *self, struct complaint *why)
{
	const struct visit_link *link = &self->link;

	if (self->events.n == 0 || link->is_opening || (link->fd >= 0 && link->opened.method == VISIT_WHOLE_STACKS))
		return false;
	if (link->fd < 0)
		complaint_set(why, "profd cannot visit threads, so it has no waits: %s.", strerror(-link->error));
	else
		visit_word_shortfall(link->opened.method, link->opened.bpf_error, why);
	return true;
}

static void tell_problem(struct visit_source *self)
{
	bool *has_told = self->link.fd < 0 ? &self->has_told_failure : &self->has_told_method;
	struct complaint problem;

	if (!*has_told && word_problem(self, &problem)) {
		log_notice("%s", problem.text);
		*has_told = true;
	}
}

static void on_opened(struct source *source, int error)
{
	tell_problem(self_of(source));
}

static int open_source(struct pipeline *pipeline)
{
	struct visit_source *self = calloc(1, sizeof(*self));

	if (!self) {
		log_oom();
		return EXIT_FAILURE;
	}
	source_attach(&self->source, &source_visits, pipeline);
	visit_link_init(&self->link, &self->source, &pipeline->recorder, on_opened);
	return EXIT_SUCCESS;
}

static void reconfigure(struct source *source)
{
	struct visit_source *self = self_of(source);
	struct pipeline *pipeline = source->pipeline;
	uint64_t frequency = pipeline->config->wait_frequency;
	uint32_t numbers[EVENTS_MAX];

	self->events.n = 0;
	if (frequency != SETTING_OFF)
		self->events.events[self->events.n++] = visit_event(frequency);
	if (!event_roster_has_room(&pipeline->events, &self->events)) {
		log_warning("profd has %d other events, which leaves no room for waits. Remove one.", EVENTS_MAX);
		self->events.n = 0;
	}
	source_enter_events(source, &self->events, numbers);
	if (self->events.n == 0) {
		visit_link_stop(&self->link);
		visit_link_close(&self->link);
		wait_table_end_visits(&pipeline->recorder.waits, loop_now_ns(pipeline->loop));
		return;
	}
	self->link.frequency = frequency;
	self->link.slowdown = 0;
	self->link.decoder.event = numbers[0];
	(void)visit_link_open(&self->link);
}

static int start(struct source *source)
{
	reconfigure(source);
	return 0;
}

static void stop(struct source *source)
{
	visit_link_stop(&self_of(source)->link);
}

static void read_samples(struct source *source, uint64_t until_ns)
{
	struct visit_link *link = &self_of(source)->link;

	visit_link_read(link, until_ns);
	if (link->is_stopped && link->fd < 0)
		wait_table_end_visits(&source->pipeline->recorder.waits, until_ns);
}

static void check(struct source *source, uint64_t now_ns, bool is_sweep)
{
	if (!self_of(source)->link.is_stopped)
		tell_problem(self_of(source));
}

static double cpu_budget(const struct source *source)
{
	const struct config *config = source->pipeline->config;

	if (config->wait_budget == SETTING_OFF || self_of(source)->events.n == 0)
		return 0;
	return (double)config->wait_budget / 1e6;
}

static void slow_down(struct source *source, struct budget_window window, unsigned slowdown_before)
{
	unsigned slowdown = MIN(source->governor.slowdown, VISIT_SLOWDOWN_MAX);

	self_of(source)->link.slowdown = source->governor.slowdown = slowdown;
	if (slowdown > slowdown_before)
		log_notice("Visiting threads has taken %.1f%% of one core, and its budget is %.1f%%. profd now visits "
			   "1/%u of them each time. Raise WaitBudget= to visit all.",
			   100 * (double)window.cpu_ns / (double)window.span_ns, 100 * cpu_budget(source),
			   1U << slowdown);
	else if (slowdown == 0)
		log_notice("profd is within its budget for waits, and visits all threads again.");
}

static int open_session(struct source *source, struct session *session, const struct session_settings *settings,
			struct complaint *why)
{
	return session_visits_open(session, settings->wait_frequency, why);
}

static void describe(const struct source *source, json_t *status)
{
	static const char *const stacks[] = {
		[VISIT_WHOLE_STACKS] = "whole", [VISIT_KERNEL_STACKS] = "kernel", [VISIT_PROC] = "kernel"
	};
	const struct visit_source *self = self_of(source);
	const struct recorder *recorder = &source->pipeline->recorder;
	struct history_totals totals =
		history_totals(&recorder->history, event_list_of_waits(&source->pipeline->events.all));
	struct complaint problem;
	bool has_problem = word_problem(self, &problem);
	json_t *waits = json_null();

	if (self->events.n > 0)
		waits = json_pack("{s:I, s:i, s:s?, s:I, s:I, s:I, s:f, s:s?}", "frequency",
				  (json_int_t)self->link.frequency, "rate_divisor", 1 << self->link.slowdown, "stacks",
				  self->link.fd >= 0 ? stacks[self->link.opened.method] : NULL, "threads",
				  (json_int_t)recorder->waits.waiters.n, "samples", (json_int_t)totals.samples,
				  "samples_lost", (json_int_t)totals.lost, "cpu_seconds",
				  (double)source->cpu_ns / NS_PER_S, "problem", has_problem ? problem.text : NULL);
	json_object_set_new(status, "waits", waits);
}

const struct source_kind source_visits = {
	.is_wanted = is_wanted,
	.has_waits = true,
	.open = open_source,
	.start = start,
	.stop = stop,
	.free = free_source,
	.read_samples = read_samples,
	.check = check,
	.cpu_budget = cpu_budget,
	.slow_down = slow_down,
	.reconfigure = reconfigure,
	.open_session = open_session,
	.describe = describe,
};
