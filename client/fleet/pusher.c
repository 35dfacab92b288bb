#include "client/fleet/pusher.h"

#include <inttypes.h>
#include <signal.h>

#include "client/connection/request.h"
#include "client/formats/period-text.h"
#include "common/clock.h"

/* History has steps of this length for a day, so a window is the same whenever it is asked for. */
#define WINDOW_S 10

/* For samples that wait for their files to be read. */
#define LAG_S 2
#define NAMES_WAIT_MS 5000

/* A window that has been sent cannot be mended, so one whose names are still being read waits up to this age. */
#define NAMES_PATIENCE_S 60

/* Pyroscope refuses what is older than an hour, and more than 4 MB a second. */
#define AGE_MAX_S (55 * 60)
#define BYTES_A_SECOND (2 * MIB)

/* For profd's store. Meanwhile newer windows must not leave its memory. */
#define PATIENCE_NS (120 * NS_PER_S)

#define PAUSE_MAX_S 30
#define RETRY_AFTER_MAX_S 300
#define COMPLAINT_INTERVAL_NS (600 * NS_PER_S)

/* Of a single run, while a pause may help. */
#define ONCE_FAILURES_MAX 5

static uint64_t window_at(uint64_t wall_ns)
{
	return wall_ns / NS_PER_S / WINDOW_S * WINDOW_S;
}

static void pause_for(uint64_t ns)
{
	nanosleep(&(struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) }, NULL);
}

static bool may_complain(struct pusher *pusher)
{
	if (monotonic_ns() < pusher->next_complaint_ns)
		return false;
	pusher->next_complaint_ns = monotonic_ns() + COMPLAINT_INTERVAL_NS;
	return true;
}

static void forget_window(struct pusher *pusher)
{
	series_done(&pusher->series);
	profile_done(&pusher->profile);
	pusher->series = (struct series){};
}

void pusher_done(struct pusher *pusher)
{
	forget_window(pusher);
	backlog_done(&pusher->backlog);
	pyroscope_freep(&pusher->server);
	closep(&pusher->bookmark_fd);
}

static void go_to_window(struct pusher *pusher, uint64_t window_s)
{
	forget_window(pusher);
	pusher->bookmark = (struct bookmark){ .window_s = window_s };
}

/* The file never runs ahead of what the server has taken, so failing to write it costs only copies after a restart. */
static void save(struct pusher *pusher)
{
	const struct bookmark *bookmark = &pusher->bookmark;
	int r;

	if (pusher->bookmark_fd < 0)
		return;
	if (pusher->backlog.parts.n > 0)
		bookmark = &pusher->backlog.parts.items[0].bookmark;
	r = bookmark_write(pusher->bookmark_fd, bookmark);
	if (r < 0 && !pusher->is_unsaved)
		log_warning("Cannot write in the state directory: %s. A restart would not know what has been sent.",
			    strerror(-r));
	pusher->is_unsaved = r < 0;
}

static void leave_out(struct pusher *pusher, const struct series_part *part, uint64_t window_s, const char *reason)
{
	pusher->n_dropped++;
	if (may_complain(pusher) || pusher->is_once)
		log_warning("The profile of %s at %s is left out (%" PRIu64 " so far). %s", part->after.service.text,
			    format_moment(window_s * NS_PER_S).text, pusher->n_dropped, reason);
}

static void leave_out_held(struct pusher *pusher, struct held_part *held, const char *reason)
{
	leave_out(pusher, &held->part, held->bookmark.window_s, reason);
	backlog_remove(&pusher->backlog, held);
}

static enum delivery send_part(struct pusher *pusher, const struct series_part *part, uint64_t window_s,
			       struct complaint *why)
{
	enum delivery delivery = pyroscope_send(pusher->server, part, window_s, window_s + WINDOW_S, why);

	if (delivery == DELIVERY_DONE) {
		if (pusher->n_failures > 1)
			log_info("Pushing again, from %s.", format_moment(window_s * NS_PER_S).text);
		pusher->n_failures = 0;
		pusher->n_sent++;
	}
	return delivery;
}

/* This and send_held_part() return -EAGAIN where a pause may help, and -EIO where more is likely to be needed. */
static int send_new_part(struct pusher *pusher, struct series_part *part, struct complaint *why)
{
	struct bookmark *bookmark = &pusher->bookmark;
	int r = 0;

	switch (send_part(pusher, part, bookmark->window_s, why)) {
	case DELIVERY_DONE:
		break;
	case DELIVERY_TOO_LARGE:
		if (part->n_stacks > 1) {
			bookmark->stacks_max = part->n_stacks / 2;
			return 0;
		}
		leave_out(pusher, part, bookmark->window_s, why->text);
		break;
	case DELIVERY_REFUSED:
		leave_out(pusher, part, bookmark->window_s, why->text);
		break;
	case DELIVERY_SERVER_ERROR:
		if (backlog_add(&pusher->backlog, bookmark, part, pusher->n_sent, monotonic_ns()) < 0)
			return -EAGAIN;
		r = -EAGAIN;
		break;
	case DELIVERY_LATER:
		return -EAGAIN;
	case DELIVERY_FAILED:
		return -EIO;
	}
	bookmark->position = part->after;
	return r;
}

