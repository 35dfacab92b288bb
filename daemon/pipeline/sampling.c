#include "daemon/pipeline/sampling.h"

#include "common/clock.h"

#define RETRY_DOUBLINGS_MAX 5

static struct renewal *new_renewal(const struct sampling *sampling, bool is_reload)
{
	struct sampler_settings settings = { helpers_counters_socket(sampling->daemon->helpers),
					     is_reload ? 0 : sampling->slowdown, sampling->sampler && !is_reload };

	return renewal_new(sampling->daemon->config, settings, is_reload);
}

static void keep_what_was_said(struct sampling *sampling, struct renewal *renewal)
{
	log_book_done(&sampling->said);
	sampling->said = TAKE(renewal->log, (struct log_book){});
}

int sampling_open(struct sampling *sampling)
{
	struct renewal *renewal = new_renewal(sampling, false);
	int status;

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

/* All that can fail in putting a sampler to work. */
struct wiring {
	struct watch_vec watches;
	struct idle_backoff idle_backoff;
	struct drain drain;
};

static void wiring_done(struct wiring *wiring)
{
	watches_done(&wiring->watches);
	idle_backoff_done(&wiring->idle_backoff);
	drain_done(&wiring->drain);
}

static int wire(const struct sampling *sampling, struct sampler *sampler, struct record_sink sink,
		struct wiring *wiring)
{
	const struct sampling_handlers *handlers = &sampling->handlers;
	int r = idle_backoff_init(&wiring->idle_backoff, sampling->daemon->base, &sampler->counters, &wiring->watches,
				  handlers->on_bell, handlers->userdata)
			?: drain_init(&wiring->drain, &sampler->counters, sink, monotonic_ns);

	wiring->drain.idle_judge = recorder_idle_judge(&sampling->daemon->recorder);
	r = r ?: counters_enable(&sampler->counters);
	return r < 0 ? log_error_errno(r, "Cannot start the counters: %m") : 0;
}

/* The wiring is left with what was in force. */
static void exchange(struct sampling *sampling, struct wiring *wiring)
{
	wiring->watches = TAKE(sampling->watches, wiring->watches);
	wiring->idle_backoff = TAKE(sampling->idle_backoff, wiring->idle_backoff);
	wiring->drain = TAKE(sampling->drain, wiring->drain);
	event_roster_enter(&sampling->daemon->events, &sampling->sampler->events, &sampling->sampler->counters.decoder);
}

static void on_handover(evutil_socket_t unused, short what, void *userdata);

int sampling_start(struct sampling *sampling, struct record_sink sink)
{
	_cleanup_(wiring_done) struct wiring wiring = {};
	int r;

	sampling->handover = evtimer_new(sampling->daemon->base, on_handover, sampling);
	r = sampling->handover ? wire(sampling, sampling->sampler, sink, &wiring) : log_oom();
	if (r == 0)
		exchange(sampling, &wiring);
	return r;
}

void sampling_stop(struct sampling *sampling)
{
	sampling->is_stopped = true;
	(void)counters_stop_sampling(&sampling->sampler->counters);
}

void sampling_done(struct sampling *sampling)
{
	if (sampling->handover)
		event_free(sampling->handover);
	renewal_free(sampling->renewal);
	watches_done(&sampling->watches);
	idle_backoff_done(&sampling->idle_backoff);
	drain_done(&sampling->drain);
	sampler_free(sampling->sampler);
	log_book_done(&sampling->said);
}

/* History tells events apart by the second, so another set of them begins with one. */
static void on_renewal_ended(evutil_socket_t unused, short what, void *userdata)
{
	struct sampling *sampling = userdata;
	const struct sampler *next = sampling->renewal->sampler;
	uint64_t now_at = timebase_at(&sampling->daemon->history.timebase, monotonic_ns());
	bool has_other_events = next && !event_roster_has_just(&sampling->daemon->events, &next->events);
	struct timeval delay = ns_to_timeval(has_other_events ? NS_PER_S - now_at % NS_PER_S + 10 * NS_PER_MS : 0);

	event_add(sampling->handover, &delay);
}

static void begin_if_wanted(struct sampling *sampling)
{
	bool is_reload = sampling->n_reloads_begun < sampling->n_reloads_asked;
	bool is_due = sampling->wants_renewal && !sampling->cgroup_removed && monotonic_ns() >= sampling->retry_ns;

	if (sampling->renewal || sampling->is_stopped || !(is_reload || is_due))
		return;
	sampling->renewal = new_renewal(sampling, is_reload);
	/* The next check tries again. */
	if (!sampling->renewal ||
	    renewal_start(sampling->renewal, sampling->daemon->base, on_renewal_ended, sampling) < 0) {
		renewal_free(TAKE_PTR(sampling->renewal));
		return;
	}
	sampling->n_reloads_begun = sampling->n_reloads_asked;
	sampling->renewal_mends_records = TAKE(sampling->has_missed_records, false);
	sampling->renewal_was_wanted = TAKE(sampling->wants_renewal, false);
}

static int hand_over(struct sampling *sampling, struct renewal *renewal)
{
	_cleanup_(wiring_done) struct wiring wiring = {};
	struct sampler *last = sampling->sampler, *next = renewal->sampler;
	bool has_missed_records = sampling->renewal_mends_records || next->cgroup_inode != last->cgroup_inode;
	struct cpuset common = last->online;
	int r = wire(sampling, next, sampling->drain.sink, &wiring);

	if (r < 0)
		return r;
	sampling->handlers.pass(sampling->handlers.userdata);
	drain_take_over(&wiring.drain, &sampling->drain);
	cpuset_intersect(&common, &next->online);
	has_missed_records |= cpuset_count(&common) < cpuset_count(&next->online);

	sampling->sampler = TAKE(renewal->sampler, last);
	sampling->cgroup_removed = false;
	exchange(sampling, &wiring);
	if (renewal->is_reload)
		daemon_take_config(sampling->daemon, TAKE_PTR(renewal->new_config));
	sampling->handlers.changed(sampling->handlers.userdata, renewal->is_reload, has_missed_records);
	return 0;
}

static void on_handover(evutil_socket_t unused, short what, void *userdata)
{
	struct sampling *sampling = userdata;
	struct renewal *renewal = sampling->renewal;
	bool has_succeeded = renewal->sampler;

	if (sampling->is_stopped)
		return;
	if (has_succeeded && !event_roster_has_room(&sampling->daemon->events, &renewal->sampler->events)) {
		log_divert(&renewal->log);
		log_error("One run of profd can have at most %d different events. Restart it.", EVENTS_MAX);
		log_divert(NULL);
		has_succeeded = false;
	}
	log_book_tell(&renewal->log, renewal->is_reload ? NULL : &sampling->said);
	has_succeeded = has_succeeded && hand_over(sampling, renewal) == 0;
	if (renewal->is_reload)
		daemon_reloaded(sampling->daemon, sampling->n_reloads_begun, has_succeeded, &renewal->log);
	if (has_succeeded || !renewal->is_reload)
		keep_what_was_said(sampling, renewal);

	if (has_succeeded) {
		sampling->n_failures = 0;
	} else if (sampling->renewal_was_wanted) {
		sampling->wants_renewal = true;
		sampling->has_missed_records |= sampling->renewal_mends_records;
		sampling->retry_ns =
			monotonic_ns() + (NS_PER_S / 2 << MIN(sampling->n_failures++, RETRY_DOUBLINGS_MAX));
	}
	renewal_free(TAKE_PTR(sampling->renewal));
	begin_if_wanted(sampling);
}

void sampling_renew(struct sampling *sampling, bool has_missed_records)
{
	sampling->wants_renewal = true;
	sampling->has_missed_records |= has_missed_records;
	begin_if_wanted(sampling);
}

uint64_t sampling_reload(struct sampling *sampling)
{
	sampling->n_reloads_asked++;
	begin_if_wanted(sampling);
	return sampling->n_reloads_asked;
}

void sampling_check(struct sampling *sampling)
{
	enum cgroup_fate fate = sampler_cgroup_fate(sampling->sampler);

	if (!TAKE(sampling->cgroup_removed, fate == CGROUP_REMOVED) && fate == CGROUP_REMOVED)
		log_warning("The cgroup %s has been removed, so nothing is sampled until it is created again.",
			    sampling->sampler->port.cgroup);
	if (sampling->renewal || sampling->is_stopped)
		return;
	if (fate == CGROUP_REPLACED || sampler_has_died(sampling->sampler))
		sampling_renew(sampling, true);
	begin_if_wanted(sampling);
}
