#include "daemon/sources/sampling.h"

#define RETRY_MIN_NS (500 * NS_PER_MS)
#define RETRY_DOUBLINGS_MAX 5

#define FIRST_MULTIPLEXING_CHECK_NS (500 * NS_PER_MS)
#define MULTIPLEXING_INTERVAL_NS (10 * NS_PER_S)

/* So that the handover's pass is sure to fall into the new second. */
#define HANDOVER_MARGIN_NS (10 * NS_PER_MS)

static struct renewal *new_renewal(const struct sampling *sampling, bool is_reload)
{
	const struct pipeline *pipeline = sampling->source->pipeline;
	struct sampler_settings settings = { .host = pipeline->host };

	/* A new configuration is judged afresh, and begins at the full rate. */
	if (!is_reload) {
		settings.slowdown = sampling->source->governor.slowdown;
		settings.is_renewal = sampling->sampler != NULL;
	}
	return renewal_new(pipeline->config, settings, is_reload);
}

static void keep_what_was_said(struct sampling *sampling, struct renewal *renewal)
{
	log_book_done(&sampling->said);
	sampling->said = TAKE(renewal->log, (struct log_book){});
}

static void wiring_done(struct wiring *wiring)
{
	bells_done(&wiring->bells);
	drain_done(&wiring->drain);
}

/* Many rings can signal at once, and one pass serves them all. */
static void on_bell(evutil_socket_t fd, short what, void *userdata)
{
	struct pipeline *pipeline = userdata;

	if (pipeline->beat.pace == PACE_QUICK)
		pass_request(pipeline);
	else
		beat_wake(pipeline);
}

static void on_watch(evutil_socket_t fd, short what, void *userdata)
{
	beat_note_watermark(userdata);
}

static int connect_and_enable(const struct sampling *sampling, struct counters *counters, struct wiring *wiring)
{
	struct pipeline *pipeline = sampling->source->pipeline;
	struct bell_listener listener = { on_bell, on_watch, pipeline };
	int r = bells_init(&wiring->bells, pipeline->loop->base, counters, listener);

	if (r < 0)
		return r;
	r = drain_init(&wiring->drain, counters, sampling->sink, pipeline->loop->clock);
	if (r < 0)
		return r;
	wiring->drain.idle_judge = recorder_idle_judge(&pipeline->recorder);
	return counters_enable(counters);
}

static int wire(const struct sampling *sampling, struct sampler *sampler, struct wiring *wiring)
{
	int r = connect_and_enable(sampling, &sampler->counters, wiring);

	if (r < 0)
		return log_error_errno(r, "Cannot start the counters: %m");
	return 0;
}

/* Puts `sampling->sampler` in force, and takes its wiring. */
static void adopt(struct sampling *sampling, struct wiring *wiring)
{
	struct sampler *sampler = sampling->sampler;
	uint32_t numbers[EVENTS_MAX];

	wiring_done(&sampling->wiring);
	sampling->wiring = TAKE(*wiring, (struct wiring){});
	source_enter_events(sampling->source, &sampler->events, numbers);
	decoder_renumber(&sampler->counters.decoder, numbers);
	sampling->source->pipeline->n_cpus = sampler->counters.cpus.n;
	sampling->next_multiplexing_ns = sampling->wiring.drain.done_ns + FIRST_MULTIPLEXING_CHECK_NS;
	sampling->is_cgroup_removed = false;
	turn_timer_start(&sampling->turns, &sampler->counters);
	copier_link_done(&sampling->copier);
	copier_link_init(&sampling->copier, sampling->source->pipeline, &sampler->counters);
}

/* History tells events apart by the second, so another set of them begins with one. */
static void on_renewal_ended(evutil_socket_t unused, short what, void *userdata)
{
	struct sampling *sampling = userdata;
	const struct pipeline *pipeline = sampling->source->pipeline;
	const struct sampler *next = sampling->renewal->sampler;
	uint64_t delay_ns = 0;

	if (next && !event_roster_has_just(&pipeline->events, sampling->source->number, &next->events)) {
		uint64_t now_at = timebase_at(&pipeline->recorder.history.timebase, loop_now_ns(pipeline->loop));

		delay_ns = NS_PER_S - now_at % NS_PER_S + HANDOVER_MARGIN_NS;
	}
	timer_start(&sampling->handover, delay_ns);
}

