#include "client/connection/exchange.h"

#include <event2/http.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/clock.h"

#define HEAD_LINE_MAX 1024
#define HEAD_LINES_MAX 64
#define JSON_SIZE_MAX (16 * MIB)
#define TICK_MS 250

void answer_done(struct answer *answer)
{
	fclosep(&answer->body);
	answer->body = NULL;
}

int complain_of_broken_answer(const struct client *client, struct complaint *why)
{
	return complain(why, "The answer from %s broke off. Check that profd is still running, and see its log.",
			client->socket_path);
}

int complain_of_foreign_answer(const struct client *client, struct complaint *why)
{
	return complain(why, "The answer from %s cannot be read. Check that it is profd's socket.",
			client->socket_path);
}

static int complain_of_silence(struct complaint *why)
{
	return complain(why,
			"profd did not answer within %d s. Check that it is not stopped, or still reading a "
			"recording.",
			CLIENT_TIMEOUT_S);
}

/* After a read or a write that has failed or fallen short. */
static int complain_of_transfer(const struct client *client, int error, struct complaint *why)
{
	if (error == EAGAIN)
		return complain_of_silence(why);
	return complain_of_broken_answer(client, why);
}

static int send_request(const struct client *client, int fd, const struct exchange *exchange, struct complaint *why)
{
	/* In HTTP/1.1, an answer without a length would come in chunks. */
	const char *version = exchange->is_endless ? "HTTP/1.0" : "HTTP/1.1";
	_cleanup_free_ char *text = NULL;
	int length = asprintf(&text, "%s %s %s\r\nHost: profd\r\nConnection: close\r\n\r\n", exchange->method,
			      exchange->target, version);

	if (length < 0)
		return complain(why, "Out of memory.");
	/* A refusal may have come before the request, and can still be read. */
	if (send(fd, text, (size_t)length, MSG_NOSIGNAL) != length && errno != EPIPE)
		return complain_of_transfer(client, errno, why);
	return 0;
}

static int await_answer(const struct client *client, int fd, const struct exchange *exchange, struct complaint *why)
{
	struct pollfd fds[] = { { .fd = fd, .events = POLLIN },
				{ .fd = client->interrupt_fd ?: -1, .events = POLLIN } };
	uint64_t deadline_ns = monotonic_ns() + CLIENT_TIMEOUT_S * NS_PER_S;

	while (monotonic_ns() < deadline_ns) {
		poll(fds, ARRAY_SIZE(fds), TICK_MS);
		if (fds[0].revents)
			return 0;
		if (fds[1].revents || (exchange->keep_waiting && !exchange->keep_waiting(exchange->userdata))) {
			complaint_set(why, "Interrupted.");
			return -EINTR;
		}
	}
	return complain_of_silence(why);
}

/* Returns the status, or -EBADMSG. */
static int read_head(struct answer *answer)
{
	static const char length_key[] = "Content-Length:";
	char line[HEAD_LINE_MAX];
	int status;

	answer->length = LENGTH_UNKNOWN;
	if (!fgets(line, sizeof(line), answer->body) || !startswith(line, "HTTP/1."))
		return -EBADMSG;
	status = (int)strtol(strchrnul(line, ' '), NULL, 10);
	for (int i = 0; i < HEAD_LINES_MAX && fgets(line, sizeof(line), answer->body); i++) {
		if (streq(line, "\r\n"))
			return status;
		if (strncasecmp(line, length_key, strlen(length_key)) == 0)
			answer->length = strtoull(line + strlen(length_key), NULL, 10);
	}
	return -EBADMSG;
}

/* What jansson reads from: a body, up to a limit. */
struct json_source {
	FILE *in;
	uint64_t n_left;
	bool has_ended;
	int error;
};

/* A line at a time, so that it never waits for more than the value's last line. */
static size_t give_json(void *buffer, size_t size, void *userdata)
{
	struct json_source *source = userdata;
	char *bytes = buffer;
	size_t n = 0;

	while (n < MIN(size, source->n_left) && (n == 0 || bytes[n - 1] != '\n')) {
		int byte = getc(source->in);

		if (byte != EOF) {
			bytes[n++] = (char)byte;
		} else if (ferror(source->in) && errno == EINTR) {
			clearerr(source->in);
		} else {
			source->has_ended = true;
			source->error = ferror(source->in) ? errno : 0;
			break;
		}
	}
	source->n_left -= n;
	return n;
}

int answer_read_json(const struct client *client, struct answer *answer, json_t **ret, struct complaint *why)
{
	struct json_source source = { .in = answer->body, .n_left = MIN(answer->length, JSON_SIZE_MAX) };

	*ret = json_load_callback(give_json, &source, JSON_DISABLE_EOF_CHECK, NULL);
	if (*ret)
		return 0;
	if (source.has_ended)
		return complain_of_transfer(client, source.error, why);
	return complain_of_foreign_answer(client, why);
}

static int explain_refusal(const struct client *client, struct answer *answer, int status, struct complaint *why)
{
	_cleanup_(json_decrefp) json_t *body = NULL;
	const char *message;

	(void)answer_read_json(client, answer, &body, why);
	message = json_string_value(json_object_get(body, "error"));
	if (message)
		complaint_set(why, "%s", message);
	else
		complaint_set(why, "profd refused the query with HTTP status %d. See its log: journalctl -u profd",
			      status);
	return status == HTTP_BADREQUEST ? -EBADR : -EINVAL;
}

int exchange_begin(const struct client *client, const struct exchange *exchange, struct answer *answer,
		   struct complaint *why)
{
	_cleanup_close_ int fd = client_connect(client, why);
	int r, status;

	if (fd < 0)
		return fd;
	r = send_request(client, fd, exchange, why);
	if (r < 0)
		return r;
	r = await_answer(client, fd, exchange, why);
	if (r < 0)
		return r;

	answer->body = fdopen(fd, "r");
	if (!answer->body)
		return complain(why, "Out of memory.");
	TAKE_FD(fd);
	status = read_head(answer);
	if (status < 0)
		return complain_of_transfer(client, ferror(answer->body) ? errno : 0, why);
	if (status != HTTP_OK)
		return explain_refusal(client, answer, status, why);
	return 0;
}
