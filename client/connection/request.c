#include "client/connection/request.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/pprof-decode.h"
#include "common/socket-path.h"

/* Of any answer but a profile. */
#define ANSWER_SIZE_MAX (16 * MIB)
#define HEAD_SIZE_MAX (4 * KIB)
#define TICK_MS 250
#define TIMEOUT_S 60

struct answer {
	struct byte_vec bytes;
	const char *body;
	size_t body_size;
};

static void answer_done(struct answer *answer)
{
	byte_vec_done(&answer->bytes);
}

static int explain_connect_failure(int error, const char *path, struct complaint *why)
{
	const char *start = streq(path, DEFAULT_SOCKET_PATH) ? "Start it with: systemctl start profd"
							     : "Start it with that --socket, or check the path.";
	struct stat status;

	switch (error) {
	case ENOENT:
		return complain(why, "profd is not running: there is no socket at %s. %s", path, start);
	case ECONNREFUSED:
		if (stat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
			return complain(why, "%s is not a socket. Check the path.", path);
		return complain(why, "profd is not running: nothing listens on the stale socket %s. %s", path, start);
	case EACCES:
		return complain(why,
				"No permission to connect to %s. Check the permissions of it and of its directory, or "
				"use sudo.",
				path);
	default:
		return complain(why, "Cannot connect to %s: %s. Check the path, and 'systemctl status profd'.", path,
				strerror(error));
	}
}

/* Without waiting for room in its queue. */
static bool connects_at_once(int fd, const struct sockaddr_un *address)
{
	bool has_connected = fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
			     connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0;

	return fcntl(fd, F_SETFL, 0) == 0 && has_connected;
}

static int connect_to_daemon(const char *path, struct complaint *why)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval timeout = { .tv_sec = TIMEOUT_S };
	struct sockaddr_un address, reserve;

	if (socket_address_from_path(path, &address, why) < 0)
		return -EINVAL;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0)
		return explain_connect_failure(errno, path, why);
	if (connects_at_once(fd, &address) ||
	    (errno == EAGAIN && socket_address_of_reserve(path, &reserve) == 0 && connects_at_once(fd, &reserve)) ||
	    connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
		return TAKE_FD(fd);
	return explain_connect_failure(errno, path, why);
}

/* Returns the HTTP status. */
static int split_answer(struct answer *answer)
{
	char *head = answer->bytes.items, *blank_line = head ? memmem(head, answer->bytes.n, "\r\n\r\n", 4) : NULL;
	const char *length;

	if (!blank_line)
		return -EBADMSG;
	*blank_line = '\0';
	answer->body = blank_line + 4;
	answer->body_size = answer->bytes.n - (size_t)(answer->body - head);
	length = strcasestr(head, "\r\nContent-Length:");
	if (!startswith(head, "HTTP/1.1 ") ||
	    (length && strtoull(strchr(length, ':') + 1, NULL, 10) != answer->body_size))
		return -EBADMSG;
	return (int)strtol(head + strlen("HTTP/1.1 "), NULL, 10);
}

static int explain_refusal(const struct answer *answer, int status, struct complaint *why)
{
	_cleanup_(json_decrefp) json_t *body = json_loadb(answer->body, answer->body_size, 0, NULL);
	const char *message = json_string_value(json_object_get(body, "error"));

	if (message)
		complaint_set(why, "%s", message);
	else
		complaint_set(why, "profd refused the query with HTTP status %d. See its log: journalctl -u profd",
			      status);
	return status == 400 ? -EBADR : -EINVAL;
}

static int explain_silence(const struct client *client, int error, struct complaint *why)
{
	if (error == EAGAIN)
		return complain(
			why,
			"profd did not answer within %d s. Check that it is not stopped, or still reading a recording.",
			TIMEOUT_S);
	return complain(why, "The answer from %s broke off. Check that profd is still running, and see its log.",
			client->socket_path);
}

