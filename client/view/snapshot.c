#include "client/view/snapshot.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "client/analysis/wait-callers.h"
#include "client/query/query.h"
#include "common/clock.h"

void snapshot_free(struct snapshot *snapshot)
{
	profile_done(&snapshot->profile);
	timeline_done(&snapshot->timeline);
	free(snapshot);
}

static void fetch_timeline(struct snapshot *snapshot)
{
	_cleanup_(json_decrefp) json_t *json = NULL;
	struct complaint ignored;
	char parameters[32];

	if (coverage_is_recording(&snapshot->profile.coverage) || snapshot->profile.coverage.is_saved)
		snapshot->surroundings.since = snapshot->surroundings.until = (struct moment){};
	snprintf(parameters, sizeof(parameters), "buckets=%u", snapshot->n_buckets);
	if (request_filtered_json(&snapshot->client, "/v1/timeline", &snapshot->surroundings, parameters, &json,
				  &ignored) == 0)
		(void)timeline_from_json(json, &snapshot->timeline);
}

void snapshot_fetch(struct snapshot *snapshot)
{
	uint64_t begin_ns = monotonic_ns();

	snapshot->error = request_samples(&snapshot->client, &snapshot->request, &snapshot->profile, &snapshot->why);
	if (snapshot->error == 0 || snapshot->error == -ENODATA) {
		snapshot->headline = headline_of(&snapshot->profile);
		fetch_timeline(snapshot);
		snapshot->wait_note = request_wait_note(&snapshot->client, &snapshot->request,
							&snapshot->profile.coverage, snapshot->profile.measure);
		if (snapshot->error < 0)
			complaint_add_note(&snapshot->why, &snapshot->wait_note);
		else if (profile_name_wait_callers(&snapshot->profile) < 0)
			snapshot->error = complain(&snapshot->why, "Out of memory.");
	}
	snapshot->took_ns = monotonic_ns() - begin_ns;
}

static void *fetch(void *userdata)
{
	struct snapshot *snapshot = userdata;

	snapshot_fetch(snapshot);
	eventfd_write(snapshot->done_fd, 1);
	return NULL;
}

int snapshot_fetch_in_background(struct snapshot *snapshot, int done_fd, pthread_t *ret)
{
	sigset_t all, before;
	int r;

	snapshot->done_fd = done_fd;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	r = pthread_create(ret, NULL, fetch, snapshot);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -r;
}

bool snapshot_has_detail_of(const struct snapshot *snapshot, const struct profile_request *request)
{
	return snapshot->request.detail >= request->detail &&
	       (request->is_brief || snapshot->profile.task_totals.n == 0);
}
