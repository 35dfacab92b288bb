/* An argument can hold a whole command, as after sh -c, and stored lines have lost the arguments' bounds. So the rules
 * work on words, which end at white space too. Where the bounds are known, a secret reaches to its argument's end. */

#include "daemon/machine/identity/command-line.h"

#include <ctype.h>
#include <strings.h>

#include "daemon/capture/proc/snapshot.h"

#define SPACES " \t\r\n"
#define QUOTES "\"'"

/* A user in a URL, or a word with a token's prefix, that is shorter than this is only a name. */
#define TOKEN_LENGTH_MIN 20

/* Numbers that are longer may be a PIN. */
#define SMALL_NUMBER_LENGTH_MAX 3

struct span {
	const char *begin, *end;
};

/* Every word of every command line meets these rules, so they look at one letter before they compare a string. */
struct sized_text {
	const char *text;
	size_t length;
};

#define SIZED(literal)                                                                                                 \
	{                                                                                                              \
		literal, sizeof(literal) - 1                                                                           \
	}

/* The lists have a space on each side of every entry. */

/* A name that has such a word, or one that ends like this (PGPASSWORD), is a secret's... */
static const struct sized_text secret_endings[] = {
	SIZED("password"),  SIZED("passwd"),    SIZED("passphrase"), SIZED("secret"),        SIZED("token"),
	SIZED("apikey"),    SIZED("accesskey"), SIZED("secretkey"),  SIZED("authorization"), SIZED("requirepass"),
	SIZED("storepass"), SIZED("keypass"),   SIZED("masterauth"), SIZED("passcode"),      SIZED("jitconfig"),
};

/* ...unless its last word says that it is only about one, as in --password-file. */
#define ABOUT_SECRETS                                                                                                  \
	" file files path dir directory fd stdin env var cmd command name type mode method policy format ttl "         \
	"timeout expiry expiration lifetime interval length size limit count url uri endpoint issuer audience "        \
	"enabled required store encryption prompt "

/* As a name's last word, these often stand for something else: a file, a column, a switch. */
#define PERHAPS_SECRETS                                                                                                \
	" pass pwd pw key auth cred creds credential credentials cookie sig signature pin otp psk jwt bearer "         \
	"pat salt secrets passwords "

/* Such a word is often run together with one of these, as in dbpass. Others make words like bypass and monkey. */
static const char *const owners_of_secrets[] = {
	"db",    "sql",  "admin", "root",   "user",    "bind", "ssh",    "smtp",    "ftp",        "http", "rpc",
	"proxy", "auth", "app",   "client", "private", "priv", "master", "license", "encryption", "set"
};

/* Before "key", these say that it is not one to a lock. */
#define PLAIN_KEYS " public pub cache sort partition foreign shard "

/* They tell a file's name from a key. */
#define TOP_DIRECTORIES " etc home mnt opt root run srv tmp usr var "
#define FILE_ENDINGS " key pem crt der pub p12 pfx jks json yaml yml conf txt csv gz zip "

/* As an option's first word, these make it a switch that takes no value. */
#define SWITCHES " no ask prompt skip use with without enable disable allow show print require generate "

#define PLAIN_VALUES " true false yes no on off none null "
#define HTTP_SCHEMES " basic bearer digest token negotiate ntlm apikey api-key key oauth splunk ssws bot "

/* Tokens that their issuers mark so that they can be found. */
static const char *const token_prefixes[] = { "ghp_",        "gho_",   "ghu_",     "ghs_",      "ghr_",
					      "github_pat_", "glpat-", "glrt-",    "xoxb-",     "xoxp-",
					      "xapp-",       "sk-",    "sk_live_", "rk_live_",  "hvs.",
					      "AIza",        "ya29.",  "eyJ",      "pypi-Ag",   "tskey-",
					      "sqp_",        "squ_",   "sqa_",     "dckr_pat_", "glsa_" };

/* What follows one of these in a URL is all that it takes to post there. */
static const char *const webhooks[] = { "hooks.slack.com/services/", "discord.com/api/webhooks/",
					"api.telegram.org/bot" };

