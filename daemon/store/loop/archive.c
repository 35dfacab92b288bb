#include "daemon/store/loop/archive.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "common/log.h"
#include "daemon/roles/link.h"

/* Names, command lines and cgroups reach history a moment after their samples. */
#define SETTLE_NS NS_PER_S

/* A crash may cost 10 s. A batch is due at this length, or when its oldest sample is this old. */
#define BATCH_NS (5 * NS_PER_S)
#define BATCH_AGE_MAX_NS (7 * NS_PER_S)
#define EMPTY_BATCH_NS (60 * NS_PER_S)

#define RETRY_NS (2 * NS_PER_S)
#define WATCH_NS NS_PER_S
#define SLOW_NS (5 * NS_PER_S)
#define SILENCE_NS (60 * NS_PER_S)
#define VERIFY_INTERVAL_NS (600 * NS_PER_S)

struct archive {
	struct event_base *base;
	struct history *history;
	void (*progress)(void *userdata);
	void *userdata;
	char *directory;
	struct archive_state state;

	struct child *writer;
	struct link *link;
	struct event *advance; /* since a message's handler must not free the link */
	struct event *watch;   /* while a helper is waited for */
	uint64_t asked_ns;     /* 0 unless an answer is due */
	uint64_t retry_ns, next_verify_ns;
	bool has_new_limits, wants_verifying, is_finishing, has_finished, has_told_of_silence;

	struct batcher batcher;
	struct byte_vec batch; /* until it is stored */
	uint64_t batch_end_at, batch_span_ns, until_at, now_at;

	struct child *renamer;
	uint64_t renaming_ns, renamed_ns; /* when the last renamer started, and the last that has ended */
};

static const char *describe_error(int error)
{
	switch (-error) {
	case ENOSPC:
	case EDQUOT:
		return "the disk is full";
	case EROFS:
		return "it is read-only";
	case STORE_TOO_NEW:
		return "the store is from a newer release of profd";
	case STORE_IN_USE:
		return "another profd is using it";
	case EBUSY:
		return "another process has locked the store";
	case EACCES:
		return "without root's capabilities, profd needs to own it and be able to reach it";
	case EPERM:
		return "profd may not change its files or make them private, so it needs to own them";
	case EBADMSG:
		return "the store is damaged in a way that profd cannot repair, so move it away";
	default:
		return strerror(-error);
	}
}

static void set_problem(struct archive *archive, const char *problem)
{
	struct archive_state *state = &archive->state;

	if (streq(problem, state->problem))
		return;
	if (streq(problem, describe_error(-STORE_TOO_NEW)))
		log_error("%s/" STORE_FILE_NAME
			  " is from a newer release of profd, so it is left untouched and only the last "
			  "5 minutes are kept. Upgrade profd, or move that file away.",
			  state->directory);
	else if (*problem)
		log_warning(
			"Cannot write history in %s: %s. The last 5 minutes are kept in memory, and writing resumes by "
			"itself. Put that right, or choose another place with --state-dir.",
			state->directory, problem);
	else
		log_notice("History is being written in %s again.", state->directory);
	STRING_SET(state->problem, problem);
}

/* The problem is the two texts in a row. */
static void note_failure(struct archive *archive, const char *context, const char *cause)
{
	char problem[sizeof(archive->state.problem)];

	snprintf(problem, sizeof(problem), "%s%s", context, cause);
	set_problem(archive, problem);
	archive->retry_ns = monotonic_ns() + RETRY_NS;
}

static void note_writer_failure(struct archive *archive, const struct writer_report *report)
{
	if (report->error == -SQL_REFUSED)
		note_failure(archive, "SQLite refuses a change: ", report->refusal);
	else if (report->awaits_salvage)
		note_failure(archive, "the store is damaged, and cannot be copied to repair it: ",
			     describe_error(report->error));
	else
		note_failure(archive, "", describe_error(report->error));
}

static void start_watching(struct archive *archive)
{
	struct timeval delay = ns_to_timeval(WATCH_NS);

	if (!evtimer_pending(archive->watch, NULL))
		evtimer_add(archive->watch, &delay);
}

static bool is_waiting(const struct archive *archive)
{
	return archive->asked_ns != 0 || archive->renamer || (archive->is_finishing && archive->writer);
}

/* A stopped helper would look like a slow disk for ever, and may hold the store's lock. */
static void continue_if_stopped(struct child *helper, const char *role)
{
	if (helper && child_continue(helper))
		log_warning(
			"%s (PID %d) was stopped by a signal, and has been continued. To pause profd, stop all of it.",
			role, child_pid(helper));
}

