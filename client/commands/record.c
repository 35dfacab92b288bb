#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>

#include "client/commands/commands.h"
#include "client/commands/launch.h"
#include "client/commands/targets.h"
#include "client/connection/private-daemon.h"
#include "client/formats/quantity.h"
#include "client/query/dump-output.h"
#include "client/query/no-samples.h"
#include "client/query/pending.h"
#include "client/query/progress.h"
#include "client/query/query.h"
#include "common/clock.h"
#include "common/heap.h"
#include "common/parse.h"

#define PROGRESS_INTERVAL_MS 500

/* As in a shell. */
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

struct recording {
	const struct client *client;
	struct profile_request request;
	struct output output;
	uint64_t frequency, wait_frequency, duration_ns; /* the first is 0 until it is given or chosen */
	bool is_quiet;
	char **command; /* NULL for a duration */

	struct launch launch;
	struct targets targets; /* none for a command */
	struct progress progress;
	sigset_t old_mask;
	int signal_fd, session_fd;
	uint64_t begin_ns;
};

static void recording_done(struct recording *recording)
{
	launch_done(&recording->launch);
	closep(&recording->signal_fd);
	closep(&recording->session_fd);
}

static int set_frequency(void *target, const char *value, struct complaint *why)
{
	return parse_frequency(value, SESSION_FREQUENCY_MAX, &((struct recording *)target)->frequency, why);
}

static int set_duration(void *target, const char *value, struct complaint *why)
{
	uint64_t *duration_ns = &((struct recording *)target)->duration_ns;

	if (parse_span(value, duration_ns, why) < 0)
		return -EINVAL;
	if (*duration_ns == 0)
		return complain(why, "Give a time such as 30s.");
	return 0;
}

static int set_quiet(void *target, const char *value, struct complaint *why)
{
	((struct recording *)target)->is_quiet = true;
	return 0;
}

static int catch_signals(struct recording *recording)
{
	static const int numbers[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGCHLD, SIGWINCH };
	sigset_t caught;

	sigemptyset(&caught);
	ARRAY_FOREACH(number, numbers) {
		struct sigaction action;

		/* Under nohup, SIGHUP stays ignored. */
		if (*number == SIGCHLD || (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN))
			sigaddset(&caught, *number);
	}
	recording->signal_fd = signalfd(-1, &caught, SFD_CLOEXEC);
	if (recording->signal_fd < 0 || sigprocmask(SIG_BLOCK, &caught, NULL) < 0)
		return negative_errno();
	return 0;
}

static int open_session(struct recording *recording)
{
	struct filter *filter = &recording->request.filter;
	_cleanup_(json_decrefp) json_t *session = NULL;
	struct complaint why;
	char parameters[64];
	bool shares_pids;

	if (recording->command) {
		int r = launch_prepare(&recording->launch, recording->command, &recording->old_mask);

		if (r < 0)
			return log_error_errno(r, "Cannot start a process: %m");
		filter->pids = (struct id_list){ { (uint32_t)recording->launch.pid }, 1 };
		filter->children = true;
	}
	snprintf(parameters, sizeof(parameters), "frequency=%" PRIu64 "&wait_frequency=%" PRIu64, recording->frequency,
		 recording->wait_frequency);
	recording->session_fd = request_and_hold(recording->client, "/v1/closeup", filter, parameters, &session, &why);
	if (recording->session_fd < 0)
		return log_error_errno(EIO, "%s", why.text);
	shares_pids = json_unsigned_at(session, "client") == (uint64_t)getpid();
	if (recording->command && !shares_pids)
		return log_error_errno(EINVAL,
				       "profd is in another pid namespace, and could not tell which process the "
				       "command is. Run profctl beside profd, or use --duration.");
	recording->request.session = json_unsigned_at(session, "id");
	recording->begin_ns = monotonic_ns();
	if (recording->command)
		return 0;
	return targets_init(&recording->targets, *recording->client, filter, shares_pids);
}

/* The session's entry in the status, or NULL. */
static json_t *ask_how_it_goes(const struct recording *recording)
{
	const struct client client = { .socket_path = recording->client->socket_path,
				       .interrupt_fd = recording->signal_fd };
	_cleanup_(json_decrefp) json_t *status = NULL;
	struct complaint why;
	json_t *session;
	size_t index;

	if (request_json(&client, "/v1/status", &status, &why) == 0)
		json_array_foreach(json_object_get(status, "closeups"), index, session)
			if (json_unsigned_at(session, "id") == recording->request.session)
				return json_incref(session);
	return NULL;
}