static void begin_if_wanted(struct sampling *sampling)
{
	const struct loop *loop = sampling->source->pipeline->loop;
	bool is_reload = sampling->n_reloads_begun < sampling->n_reloads_asked;
	bool is_due =
		sampling->wish.is_wanted && !sampling->is_cgroup_removed && loop_now_ns(loop) >= sampling->retry_ns;

	if (sampling->renewal || sampling->is_stopped || !(is_reload || is_due))
		return;
	/* After a failure here, the next check tries again. */
	sampling->renewal = new_renewal(sampling, is_reload);
	if (!sampling->renewal)
		return;
	if (renewal_start(sampling->renewal, loop->base, on_renewal_ended, sampling) < 0) {
		renewal_free(TAKE_PTR(sampling->renewal));
		return;
	}
	sampling->n_reloads_begun = sampling->n_reloads_asked;
	sampling->wish_under_way = TAKE(sampling->wish, (struct renewal_wish){});
}

static bool has_new_cpus(const struct sampler *last, const struct sampler *next)
{
	struct cpuset common = last->online;

	cpuset_intersect(&common, &next->online);
	return cpuset_count(&common) < cpuset_count(&next->online);
}

/* The renewal is left with the sampler that was in force. */
static int hand_over(struct sampling *sampling, struct renewal *renewal)
{
	_cleanup_(wiring_done) struct wiring wiring = {};
	struct pipeline *pipeline = sampling->source->pipeline;
	struct sampler *last = sampling->sampler, *next = renewal->sampler;
	int r = wire(sampling, next, &wiring);

	if (r < 0)
		return r;
	/* Both sample now. This pass reads the last one's rings up to the instant from which the next one counts. */
	pass_run(pipeline);
	drain_take_over(&wiring.drain, &sampling->wiring.drain);
	sampling->sampler = next;
	renewal->sampler = last;
	adopt(sampling, &wiring);

	if (renewal->is_reload) {
		pipeline_take_config(pipeline, TAKE_PTR(renewal->new_config));
		sampling->multiplexing = (struct multiplexing){};
	}
	if (sampling->wish_under_way.has_missed_records || next->cgroup_inode != last->cgroup_inode ||
	    has_new_cpus(last, next))
		pipeline_rebuild_model(pipeline);
	copier_link_progress(&sampling->copier);
	beat_wake(pipeline);
	source_summary_changed(sampling->source);
	return 0;
}

static bool can_be_used(const struct sampling *sampling, struct renewal *renewal)
{
	if (!renewal->sampler)
		return false;
	if (event_roster_has_room(&sampling->source->pipeline->events, &renewal->sampler->events))
		return true;
	log_divert(&renewal->log);
	log_error("One run of profd can have at most %d different events. Restart it.", EVENTS_MAX);
	log_divert(NULL);
	return false;
}

static void try_again_later(struct sampling *sampling)
{
	uint64_t pause_ns = RETRY_MIN_NS << MIN(sampling->n_failures, RETRY_DOUBLINGS_MAX);

	sampling->n_failures++;
	sampling->retry_ns = loop_now_ns(sampling->source->pipeline->loop) + pause_ns;
	sampling->wish.is_wanted = true;
	sampling->wish.has_missed_records |= sampling->wish_under_way.has_missed_records;
}

static void on_handover(void *userdata)
{
	struct sampling *sampling = userdata;
	struct renewal *renewal = sampling->renewal;
	bool has_succeeded;

	if (sampling->is_stopped)
		return;
	has_succeeded = can_be_used(sampling, renewal);
	log_book_tell(&renewal->log, renewal->is_reload ? NULL : &sampling->said);
	if (has_succeeded)
		has_succeeded = hand_over(sampling, renewal) == 0;
	if (renewal->is_reload)
		source_reloaded(sampling->source, sampling->n_reloads_begun, has_succeeded, &renewal->log);
	if (has_succeeded || !renewal->is_reload)
		keep_what_was_said(sampling, renewal);

	if (has_succeeded)
		sampling->n_failures = 0;
	else if (sampling->wish_under_way.is_wanted)
		try_again_later(sampling);
	renewal_free(TAKE_PTR(sampling->renewal));
	begin_if_wanted(sampling);
}

