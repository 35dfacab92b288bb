/* An argument can hold a whole command, as after sh -c, and stored lines have lost the arguments' bounds. So the rules
 * work on words, which end at white space too. Where the bounds are known, a secret reaches to its argument's end. */

#include "daemon/machine/command-line.h"

#include <ctype.h>
#include <strings.h>

#include "daemon/capture/snapshot.h"

#define SPACES " \t\r\n"
#define QUOTES "\"'"

/* A user in a URL, or a word with a token's prefix, that is shorter than this is only a name. */
#define TOKEN_LENGTH_MIN 20

/* Numbers that are longer may be a PIN. */
#define SMALL_NUMBER_LENGTH_MAX 3

struct span {
	const char *begin, *end;
};

/* The lists have a space on each side of every entry. */

/* A name that has such a word, or one that ends like this (PGPASSWORD), is a secret's... */
static const char *const secret_endings[] = { "password",  "passwd",    "passphrase", "secret",        "token",
					      "apikey",    "accesskey", "secretkey",  "authorization", "requirepass",
					      "storepass", "keypass",   "masterauth" };

/* ...unless its last word says that it is only about one, as in --password-file. */
#define ABOUT_SECRETS                                                                                                  \
	" file files path dir directory fd stdin env var cmd command name id type mode method policy format ttl "      \
	"timeout expiry expiration lifetime interval length size limit count url uri endpoint issuer audience "        \
	"enabled required store encryption prompt "

/* As a name's last word, these often stand for something else: a file, a column, a switch. */
#define PERHAPS_SECRETS                                                                                                \
	" pass pwd pw key auth cred creds credential credentials cookie sig signature pin otp psk jwt bearer "

/* As an option's first word, these make it a switch that takes no value. */
#define SWITCHES " no ask prompt skip use with without enable disable allow show print require generate "

#define PLAIN_VALUES " true false yes no on off none null "
#define HTTP_SCHEMES " basic bearer digest token negotiate ntlm apikey "

/* Tokens that their issuers mark so that they can be found. */
static const char *const token_prefixes[] = { "ghp_",     "gho_",     "ghu_",  "ghs_",  "ghr_",  "github_pat_",
					      "glpat-",   "glrt-",    "xoxb-", "xoxp-", "xapp-", "sk-",
					      "sk_live_", "rk_live_", "hvs.",  "AIza",  "ya29.", "eyJ" };

enum option_form {
	VALUE_ATTACHED,   /* -pSECRET only: after a space comes something else */
	VALUE_EITHER_WAY, /* also -p SECRET */
	VALUE_AFTER_USER, /* -u USER:SECRET or USER%SECRET, either way */
};

/* Options whose names do not give them away. */
static const struct secret_option {
	const char *program; /* how its name begins */
	const char *option;
	enum option_form form;
} secret_options[] = {
	{ "mysql", "-p", VALUE_ATTACHED },
	{ "mariadb", "-p", VALUE_ATTACHED },
	{ "7z", "-p", VALUE_ATTACHED },
	{ "rar", "-p", VALUE_ATTACHED },
	{ "unrar", "-p", VALUE_ATTACHED },
	{ "sshpass", "-p", VALUE_EITHER_WAY },
	{ "mongo", "-p", VALUE_EITHER_WAY },
	{ "cqlsh", "-p", VALUE_EITHER_WAY },
	{ "useradd", "-p", VALUE_EITHER_WAY },
	{ "usermod", "-p", VALUE_EITHER_WAY },
	{ "login", "-p", VALUE_EITHER_WAY }, /* a subcommand of docker, podman, helm, oc and az */
	{ "redis-", "-a", VALUE_EITHER_WAY },
	{ "valkey-", "-a", VALUE_EITHER_WAY },
	{ "ldap", "-w", VALUE_EITHER_WAY },
	{ "ipmitool", "-P", VALUE_EITHER_WAY },
	{ "sqlcmd", "-P", VALUE_EITHER_WAY },
	{ "mosquitto_", "-P", VALUE_EITHER_WAY },
	{ "zip", "-P", VALUE_EITHER_WAY },
	{ "unzip", "-P", VALUE_EITHER_WAY },
	{ "openssl", "-k", VALUE_EITHER_WAY },
	{ "openssl", "-K", VALUE_EITHER_WAY },
	{ "snmp", "-c", VALUE_EITHER_WAY },
	{ "snmp", "-A", VALUE_EITHER_WAY },
	{ "snmp", "-X", VALUE_EITHER_WAY },
	{ "curl", "-u", VALUE_AFTER_USER },
	{ "curl", "-U", VALUE_AFTER_USER },
	{ "curl", "--user", VALUE_AFTER_USER },
	{ "curl", "--proxy-user", VALUE_AFTER_USER },
	{ "etcdctl", "--user", VALUE_AFTER_USER },
	{ "smbclient", "-U", VALUE_AFTER_USER },
	{ "smbclient", "--user", VALUE_AFTER_USER },
};

