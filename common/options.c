#include "common/options.h"

#include <getopt.h>

#define OPTIONS_MAX 48

/* What getopt_long() returns for options without a letter. */
enum {
	CODE_VERSION = 256,
	CODE_FIRST_ROW,
};

struct parser {
	struct option longs[OPTIONS_MAX + 3];
	char letters[2 * OPTIONS_MAX + 4];
	const struct opt *opts[OPTIONS_MAX];
	void *targets[OPTIONS_MAX];
	int n;
};

static void parser_init(struct parser *parser, const struct opt_group *groups)
{
	char *letters = stpcpy(parser->letters, "+:h");

	for (const struct opt_group *group = groups; group->title; group++)
		for (const struct opt *opt = group->opts; opt->name; opt++) {
			int row = parser->n++;

			assert(row < OPTIONS_MAX);
			parser->opts[row] = opt;
			parser->targets[row] = group->target;
			parser->longs[row] = (struct option){
				.name = opt->name,
				.has_arg = opt->value_name ? required_argument : no_argument,
				.val = opt->letter ? opt->letter : CODE_FIRST_ROW + row,
			};
			if (opt->letter)
				letters += sprintf(letters, "%c%s", opt->letter, opt->value_name ? ":" : "");
		}
	parser->longs[parser->n] = (struct option){ .name = "help", .val = 'h' };
	parser->longs[parser->n + 1] = (struct option){ .name = "version", .val = CODE_VERSION };
}

static int find_row(const struct parser *parser, int code)
{
	for (int row = 0; row < parser->n; row++)
		if (parser->longs[row].val == code)
			return row;
	return -ENOENT;
}

void options_print_help(const struct usage *usage, const struct opt_group *groups)
{
	printf("Usage: %s %s\n\n%s\n", usage->command, usage->synopsis, usage->summary);
	for (const struct opt_group *group = groups; group->title; group++) {
		printf("\n%s:\n", group->title);
		for (const struct opt *opt = group->opts; opt->name; opt++) {
			int width = opt->letter ? printf("  -%c, ", opt->letter) : printf("      ");

			width += printf("--%s %s", opt->name, opt->value_name ?: "");
			printf("%*s%s\n", MAX(26 - width, 1), "", opt->help);
		}
	}
	if (usage->print_more)
		usage->print_more(usage);
}

int options_parse(int argc, char **argv, const struct usage *usage, const struct opt_group *groups)
{
	struct parser parser = {};

	parser_init(&parser, groups);
	optind = 0;
	for (;;) {
		const char *word = argv[MAX(optind, 1)];
		int code = getopt_long(argc, argv, parser.letters, parser.longs, NULL);
		int row = find_row(&parser, code);
		struct complaint why = { "Out of memory." };

		if (code == -1)
			break;
		if (code == 'h') {
			options_print_help(usage, groups);
			exit(EXIT_SUCCESS);
		}
		if (code == CODE_VERSION) {
			printf("%s %s\n", program_invocation_short_name, PROFD_VERSION);
			exit(EXIT_SUCCESS);
		}
		if (code == ':')
			return log_error_errno(EINVAL, "Option '%s' needs a value. See '%s --help'.", word,
					       usage->command);
		if (row < 0)
			return log_error_errno(EINVAL, "Unknown option '%s'. See '%s --help'.", word, usage->command);
		if (parser.opts[row]->set(parser.targets[row], optarg, &why) < 0)
			return log_error_errno(EINVAL, "--%s: %s", parser.opts[row]->name, why.text);
	}
	if (optind < argc && !usage->takes_operands)
		return log_error_errno(EINVAL, "Unexpected argument '%s'. See '%s --help'.", argv[optind],
				       usage->command);
	return optind;
}
