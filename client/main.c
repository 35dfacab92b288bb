#include <signal.h>

#include "client/commands/commands.h"
#include "client/commands/launch.h"
#include "client/connection/private-daemon.h"
#include "common/filter.h"
#include "common/text.h"

static const struct command {
	const char *name, *help;
	int (*run)(struct client *client, int argc, char **argv);
} commands[] = {
	{ "top", "Show what is using the CPU now, or was at any time", command_top },
	{ "why", "Tell what has changed, in CPU time or in waits, and since when", command_why },
	{ "dump", "Write the profile of the last 5 minutes, or of any period", command_dump },
	{ "timeline", "Chart CPU use over time, and tell what caused each peak", command_timeline },
	{ "diff", "Compare two periods, or two files", command_diff },
	{ "export", "Save a part of history in a file that others can explore", command_export },
	{ "record", "Take a close look at a command or a service, at a higher rate", command_record },
	{ "serve", "Offer profiles to Parca and Alloy, and metrics to Prometheus", command_serve },
	{ "push", "Send profiles to Pyroscope", command_push },
	{ "explain", "Tell how good a process's profile is, and what would improve it", command_explain },
	{ "status", "Show what profd samples, and what that costs", command_status },
	{ "reload", "Have profd apply its changed configuration", command_reload },
};

static void print_commands(const struct usage *usage)
{
	printf("\nCommands:\n");
	ARRAY_FOREACH(command, commands)
		printf("  %-8s %s\n", command->name, command->help);
	printf("\n'profctl COMMAND --help' lists a command's options.\n");
}

static void refuse_unknown(const char *word)
{
	struct guess guess = { .typed = word };

	ARRAY_FOREACH(command, commands)
		guess_consider(&guess, command->name);
	if (guess.best)
		log_error("Unknown command '%s'. Did you mean '%s'?", word, guess.best);
	else
		log_error("Unknown command '%s'. 'profctl --help' lists them.", word);
}

static int run(int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl",
		.synopsis = "[--socket PATH] COMMAND [OPTION]...",
		.summary = "Asks profd what the machine's CPUs have been doing.",
		.examples = "profctl top\n"
			    "profctl why --since 03:10 --until 03:15\n"
			    "profctl dump --pid 1234 -o flame.html\n"
			    "profctl timeline --since 12h\n",
		.print_more = print_commands,
		.takes_operands = true,
	};
	struct client client = client_default();
	int first = options_parse(argc, argv, &usage, (struct opt_group[]){ { "Options", client_opts, &client }, {} });

	if (first < 0)
		return EXIT_USAGE;
	if (first == argc) {
		log_error("Say what to do, as in 'profctl top'. 'profctl --help' lists the commands.");
		return EXIT_USAGE;
	}
	if (streq(argv[first], "help")) {
		char *words[] = { argv[0], argv[first + 1], "--help", NULL };

		if (first + 1 == argc || streq(words[1], "help"))
			words[1] = words[2];
		return run(3, words);
	}
	ARRAY_FOREACH(command, commands)
		if (streq(argv[first], command->name))
			return command->run(&client, argc - first, argv + first);
	refuse_unknown(argv[first]);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status;

	launch_note_ignored_signals();
	/* A reader that has had enough ends us silently, whatever our parent has arranged. */
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_IGN);
	text_setup();
	filter_takes_user_names = true;
	status = run(argc, argv);
	private_daemons_stop();
	if (fflush(stdout) != 0 || ferror(stdout)) {
		log_error_errno(errno, "Cannot write the output: %m");
		return EXIT_FAILURE;
	}
	return status;
}