struct line {
	struct span text; /* with NULs between arguments, and one after it */
	bool *is_hidden;  /* for each byte */
	bool is_cut;
	uint64_t expected_options; /* a bit for each of secret_options whose program has been seen */
};

static_assert(ARRAY_SIZE(secret_options) <= 64, "each needs a bit");

enum secrecy {
	NOT_SECRET,
	PERHAPS_SECRET,
	SECRET,
};

static size_t length_of(struct span span)
{
	return (size_t)(span.end - span.begin);
}

static bool is_one_of(char c, const char *set)
{
	return c != '\0' && strchr(set, c);
}

static bool is_in_name(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

/* What follows the prefix, or NULL. */
static const char *span_after(struct span span, const char *prefix)
{
	if (span.begin == span.end || *span.begin != *prefix || length_of(span) < strlen(prefix))
		return NULL;
	return startswith(span.begin, prefix);
}

static bool span_is(struct span span, const char *text)
{
	return length_of(span) == strlen(text) && strncasecmp(span.begin, text, length_of(span)) == 0;
}

static bool span_ends_with(struct span span, const char *text)
{
	size_t length = strlen(text);

	return length <= length_of(span) && strncasecmp(span.end - length, text, length) == 0;
}

static bool is_listed(struct span word, const char *list)
{
	char entry[16] = " ";
	size_t length = length_of(word);

	if (length == 0 || length + sizeof("  ") > sizeof(entry))
		return false;
	for (size_t i = 0; i < length; i++)
		entry[i + 1] = (char)tolower((unsigned char)word.begin[i]);
	entry[length + 1] = ' ';
	return strstr(list, entry);
}

static void hide(struct line *line, struct span secret)
{
	assert(secret.begin >= line->text.begin && secret.begin <= secret.end && secret.end <= line->text.end);
	memset(line->is_hidden + (secret.begin - line->text.begin), true, length_of(secret));
}

/* Empty at the end of the line. */
static struct span word_from(const struct line *line, const char *at)
{
	while (at < line->text.end && (*at == '\0' || is_one_of(*at, SPACES)))
		at++;
	return (struct span){ at, at + strcspn(at, SPACES) };
}

static bool begins_argument(const struct line *line, struct span word)
{
	return word.begin > line->text.begin && word.begin[-1] == '\0';
}

/* The words of db.adminPassword are db, admin and Password. Empty at the end. */
static struct span take_word_of_name(struct span *name)
{
	const char *begin;

	while (name->begin < name->end && !isalpha((unsigned char)*name->begin))
		name->begin++;
	begin = name->begin;
	while (name->begin < name->end && isupper((unsigned char)*name->begin))
		name->begin++;
	while (name->begin < name->end && islower((unsigned char)*name->begin))
		name->begin++;
	return (struct span){ begin, name->begin };
}

static bool has_secret_ending(struct span word)
{
	if (length_of(word) < strlen("token"))
		return false;
	ARRAY_FOREACH(ending, secret_endings)
		if (span_ends_with(word, *ending))
			return true;
	return false;
}

static enum secrecy secrecy_of(struct span name)
{
	struct span last = {};
	bool has_secret_word = false;

	for (struct span word = take_word_of_name(&name); length_of(word) > 0; word = take_word_of_name(&name)) {
		has_secret_word |= has_secret_ending(word);
		last = word;
	}
	if (has_secret_word)
		return is_listed(last, ABOUT_SECRETS) ? NOT_SECRET : SECRET;
	return is_listed(last, PERHAPS_SECRETS) ? PERHAPS_SECRET : NOT_SECRET;
}

/* A key in base64 can begin with a slash too, but then has capitals and no dot. */
static bool is_path(struct span value)
{
	bool has_capitals = false;

	if (!span_after(value, "/") && !span_after(value, "./") && !span_after(value, "../") &&
	    !span_after(value, "~/"))
		return false;
	for (const char *at = value.begin; at < value.end; at++)
		has_capitals |= isupper((unsigned char)*at) != 0;
	return !has_capitals || memchr(value.begin, '.', length_of(value));
}

static bool is_small_number(struct span value)
{
	return length_of(value) <= SMALL_NUMBER_LENGTH_MAX && strspn(value.begin, "0123456789,") >= length_of(value);
}

static void hide_value(struct line *line, struct span value, enum secrecy secrecy)
{
	if (secrecy == PERHAPS_SECRET && (is_path(value) || is_small_number(value) || is_listed(value, PLAIN_VALUES)))
		return;
	hide(line, value);
}

/* Between the quote at `at` and the one that closes it, or the end of the argument. */
static struct span quoted_value(const char *at)
{
	const char *end = at + 1;

	while (*end != '\0' && *end != *at)
		end += end[0] == '\\' && end[1] != '\0' ? 2 : 1;
	return (struct span){ at + 1, end };
}

/* The value that begins at `at`, in `word`. */
static struct span value_at(const struct line *line, struct span word, const char *at)
{
	if (begins_argument(line, word))
		return (struct span){ at, at + strlen(at) };
	if (is_one_of(*at, QUOTES))
		return quoted_value(at);
	/* A shell's way to keep a space in a word. */
	while (*word.end == ' ' && word.end[-1] == '\\')
		word.end += 1 + strcspn(word.end + 1, SPACES);
	return (struct span){ at, word.end };
}

static struct span value_after(const struct line *line, struct span word)
{
	struct span next = word_from(line, word.end);

	return value_at(line, next, next.begin);
}

static bool is_option(struct span word)
{
	return span_after(word, "--") || (span_after(word, "-") && length_of(word) <= strlen("-xy"));
}

/* A passphrase has spaces, so where the arguments' bounds are lost it reaches to the next option. */
static struct span with_rest_of_phrase(struct span name, struct span value)
{
	if (!span_ends_with(name, "phrase") || span_is(value, COMMAND_LINE_MASK))
		return value;
	while (*value.end == ' ' && value.end[1] != '-')
		value.end += 1 + strcspn(value.end + 1, SPACES);
	return value;
}

/* After the colon in "Authorization: Bearer SECRET" or in JSON. */
static struct span value_after_colon(const struct line *line, struct span word, const char *at)
{
	struct span value;

	at += strspn(at, " ");
	if (is_one_of(*at, QUOTES))
		return quoted_value(at);
	if (begins_argument(line, word))
		return (struct span){ at, at + strlen(at) };
	if (is_one_of(*word.begin, QUOTES) && quoted_value(word.begin).end > at)
		return (struct span){ at, quoted_value(word.begin).end };
	value = (struct span){ at, at + strcspn(at, SPACES) };
	while (*value.end == ' ' && length_of(value) > 0 && (value.end[-1] == ';' || is_listed(value, HTTP_SCHEMES)))
		value.end += 1 + strcspn(value.end + 1, SPACES);
	return value;
}

/* In a query or a list of settings, the sign before a name also ends its value. */
static struct span value_after_equals(const struct line *line, struct span word, struct span name, const char *at)
{
	struct span value = value_at(line, word, at);
	char separator = '\0';
	const char *end;

	if (name.begin > word.begin && is_one_of(name.begin[-1], "?&;,"))
		separator = name.begin[-1] == '?' ? (char)'&' : name.begin[-1];
	end = memchr(value.begin, separator, length_of(value));
	if (end && !is_one_of(*at, QUOTES "{"))
		value.end = end;
	return value;
}

/* NAME=SECRET and NAME: SECRET, anywhere in the word. */
static void hide_assignments(struct line *line, struct span word)
{
	for (const char *sign = word.begin; (sign += strcspn(sign, "=:" SPACES)) < word.end; sign++) {
		struct span name = { sign, sign };
		enum secrecy secrecy;

		while (name.end > word.begin && is_one_of(name.end[-1], QUOTES "\\"))
			name.end--;
		name.begin = name.end;
		while (name.begin > word.begin && is_in_name(name.begin[-1]))
			name.begin--;
		secrecy = secrecy_of(name);
		if (secrecy == NOT_SECRET)
			continue;
		/* After a slash, a name before a colon is a file's, a host's or a user's. */
		if (*sign == '=')
			hide_value(line, with_rest_of_phrase(name, value_after_equals(line, word, name, sign + 1)),
				   secrecy);
		else if (sign[1] != ':' && (name.begin <= word.begin + 1 || name.begin[-1] != '/'))
			hide_value(line, value_after_colon(line, word, sign + 1), secrecy);
	}
}

/* --token SECRET, and as in SQL or in a tool's settings, password SECRET. */
static void hide_named_value(struct line *line, struct span word)
{
	struct span rest = word, next = word_from(line, word.end);
	enum secrecy secrecy;

	if (span_is(word, "identified") && span_is(next, "by")) {
		hide(line, value_after(line, next));
		return;
	}
	for (const char *at = word.begin; at < word.end; at++)
		if (!is_in_name(*at))
			return;
	if (word.begin == line->text.begin || is_option(next))
		return;
	secrecy = secrecy_of(word);
	if (secrecy == NOT_SECRET || is_listed(take_word_of_name(&rest), SWITCHES))
		return;
	if (*word.begin == '-' || span_is(word, "password") ||
	    (secrecy == SECRET && memchr(word.begin, '_', length_of(word)) &&
	     !memchr(word.begin, '.', length_of(word))))
		hide_value(line, with_rest_of_phrase(word, value_after(line, word)), secrecy);
}

/* scheme://USER:SECRET@host, USER:SECRET@host and scheme://SECRET@host. A password may hold an @ or a slash. */
static void hide_url_password(struct line *line, struct span word)
{
	const char *scheme_end = memmem(word.begin, length_of(word), "://", strlen("://"));
	const char *user = scheme_end ? scheme_end + strlen("://") : word.begin;
	const char *at_sign = memrchr(user, '@', (size_t)(word.end - user));
	const char *user_end = user + strcspn(user, ":/@" SPACES);

	/* The @ may be in the part that was not read. */
	if (!at_sign && scheme_end && line->is_cut && word.end == line->text.end)
		hide(line, (struct span){ user, word.end });
	if (!at_sign || startswith(at_sign, "@sha256:"))
		return;
	if (scheme_end && *user_end == '@' && user_end - user >= TOKEN_LENGTH_MIN)
		hide(line, (struct span){ user, user_end });
	/* A port or a path, with an @ further on. */
	if (*user_end == '@' || *user_end == '/' || user_end[1 + strspn(user_end + 1, "0123456789")] == '/') {
		user_end = memchr(user, ':', (size_t)(at_sign - user));
		if (!user_end || memchr(user, '/', (size_t)(at_sign - user)))
			return;
	}
	hide(line, (struct span){ user_end + 1, at_sign });
}

static void hide_marked_tokens(struct line *line, struct span word)
{
	for (const char *at = word.begin; word.end - at >= TOKEN_LENGTH_MIN; at++) {
		struct span token = { at, at };

		while (token.end < word.end && is_in_name(*token.end))
			token.end++;
		if (length_of(token) >= TOKEN_LENGTH_MIN)
			ARRAY_FOREACH(prefix, token_prefixes)
				if (span_after(token, *prefix))
					hide(line, token);
		at = token.end;
	}
}

static void hide_private_key(struct line *line, struct span word)
{
	const char *begin = memmem(word.begin, length_of(word), "-----BEGIN", strlen("-----BEGIN"));

	if (begin && strstr(begin, "PRIVATE KEY"))
		hide(line, (struct span){ begin, begin + strlen(begin) });
}

/* Any word may be a program, after sudo or docker exec for instance. */
static void note_program(struct line *line, struct span word)
{
	const char *slash = memrchr(word.begin, '/', length_of(word));
	struct span name = { slash ? slash + 1 : word.begin + is_one_of(*word.begin, QUOTES), word.end };

	for (size_t i = 0; i < ARRAY_SIZE(secret_options); i++)
		if (span_after(name, secret_options[i].program))
			line->expected_options |= UINT64_C(1) << i;
}

static void hide_program_options(struct line *line, struct span word)
{
	for (size_t i = 0; i < ARRAY_SIZE(secret_options) && line->expected_options >> i; i++) {
		const struct secret_option *option = &secret_options[i];
		const char *rest = span_after(word, option->option);
		struct span value;

		if (!rest || !(line->expected_options >> i & 1))
			continue;
		if (rest == word.end && option->form == VALUE_ATTACHED)
			continue;
		value = rest == word.end ? value_after(line, word) : value_at(line, word, rest);
		if (option->form == VALUE_AFTER_USER)
			value.begin += MIN(strcspn(value.begin, ":%") + 1, length_of(value));
		hide(line, value);
		/* A further -p is the port of the ssh that it runs. */
		if (streq(option->program, "sshpass"))
			line->expected_options &= ~(UINT64_C(1) << i);
	}
}

static void hide_secrets(struct line *line)
{
	for (struct span word = word_from(line, line->text.begin); length_of(word) > 0;
	     word = word_from(line, word.end)) {
		hide_assignments(line, word);
		hide_named_value(line, word);
		hide_url_password(line, word);
		hide_marked_tokens(line, word);
		hide_private_key(line, word);
		if (*word.begin == '-')
			hide_program_options(line, word);
		else
			note_program(line, word);
	}
}

static char *join(const struct line *line)
{
	size_t length = length_of(line->text);
	char *joined = malloc(length * strlen(COMMAND_LINE_MASK) + 1), *end = joined;

	if (!joined)
		return NULL;
	for (size_t i = 0; i < length; i++)
		if (!line->is_hidden[i])
			*end++ = line->text.begin[i] ?: (char)' ';
		else if (i == 0 || !line->is_hidden[i - 1])
			end = stpcpy(end, COMMAND_LINE_MASK);
	*end = '\0';
	return joined;
}

char *command_line_format(struct cursor arguments, enum command_lines policy)
{
	_cleanup_free_ char *text = NULL;
	_cleanup_free_ bool *is_hidden = NULL;
	size_t length = arguments.left;
	struct line line;

	while (length > 0 && arguments.at[length - 1] == '\0')
		length--;
	if (length == 0 || policy == COMMAND_LINES_NONE)
		return strdup("");
	text = calloc(length + 1, sizeof(*text));
	is_hidden = calloc(length, sizeof(*is_hidden));
	if (!text || !is_hidden)
		return NULL;
	memcpy(text, arguments.at, length);
	line = (struct line){ .text = { text, text + length },
			      .is_hidden = is_hidden,
			      .is_cut = length >= COMMAND_LINE_MAX };
	if (policy == COMMAND_LINES_MASKED)
		hide_secrets(&line);
	return join(&line);
}