enum option_form {
	VALUE_ATTACHED,   /* -pSECRET only: after a space comes something else */
	VALUE_EITHER_WAY, /* also -p SECRET */
	VALUE_APART,      /* -k SECRET only: -key is another option */
	VALUE_AFTER_USER, /* -u USER:SECRET, USER%SECRET or USER,SECRET, either way */
	VALUE_ORACLE,     /* USER/SECRET or USER/SECRET@DATABASE, without an option */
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
	{ "openssl", "-k", VALUE_APART },
	{ "openssl", "-K", VALUE_APART },
	{ "twine", "-p", VALUE_EITHER_WAY },
	{ "bcp", "-P", VALUE_EITHER_WAY },
	{ "nuget", "-k", VALUE_APART },
	{ "ssh-keygen", "-N", VALUE_APART },
	{ "ssh-keygen", "-P", VALUE_APART },
	{ "k3s", "-t", VALUE_APART },
	{ "consul", "-encrypt", VALUE_APART },
	{ "consul", "-encrypt=", VALUE_ATTACHED },
	{ "xfreerdp", "/p:", VALUE_ATTACHED },
	{ "redis-cli", "AUTH", VALUE_APART },
	{ "redis-cli", "auth", VALUE_APART },
	{ "vault", "login", VALUE_APART },
	{ "vault", "unseal", VALUE_APART },
	{ "cargo", "login", VALUE_APART },
	{ "curl", "-b", VALUE_APART },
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
	{ "rpcclient", "-U", VALUE_AFTER_USER },
	{ "lftp", "-u", VALUE_AFTER_USER },
	{ "sqlplus", "", VALUE_ORACLE },
	{ "sqlldr", "", VALUE_ORACLE },
	{ "expdp", "", VALUE_ORACLE },
	{ "impdp", "", VALUE_ORACLE },
	{ "rman", "", VALUE_ORACLE },
};

/* Their names begin like those of the programs above, but their options are others. */
#define SERVERS " mysqld mariadbd mongod mongos snmpd snmptrapd zipkin "

#define SHELLS " sh bash dash ash ksh zsh su runuser "

/* Those of curl's options that take no value and often stand before one that does, as in -sSu. */
#define CURL_SWITCHES "fgGiIkLOsSv"

struct line {
	struct span text; /* with NULs between arguments, and one after it */
	bool *is_hidden;  /* for each byte */
	bool is_cut;
	bool has_shell;
	const char *script;        /* the argument after a shell's -c, which is a whole command */
	bool awaits_by;            /* after SQL's IDENTIFIED, which may name a method before BY */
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

/* The sets are constants, so this becomes a few comparisons. */
static inline bool is_one_of(char c, const char *set)
{
#pragma GCC unroll 8
	for (size_t i = 0; i < strlen(set); i++)
		if (c == set[i])
			return true;
	return false;
}

/* For a letter. */
static char lower(char c)
{
	return (char)(c | 0x20);
}

static bool is_in_name(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

/* What follows the prefix, or NULL. */
static inline const char *span_after(struct span span, const char *prefix)
{
	if (span.begin == span.end || *span.begin != *prefix || length_of(span) < strlen(prefix))
		return NULL;
	return startswith(span.begin, prefix);
}

static inline bool span_is(struct span span, const char *text)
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
	return word.begin > line->text.begin && word.begin[-1] == '\0' && word.begin != line->script;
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
		if (lower(word.end[-1]) == ending->text[ending->length - 1] && span_ends_with(word, ending->text))
			return true;
	return false;
}

static bool is_perhaps_secret(struct span word)
{
	if (is_listed(word, PERHAPS_SECRETS))
		return true;
	if (length_of(word) == 0)
		return false;
	ARRAY_FOREACH(owner, owners_of_secrets) {
		size_t length;

		if (lower(*word.begin) != **owner)
			continue;
		length = strlen(*owner);
		if (length < length_of(word) && strncasecmp(word.begin, *owner, length) == 0 &&
		    is_listed((struct span){ word.begin + length, word.end }, PERHAPS_SECRETS))
			return true;
	}
	return false;
}

static enum secrecy secrecy_of(struct span name)
{
	struct span last = {}, before_last = {};
	bool has_secret_word = false;

