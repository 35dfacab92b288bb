/* The source for --replay. Unlike the kernel, a file can wait: playing pauses while any sample does, so none is ever
 * cut short for lack of time, and clients are served only once all names are in. */

#include <inttypes.h>

#include "common/clock.h"
#include "common/heap.h"
#include "daemon/daemon.h"

#define RECORDS_PER_TURN 4096
#define HISTORY_BYTES (2048 * MIB)

struct replay {
	struct source source;
	struct daemon *daemon;
	struct recording recording;
	struct event *turn;
	bool has_played;
};

static void replay_free(struct source *source)
{
	struct replay *replay = (struct replay *)source;

	if (replay->turn)
		event_free(replay->turn);
	recording_done(&replay->recording);
	free(replay);
}

static void finish_playing(struct replay *replay)
{
	struct daemon *daemon = replay->daemon;

	if (replay->recording.n_malformed > 0)
		log_warning("Skipped %" PRIu64 " malformed records in %s.", replay->recording.n_malformed,
			    daemon->config->replay);
	daemon->served.until_ns = replay->recording.end_ns;
	recording_done(&replay->recording);
	replay->has_played = true;
}

static void play(struct replay *replay)
{
	struct daemon *daemon = replay->daemon;
	struct record_sink sink = recorder_sink(&daemon->recorder);
	bool has_more = true;

	for (int i = 0; i < RECORDS_PER_TURN && has_more && daemon->recorder.n_waiting == 0; i++)
		has_more = recording_play(&replay->recording, &sink);
	if (daemon->recorder.n_waiting > 0)
		return;

	machine_expire(daemon->machine, recording_position_ns(&replay->recording));
	if (has_more)
		event_add(replay->turn, &(struct timeval){});
	else
		finish_playing(replay);
}

static void serve_once_named(struct daemon *daemon)
{
	char status[128];

	catalog_request_names(daemon->catalog);
	if (recorder_names_pending(&daemon->recorder) > 0)
		return;
	snprintf(status, sizeof(status), "Read %" PRIu64 " samples.", daemon->history.totals.samples);
	daemon_ready(daemon, status);
}

static void progress(struct source *source)
{
	struct replay *replay = (struct replay *)source;

	if (!replay->has_played)
		play(replay);
	if (replay->has_played && !replay->daemon->is_ready)
		serve_once_named(replay->daemon);
}

static void on_turn(evutil_socket_t unused, short what, void *userdata)
{
	progress(userdata);
}

static void describe(struct source *source, json_t *status)
{
	json_object_set_new(status, "records_malformed",
			    json_integer((json_int_t)((struct replay *)source)->recording.n_malformed));
}

static int start(struct daemon *daemon)
{
	struct replay *replay = calloc(1, sizeof(*replay));
	struct complaint why;

	if (!replay)
		return log_oom();
	replay->source = (struct source){ .progress = progress, .describe = describe, .free = replay_free };
	replay->daemon = daemon;
	daemon->source = &replay->source;
	replay->turn = evtimer_new(daemon->base, on_turn, replay);
	if (!replay->turn || event_add(replay->turn, &(struct timeval){}) < 0)
		return log_oom();

	/* The socket first, so that a client can connect at once and wait. */
	if (daemon_prepare(daemon) < 0)
		return -EIO;
	if (recording_open(&replay->recording, daemon->config->replay, &daemon->events.all, &why) < 0)
		return log_error_errno(EINVAL, "Cannot replay %s: %s", daemon->config->replay, why.text);
	return daemon_create_model(daemon, (struct model_settings){
						   .origin = &replay->recording.origin,
						   .begin_ns = replay->recording.begin_ns,
						   .history_bytes = HISTORY_BYTES,
					   });
}

int replay_start(struct daemon *daemon)
{
	heap_favour_speed();
	return start(daemon) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
