/* The source for --replay. Unlike the kernel, a file can wait: playing pauses while any sample does, so none is ever
 * cut short for lack of time, and clients are served only once all names are in. */

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/heap.h"
#include "daemon/daemon.h"
#include "daemon/roles/confine.h"

#define RECORDS_PER_TURN 4096
#define PIECE_SIZE (64 * KIB)
#define HISTORY_BYTES (2048 * MIB)

struct replay {
	struct source source;
	struct daemon *daemon;
	struct recording recording;
	int fd;
	struct event *arrival; /* if that is a pipe */
	struct event *turn;
	bool has_played;
};

static void replay_free(struct source *source)
{
	struct replay *replay = (struct replay *)source;

	if (replay->turn)
		event_free(replay->turn);
	if (replay->arrival)
		event_free(replay->arrival);
	closep(&replay->fd);
	recording_done(&replay->recording);
	free(replay);
}

static void report_weaknesses(const struct recording *recording, const char *path)
{
	const struct decoder *decoder = &recording->header.decoder;

	if (recording->n_malformed > 0)
		log_warning("Skipped %" PRIu64 " malformed records in %s.", recording->n_malformed, path);
	if (decoder->n_scaled > 0)
		log_notice("Events took turns on the PMU, so the weights of %" PRIu64
			   " samples are scaled up for the time that was missed.",
			   decoder->n_scaled);
	if (decoder->n_mixed_registers > 0)
		log_warning(
			"%" PRIu64 " samples have no callers: for a precise event on that CPU, the kernel gave an "
			"address and a stack pointer of different moments. Record an event without :p or :P, as with "
			"'-e cycles'.",
			decoder->n_mixed_registers);
}

static void finish_playing(struct replay *replay)
{
	struct daemon *daemon = replay->daemon;

	report_weaknesses(&replay->recording, daemon->config->replay);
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

static int refuse(const struct replay *replay, int error, const struct complaint *why)
{
	return log_error_errno(error, "Cannot replay %s: %s", replay->daemon->config->replay,
			       error == -ENOMEM ? "Out of memory." : why->text);
}

static int begin_playing(struct replay *replay)
{
	closep(&replay->fd);
	if (event_add(replay->turn, &(struct timeval){}) < 0)
		return log_oom();
	return daemon_create_model(replay->daemon, (struct model_settings){
							   .origin = &replay->recording.header.origin,
							   .begin_ns = replay->recording.begin_ns,
							   .history_bytes = HISTORY_BYTES,
						   });
}

/* The loop's, while a pipe is read. */
static struct sigaction usual_interrupt;

static void restore_interrupt(int unused)
{
	sigaction(SIGINT, &usual_interrupt, NULL);
}

/* 1 at the end. */
static int read_piece(struct replay *replay, struct complaint *why)
{
	uint8_t piece[PIECE_SIZE];
	ssize_t size = read(replay->fd, piece, sizeof(piece));
	int r;

	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	if (size < 0)
		return complain(why, "%m. Save it in a file, and replay that.");
	if (size > 0)
		return recording_read_piece(&replay->recording, cursor_over(piece, (size_t)size), why);
	r = recording_end_pieces(&replay->recording, why);
	return r < 0 ? r : 1;
}

static void on_arrival(evutil_socket_t unused, short what, void *userdata)
{
	struct replay *replay = userdata;
	struct complaint why;
	int r;

	r = read_piece(replay, &why);
	if (r == 0)
		return;
	event_del(replay->arrival);
	restore_interrupt(0);
	r = r < 0 ? refuse(replay, r, &why) : begin_playing(replay);
	if (r < 0) {
		replay->daemon->exit_status = EXIT_FAILURE;
		event_base_loopbreak(replay->daemon->base);
	}
}

static int watch_pipe(struct replay *replay)
{
	replay->arrival = event_new(replay->daemon->base, replay->fd, EV_READ | EV_PERSIST, on_arrival, replay);
	if (!replay->arrival || event_add(replay->arrival, NULL) < 0)
		return log_oom();
	/* Ctrl-C is how one stops perf, and the terminal sends it to the whole pipeline. */
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = restore_interrupt, .sa_flags = SA_RESTART },
		  &usual_interrupt);
	log_info("Reading the recording until its pipe is closed. The first Ctrl-C is left to perf.");
	return 0;
}

/* 1 for a regular file, and 0 for a pipe. */
static int open_input(struct replay *replay, const char *path, struct complaint *why)
{
	struct stat status;

	if (streq(path, "-"))
		replay->fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	else
		replay->fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (replay->fd < 0 || fstat(replay->fd, &status) < 0)
		return complain(why, "%m. Give a file that 'perf record' wrote and that you may read.");
	if (S_ISDIR(status.st_mode))
		return complain(why, "It is a directory. Give a file that 'perf record' wrote, without --threads.");
	if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
		return complain(why, "It is neither a file nor a pipe. Give what 'perf record' wrote, as in "
				     "'perf record -o - make | profd --replay -'.");
	return S_ISREG(status.st_mode);
}

static int start(struct daemon *daemon)
{
	struct replay *replay = calloc(1, sizeof(*replay));
	struct complaint why;
	bool is_pipe;
	int r;

	if (!replay)
		return log_oom();
	replay->source = (struct source){ .progress = progress, .describe = describe, .free = replay_free };
	replay->daemon = daemon;
	replay->fd = -1;
	recording_init(&replay->recording, &daemon->events.all);
	daemon->source = &replay->source;
	replay->turn = evtimer_new(daemon->base, on_turn, replay);
	if (!replay->turn)
		return log_oom();

	/* The socket first, so that a client can connect at once and wait. */
	if (daemon_prepare(daemon) < 0)
		return -EIO;
	r = open_input(replay, daemon->config->replay, &why);
	if (r < 0)
		return refuse(replay, r, &why);
	is_pipe = r == 0;
	/* A recording may be anybody's, so it is not read with root's capabilities. */
	r = confine_drop_capabilities();
	if (r < 0)
		return log_error_errno(r, "Cannot drop capabilities: %m");
	if (is_pipe)
		return watch_pipe(replay);
	r = recording_read_file(&replay->recording, replay->fd, &why);
	if (r < 0)
		return refuse(replay, r, &why);
	return begin_playing(replay);
}

int replay_start(struct daemon *daemon)
{
	heap_favour_speed();
	return start(daemon) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
