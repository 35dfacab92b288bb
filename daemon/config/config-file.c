#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <strings.h>

#include "common/io.h"
#include "daemon/config/config.h"

#define FILE_SIZE_MAX (64 * KIB)
#define SECTION "Daemon"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reading {
	const struct config_key *keys;
	struct config *config;
	const char *rest;
	unsigned failed_line;
	struct complaint why;
};

static void fail(struct reading *reading)
{
	reading->failed_line = reading->config->line;
	reading->rest = "";
}

/* Without its indentation, which inih would take for the continuation of the line above. */
static char *next_line(char *line, int size, void *userdata)
{
	struct reading *reading = userdata;
	const char *start = reading->rest + strspn(reading->rest, " \t");
	size_t length = strcspn(start, "\r\n");

	if (!*start)
		return NULL;
	reading->config->line++;
	reading->rest = startswith(start + length, "\r\n") ?: start + length + (start[length] != '\0');
	/* A comment may be of any length, and newer releases of inih refuse a line that fills their buffer. */
	if (*start == '#' || *start == ';')
		length = 0;
	if (length >= (size_t)size) {
		complaint_set(
			&reading->why,
			"The line is longer than %d bytes. Shorten it; a list of events can take several Event= lines.",
			size - 1);
		fail(reading);
		return NULL;
	}
	string_set(line, MIN(length + 1, (size_t)size), start);
	/* inih knows a comment after a value only by its semicolon. */
	for (char *hash = strchr(line, '#'); hash; hash = strchr(hash + 1, '#'))
		if (hash > line && isblank((unsigned char)hash[-1]))
			*hash = ';';
	return line;
}

static int apply(struct reading *reading, const char *section, const char *name, const char *value)
{
	char known[256] = "", *end = known;

	if (*section && strcasecmp(section, SECTION) != 0)
		return complain(&reading->why, "'%s' is in the unknown section [%s]. Put it under [" SECTION "].", name,
				section);
	for (const struct config_key *key = reading->keys; key->name; key++) {
		if (strcasecmp(name, key->name) == 0)
			return key->set(reading->config, value, &reading->why);
		end = stpcpy(stpcpy(end, end == known ? "" : ", "), key->name);
	}
	return complain(&reading->why, "Unknown key '%s'. The keys are %s.", name, known);
}

static int on_assignment(void *userdata, const char *section, const char *name, const char *value)
{
	size_t length = strlen(value);
	bool is_quoted = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
	_cleanup_free_ char *bare = is_quoted ? strndup(value + 1, length - 2) : strdup(value);

	if (!bare || apply(userdata, section, name, bare) < 0)
		fail(userdata);
	return true;
}

int config_read_file(const char *path, bool required, const struct config_key *keys, struct config *config)
{
	struct reading reading = { .keys = keys, .config = config, .why = { "Out of memory." } };
	_cleanup_(byte_vec_done) struct byte_vec text = {};
	int r = read_file_at(AT_FDCWD, path, FILE_SIZE_MAX, &text);

	if (r == 0)
		r = byte_vec_push(&text, '\0');
	if (r == -ENOENT && !required)
		return 0;
	if (r == -EFBIG)
		return log_error_errno(r, "%s is larger than %zu KiB, so it is no configuration file. Check the path.",
				       path, FILE_SIZE_MAX / KIB);
	if (r < 0)
		return log_error_errno(r, "Cannot read the configuration %s: %m. Check the path and its permissions.",
				       path);
	if (strlen(text.items) + 1 < text.n)
		return log_error_errno(EINVAL, "%s holds NUL bytes, as a file saved in UTF-16 does. Save it as UTF-8.",
				       path);

	reading.rest = startswith(text.items, BYTE_ORDER_MARK) ?: text.items;
	r = ini_parse_stream(next_line, &reading, on_assignment, &reading);
	if (r != 0)
		return log_error_errno(
			EINVAL, "%s:%d: This line is not Key=value, a [Section] or a # comment. Correct or remove it.",
			path, r);
	if (reading.failed_line > 0)
		return log_error_errno(EINVAL, "%s:%u: %s", path, reading.failed_line, reading.why.text);
	return 0;
}
