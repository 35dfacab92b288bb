#include "client/query/pending.h"

#include <inttypes.h>
#include <signal.h>

#include "client/formats/quantity.h"
#include "client/query/progress.h"
#include "common/clock.h"

/* An answer that comes sooner needs no progress. */
#define SILENCE_NS NS_PER_S

/* profd answers at once if only its next pass can tell more. */
#define PAUSE_US 100000

struct waiter {
	const struct profile *profile; /* the latest answer, or empty */
	uint64_t begin_ns;
	bool shows_progress;
	struct progress progress;
};

static volatile sig_atomic_t is_interrupted;

static void on_interrupt(int number)
{
	is_interrupted = true;
}

struct pending_text format_pending_work(const struct profile *profile)
{
	char samples[64] = "", names[64] = "";
	struct pending_text out;

	if (profile->samples_pending > 0)
		snprintf(samples, sizeof(samples), "the callers of %.32s",
			 format_samples(profile->samples_pending).text);
	if (profile->frames_pending > 0)
		snprintf(names, sizeof(names), "the names of %" PRIu64 " address%s", profile->frames_pending,
			 profile->frames_pending == 1 ? "" : "es");
	snprintf(out.text, sizeof(out.text), "%.56s%s%.56s", samples, *samples && *names ? " and " : "", names);
	return out;
}

static bool keep_waiting(void *userdata)
{
	struct waiter *waiter = userdata;
	uint64_t waited_ns = monotonic_ns() - waiter->begin_ns;
	unsigned waited_s = (unsigned)(waited_ns / NS_PER_S);

	if (is_interrupted)
		return false;
	if (!waiter->shows_progress || waited_ns < SILENCE_NS)
		return true;
	if (profile_has_pending_work(waiter->profile))
		progress_show(&waiter->progress, "Waiting for %s: %u s (Ctrl-C goes on without)",
			      format_pending_work(waiter->profile).text, waited_s);
	else
		progress_show(&waiter->progress, "Waiting for profd: %u s", waited_s);
	return true;
}

/* A period that counts back from now would drift, and keep taking in new work. */
static void pin_period(struct profile_request *request, const struct coverage *coverage)
{
	bool clock_was_set = coverage->end_wall_ns - coverage->begin_wall_ns != coverage->duration_ns;

	if (request->session != 0 || coverage_is_recording(coverage) || clock_was_set)
		return;
	request->filter.since = (struct moment){ MOMENT_WALL, roundup(coverage->begin_wall_ns, NS_PER_MS) };
	request->filter.until = (struct moment){ MOMENT_WALL, coverage->end_wall_ns };
}

static int ask_until_finished(const struct client *client, const struct profile_request *request, struct waiter *waiter,
			      struct profile *profile, struct complaint *why)
{
	uint64_t deadline_ns = waiter->begin_ns + PENDING_WAIT_MAX_S * NS_PER_S;

	while (profile_has_pending_work(profile) && monotonic_ns() < deadline_ns && !is_interrupted) {
		int r;

		usleep(PAUSE_US);
		r = request_profile(client, request, profile, why);
		if (r == 0)
			continue;
		if (!profile_has_pending_work(profile))
			return r; /* the answer before has gone too */
		if (r != -EINTR)
			log_warning("%s", why->text);
		break;
	}
	return 0;
}

int request_finished_profile(const struct client *client, const struct profile_request *request, bool is_quiet,
			     struct profile *profile, struct complaint *why)
{
	struct waiter waiter = { profile, monotonic_ns(), .shows_progress = !is_quiet && progress_is_possible() };
	struct sigaction once = { .sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND }, usual;
	struct profile_request watched = *request;
	int r;

	watched.keep_waiting = keep_waiting;
	watched.userdata = &waiter;
	r = request_profile(client, &watched, profile, why);
	if (r == 0 && profile_has_pending_work(profile)) {
		/* From here on there is an answer to fall back on. */
		sigaction(SIGINT, NULL, &usual);
		if (usual.sa_handler != SIG_IGN)
			sigaction(SIGINT, &once, NULL);
		if (!is_quiet && !waiter.shows_progress)
			log_notice("Waiting up to %d s for %s, which profd is still reading.", PENDING_WAIT_MAX_S,
				   format_pending_work(profile).text);
		pin_period(&watched, &profile->coverage);
		r = ask_until_finished(client, &watched, &waiter, profile, why);
		sigaction(SIGINT, &usual, NULL);
	}
	progress_hide(&waiter.progress);
	return r;
}