static void on_watch(evutil_socket_t unused, short what, void *userdata)
{
	struct archive *archive = userdata;

	continue_if_stopped(archive->writer, WRITER_ROLE);
	continue_if_stopped(archive->renamer, RENAMER_ROLE);
	if (archive->asked_ns != 0 && monotonic_ns() > archive->asked_ns + SILENCE_NS &&
	    !archive->has_told_of_silence) {
		log_warning(WRITER_ROLE
			    " has not answered for a minute, so history is not being written. Check the disk "
			    "of %s.",
			    archive->state.directory);
		archive->has_told_of_silence = true;
	}
	if (is_waiting(archive))
		start_watching(archive);
}

/* The writer closes the store when it finds its socket closed. */
static void end(struct archive *archive)
{
	if (archive->state.stored_until_at < archive->until_at && *archive->state.problem)
		log_warning("The last samples could not be stored: %s.", archive->state.problem);
	archive->until_at = 0;
	link_free(TAKE_PTR(archive->link));
	archive->has_finished = !archive->writer;
	start_watching(archive);
	archive->progress(archive->userdata);
}

static void on_writer_exit(void *userdata, int wait_status)
{
	struct archive *archive = userdata;

	child_free(TAKE_PTR(archive->writer));
	link_free(TAKE_PTR(archive->link));
	archive->asked_ns = 0;
	/* The next one counts its own. */
	archive->state.report.n_repairs = 0;
	if (!archive->is_finishing || archive->until_at != 0)
		note_failure(archive, "", "the process that writes it has died");
	if (archive->is_finishing)
		end(archive);
}

static void on_writer_hangup(void *userdata)
{
	child_kill(((struct archive *)userdata)->writer);
}

/* Whatever memory still has is written again, to a store that has been replaced. */
static void start_over(struct archive *archive)
{
	batcher_start_over(&archive->batcher);
	byte_vec_done(&archive->batch);
	archive->state.stored_until_at = archive->state.report.run_until_at;
}

static void take_report(struct archive *archive, const struct writer_report *report)
{
	struct archive_state *state = &archive->state;
	bool has_late_names = report->has_late_names || state->report.has_late_names;

	if (report->n_repairs != state->report.n_repairs) {
		log_warning("The history in %s was damaged, and has been repaired. %" PRIu64 " s of it are %s. Check "
			    "the disk and the memory.",
			    state->directory, howmany(report->lost_ns, NS_PER_S),
			    report->may_have_lost_more ? "known to be lost, and more may have gone without a trace"
						       : "lost");
		archive->next_verify_ns = 0;
	}
	if (*report->set_aside && !streq(report->set_aside, state->report.set_aside))
		log_warning(
			"All that could be read is in a new store. The damaged one is kept as %s, and can be deleted.",
			report->set_aside);
	if (*report->exposed && !streq(report->exposed, state->report.exposed))
		log_warning(
			"Other users can read the command lines in %s/%s, and profd may not change its mode. Run chmod "
			"600 on it, or delete it.",
			state->directory, report->exposed);
	state->report = *report;
	state->report.has_late_names = has_late_names;
	if (report->error == -STORE_OUT_OF_STEP ||
	    (report->is_complete && report->run_until_at < state->stored_until_at))
		start_over(archive);
	/* The daemon that had the directory until now has stored that time already. */
	if (report->is_complete && report->others_until_at > archive->history->begin_at)
		archive->history->begin_at = roundup(report->others_until_at, NS_PER_S);
}

static void on_writer_message(void *userdata, struct message *message)
{
	struct archive *archive = userdata;
	struct cursor body = message_cursor(message);
	struct writer_report report;

	cursor_copy(&body, &report, sizeof(report));
	if (message->type == WRITER_WRITE && report.error == 0) {
		archive->state.stored_until_at = archive->batch_end_at;
		byte_vec_done(&archive->batch);
	}
	/* The answer that is due tells the same, and more. */
	if (message->type == WRITER_TIDIED && archive->asked_ns != 0)
		return;
	take_report(archive, &report);
	archive->asked_ns = 0;
	archive->has_told_of_silence = false;
	if (!is_waiting(archive))
		evtimer_del(archive->watch);
	if (report.error < 0 && report.error != -STORE_OUT_OF_STEP)
		note_writer_failure(archive, &report);
	else if (message->type == WRITER_WRITE)
		set_problem(archive, "");
	archive->state.has_reported = true;
	/* A refusal is followed up at the next tick, so that one which recurs cannot make the loop spin. */
	if (report.error != -STORE_OUT_OF_STEP || archive->is_finishing || message->type == WRITER_OPEN)
		event_active(archive->advance, 0, 0);
}

