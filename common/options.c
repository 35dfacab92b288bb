#include "common/options.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <getopt.h>

#define OPTIONS_MAX 48
#define GUESSED_LENGTH_MAX 32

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

static void print_help(const struct usage *usage, const struct opt_group *groups)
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
	if (usage->examples)
		printf("\nExamples:\n");
	for (const char *line = usage->examples; line && *line; line = strchr(line, '\n') + 1)
		printf("  %.*s\n", (int)strcspn(line, "\n"), line);
}

size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t costs[GUESSED_LENGTH_MAX + 1][GUESSED_LENGTH_MAX + 1] = {};

	a_length = MIN(a_length, GUESSED_LENGTH_MAX);
	b_length = MIN(b_length, GUESSED_LENGTH_MAX);
	for (size_t i = 0; i <= a_length; i++)
		for (size_t k = 0; k <= b_length; k++) {
			size_t cost = i + k;

			if (i > 0 && k > 0)
				cost = MIN(MIN(costs[i - 1][k], costs[i][k - 1]) + 1,
					   costs[i - 1][k - 1] + (a[i - 1] != b[k - 1]));
			if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1])
				cost = MIN(cost, costs[i - 2][k - 2] + 1);
			costs[i][k] = cost;
		}
	return costs[a_length][b_length];
}

void guess_consider(struct guess *guess, const char *candidate)
{
	size_t length = MIN(strcspn(guess->typed, "="), GUESSED_LENGTH_MAX);
	bool is_prefix = length > 1 && strncmp(candidate, guess->typed, length) == 0;
	size_t distance = 1;

	if (!is_prefix)
		distance = edit_distance(guess->typed, length, candidate, strnlen(candidate, GUESSED_LENGTH_MAX));

	if (distance <= (length > 4 ? 2 : 1) && (!guess->best || distance < guess->distance)) {
		guess->best = candidate;
		guess->distance = distance;
	}
}

static int refuse_unknown(const struct parser *parser, const struct usage *usage, const char *word)
{
	struct guess guess = { .typed = word + strspn(word, "-") };

	for (int row = 0; row < parser->n; row++)
		guess_consider(&guess, parser->opts[row]->name);
	if (guess.best)
		return log_error_errno(EINVAL, "Unknown option '%s'. Did you mean '--%s'?", word, guess.best);
	return log_error_errno(EINVAL, "Unknown option '%s'. See '%s --help'.", word, usage->command);
}

static int take_operand(struct operands *operands, const char *word, const struct usage *usage)
{
	if (operands->n == operands->n_max)
		return log_error_errno(EINVAL, "Unexpected argument '%s'. See '%s --help'.", word, usage->command);
	operands->items[operands->n++] = word;
	return 0;
}

/* With `operands`, it goes on past those that come before any "--". */
static int parse(int argc, char **argv, const struct usage *usage, const struct opt_group *groups,
		 struct operands *operands)
{
	struct parser parser = {};

	parser_init(&parser, groups);
	optind = 0;
	for (;;) {
		const char *word = argv[MAX(optind, 1)];
		int code = getopt_long(argc, argv, parser.letters, parser.longs, NULL);
		int row = find_row(&parser, code);
		struct complaint why = { "Out of memory." };

		if (code == -1 && (!operands || !word || streq(word, "--")))
			return optind;
		if (code == -1) {
			if (take_operand(operands, argv[optind++], usage) < 0)
				return -EINVAL;
			continue;
		}
		if (code == 'h') {
			print_help(usage, groups);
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
			return refuse_unknown(&parser, usage, word);
		if (parser.opts[row]->set(parser.targets[row], optarg, &why) < 0)
			return log_error_errno(EINVAL, "--%s: %s", parser.opts[row]->name, why.text);
	}
}

int options_parse(int argc, char **argv, const struct usage *usage, const struct opt_group *groups)
{
	int first = parse(argc, argv, usage, groups, NULL);

	if (first >= 0 && first < argc && !usage->takes_operands)
		return take_operand(&(struct operands){}, argv[first], usage);
	return first;
}

int options_parse_with_operands(int argc, char **argv, const struct usage *usage, const struct opt_group *groups,
				struct operands *operands)
{
	int next = parse(argc, argv, usage, groups, operands);

	for (; next >= 0 && next < argc; next++)
		if (take_operand(operands, argv[next], usage) < 0)
			return -EINVAL;
	return MIN(next, 0);
}

static int apply_parameter(const struct opt_group *groups, const char *key, const char *value, struct complaint *why)
{
	struct complaint cause = { "Out of memory." };

	for (const struct opt_group *group = groups; group->title; group++)
		for (const struct opt *opt = group->opts; opt->name; opt++) {
			if (!streq(opt->name, key))
				continue;
			if (!opt->value_name && !streq(value, "1"))
				return complain(why, "%s: This is a switch. Give it as %s=1, or leave it out.", key,
						key);
			if (opt->set(group->target, value, &cause) < 0)
				return complain(why, "%s: %s", key, cause.text);
			return 0;
		}
	complaint_set(why, "%s: This route has no such parameter.", key);
	return -ENOENT;
}

int options_apply_query(const char *query, const struct opt_group *groups, struct complaint *why)
{
	_cleanup_(evhttp_clear_headers) struct evkeyvalq parameters = {};

	if (evhttp_parse_query_str(query ?: "", &parameters) < 0)
		return complain(why, "The query cannot be read. Write it like pid=1234&children=1.");
	for (struct evkeyval *parameter = parameters.tqh_first; parameter; parameter = parameter->next.tqe_next) {
		int r = apply_parameter(groups, parameter->key, parameter->value, why);

		if (r < 0)
			return r;
	}
	return 0;
}
