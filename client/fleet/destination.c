#include "client/fleet/destination.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/utsname.h>

#include "common/io.h"
#include "common/text.h"

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
#define LABEL_SYNTAX "{},="
#define LABEL_LENGTH_MAX 256
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_plain_text(const char *text)
{
	_cleanup_free_ char *escaped = text_escaped(text);

	return escaped && streq(text, escaped);
}

static int set_url(void *target, const char *value, struct complaint *why)
{
	const char *host = startswith(value, "http://") ?: startswith(value, "https://");

	if (!host || strchr("/:", *host) || strpbrk(value, "?# ") || !is_plain_text(value))
		return complain(why, "Give the server's address alone, as in http://pyroscope:4040.");
	if (memchr(host, '@', strcspn(host, "/")))
		return complain(why, "Any user can read a command line, so put USER:PASSWORD in an --auth-file.");
	((struct destination *)target)->url = value;
	return 0;
}

static int set_tenant(void *target, const char *value, struct complaint *why)
{
	((struct destination *)target)->tenant = value;
	if (!*value || value[strspn(value, KEY_CHARACTERS "!-.*'()")])
		return complain(why, "A tenant's id is made of letters, digits and any of !-_.*'()");
	return 0;
}

static bool has_label(const struct destination *destination, const char *key_and_sign, size_t length)
{
	for (size_t i = 0; i < destination->n_labels; i++)
		if (strncmp(destination->labels[i], key_and_sign, length) == 0)
			return true;
	return false;
}

static int add_label(void *target, const char *value, struct complaint *why)
{
	size_t key_length = strspn(value, KEY_CHARACTERS);
	struct destination *destination = target;

	if (key_length == 0 || isdigit((unsigned char)*value) || value[key_length] != '=' || !value[key_length + 1])
		return complain(why, "Write it like region=eu. A key is made of letters, digits and _.");
	if (strpbrk(value + key_length + 1, LABEL_SYNTAX) || !is_plain_text(value) || strlen(value) > LABEL_LENGTH_MAX)
		return complain(why, "A label is up to %d bytes of text, and its value has none of " LABEL_SYNTAX,
				LABEL_LENGTH_MAX);
	if (startswith(value, "__") || startswith(value, "service_name=") ||
	    has_label(destination, value, key_length + 1))
		return complain(why, "The key '%.*s' is taken. Choose another.", (int)key_length, value);
	if (destination->n_labels == LABELS_MAX)
		return complain(why, "At most %d labels can be given.", LABELS_MAX);
	destination->labels[destination->n_labels++] = value;
	return 0;
}

#define DEFINE_FILE_SETTER(member)                                                                                     \
	static int set_##member(void *target, const char *value, struct complaint *why)                                \
	{                                                                                                              \
		((struct destination *)target)->member = value;                                                        \
		return access(value, R_OK) < 0 ? complain(why, "Cannot read '%s': %m.", value) : 0;                    \
	}                                                                                                              \
	struct destination

DEFINE_FILE_SETTER(token_file);
DEFINE_FILE_SETTER(auth_file);
DEFINE_FILE_SETTER(ca_file);
DEFINE_FILE_SETTER(cert_file);
DEFINE_FILE_SETTER(key_file);

const struct opt destination_opts[] = {
	{ "url", 0, "URL", "The Pyroscope server, such as http://pyroscope:4040", set_url },
	{ "tenant", 0, "ID", "For a server with several tenants", set_tenant },
	{ "label", 0, "KEY=VALUE", "Add this to each series; may be repeated", add_label },
	{ "auth-file", 0, "FILE", "Log in with the USER:PASSWORD in this file", set_auth_file },
	{ "token-file", 0, "FILE", "Log in with the bearer token in this file", set_token_file },
	{ "ca-file", 0, "FILE", "Trust these authorities instead of the system's", set_ca_file },
	{ "cert-file", 0, "FILE", "Show the server this certificate", set_cert_file },
	{ "key-file", 0, "FILE", "The certificate's key, if it is apart", set_key_file },
	{},
};

int destination_validate(const struct destination *destination, struct complaint *why)
{
	if (!destination->url)
		return complain(why, "Say where to push, as in --url http://pyroscope:4040.");
	if (destination->token_file && destination->auth_file)
		return complain(why, "Give either --token-file or --auth-file.");
	if (destination->key_file && !destination->cert_file)
		return complain(why, "--key-file needs --cert-file.");
	return 0;
}

char *destination_series_name(const struct destination *destination, const char *service)
{
	struct utsname system = {};
	const char *separator = "";
	char *name = NULL;
	size_t size;
	FILE *out = open_memstream(&name, &size);

	if (!out)
		return NULL;
	fprintf(out, "%s{", service);
	if (!has_label(destination, "host=", strlen("host=")) && uname(&system) == 0) {
		fprintf(out, "host=%.*s", (int)strspn(system.nodename, KEY_CHARACTERS ".-"), system.nodename);
		separator = ",";
	}
	for (size_t i = 0; i < destination->n_labels; i++)
		fprintf(out, "%s%s", TAKE(separator, ","), destination->labels[i]);
	fputc('}', out);
	fclose(out);
	return name;
}

int read_secret(const char *path, char **ret, struct complaint *why)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	int r = read_file_at(AT_FDCWD, path, SECRET_SIZE_MAX, &bytes);
	char *line, *end;

	if (r == 0)
		r = byte_vec_push(&bytes, '\0');

	if (r < 0)
		return complain(why, "Cannot read %s: %s.", path, strerror(-r));
	line = (char *)(startswith(bytes.items, BYTE_ORDER_MARK) ?: bytes.items);
	line += strspn(line, " \t\r\n");
	for (end = &VEC_LAST(&bytes); end > line && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	if (!*line || line + strlen(line) != end || !is_plain_text(line))
		return complain(why, "%s must hold one line of UTF-8 text, and nothing else.", path);
	*ret = strdup(line);
	return *ret ? 0 : complain(why, "Out of memory.");
}