	for (struct span word = take_word_of_name(&name); length_of(word) > 0; word = take_word_of_name(&name)) {
		has_secret_word |= has_secret_ending(word);
		before_last = last;
		last = word;
	}
	if (has_secret_ending(last) || (has_secret_word && is_perhaps_secret(last)))
		return SECRET;
	if (has_secret_word)
		return is_listed(last, ABOUT_SECRETS) ? NOT_SECRET : PERHAPS_SECRET;
	if (span_is(last, "key") && is_listed(before_last, PLAIN_KEYS))
		return NOT_SECRET;
	return is_perhaps_secret(last) ? PERHAPS_SECRET : NOT_SECRET;
}

/* The first level of an absolute path that has more. Otherwise empty. */
static struct span top_directory(struct span path)
{
	const char *begin = span_after(path, "/");
	const char *end = begin ? memchr(begin, '/', (size_t)(path.end - begin)) : NULL;

	return end ? (struct span){ begin, end } : (struct span){};
}

/* A key in base64 can begin with a slash too, but then has capitals and no dot. */
static bool is_path(struct span value)
{
	const char *dot = memrchr(value.begin, '.', length_of(value));
	bool has_capitals = false;

	if (is_listed(top_directory(value), TOP_DIRECTORIES))
		return true;
	if (dot && is_listed((struct span){ dot + 1, value.end }, FILE_ENDINGS))
		return true;
	if (!span_after(value, "/") && !span_after(value, "./") && !span_after(value, "../") &&
	    !span_after(value, "~/"))
		return false;
	for (const char *at = value.begin; at < value.end; at++)
		has_capitals |= isupper((unsigned char)*at) != 0;
	return !has_capitals || dot;
}

static bool is_small_number(struct span value)
{
	return length_of(value) <= SMALL_NUMBER_LENGTH_MAX && strspn(value.begin, "0123456789,") >= length_of(value);
}

static void hide_value(struct line *line, struct span value, enum secrecy secrecy)
{
	if (is_listed(value, PLAIN_VALUES))
		return;
	if (secrecy == PERHAPS_SECRET && (is_path(value) || is_small_number(value)))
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

	if (span_is(next, "="))
		next = word_from(line, next.end);
	return value_at(line, next, next.begin);
}

static bool is_option(struct span word)
{
	return span_after(word, "--") || (span_after(word, "-") && length_of(word) <= strlen("-xy"));
}

/* Scripts and CI systems often quote every word of a command. */
static struct span without_quotes(struct span word)
{
	if (length_of(word) > 2 && is_one_of(*word.begin, QUOTES) && word.end[-1] == *word.begin)
		return (struct span){ word.begin + 1, word.end - 1 };
	return word;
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
	if (at > word.end && is_option(value))
		return (struct span){ at, at };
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
		separator = name.begin[-1];
	if (separator == '?')
		separator = '&';
	end = memchr(value.begin, separator, length_of(value));
	if (end && !is_one_of(*at, QUOTES "{"))
		value.end = end;
	return value;
}

/* Whether it is a file's, a host's, a user's or a module's, as in /run/token:/token, auth:8080 and Token::next. */
static bool names_a_place(struct span word, struct span name, const char *colon)
{
	if (colon[1] == ':' || (name.begin > word.begin + 1 && name.begin[-1] == '/'))
		return true;
	return name.end == colon && colon + 1 < word.end && span_ends_with(name, "auth") &&
	       islower((unsigned char)*name.begin) && !memchr(name.begin, '-', length_of(name));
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
		if (*sign == '=')
			hide_value(line, with_rest_of_phrase(name, value_after_equals(line, word, name, sign + 1)),
				   secrecy);
		else if (!names_a_place(word, name, sign))
			hide_value(line, value_after_colon(line, word, sign + 1), secrecy);
	}
}

static void hide_sql_password(struct line *line, struct span word)
{
	if (span_is(word, "identified")) {
		line->awaits_by = true;
	} else if (line->awaits_by && span_is(word, "by")) {
		line->awaits_by = false;
		hide(line, value_after(line, word));
	}
}

