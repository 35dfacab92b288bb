#include "client/fleet/pusher.h"

#include <inttypes.h>
#include <signal.h>

#include "client/period-text.h"
#include "client/request.h"
#include "common/clock.h"

/* History has steps of this length for a day, so a window is the same whenever it is asked for. */
#define WINDOW_S 10

/* For samples that wait for their files to be read. */
#define LAG_S 2
#define NAMES_WAIT_MS 2000

/* Pyroscope refuses what is older than an hour, and more than 4 MB a second. */
#define AGE_MAX_S (55 * 60)
#define BYTES_A_SECOND (2 * MIB)

/* For profd's store. Meanwhile newer windows must not leave its memory. */
#define PATIENCE_NS (120 * NS_PER_S)

#define PAUSE_MAX_S 30
#define RETRY_AFTER_MAX_S 300
#define COMPLAINT_INTERVAL_NS (600 * NS_PER_S)

/* Of a single run, while the server asks for a pause or does not answer. */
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

static int save(struct pusher *pusher, struct bookmark bookmark, struct complaint *why)
{
	int r = pusher->bookmark_fd < 0 ? 0 : bookmark_write(pusher->bookmark_fd, &bookmark);

	if (r < 0)
		return complain(why, "Cannot write in the state directory: %s.", strerror(-r));
	pusher->bookmark = bookmark;
	return 0;
}

static void drop(struct pusher *pusher, const struct series_part *part, enum delivery delivery,
		 const struct complaint *why)
{
	pusher->n_dropped++;
	if (may_complain(pusher) || pusher->is_once)
		log_warning("The profile of %s at %s %s (%" PRIu64 " so far). %s", part->after.service.text,
			    format_moment(pusher->bookmark.window_s * NS_PER_S).text,
			    delivery == DELIVERY_UNKNOWN ? "may not have arrived, and is not sent again"
							 : "is left out",
			    pusher->n_dropped, why->text);
}

/* The bookmark moves first, and back only if the part has certainly not been stored. */
static int deliver(struct pusher *pusher, const struct series_part *part, struct complaint *why)
{
	struct bookmark before = pusher->bookmark;
	enum delivery delivery;

	if (save(pusher, (struct bookmark){ before.window_s, part->after }, why) < 0)
		return -EIO;
	delivery = pyroscope_send(pusher->server, part, before.window_s, before.window_s + WINDOW_S, why);
	if (delivery == DELIVERY_DONE) {
		if (TAKE(pusher->n_failures, 0) > 1)
			log_info("Pushing again, from %s.", format_moment(before.window_s * NS_PER_S).text);
		pusher->n_sent++;
		return 0;
	}
	if (delivery == DELIVERY_UNKNOWN || delivery == DELIVERY_REFUSED ||
	    (delivery == DELIVERY_TOO_LARGE && part->n_stacks == 1)) {
		pusher->is_server_in_doubt = delivery == DELIVERY_UNKNOWN;
		drop(pusher, part, delivery, why);
		/* The pauses keep a gateway that has lost its server from using up all that is waiting. */
		return delivery == DELIVERY_UNKNOWN ? -EAGAIN : 0;
	}
	pusher->bookmark = before;
	if (save(pusher, before, why) < 0)
		return -EIO;
	if (delivery == DELIVERY_TOO_LARGE)
		pusher->stacks_max = part->n_stacks / 2;
	return delivery == DELIVERY_TOO_LARGE ? 0 : delivery == DELIVERY_TOO_FAST ? -EAGAIN : -EIO;
}

/* Returns 1 if there was one. */
static int push_part(struct pusher *pusher, const struct series *series, struct complaint *why)
{
	_cleanup_(series_part_done) struct series_part part = {};
	int r = series_next_part(series, &pusher->bookmark.position, pusher->stacks_max, &part);
	sigset_t stops, before;

	if (r <= 0)
		return r < 0 ? complain(why, "Out of memory.") : 0;
	/* A server that takes profiles and never answers would otherwise cost all of them. */
	if (pusher->is_server_in_doubt && !pyroscope_is_back(pusher->server, why))
		return -EIO;
	pusher->is_server_in_doubt = false;

	/* At any other time the bookmark is right, and a signal may simply end us. */
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigprocmask(SIG_BLOCK, &stops, &before);
	r = deliver(pusher, &part, why);
	sigprocmask(SIG_SETMASK, &before, NULL);
	pause_for(part.plain_size * NS_PER_S / BYTES_A_SECOND);
	return r ?: 1;
}