static int send_held_part(struct pusher *pusher, struct held_part *held, struct complaint *why)
{
	switch (send_part(pusher, &held->part, held->bookmark.window_s, why)) {
	case DELIVERY_DONE:
		backlog_remove(&pusher->backlog, held);
		break;
	case DELIVERY_TOO_LARGE:
	case DELIVERY_REFUSED:
		leave_out_held(pusher, held, why->text);
		break;
	case DELIVERY_SERVER_ERROR:
		if (!held_part_fail(held, pusher->n_sent, monotonic_ns()))
			return -EAGAIN;
		/* The server is up, so the others need not wait. */
		if (held_part_is_hopeless(held))
			leave_out_held(pusher, held, why->text);
		break;
	case DELIVERY_LATER:
		return -EAGAIN;
	case DELIVERY_FAILED:
		return -EIO;
	}
	return 0;
}

/* Stopping between a delivery and its bookmark would cost a copy, so signals wait. Returns the mask to restore. */
static sigset_t begin_delivery(void)
{
	sigset_t stops, before;

	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, &before);
	return before;
}

static void end_delivery(struct pusher *pusher, const sigset_t *mask, size_t plain_size)
{
	save(pusher);
	sigprocmask(SIG_SETMASK, mask, NULL);
	pause_for(plain_size * NS_PER_S / BYTES_A_SECOND);
}

static int check_coverage(struct pusher *pusher, const struct coverage *coverage, struct complaint *why)
{
	if (!*coverage->problem) {
		pusher->patience_end_ns = 0;
		pusher->goes_without_store = false;
		if (coverage->oldest_wall_ns != 0 && !pusher->has_told_of_beginning) {
			log_notice("History begins at %s.", format_moment(coverage->oldest_wall_ns).text);
			pusher->has_told_of_beginning = true;
		}
		return 0;
	}
	if (pusher->patience_end_ns == 0)
		pusher->patience_end_ns = monotonic_ns() + PATIENCE_NS;
	if (monotonic_ns() < pusher->patience_end_ns)
		return complain(why, "profd cannot read its history on disk: %s.", coverage->problem);
	if (!pusher->goes_without_store)
		log_warning("Going on without profd's history on disk: %s.", coverage->problem);
	pusher->goes_without_store = true;
	return 0;
}

/* 1 once it is there, and 0 if it is worth asking for again. */
static int fetch_window(struct pusher *pusher, uint64_t now_wall_ns, struct complaint *why)
{
	struct profile_request request = { pusher->filter, DETAIL_THREADS, .span_s = WINDOW_S,
					   .wait_ms = NAMES_WAIT_MS };
	uint64_t end_s = pusher->bookmark.window_s + WINDOW_S;
	struct profile *profile = &pusher->profile;

	forget_window(pusher);
	request.filter.since = (struct moment){ MOMENT_WALL, pusher->bookmark.window_s * NS_PER_S };
	request.filter.until = (struct moment){ MOMENT_WALL, end_s * NS_PER_S };
	if (request_profile(pusher->client, &request, profile, why) < 0)
		return -EIO;
	if (check_coverage(pusher, &profile->coverage, why) < 0)
		return -EIO;
	if (profile->frames_pending + profile->samples_pending > 0 &&
	    now_wall_ns < (end_s + NAMES_PATIENCE_S) * NS_PER_S) {
		pause_for(NS_PER_S);
		return 0;
	}
	pusher->series.profile = profile;
	if (series_build(&pusher->series) < 0) {
		forget_window(pusher);
		return complain(why, "Out of memory.");
	}
	return 1;
}

static int push_new_part(struct pusher *pusher, uint64_t now_wall_ns, struct complaint *why)
{
	_cleanup_(series_part_done) struct series_part part = {};
	const struct bookmark *bookmark = &pusher->bookmark;
	sigset_t mask;
	int r;

	if (!pusher->series.profile) {
		r = fetch_window(pusher, now_wall_ns, why);
		if (r <= 0)
			return r;
	}
	r = series_next_part(&pusher->series, &bookmark->position, bookmark->stacks_max ?: PART_SAMPLES_MAX, &part);
	if (r < 0)
		return complain(why, "Out of memory.");
	if (r == 0) {
		go_to_window(pusher, bookmark->window_s + WINDOW_S);
		return 0;
	}
	mask = begin_delivery();
	r = send_new_part(pusher, &part, why);
	end_delivery(pusher, &mask, part.plain_size);
	return r;
}