/* --token SECRET, and as in SQL or in a tool's settings, password SECRET. */
static void hide_named_value(struct line *line, struct span word)
{
	struct span name = without_quotes(word), next, rest;
	const char *colon = memrchr(name.begin, ':', length_of(name));
	enum secrecy secrecy;
	bool is_setting;

	/* npm's settings are like //REGISTRY/:_authToken. */
	if (colon && span_after(name, "//"))
		name.begin = colon + 1;
	for (const char *at = name.begin; at < name.end; at++)
		if (!is_in_name(*at))
			return;
	secrecy = secrecy_of(name);
	if (secrecy == NOT_SECRET)
		return;
	next = without_quotes(word_from(line, word.end));
	if (word.begin == line->text.begin || is_option(next) || (line->awaits_by && span_is(next, "by")))
		return;
	rest = name;
	if (is_listed(take_word_of_name(&rest), SWITCHES))
		return;
	is_setting = secrecy == SECRET && memchr(name.begin, '_', length_of(name)) &&
		     !memchr(name.begin, '.', length_of(name));
	if (*name.begin == '-' || is_setting || is_listed(name, " password requirepass masterauth "))
		hide_value(line, with_rest_of_phrase(name, value_after(line, word)), secrecy);
}

/* USER:SECRET@host, and after a scheme also SECRET@host. A password may hold an @ or a slash. */
static void hide_login(struct line *line, struct span url, bool has_scheme)
{
	const char *user = url.begin, *at_sign = memrchr(user, '@', length_of(url));
	const char *user_end = user + strcspn(user, ":/@" SPACES);

	/* The @ may be in the part that was not read. */
	if (!at_sign && has_scheme && line->is_cut && url.end == line->text.end)
		hide(line, url);
	if (!at_sign || startswith(at_sign, "@sha256:"))
		return;
	if (has_scheme && *user_end == '@' && user_end - user >= TOKEN_LENGTH_MIN)
		hide(line, (struct span){ user, user_end });
	/* A port or a path, with an @ further on. */
	if (*user_end == '@' || *user_end == '/' || user_end[1 + strspn(user_end + 1, "0123456789")] == '/') {
		user_end = memchr(user, ':', (size_t)(at_sign - user));
		if (!user_end || memchr(user, '/', (size_t)(at_sign - user)))
			return;
	}
	hide(line, (struct span){ user_end + 1, at_sign });
}

static const char *find(struct span span, const char *text)
{
	return memmem(span.begin, length_of(span), text, strlen(text));
}

/* A list of servers, or JSON, has several URLs in one word. */
static void hide_url_secrets(struct line *line, struct span word)
{
	const char *scheme_end;

	/* Each form has a colon. */
	if (!memchr(word.begin, ':', length_of(word)))
		return;
	scheme_end = find(word, "://");
	if (!scheme_end)
		hide_login(line, word, false);
	while (scheme_end) {
		struct span url = { scheme_end + strlen("://"), word.end };

		scheme_end = find(url, "://");
		if (scheme_end)
			url.end = scheme_end;
		hide_login(line, url, true);
		ARRAY_FOREACH(webhook, webhooks) {
			const char *path = span_after(url, *webhook);

			if (path)
				hide(line, (struct span){ path, path + strcspn(path, QUOTES SPACES) });
		}
	}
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
	const char *begin = memchr(word.begin, 'B', length_of(word)) ? find(word, "-----BEGIN") : NULL;

	if (begin && strstr(begin, "PRIVATE KEY"))
		hide(line, (struct span){ begin, begin + strlen(begin) });
}

/* Any word may be a program, after sudo or docker exec for instance, or in a shell's x=$(mysql. */
static void note_program(struct line *line, struct span word)
{
	struct span name = without_quotes(word);

	/* Such as /var/lib/mysql. */
	if (word.begin > line->text.begin && is_listed(top_directory(name), " etc run var ") && !find(name, "bin/"))
		return;
	for (const char *at = name.end; at > name.begin; at--)
		if (is_one_of(at[-1], "/;|&(`" QUOTES))
			name.begin = at;
	if (is_listed(name, SHELLS))
		line->has_shell = true;
	for (size_t i = 0; i < ARRAY_SIZE(secret_options); i++)
		if (span_after(name, secret_options[i].program) && !is_listed(name, SERVERS))
			line->expected_options |= UINT64_C(1) << i;
}

