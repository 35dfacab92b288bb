#include "client/view/run.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "client/terminal/screen.h"
#include "client/view/draw.h"
#include "common/clock.h"

#define REFRESH_NS NS_PER_S

/* The view of a long period changes slowly, and takes longer to build. */
#define REFRESHES_PER_PERIOD 300
#define PAUSES_PER_FETCH 4

#define BUCKETS_MAX 500

struct loop {
	struct view view;
	struct snapshot *coming; /* the thread's */
	pthread_t thread;
	int done_fd;
	uint64_t due_ns;
	int fatal_signal;
};

static struct view *view_of_log;

static void tell(int priority, const char *message)
{
	view_tell(view_of_log, "%s", message);
}

static void loop_done(struct loop *loop)
{
	view_done(&loop->view);
	closep(&loop->view.signal_fd);
	if (!loop->coming)
		closep(&loop->done_fd);
}

static void note_present(struct view *view)
{
	if (!view->window.is_saved)
		view->window.present_ns = clock_ns(CLOCK_REALTIME);
}

static struct snapshot *order_snapshot(struct view *view)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot));

	if (!snapshot)
		return NULL;
	snapshot->client = *view->client;
	snapshot->request = view_request(view);
	snapshot->window = view->window;
	snapshot->surroundings = view->asked.filter;
	window_select_surroundings(&view->window, &snapshot->surroundings);
	snapshot->n_buckets = (unsigned)MIN(MAX((long)screen_size().columns - STRIP_MARGIN, 2), BUCKETS_MAX);
	view->has_window_moved = false;
	return snapshot;
}

static void follow_snapshot(struct view *view)
{
	const struct snapshot *snapshot = view->snapshot;
	const struct coverage *coverage = &snapshot->profile.coverage;
	struct window *window = &view->window;

	window->is_recording = coverage_is_recording(coverage) && snapshot->timeline.coverage.duration_ns > 0;
	if (window->is_recording)
		window->present_ns = snapshot->timeline.coverage.duration_ns;
	else if (coverage->is_saved)
		window->present_ns = snapshot->timeline.coverage.end_wall_ns ?: coverage->end_wall_ns;
	window->is_saved = window->is_recording || coverage->is_saved;
	if (window->is_as_asked && (window->is_saved || view->asked.filter.since.kind == MOMENT_WALL))
		window->span_ns = MAX(coverage->duration_ns, NS_PER_S);
}

/* Takes it. */
static int accept_snapshot(struct loop *loop, struct snapshot *snapshot)
{
	struct view *view = &loop->view;
	bool has_failed = snapshot->error < 0 && snapshot->error != -ENODATA;
	bool is_settled = view->window.end_ns != 0 || view->window.is_saved;
	/* It was on its way when the user paused or moved on. */
	bool is_stale = view->has_window_moved || (view->is_paused && view->has_rows);
	uint64_t pause_ns =
		MAX(view->window.span_ns / REFRESHES_PER_PERIOD,
		    snapshot->profile.names_pending > 0 ? 0 : MIN(snapshot->took_ns, 15 * NS_PER_S) * PAUSES_PER_FETCH);

	view->trouble = has_failed ? snapshot->why : (struct complaint){};
	if (has_failed)
		loop->due_ns = monotonic_ns() + REFRESH_NS;
	else if (is_settled && snapshot->profile.names_pending == 0)
		loop->due_ns = FOREVER_NS;
	else
		loop->due_ns = monotonic_ns() + MAX(pause_ns, REFRESH_NS);
	if (has_failed || is_stale) {
		snapshot_free(snapshot);
		return 0;
	}
	snapshot_freep(&view->snapshot);
	view->snapshot = snapshot;
	view->is_loading = false;
	follow_snapshot(view);
	return view_rebuild(view);
}

