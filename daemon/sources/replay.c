/* The source for --replay. Unlike the kernel, a file can wait: playing pauses while any sample does, so none is ever
 * cut short for lack of time, and clients are served only once all names are in. A saved profile needs no playing. */

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/heap.h"
#include "daemon/capture/recording/recording.h"
#include "daemon/import/import.h"
#include "daemon/pipeline/pipeline.h"

#define RECORDS_PER_TURN 4096
#define PIECE_SIZE (64 * KIB)
#define HISTORY_BYTES (2048 * MIB)

struct replay {
	struct source source;
	struct recording recording;
	int fd;
	bool is_pipe;
	struct event *arrival; /* while a pipe is read */
	struct timer turn;     /* between turns, the loop takes the helpers' answers */
	bool has_played;

	struct cursor saved; /* the mapping of a file that is not perf's */
	struct import import;
};

extern const struct source_kind source_replay;

static void replay_free(struct source *source)
{
	struct replay *replay = (struct replay *)source;

	timer_done(&replay->turn);
	if (replay->arrival)
		event_free(replay->arrival);
	closep(&replay->fd);
	recording_done(&replay->recording);
	import_done(&replay->import);
	if (replay->saved.at)
		munmap((void *)replay->saved.at, replay->saved.left);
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
	struct pipeline *pipeline = replay->source.pipeline;

	report_weaknesses(&replay->recording, pipeline->config->replay);
	pipeline->until_ns = replay->recording.end_ns;
	recording_done(&replay->recording);
	replay->has_played = true;
}

static void play(struct replay *replay)
{
	struct pipeline *pipeline = replay->source.pipeline;
	const struct recorder *recorder = &pipeline->recorder;
	bool has_more = true;

	for (int i = 0; i < RECORDS_PER_TURN && has_more && recorder->n_waiting == 0; i++)
		has_more = recording_play(&replay->recording, &replay->source.sink);
	if (recorder->n_waiting > 0)
		return;

	machine_expire(pipeline->model.machine, recording_position_ns(&replay->recording));
	if (has_more)
		timer_start(&replay->turn, 0);
	else
		finish_playing(replay);
}

static void announce_once_named(struct source *source)
{
	struct pipeline *pipeline = source->pipeline;
	struct status_line line;

	jobs_request_names(&pipeline->model.catalog->jobs);
	if (pipeline_names_pending(pipeline) > 0)
		return;
	snprintf(line.text, sizeof(line.text), "Read %" PRIu64 " samples.",
		 history_totals(&pipeline->recorder.history, ALL_EVENTS).samples);
	if (pipeline->slice)
		STRING_SET(line.text, "Read the profile.");
	source_announce(source, line);
}

static void progress(struct source *source)
{
	struct replay *replay = (struct replay *)source;

	if (!replay->has_played)
		play(replay);
	if (replay->has_played && !source->pipeline->is_ready)
		announce_once_named(source);
}

static void on_turn(void *userdata)
{
	progress(userdata);
}

static void describe(const struct source *source, json_t *status)
{
	const struct replay *replay = (const struct replay *)source;

	json_object_set_new(status, "records_malformed", json_integer((json_int_t)replay->recording.n_malformed));
}

static int refuse(const struct replay *replay, int error, const struct complaint *why)
{
	return log_error_errno(error, "Cannot replay %s: %s", replay->source.pipeline->config->replay,
			       error == -ENOMEM ? "Out of memory." : why->text);
}

static int begin_playing(struct replay *replay)
{
	const struct recording *recording = &replay->recording;

	closep(&replay->fd);
	timer_start(&replay->turn, 0);
	return pipeline_create_model(replay->source.pipeline, &recording->header.origin, recording->begin_ns,
				     HISTORY_BYTES);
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
	const struct pipeline_listener *listener = &replay->source.pipeline->listener;
	struct complaint why;
	int r = read_piece(replay, &why);

	if (r == 0)
		return;
	event_del(replay->arrival);
	restore_interrupt(0);
	if (r < 0)
		refuse(replay, r, &why);
	else
		r = begin_playing(replay);
	if (r < 0)
		listener->on_end(listener->userdata, true);
}