static int ask(struct archive *archive, enum writer_message type, const void *body, size_t size)
{
	int r = link_send_body(archive->link, type, body, size);

	archive->asked_ns = r < 0 ? 0 : monotonic_ns();
	start_watching(archive);
	return r;
}

static int send_settings(struct archive *archive)
{
	struct writer_settings settings = { archive->state.limits, archive->history->timebase.run };

	archive->has_new_limits = false;
	return ask(archive, WRITER_OPEN, &settings, sizeof(settings));
}

static int start_writer(struct archive *archive)
{
	_cleanup_close_ int ours = -1, theirs = -1;
	int r = message_socket_pair(&ours, &theirs) ?: child_spawn(archive->base, WRITER_ROLE, &theirs, 1, on_writer_exit, archive, &archive->writer) ?:
		link_new(archive->base, TAKE_FD(ours), (struct link_handlers){ on_writer_message, on_writer_hangup, archive }, &archive->link) ?:
		send_settings(archive);

	if (r < 0) {
		link_free(TAKE_PTR(archive->link));
		child_abandon(TAKE_PTR(archive->writer));
	}
	return r;
}

static bool is_due(const struct archive *archive, const struct block_times *times, bool is_empty)
{
	if (times->end_at <= times->begin_at)
		return false;
	if (archive->is_finishing || *archive->state.problem || times->end_at < archive->until_at)
		return true;
	return times->end_at - times->begin_at >= (is_empty ? EMPTY_BATCH_NS : BATCH_NS) ||
	       (!is_empty && archive->now_at - times->begin_at >= BATCH_AGE_MAX_NS);
}

static int pack_if_due(struct archive *archive)
{
	struct history *history = archive->history;
	bool is_empty;
	struct batch_head head = batch_plan(history, archive->state.stored_until_at, archive->until_at, &is_empty);
	int r;

	if (!is_due(archive, &head.times, is_empty))
		return 0;
	/* A timer, unlike an active event, lets the loop look at its rings first. */
	if (!archive->is_finishing && batcher_work_ahead(&archive->batcher, history, head))
		return event_add(archive->advance, &(struct timeval){}) < 0 ? -ENOMEM : 0;
	head.ends_run = archive->is_finishing && head.times.end_at == archive->until_at;
	r = batcher_pack(&archive->batcher, history, head, &archive->batch);
	if (r < 0)
		byte_vec_done(&archive->batch);
	archive->batch_end_at = head.times.end_at;
	archive->batch_span_ns = head.times.end_at - head.times.begin_at;
	history->closed_at =
		MAX(history->closed_at, batch_plan(history, head.times.end_at, 0, &is_empty).times.begin_at);
	return r;
}

static int send_next(struct archive *archive)
{
	if (!archive->writer)
		return start_writer(archive);
	if (archive->has_new_limits)
		return send_settings(archive);
	if (archive->wants_verifying && monotonic_ns() >= archive->next_verify_ns) {
		archive->wants_verifying = false;
		archive->next_verify_ns = monotonic_ns() + VERIFY_INTERVAL_NS;
		return ask(archive, WRITER_VERIFY, NULL, 0);
	}
	return (archive->batch.n == 0 ? pack_if_due(archive) : 0)
		       ?: archive->batch.n > 0 ? ask(archive, WRITER_WRITE, archive->batch.items, archive->batch.n)
					       : 0;
}

static void advance(struct archive *archive)
{
	int r;

	if (archive->asked_ns != 0 || (archive->is_finishing && archive->until_at == 0))
		return;
	r = monotonic_ns() >= archive->retry_ns ? send_next(archive) : 0;
	if (r < 0 && !archive->writer)
		note_failure(archive, "the process that writes it cannot be started: ", strerror(-r));
	else if (r < 0)
		note_failure(archive, "a batch cannot be handed over: ", strerror(-r));
	if (archive->is_finishing && archive->asked_ns == 0)
		end(archive);
}

static void on_advance(evutil_socket_t unused, short what, void *userdata)
{
	struct archive *archive = userdata;

	advance(archive);
	archive->progress(archive->userdata);
}

