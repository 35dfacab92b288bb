#include <signal.h>

#include "client/commands/commands.h"
#include "client/fleet/pusher.h"
#include "client/query/query.h"

struct push {
	struct pusher pusher;
	const char *state_directory;
};

static void push_done(struct push *push)
{
	pusher_done(&push->pusher);
}

static int set_state_directory(void *target, const char *value, struct complaint *why)
{
	((struct push *)target)->state_directory = value;
	return *value ? 0 : complain(why, "The value is empty. Give a directory.");
}

static int set_since(void *target, const char *value, struct complaint *why)
{
	return filter_set_since(&((struct push *)target)->pusher.filter, value, why);
}

static int set_once(void *target, const char *value, struct complaint *why)
{
	((struct push *)target)->pusher.is_once = true;
	return 0;
}

int command_push(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl push",
		.synopsis = "--url URL [OPTION]... [FILTER]",
		.summary =
			"Sends each service's profile to Pyroscope every 10 seconds, and catches up after an outage.",
		.examples = "profctl push --url http://pyroscope:4040 --label region=eu\n"
			    "profctl push --url https://pyroscope --auth-file login --since 30m --once\n",
	};
	static const struct opt opts[] = {
		{ "state-dir", 0, "DIR", "Remember here what was sent, for the next start", set_state_directory },
		{ "since", 'S', "TIME", "Begin here instead of now, if nothing is remembered", set_since },
		{ "once", 0, NULL, "Stop on reaching the present", set_once },
		{},
	};
	struct destination destination = {};
	_cleanup_(push_done) struct push push = { .pusher = { .client = client, .bookmark_fd = -1 } };
	const struct opt_group groups[] = { { "Server", destination_opts, &destination },
					    { "Progress", opts, &push },
					    {} };
	struct pusher *pusher = &push.pusher;
	struct complaint why;

	if (query_options_parse(argc, argv, &usage, groups, &pusher->filter, client) < 0)
		return EXIT_USAGE;
	if (destination_validate(&destination, &why) < 0 || pyroscope_new(&destination, &pusher->server, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_USAGE;
	}
	if (pusher->is_once && !push.state_directory && pusher->filter.since.kind == MOMENT_UNSET) {
		log_error("--once needs somewhere to begin. Add --since or --state-dir.");
		return EXIT_USAGE;
	}
	if (push.state_directory) {
		pusher->bookmark_fd = bookmark_open(push.state_directory, &pusher->bookmark);
		if (pusher->bookmark_fd < 0)
			return EXIT_FAILURE;
	}
	signal(SIGPIPE, SIG_IGN);
	return pusher_run(pusher) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