static int watch_pipe(struct replay *replay)
{
	struct event_base *base = replay->source.pipeline->loop->base;

	replay->arrival = event_new(base, replay->fd, EV_READ | EV_PERSIST, on_arrival, replay);
	if (!replay->arrival || event_add(replay->arrival, NULL) < 0)
		return log_oom();
	/* Ctrl-C is how one stops perf, and the terminal sends it to the whole pipeline. */
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = restore_interrupt, .sa_flags = SA_RESTART },
		  &usual_interrupt);
	log_info("Reading the recording until its pipe is closed. The first Ctrl-C is left to perf.");
	return 0;
}

static int open_input(struct replay *replay, const char *path, struct complaint *why)
{
	struct stat status;

	if (streq(path, "-"))
		replay->fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	else
		replay->fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (replay->fd < 0 || fstat(replay->fd, &status) < 0)
		return complain(why, "%m. Give a profile that you may read.");
	if (S_ISDIR(status.st_mode))
		return complain(why, "It is a directory. Give a file that 'perf record' wrote, without --threads.");
	if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
		return complain(why, "It is neither a file nor a pipe. Give what 'perf record' wrote, as in "
				     "'perf record -o - make | profd --replay -'.");
	replay->is_pipe = !S_ISREG(status.st_mode);
	return 0;
}

static bool is_wanted(const struct config *config)
{
	return config->replay != NULL;
}

static int open_source(struct pipeline *pipeline)
{
	struct replay *replay = calloc(1, sizeof(*replay));
	struct complaint why;
	int r;

	if (!replay) {
		log_oom();
		return EXIT_FAILURE;
	}
	replay->fd = -1;
	recording_init(&replay->recording, &pipeline->events.all);
	source_attach(&replay->source, &source_replay, pipeline);
	replay->source.events = &pipeline->events.all;

	heap_favour_speed();
	r = open_input(replay, pipeline->config->replay, &why);
	if (r < 0) {
		refuse(replay, r, &why);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static bool is_of_perf(int fd)
{
	char magic[9] = "";

	return pread(fd, magic, sizeof(magic) - 1, 0) < 0 || streq(magic, "PERFILE2") || streq(magic, "2ELIFREP");
}

static int read_saved(struct replay *replay, struct complaint *why)
{
	struct pipeline *pipeline = replay->source.pipeline;
	off_t size = lseek(replay->fd, 0, SEEK_END);
	int r;

	if (size > 0) {
		void *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, replay->fd, 0);

		if (bytes == MAP_FAILED)
			return complain(why, "%m. Copy it to a local disk.");
		replay->saved = cursor_over(bytes, (size_t)size);
	}
	r = import_read(&replay->import, replay->saved, why);
	if (r < 0)
		return r;
	pipeline->slice = &replay->import.slice;
	replay->recording.header.origin.has_names = true;
	replay->has_played = true;
	return 0;
}

/* A recording may be anybody's, so it is read only now that the capabilities are gone. */
static int start(struct source *source)
{
	struct replay *replay = (struct replay *)source;
	struct complaint why;
	int r;

	if (timer_init(&replay->turn, source->pipeline->loop, on_turn, replay) < 0)
		return log_oom();
	if (replay->is_pipe)
		return watch_pipe(replay);
	if (is_of_perf(replay->fd))
		r = recording_read_file(&replay->recording, replay->fd, &why);
	else
		r = read_saved(replay, &why);
	if (r < 0)
		return refuse(replay, r, &why);
	return begin_playing(replay);
}

const struct source_kind source_replay = {
	.is_wanted = is_wanted,
	.has_own_time = true,
	.open = open_source,
	.start = start,
	.free = replay_free,
	.progress = progress,
	.describe = describe,
};