static void show_progress(struct recording *recording)
{
	_cleanup_(json_decrefp) json_t *session = ask_how_it_goes(recording);
	struct quantity whole = format_duration((double)recording->duration_ns / NS_PER_S);

	if (!session)
		return;
	progress_show(&recording->progress, "Recording at %" PRIu64 " Hz: %s%s%s, %s, %" PRIu64 " lost%s",
		      recording->frequency,
		      format_duration((double)(monotonic_ns() - recording->begin_ns) / NS_PER_S).text,
		      recording->command ? "" : " of ", recording->command ? "" : whole.text,
		      format_samples(json_unsigned_at(session, "samples")).text,
		      json_unsigned_at(session, "samples_lost"), recording->command ? "" : " (Ctrl-C ends it)");
}

/* Returns the exit status if that is the end, or else -1. */
static int take_signal(struct recording *recording)
{
	struct signalfd_siginfo info;

	if (read(recording->signal_fd, &info, sizeof(info)) < 0 || info.ssi_signo == SIGWINCH)
		return -1;
	if (info.ssi_signo == SIGTSTP) {
		progress_hide(&recording->progress);
		raise(SIGSTOP);
		return -1;
	}
	if (info.ssi_signo == SIGCHLD)
		return recording->command ? launch_exit_status(&recording->launch) : -1;
	if (!recording->command)
		return EXIT_SUCCESS;
	/* One from the keyboard has reached the command by itself. */
	if (info.ssi_code != SI_KERNEL || info.ssi_signo == SIGHUP)
		kill(recording->launch.pid, (int)info.ssi_signo);
	return -1;
}

/* If profd goes, a command still runs to its end. */
static int wait_for_end(struct recording *recording)
{
	struct pollfd fds[] = { { recording->signal_fd, POLLIN, 0 }, { recording->session_fd, POLLRDHUP, 0 } };
	uint64_t end_ns = recording->command ? FOREVER_NS : recording->begin_ns + recording->duration_ns;
	bool shows_progress = !recording->is_quiet && progress_is_possible();
	int status = -1;

	recording->targets.client.interrupt_fd = recording->signal_fd;
	while (status < 0) {
		uint64_t left_ms = (ns_minus(end_ns, monotonic_ns() - NS_PER_MS + 1)) / NS_PER_MS;

		if (shows_progress)
			show_progress(recording);
		poll(fds, ARRAY_SIZE(fds), (int)MIN(left_ms, PROGRESS_INTERVAL_MS));
		if (fds[1].revents) {
			fds[1].fd = -1;
			shows_progress = false;
			progress_hide(&recording->progress);
			closep(&recording->session_fd);
			log_error("profd has stopped, and the recording has gone with it. Its history still has the "
				  "samples at the usual rate.");
		}
		if (fds[0].revents) {
			status = take_signal(recording);
		} else if (monotonic_ns() >= end_ns || (!recording->command && recording->session_fd < 0)) {
			status = EXIT_SUCCESS;
		} else if (targets_have_ended(&recording->targets)) {
			log_notice("What was being recorded has ended, after %s.",
				   format_duration((double)(monotonic_ns() - recording->begin_ns) / NS_PER_S).text);
			status = EXIT_SUCCESS;
		}
	}
	progress_hide(&recording->progress);
	return status;
}

static void explain_idle_command(const struct recording *recording)
{
	_cleanup_(json_decrefp) json_t *status = NULL;
	struct complaint why;
	bool is_confined = request_json(recording->client, "/v1/status", &status, &why) == 0 &&
			   json_is_string(json_object_get(status, "cgroup"));

	log_warning("The command has no samples: it %s%s.",
		    filter_has_waits(&recording->request.filter) ? "ended before any such was taken"
								 : "used next to no CPU time",
		    is_confined ? ", or ran outside the cgroup that profd samples" : "");
}

static void point_to_wall_time(const struct profile *profile)
{
	double cpu_s = (double)profile_totals(profile).weight / NS_PER_S, wall_s = profile_seconds(profile);

	if (profile->measure == MEASURE_CPU_TIME && wall_s >= 1 && cpu_s < wall_s / 2)
		log_notice("The command used %s of CPU time in %s. 'profctl record --event wall' also shows what it "
			   "waits for.",
			   format_duration(cpu_s).text, format_duration(wall_s).text);
}

static int write_profile(struct recording *recording)
{
	const struct filter *filter = &recording->request.filter;
	struct dump_source source = { .client = recording->client, .is_quiet = recording->is_quiet };
	_cleanup_(dump_answers_done) struct dump_answers answers = {};
	struct profile *profile = &answers.profile;
	_cleanup_(json_decrefp) json_t *session = NULL;
	struct complaint why;
	int r;

	heap_favour_speed();
	r = dump_request(source, &recording->request, recording->output.format, &answers, &why);
	if (r < 0)
		return log_error_errno(r, "%s", why.text);
	profile->coverage.is_whole_run = recording->command != NULL;
	session = ask_how_it_goes(recording);
	closep(&recording->session_fd);
	if (profile->stacks.n == 0 && !recording->command) {
		explain_no_samples(recording->client, filter, &profile->coverage, profile->samples_lost, &why);
		return log_error_errno(ENODATA, "%s", why.text);
	}
	if (profile->stacks.n == 0)
		explain_idle_command(recording);
	if (recording->command && !recording->is_quiet)
		point_to_wall_time(profile);
	if (json_is_true(json_object_get(session, "is_cut")))
		log_warning("Only the last %s fitted in memory. Lower --frequency to keep more.",
			    format_duration(profile_seconds(profile)).text);
	dump_tell_notes(&recording->output, profile, filter);
	r = dump_name_waits(recording->output.format, &answers);
	if (r < 0)
		return r;
	r = dump_write(&recording->output, dump_of(&answers, recording->client, filter));
	if (r == 0 && recording->output.path && !recording->is_quiet)
		log_info("Wrote %s to %s.", format_samples(profile_totals(profile).samples).text,
			 recording->output.path);
	return r;
}