void archive_tick(struct archive *archive, uint64_t complete_ns, uint64_t now_ns)
{
	const struct timebase *timebase = &archive->history->timebase;

	if (archive->is_finishing)
		return;
	archive->until_at = timebase_at(timebase, MIN(complete_ns, ns_minus(now_ns, SETTLE_NS))) / NS_PER_S * NS_PER_S;
	archive->now_at = timebase_at(timebase, now_ns);
	advance(archive);
}

bool archive_batch_is_near(const struct archive *archive)
{
	return archive->until_at + NS_PER_S >= archive->batch_end_at + MIN(archive->batch_span_ns, BATCH_NS);
}

void archive_finish(struct archive *archive, uint64_t end_ns)
{
	archive->is_finishing = true;
	archive->until_at = timebase_at(&archive->history->timebase, end_ns) + 1;
	archive->retry_ns = 0;
	archive->wants_verifying = false;
	child_abandon(TAKE_PTR(archive->renamer));
	advance(archive);
}

bool archive_has_finished(const struct archive *archive)
{
	return archive->has_finished;
}

void archive_free(struct archive *archive)
{
	if (!archive)
		return;
	link_free(archive->link);
	child_free(archive->writer);
	child_free(archive->renamer);
	batcher_start_over(&archive->batcher);
	byte_vec_done(&archive->batch);
	free(archive->directory);
	if (archive->advance)
		event_free(archive->advance);
	if (archive->watch)
		event_free(archive->watch);
	free(archive);
}

int archive_new(struct event_base *base, const char *directory, struct store_limits limits, struct history *history,
		const struct event_list *events, void (*progress)(void *userdata), void *userdata, struct archive **ret)
{
	struct archive *archive = malloc(sizeof(*archive));

	if (!archive)
		return -ENOMEM;
	*archive = (struct archive){
		.base = base,
		.history = history,
		.progress = progress,
		.userdata = userdata,
		.directory = strdup(directory),
		.state.limits = limits,
		.advance = event_new(base, -1, 0, on_advance, archive),
		.watch = evtimer_new(base, on_watch, archive),
		.batcher = { .events = events, .store_bytes_max = limits.bytes },
	};
	archive->state.directory = archive->directory;
	if (!archive->advance || !archive->watch || !archive->directory ||
	    setenv(STORE_DIRECTORY_VARIABLE, directory, true) < 0) {
		archive_free(archive);
		return -ENOMEM;
	}
	advance(archive);
	*ret = archive;
	return 0;
}

void archive_set_limits(struct archive *archive, struct store_limits limits)
{
	archive->has_new_limits |= memcmp(&limits, &archive->state.limits, sizeof(limits)) != 0;
	archive->state.limits = limits;
	archive->batcher.store_bytes_max = limits.bytes;
	advance(archive);
}

const struct archive_state *archive_state(const struct archive *archive)
{
	return &archive->state;
}

pid_t archive_writer_pid(const struct archive *archive)
{
	return archive && archive->writer ? child_pid(archive->writer) : 0;
}

bool archive_is_slow(const struct archive *archive)
{
	return archive->asked_ns != 0 && monotonic_ns() > archive->asked_ns + SLOW_NS;
}

void archive_suspect_damage(struct archive *archive)
{
	if (archive->is_finishing)
		return;
	archive->wants_verifying = true;
	advance(archive);
}

static void on_renamer_exit(void *userdata, int wait_status)
{
	struct archive *archive = userdata;

	child_free(TAKE_PTR(archive->renamer));
	archive->renamed_ns = archive->renaming_ns;
	if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) & EXIT_MET_DAMAGE)
		archive_suspect_damage(archive);
	if (WIFEXITED(wait_status) && !(WEXITSTATUS(wait_status) & EXIT_RENAMED))
		return;
	archive->state.report.has_late_names = true;
	archive->state.n_renamings++;
}

enum renaming archive_rename(struct archive *archive, uint64_t as_of_ns)
{
	if (archive->renamed_ns >= as_of_ns)
		return RENAMING_DONE;
	if (archive->renamer)
		return monotonic_ns() > archive->renaming_ns + SLOW_NS ? RENAMING_SLOW : RENAMING_UNDER_WAY;
	archive->renaming_ns = monotonic_ns();
	if (*archive->state.problem || archive->is_finishing || archive_is_slow(archive) ||
	    child_spawn(archive->base, RENAMER_ROLE, NULL, 0, on_renamer_exit, archive, &archive->renamer) < 0)
		return RENAMING_DONE;
	start_watching(archive);
	return RENAMING_UNDER_WAY;
}