/* Returns the connection. */
static int send_request(const struct client *client, const char *method, const char *target, struct complaint *why)
{
	_cleanup_close_ int fd = connect_to_daemon(client->socket_path, why);
	_cleanup_free_ char *text = NULL;
	int length;

	if (fd < 0)
		return fd;
	length = asprintf(&text, "%s %s HTTP/1.1\r\nHost: profd\r\nConnection: close\r\n\r\n", method, target);
	if (length < 0)
		return complain(why, "Out of memory.");
	/* A refusal may have come before the request, and can still be read. */
	return send(fd, text, (size_t)length, MSG_NOSIGNAL) == length || errno == EPIPE
		       ? TAKE_FD(fd)
		       : explain_silence(client, errno, why);
}

static int read_answer(const struct client *client, int fd, struct answer *answer, struct complaint *why)
{
	int r = read_to_end(fd, ANSWER_SIZE_MAX, &answer->bytes);

	/* One that leaves the request unread ends in a reset. */
	if (r == 0 || r == -ECONNRESET)
		r = split_answer(answer);
	return r < 0 ? explain_silence(client, -r, why) : r == 200 ? 0 : explain_refusal(answer, r, why);
}

/* Returns the connection, once the answer has begun. `wanted` is NULL for any route but the profile's. */
static int send_and_wait(const struct client *client, const char *method, const char *target,
			 const struct profile_request *wanted, struct complaint *why)
{
	_cleanup_close_ int fd = send_request(client, method, target, why);
	struct pollfd fds[] = { { fd, POLLIN, 0 },
				{ client->interrupt_fd > 0 ? client->interrupt_fd : -1, POLLIN, 0 } };
	uint64_t deadline_ns = monotonic_ns() + TIMEOUT_S * NS_PER_S;

	if (fd < 0)
		return fd;
	while (monotonic_ns() < deadline_ns) {
		poll(fds, ARRAY_SIZE(fds), TICK_MS);
		if (fds[0].revents)
			return TAKE_FD(fd);
		if (fds[1].revents || (wanted && wanted->keep_waiting && !wanted->keep_waiting(wanted->userdata))) {
			complaint_set(why, "Interrupted.");
			return -EINTR;
		}
	}
	return explain_silence(client, EAGAIN, why);
}

static int complain_of_answer(const struct client *client, struct complaint *why)
{
	return complain(why, "The answer from %s cannot be read. Check that it is profd's socket.",
			client->socket_path);
}

static int exchange_json(const struct client *client, const char *method, const char *target, json_t **ret,
			 struct complaint *why)
{
	_cleanup_(answer_done) struct answer answer = {};
	_cleanup_close_ int fd = send_and_wait(client, method, target, NULL, why);
	int r;

	if (fd < 0)
		return fd;
	r = read_answer(client, fd, &answer, why);
	if (r < 0)
		return r;
	*ret = json_loadb(answer.body, answer.body_size, 0, NULL);
	return *ret ? 0 : complain_of_answer(client, why);
}

int request_json(const struct client *client, const char *target, json_t **ret, struct complaint *why)
{
	return exchange_json(client, "GET", target, ret, why);
}

int request_deed(const struct client *client, const char *target, json_t **ret, struct complaint *why)
{
	return exchange_json(client, "POST", target, ret, why);
}

static int make_target(const char *route, const struct filter *filter, const char *parameters, char **ret,
		       struct complaint *why)
{
	size_t size;
	FILE *out = open_memstream(ret, &size);

	if (!out)
		return complain(why, "Out of memory.");
	fprintf(out, "%s?", route);
	filter_write_query(filter, out);
	fputs(parameters, out);
	return fclose(out) == 0 ? 0 : complain(why, "Out of memory.");
}

int request_filtered_json(const struct client *client, const char *route, const struct filter *filter,
			  const char *parameters, json_t **ret, struct complaint *why)
{
	_cleanup_free_ char *target = NULL;

	return make_target(route, filter, parameters, &target, why) ?: request_json(client, target, ret, why);
}