/* What follows the option in the word, or NULL if it is another. */
static const char *after_option(struct span word, const struct secret_option *option)
{
	bool is_short = strlen(option->option) == strlen("-u");

	if (is_short && streq(option->program, "curl") && span_after(word, "-")) {
		const char *letter = word.begin + 1 + strspn(word.begin + 1, CURL_SWITCHES);

		return *letter == option->option[1] ? letter + 1 : NULL;
	}
	return span_after(word, option->option);
}

/* A user with an empty password is a key, as some APIs take it. */
static struct span password_of_login(struct span login)
{
	size_t user_length = strcspn(login.begin, ":%,");

	if (user_length + 1 == length_of(login))
		return (struct span){ login.begin, login.end - 1 };
	return (struct span){ login.begin + MIN(user_length + 1, length_of(login)), login.end };
}

static void hide_oracle_password(struct line *line, struct span word)
{
	const char *user = span_after(word, "userid=") ?: word.begin, *at = user;

	while (isalnum((unsigned char)*at) || is_one_of(*at, "_#$" QUOTES))
		at++;
	if (at > user && *at == '/')
		hide(line, (struct span){ at + 1, memrchr(at, '@', (size_t)(word.end - at)) ?: word.end });
}

/* Returns whether the word is that option, with a value. */
static bool hide_program_option(struct line *line, struct span word, const struct secret_option *option)
{
	struct span plain = without_quotes(word), value;
	const char *rest = after_option(plain, option);

	if (!rest)
		return false;
	if (rest == plain.end) {
		if (option->form == VALUE_ATTACHED || is_option(word_from(line, word.end)))
			return false;
		value = value_after(line, word);
	} else {
		if (option->form == VALUE_APART)
			return false;
		value = value_at(line, word, rest);
		if (plain.end < word.end)
			value.end = plain.end;
	}
	hide(line, option->form == VALUE_AFTER_USER ? password_of_login(value) : value);
	return true;
}

static void hide_program_options(struct line *line, struct span word)
{
	for (size_t i = 0; i < ARRAY_SIZE(secret_options) && line->expected_options >> i; i++) {
		const struct secret_option *option = &secret_options[i];

		if (!(line->expected_options >> i & 1))
			continue;
		if (option->form == VALUE_ORACLE) {
			hide_oracle_password(line, word);
			continue;
		}
		/* A further -p is the port of the ssh that sshpass runs. */
		if (hide_program_option(line, word, option) && streq(option->program, "sshpass"))
			line->expected_options &= ~(UINT64_C(1) << i);
	}
}

static void hide_secrets(struct line *line)
{
	struct span previous = {};

	for (struct span word = word_from(line, line->text.begin); length_of(word) > 0;
	     word = word_from(line, word.end)) {
		if (line->has_shell && !line->script && is_listed(previous, " -c -lc -ec -xc -exc "))
			line->script = word.begin;
		hide_assignments(line, word);
		hide_sql_password(line, word);
		hide_named_value(line, word);
		hide_url_secrets(line, word);
		hide_marked_tokens(line, word);
		hide_private_key(line, word);
		hide_program_options(line, word);
		/* A container is often named after its program. */
		if (*word.begin != '-' && !span_is(previous, "--name"))
			note_program(line, word);
		previous = word;
	}
}

static char *join(const struct line *line)
{
	size_t length = length_of(line->text);
	char *joined = malloc(length * strlen(COMMAND_LINE_MASK) + 1), *end = joined;

	if (!joined)
		return NULL;
	for (size_t i = 0; i < length; i++) {
		char c = line->text.begin[i];

		if (!line->is_hidden[i])
			*end++ = (char)(c ?: ' ');
		else if (i == 0 || !line->is_hidden[i - 1])
			end = stpcpy(end, COMMAND_LINE_MASK);
	}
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