/* Returns how long to wait, for poll(). */
static int fetch_if_due(struct loop *loop)
{
	struct view *view = &loop->view;
	bool is_wanted_now = view->has_window_moved || (!view->has_rows && !*view->trouble.text);
	uint64_t left_ns = is_wanted_now ? 0 : ns_minus(loop->due_ns, monotonic_ns());

	if (loop->coming || (view->is_paused && view->has_rows))
		return -1;
	if (left_ns > 0)
		return (int)MIN(left_ns / NS_PER_MS + 1, INT32_MAX);
	loop->coming = order_snapshot(view);
	if (loop->coming && snapshot_fetch_in_background(loop->coming, loop->done_fd, &loop->thread) == 0)
		return -1;
	free(TAKE_PTR(loop->coming));
	complaint_set(&view->trouble, "Out of memory or threads.");
	return (int)(REFRESH_NS / NS_PER_MS);
}

static int take_keys(struct view *view, short events)
{
	struct key key;
	int r = 0;

	view->is_over = events & (POLLHUP | POLLERR | POLLNVAL);
	while (r == 0 && !view->is_over && paint_read_key(&key)) {
		r = view_take_key(view, key);
		/* The next key may move among its boxes. */
		if (view->place.tab->is_flame)
			view_draw(view);
	}
	return r;
}

static int turn(struct loop *loop)
{
	struct pollfd fds[] = { { isatty(STDIN_FILENO) ? STDIN_FILENO : -1, POLLIN, 0 },
				{ loop->done_fd, POLLIN, 0 },
				{ loop->view.signal_fd, POLLIN, 0 } };
	struct signalfd_siginfo info;
	int r = 0;

	view_draw(&loop->view);
	poll(fds, ARRAY_SIZE(fds), fetch_if_due(loop));
	note_present(&loop->view);
	if (fds[0].revents)
		r = take_keys(&loop->view, fds[0].revents);
	if (r == 0 && loop->coming && fds[1].revents && eventfd_read(loop->done_fd, &(eventfd_t){ 0 }) == 0) {
		pthread_join(loop->thread, NULL);
		r = accept_snapshot(loop, TAKE_PTR(loop->coming));
	}
	if (fds[2].revents && read(loop->view.signal_fd, &info, sizeof(info)) > 0 && info.ssi_signo != SIGWINCH) {
		loop->view.is_over = true;
		loop->fatal_signal = info.ssi_signo == SIGINT ? 0 : (int)info.ssi_signo;
	}
	return r;
}

static int run_on_terminal(struct loop *loop, struct complaint *why)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH };
	sigset_t caught, before;
	int r;

	sigemptyset(&caught);
	ARRAY_FOREACH(number, numbers)
		sigaddset(&caught, *number);
	loop->view.signal_fd = signalfd(-1, &caught, SFD_CLOEXEC);
	loop->done_fd = eventfd(0, EFD_CLOEXEC);
	if (loop->view.signal_fd < 0 || loop->done_fd < 0)
		return complain(why, "Cannot wait for events: %m.");
	sigprocmask(SIG_BLOCK, &caught, &before);
	r = paint_begin();
	if (r == 0) {
		view_of_log = &loop->view;
		log_set_sink(tell);
		while (r == 0 && !loop->view.is_over)
			r = turn(loop);
		log_set_sink(NULL);
		view_of_log = NULL;
		paint_end();
	}
	if (loop->fatal_signal != 0) {
		signal(loop->fatal_signal, SIG_DFL);
		raise(loop->fatal_signal);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}

int view_run(const struct client *client, const struct profile_request *asked, const struct ranking_choice *choice,
	     struct complaint *why)
{
	uint64_t span_ns = asked->filter.since.kind == MOMENT_AGO ? asked->filter.since.ns : asked->span_s * NS_PER_S;
	_cleanup_(loop_done) struct loop loop = {
		.view = { .client = client,
			  .asked = *asked,
			  .max_rows = choice->max_rows,
			  .signal_fd = -1,
			  .window = { .span_ns = MAX(span_ns, NS_PER_S), .is_as_asked = true },
			  .place = { .tab = tab_of(choice->grouping) } },
		.done_fd = -1,
	};
	_cleanup_(snapshot_freep) struct snapshot *first = NULL;
	int r;

	note_present(&loop.view);
	first = order_snapshot(&loop.view);
	if (!first)
		return -ENOMEM;
	snapshot_fetch(first);
	if (first->error < 0 && first->error != -ENODATA)
		return complain(why, "%s", first->why.text);
	r = accept_snapshot(&loop, TAKE_PTR(first));
	if (r < 0)
		return r;
	return run_on_terminal(&loop, why);
}