int sampling_open(struct sampling *sampling, struct source *source)
{
	struct renewal *renewal;
	int status;

	*sampling = (struct sampling){ .source = source };
	renewal = new_renewal(sampling, false);
	if (!renewal) {
		log_oom();
		return EXIT_FAILURE;
	}
	renewal_run(renewal);
	log_book_tell(&renewal->log, NULL);
	keep_what_was_said(sampling, renewal);
	sampling->sampler = TAKE_PTR(renewal->sampler);
	status = renewal->exit_status;
	renewal_free(renewal);
	return status;
}

int sampling_start(struct sampling *sampling, struct record_sink sink)
{
	_cleanup_(wiring_done) struct wiring wiring = {};
	struct pipeline *pipeline = sampling->source->pipeline;
	int r;

	sampling->sink = sink;
	if (timer_init(&sampling->handover, pipeline->loop, on_handover, sampling) < 0)
		return log_oom();
	if (turn_timer_init(&sampling->turns, pipeline) < 0)
		return log_oom();
	r = wire(sampling, sampling->sampler, &wiring);
	if (r < 0)
		return r;
	adopt(sampling, &wiring);
	return 0;
}

void sampling_stop(struct sampling *sampling)
{
	sampling->is_stopped = true;
	(void)counters_stop_sampling(&sampling->sampler->counters);
}

void sampling_done(struct sampling *sampling)
{
	timer_done(&sampling->handover);
	turn_timer_done(&sampling->turns);
	copier_link_done(&sampling->copier);
	renewal_free(sampling->renewal);
	wiring_done(&sampling->wiring);
	sampler_free(sampling->sampler);
	log_book_done(&sampling->said);
}

void sampling_renew(struct sampling *sampling, bool has_missed_records)
{
	sampling->wish.is_wanted = true;
	sampling->wish.has_missed_records |= has_missed_records;
	begin_if_wanted(sampling);
}

uint64_t sampling_reload(struct sampling *sampling)
{
	sampling->n_reloads_asked++;
	begin_if_wanted(sampling);
	return sampling->n_reloads_asked;
}

/* Returns whether another has taken its name. */
static bool check_cgroup(struct sampling *sampling)
{
	enum cgroup_fate fate = sampler_cgroup_fate(sampling->sampler);

	if (fate == CGROUP_REMOVED && !sampling->is_cgroup_removed)
		log_warning("The cgroup %s has been removed, so nothing is sampled until it is created again.",
			    sampling->sampler->cgroup);
	sampling->is_cgroup_removed = fate == CGROUP_REMOVED;
	return fate == CGROUP_REPLACED;
}

/* The kernel lowers its limit on the rate when it has had to throttle. */
static bool has_been_throttled(struct sampling *sampling)
{
	uint64_t n_before = sampling->n_throttled_seen;

	sampling->n_throttled_seen = pipeline_sample_totals(sampling->source->pipeline).throttled;
	return sampling->n_throttled_seen > n_before;
}

void sampling_check(struct sampling *sampling, uint64_t now_ns, bool is_sweep, bool hears_of_cpus)
{
	struct sampler *sampler = sampling->sampler;
	bool is_cgroup_replaced = check_cgroup(sampling), is_throttled = has_been_throttled(sampling);
	bool is_copier_stale = copier_link_is_stale(&sampling->copier, now_ns);

	if (sampling->renewal || sampling->is_stopped)
		return;
	if (is_cgroup_replaced || sampler_has_died(sampler, sampling->source->pipeline->loop->clock))
		sampling_renew(sampling, true);
	else if (is_copier_stale || ((is_sweep || !hears_of_cpus) && sampler_has_other_cpus(sampler)) ||
		 ((is_sweep || is_throttled) && sampler_has_other_rate_limit(sampler)))
		sampling_renew(sampling, false);
	else
		begin_if_wanted(sampling);

	/* A CPU that has gone offline would look like one whose PMU is full, until its counters are renewed. */
	if (sampling->renewal || sampling->wish.is_wanted)
		return;
	if (chore_is_due(&sampling->next_multiplexing_ns, now_ns, MULTIPLEXING_INTERVAL_NS))
		multiplexing_check(&sampling->multiplexing, &sampler->counters, &sampler->events);
}