int request_and_hold(const struct client *client, const char *route, const struct filter *filter,
		     const char *parameters, json_t **ret, struct complaint *why)
{
	_cleanup_(answer_done) struct answer answer = {};
	_cleanup_free_ char *target = NULL;
	_cleanup_close_ int fd =
		make_target(route, filter, parameters, &target, why) ?: send_request(client, "GET", target, why);
	char text[4 * KIB] = "";
	size_t size = 0;

	if (fd < 0)
		return fd;
	while (!strstr(text, "}\n")) {
		ssize_t n_read = TEMP_FAILURE_RETRY(read(fd, text + size, sizeof(text) - 1 - size));

		if (n_read <= 0)
			return explain_silence(client, n_read < 0 ? errno : EPIPE, why);
		size += (size_t)n_read;
		if (strchr(text, '\n') && !startswith(text, "HTTP/1.1 200"))
			return byte_vec_append(&answer.bytes, text, size) < 0 ? complain(why, "Out of memory.")
									      : read_answer(client, fd, &answer, why);
	}
	*ret = json_loads(strchrnul(text, '{'), JSON_DISABLE_EOF_CHECK, NULL);
	return *ret ? TAKE_FD(fd) : complain_of_answer(client, why);
}

/* Byte by byte, so that the body stays in the socket. Stops short at an error, which the next read meets again. */
static void read_head(int fd, char head[HEAD_SIZE_MAX])
{
	for (size_t n = 0; n + 1 < HEAD_SIZE_MAX && !endswith(head, "\r\n\r\n"); n++)
		if (TEMP_FAILURE_RETRY(read(fd, head + n, 1)) != 1)
			return;
}

static int explain_bad_profile(const struct client *client, int error, struct complaint *why)
{
	switch (error) {
	case E2BIG:
		return complain(
			why,
			"The answer is too large: profctl takes up to %u MiB, %d stacks and %d frames. Narrow the "
			"query, with --since, --unit or --pid for instance.",
			(unsigned)(PPROF_SIZE_MAX / MIB), PPROF_STACKS_MAX, PPROF_STACK_FRAMES_MAX);
	case ENOMEM:
		return complain(why, "Out of memory. Narrow the query, with --since, --unit or --pid for instance.");
	case EIO:
		return explain_silence(client, EPIPE, why);
	default:
		return complain_of_answer(client, why);
	}
}

/* Takes the connection. */
static int read_profile(const struct client *client, int connection, struct profile *profile, struct complaint *why)
{
	static const char length_key[] = "\r\nContent-Length:";
	_cleanup_(answer_done) struct answer refusal = {};
	_cleanup_close_ int fd = connection;
	_cleanup_(fclosep) FILE *in = NULL;
	char head[HEAD_SIZE_MAX] = "";
	const char *length;
	int r;

	read_head(fd, head);
	if (!startswith(head, "HTTP/1.1 200 ") || !endswith(head, "\r\n\r\n")) {
		if (byte_vec_append(&refusal.bytes, head, strlen(head)) < 0)
			return complain(why, "Out of memory.");
		return read_answer(client, fd, &refusal, why) ?: complain_of_answer(client, why);
	}
	length = strcasestr(head, length_key);
	if (!length)
		return complain_of_answer(client, why);
	in = fdopen(fd, "r");
	if (!in)
		return complain(why, "Out of memory.");
	TAKE_FD(fd);

	profile_done(profile);
	r = pprof_read(in, strtoull(length + strlen(length_key), NULL, 10), profile);
	if (r == 0)
		return 0;
	profile_done(profile);
	return explain_bad_profile(client, -r, why);
}

int request_profile(const struct client *client, const struct profile_request *wanted, struct profile *profile,
		    struct complaint *why)
{
	_cleanup_free_ char *target = NULL;
	char parameters[160];
	int r = snprintf(parameters, sizeof(parameters), "detail=%s&last=%u&wait_ms=%u%s", detail_names[wanted->detail],
			 wanted->span_s, wanted->wait_ms, wanted->is_brief ? "&brief=1" : "");

	if (wanted->end_position != 0)
		snprintf(parameters + r, sizeof(parameters) - (size_t)r, "&position=%" PRIu64 "-%" PRIu64,
			 wanted->begin_position, wanted->end_position);
	else if (wanted->session != 0)
		snprintf(parameters + r, sizeof(parameters) - (size_t)r, "&closeup=%" PRIu64, wanted->session);
	r = make_target("/v1/profile", &wanted->filter, parameters, &target, why);
	if (r < 0)
		return r;
	r = send_and_wait(client, "GET", target, wanted, why);
	if (r < 0)
		return r;
	return read_profile(client, r, profile, why);
}