static int check_coverage(struct pusher *pusher, const struct coverage *coverage, struct complaint *why)
{
	if (!*coverage->problem) {
		pusher->patience_end_ns = 0;
		pusher->goes_without_store = false;
		if (coverage->oldest_wall_ns != 0 && !TAKE(pusher->has_told_of_beginning, true))
			log_notice("History begins at %s.", format_moment(coverage->oldest_wall_ns).text);
		return 0;
	}
	pusher->patience_end_ns = pusher->patience_end_ns ?: monotonic_ns() + PATIENCE_NS;
	if (monotonic_ns() < pusher->patience_end_ns)
		return complain(why, "profd cannot read its history on disk: %s.", coverage->problem);
	if (!TAKE(pusher->goes_without_store, true))
		log_warning("Going on without profd's history on disk: %s.", coverage->problem);
	return 0;
}

static int push_window(struct pusher *pusher, struct complaint *why)
{
	struct profile_request request = { pusher->filter, DETAIL_THREADS, .span_s = WINDOW_S,
					   .wait_ms = NAMES_WAIT_MS };
	uint64_t next_s = pusher->bookmark.window_s + WINDOW_S;
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(series_done) struct series series = { .profile = &profile };
	int r;

	request.filter.since = (struct moment){ MOMENT_WALL, pusher->bookmark.window_s * NS_PER_S };
	request.filter.until = (struct moment){ MOMENT_WALL, next_s * NS_PER_S };
	if (request_profile(pusher->client, &request, &profile, why) < 0 ||
	    check_coverage(pusher, &profile.coverage, why) < 0)
		return -EIO;
	if (series_build(&series) < 0)
		return complain(why, "Out of memory.");
	pusher->stacks_max = PART_SAMPLES_MAX;
	do
		r = push_part(pusher, &series, why);
	while (r > 0);
	if (r == 0)
		pusher->bookmark = (struct bookmark){ .window_s = next_s };
	return r;
}

static void keep_within_reach(struct pusher *pusher, uint64_t now_wall_ns)
{
	uint64_t window_s = pusher->bookmark.window_s, now_s = window_at(now_wall_ns);

	if (window_s > now_s + WINDOW_S) {
		log_warning("The clock has been set back. Going on from its new time.");
		pusher->bookmark = (struct bookmark){ .window_s = now_s + WINDOW_S };
	} else if (window_s + AGE_MAX_S < now_s) {
		if (may_complain(pusher))
			log_warning("Leaving out what is from before %s: Pyroscope takes nothing that old. profd still "
				    "has it.",
				    format_moment((now_s - AGE_MAX_S) * NS_PER_S).text);
		pusher->bookmark = (struct bookmark){ .window_s = now_s - AGE_MAX_S };
	}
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
	struct complaint why;

	if (pusher->bookmark.window_s == 0) {
		pusher->bookmark.window_s = window_at(since.kind == MOMENT_WALL ? MIN(since.ns, now_wall_ns)
										: ns_minus(now_wall_ns, since.ns));
		keep_within_reach(pusher, now_wall_ns);
		/* If this fails, so will the first delivery. */
		(void)save(pusher, pusher->bookmark, &why);
	}
	log_info("Pushing from %s.", format_moment(pusher->bookmark.window_s * NS_PER_S).text);
}

int pusher_run(struct pusher *pusher)
{
	struct complaint why;

	for (begin(pusher);;) {
		uint64_t now_wall_ns = clock_ns(CLOCK_REALTIME), due_wall_ns;
		int r;

		keep_within_reach(pusher, now_wall_ns);
		due_wall_ns = (pusher->bookmark.window_s + WINDOW_S + LAG_S) * NS_PER_S;
		if (due_wall_ns > now_wall_ns && pusher->is_once)
			break;
		if (due_wall_ns > now_wall_ns) {
			/* Each machine at a moment of its own. */
			pause_for(due_wall_ns - now_wall_ns + hash_seed % (WINDOW_S * NS_PER_S / 4));
			continue;
		}
		r = push_window(pusher, &why);
		if (r == 0)
			continue;
		if (++pusher->n_failures > (r == -EAGAIN ? ONCE_FAILURES_MAX : 0) && pusher->is_once)
			return log_error_errno(r, "%s", why.text);
		back_off(pusher, &why);
	}
	(void)save(pusher, pusher->bookmark, &why);
	log_info("Pushed %" PRIu64 " profiles, up to %s.", pusher->n_sent,
		 format_moment(pusher->bookmark.window_s * NS_PER_S).text);
	return pusher->n_dropped > 0 ? -EIO : 0;
}
