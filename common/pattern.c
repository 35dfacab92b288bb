#include "common/pattern.h"

#include <ctype.h>
#include <fnmatch.h>

/* The C library compiles a counted repetition by copying what is repeated. */
#define COPIES_MAX 1000

static int check_cost(const char *text, struct complaint *why)
{
	uint64_t n_copies = 1;

	for (const char *at = text; *at; at++) {
		if (*at == '\\' && isdigit((unsigned char)at[1]))
			return complain(why, "A pattern cannot have back-references such as \\%c.", at[1]);
		if (*at == '\\' && at[1]) {
			at++;
		} else if (*at == '{') {
			char *rest;
			uint64_t least = strtoull(at + 1, &rest, 10), most = 0;

			if (*rest == ',')
				most = strtoull(rest + 1, NULL, 10);
			n_copies *= MIN(MAX(MAX(least, most), 1), COPIES_MAX + 1);
			if (n_copies > COPIES_MAX)
				return complain(why, "A pattern's counts in braces may multiply to %d at most.",
						COPIES_MAX);
		}
	}
	return 0;
}

static bool is_mark(const char *text)
{
	return *text == '[' && strchr(text, ']') == text + strlen(text) - 1;
}

int pattern_add(char *text, const char *alternative, struct complaint *why)
{
	char joined[2 * PATTERN_SIZE + 1], first[PATTERN_SIZE], second[PATTERN_SIZE];

	if (!*alternative)
		return complain(why, "The value is empty. Give a function's name, or a regular expression.");
	if (strlen(alternative) >= PATTERN_SIZE)
		return complain(why, "A pattern may have %d bytes at most.", PATTERN_SIZE - 1);
	STRING_SET(joined, alternative);
	if (*text) {
		if (!is_mark(text) || !pattern_quote(text, first))
			STRING_SET(first, text);
		if (!is_mark(alternative) || !pattern_quote(alternative, second))
			STRING_SET(second, alternative);
		snprintf(joined, sizeof(joined), "%s|%s", first, second);
	}
	if (strlen(joined) >= PATTERN_SIZE)
		return complain(why, "The patterns may have %d bytes in all.", PATTERN_SIZE - 1);
	if (check_cost(joined, why) < 0)
		return -EINVAL;
	string_set(text, PATTERN_SIZE, joined);
	return 0;
}

int pattern_compile(struct pattern *pattern, const char *text, struct complaint *why)
{
	char reason[128];
	int error;

	*pattern = (struct pattern){ .text = *text ? text : NULL };
	if (!*text || is_mark(text))
		return 0;
	error = regcomp(&pattern->regex, text, REG_EXTENDED | REG_NOSUB);
	if (error != 0) {
		regerror(error, &pattern->regex, reason, sizeof(reason));
		return complain(
			why, "'%s' is not a regular expression: %s. Put \\ before a character that stands for itself.",
			text, reason);
	}
	pattern->has_regex = true;
	return 0;
}

void pattern_done(struct pattern *pattern)
{
	if (pattern->has_regex)
		regfree(&pattern->regex);
	*pattern = (struct pattern){};
}

static bool matches_text(const struct pattern *pattern, const char *text)
{
	return streq(text, pattern->text) || (pattern->has_regex && regexec(&pattern->regex, text, 0, NULL, 0) == 0);
}

bool pattern_matches(const struct pattern *pattern, const char *name, const char *suffix)
{
	_cleanup_free_ char *whole = NULL;

	if (!pattern->text)
		return false;
	if (matches_text(pattern, name))
		return true;
	/* Or else k would match all of the kernel. */
	if (!*suffix || (!strstr(pattern->text, "_[") && !strstr(pattern->text, "_\\[")))
		return false;
	return asprintf(&whole, "%s%s", name, suffix) >= 0 && matches_text(pattern, whole);
}

bool pattern_quote(const char *name, char *out)
{
	size_t n = 0;

	for (; *name && n + 2 < PATTERN_SIZE; name++) {
		if (strchr("\\^$[(){|*+?", *name))
			out[n++] = '\\';
		out[n++] = *name;
	}
	out[n] = '\0';
	return !*name;
}

bool name_list_any(const char *list, bool (*matches)(const char *name, const char *item), const char *name)
{
	if (matches(name, list))
		return true;
	if (!strchr(list, ','))
		return false;
	for (const char *rest = list; *rest; rest += strcspn(rest, ",")) {
		char item[PATTERN_SIZE];

		rest += strspn(rest, ", ");
		snprintf(item, sizeof(item), "%.*s", (int)strcspn(rest, ","), rest);
		if (*item && matches(name, item))
			return true;
	}
	return false;
}

bool name_matches_glob(const char *name, const char *item)
{
	/* systemd's names have backslashes of their own. */
	return strpbrk(item, "*?") && fnmatch(item, name, FNM_NOESCAPE) == 0;
}