static int push_held_part(struct pusher *pusher, struct held_part *held, struct complaint *why)
{
	size_t plain_size = held->part.plain_size;
	sigset_t mask = begin_delivery();
	int r = send_held_part(pusher, held, why);

	end_delivery(pusher, &mask, plain_size);
	return r;
}

static void keep_within_reach(struct pusher *pusher, uint64_t now_wall_ns)
{
	uint64_t window_s = pusher->bookmark.window_s, now_s = window_at(now_wall_ns);
	const struct held_part_vec *held = &pusher->backlog.parts;

	if (window_s > now_s + WINDOW_S) {
		log_warning("The clock has been set back. Going on from its new time.");
		go_to_window(pusher, now_s + WINDOW_S);
	} else if (window_s + AGE_MAX_S < now_s) {
		if (may_complain(pusher))
			log_warning("Leaving out what is from before %s: Pyroscope takes nothing that old. profd still "
				    "has it.",
				    format_moment((now_s - AGE_MAX_S) * NS_PER_S).text);
		go_to_window(pusher, now_s - AGE_MAX_S);
	}
	while (held->n > 0 && held->items[0].bookmark.window_s + AGE_MAX_S < now_s)
		leave_out_held(pusher, &held->items[0], "Pyroscope takes nothing that old. profd still has it.");
}

/* The random part keeps a fleet from coming back all at once. */
static void back_off(struct pusher *pusher, const struct complaint *why)
{
	uint64_t pause_ns = MIN(1U << MIN(pusher->n_failures - 1, 8U), PAUSE_MAX_S) * NS_PER_S;
	uint64_t asked_ns = MIN(pyroscope_retry_after_s(pusher->server), RETRY_AFTER_MAX_S) * NS_PER_S;

	if (pusher->n_failures == 2 || (pusher->n_failures > 2 && may_complain(pusher)))
		log_warning("Cannot push for now, and will catch up later. %s", why->text);
	pause_for(MAX(pause_ns / 2, asked_ns) + hash_seed % (pause_ns / 2));
}

static void begin(struct pusher *pusher)
{
	uint64_t now_wall_ns = clock_ns(CLOCK_REALTIME);
	struct moment since = pusher->filter.since;

	if (pusher->bookmark.window_s == 0) {
		uint64_t begin_wall_ns = since.kind == MOMENT_WALL ? since.ns : ns_minus(now_wall_ns, since.ns);

		pusher->bookmark.window_s = window_at(MIN(begin_wall_ns, now_wall_ns));
		keep_within_reach(pusher, now_wall_ns);
		save(pusher);
	}
	log_info("Pushing from %s.", format_moment(pusher->bookmark.window_s * NS_PER_S).text);
}

/* Ends a single run. If all that is left has failed while others were taken, it would hold the bookmark back in every
 * later run too. */
static int give_up(struct pusher *pusher, bool has_caught_up, int error, const struct complaint *why)
{
	const struct held_part_vec *parts = &pusher->backlog.parts;
	bool may_be_outage = !has_caught_up || error != -EAGAIN;

	VEC_FOREACH(held, parts)
		if (held->n_strikes == 0)
			may_be_outage = true;
	while (!may_be_outage && parts->n > 0)
		leave_out_held(pusher, &parts->items[0], "The server took others, and kept failing on this one.");
	save(pusher);
	return log_error_errno(error, "%s", why->text);
}

int pusher_run(struct pusher *pusher)
{
	struct complaint why;

	for (begin(pusher);;) {
		uint64_t now_wall_ns = clock_ns(CLOCK_REALTIME), due_wall_ns;
		struct held_part *held;
		int r = 0;

		keep_within_reach(pusher, now_wall_ns);
		due_wall_ns = (pusher->bookmark.window_s + WINDOW_S + LAG_S) * NS_PER_S;
		held = backlog_find_due(&pusher->backlog, pusher->n_sent, monotonic_ns());
		if (!held && due_wall_ns > now_wall_ns)
			held = backlog_find_spare(&pusher->backlog, pusher->is_once, monotonic_ns());

		if (held)
			r = push_held_part(pusher, held, &why);
		else if (due_wall_ns <= now_wall_ns)
			r = push_new_part(pusher, now_wall_ns, &why);
		else if (pusher->is_once)
			break;
		else /* each machine wakes at a moment of its own */
			pause_for(due_wall_ns - now_wall_ns + hash_seed % (WINDOW_S * NS_PER_S / 4));
		if (r == 0)
			continue;

		pusher->n_failures++;
		if (pusher->is_once && (r != -EAGAIN || pusher->n_failures > ONCE_FAILURES_MAX))
			return give_up(pusher, due_wall_ns > now_wall_ns, r, &why);
		back_off(pusher, &why);
	}
	save(pusher);
	log_info("Pushed %" PRIu64 " profiles, up to %s.", pusher->n_sent,
		 format_moment(pusher->bookmark.window_s * NS_PER_S).text);
	if (pusher->n_dropped > 0 || pusher->is_unsaved)
		return -EIO;
	return 0;
}