static int record(struct recording *recording)
{
	int r, status;

	sigprocmask(SIG_BLOCK, NULL, &recording->old_mask);
	if (output_try(&recording->output) < 0 || open_session(recording) < 0)
		return EXIT_FAILURE;
	r = catch_signals(recording);
	if (r < 0) {
		log_error_errno(r, "Cannot watch for signals: %m");
		return EXIT_FAILURE;
	}
	r = recording->command ? launch_release(&recording->launch) : 0;
	if (r < 0) {
		log_error_errno(r, "Cannot run %s: %m", recording->command[0]);
		return r == -ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
	}
	status = wait_for_end(recording);
	/* Signals that came meanwhile have been dealt with. A new one ends us, as it would any other command. */
	while (poll(&(struct pollfd){ recording->signal_fd, POLLIN, 0 }, 1, 0) > 0 &&
	       read(recording->signal_fd, &(struct signalfd_siginfo){}, sizeof(struct signalfd_siginfo)) > 0)
		continue;
	closep(&recording->signal_fd);
	sigprocmask(SIG_SETMASK, &recording->old_mask, NULL);
	if (recording->session_fd >= 0 && write_profile(recording) == 0)
		return status;
	/* The command's own failure says more than ours. */
	return status ?: EXIT_FAILURE;
}

static int check_usage(const struct recording *recording)
{
	const struct filter *filter = &recording->request.filter;

	if (!recording->command == !recording->duration_ns)
		return log_error_errno(EINVAL, "Give either a command or --duration, as in 'profctl record -- make' or "
					       "'profctl record --unit nginx --duration 30s'.");
	if (recording->command && filter->pids.n + filter->tids.n > 0)
		return log_error_errno(
			EINVAL, "A command is recorded with its children, so --pid and --tid do not go with one.");
	return 0;
}

static void choose_frequencies(struct recording *recording)
{
	recording->wait_frequency = MIN(recording->frequency ?: SESSION_WAIT_FREQUENCY, WAIT_FREQUENCY_MAX);
	if (streq(recording->request.filter.event, WAIT_EVENT_NAME))
		recording->frequency = recording->wait_frequency;
	else if (recording->frequency == 0)
		recording->frequency = SESSION_FREQUENCY;
}

int command_record(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl record",
		.synopsis = "[--frequency HZ] [--format FORMAT] [-o FILE] (FILTER --duration TIME | -- COMMAND...)",
		.summary = "Samples a command and its children, or a filter for a while, at a higher rate than history "
			   "has.",
		.examples = "profctl record -o build.html -- make -j4\n"
			    "profctl record --event wall -- ./deploy.sh\n"
			    "profctl record --unit nginx --duration 30s -o nginx.pb.gz\n",
		.takes_operands = true,
	};
	static const struct opt opts[] = {
		{ "frequency", 'F', "HZ", "Samples a second on each busy CPU (999), and visits for waits (99)",
		  set_frequency },
		{ "duration", 'd', "TIME", "How long to record, such as 30s; Ctrl-C ends it early", set_duration },
		{ "quiet", 'q', NULL, "Show no progress", set_quiet },
		{},
	};
	_cleanup_(recording_done) struct recording recording = {
		.client = client,
		.request = { .span_s = DUMP_SPAN_S, .wait_ms = DUMP_NAMES_WAIT_MS },

		.launch = LAUNCH_NONE,
		.signal_fd = -1,
		.session_fd = -1,
	};
	const struct opt_group groups[] = { { "Recording", opts, &recording },
					    { "Output", output_opts, &recording.output },
					    {} };
	int first = query_options_parse(argc, argv, &usage, groups, &recording.request.filter, client);

	if (first < 0)
		return EXIT_USAGE;
	recording.command = first < argc ? argv + first : NULL;
	if (check_usage(&recording) < 0 || output_choose_format(&recording.output) < 0)
		return EXIT_USAGE;
	choose_frequencies(&recording);
	if (geteuid() == 0 && client_lacks_service(client) && client_start_sampler(client) < 0)
		return EXIT_FAILURE;
	return record(&recording);
}
