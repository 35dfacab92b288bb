#include "daemon/serve/route-closeup.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>

#include "common/parse.h"

struct holder {
	struct evhttp_request *request;
	struct questions *questions;
	struct closeup *closeup;
	bool has_replied;

	/* evhttp stops reading a connection until its request is answered, so it would not see the client go. */
	int fd;
	struct event *leaving;
};

static void holder_free(struct holder *holder)
{
	if (holder->closeup)
		questions_cancel(holder->questions, holder->closeup);
	closeup_free(holder->closeup);
	if (holder->leaving)
		event_free(holder->leaving);
	closep(&holder->fd);
	free(holder);
}

static void end(struct holder *holder)
{
	if (holder->has_replied)
		evhttp_send_reply_end(holder->request);
	else
		http_send_error(holder->request, HTTP_SERVUNAVAIL, "The recording ended before it began.");
	holder_free(holder);
}

static void on_leaving(evutil_socket_t fd, short what, void *userdata)
{
	end(userdata);
}

static json_t *describe(const struct closeup *closeup)
{
	const struct event *event = &closeup->events.all.events[0];
	const struct history *history = &closeup->history;

	return json_pack("{s:I, s:i, s:o, s:I, s:I, s:I, s:b}", "id", (json_int_t)closeup->id, "client",
			 closeup->client, "event", json_text(event->name), "frequency", (json_int_t)event->frequency,
			 "samples", (json_int_t)closeup->n_matched, "samples_lost", (json_int_t)history->totals.lost,
			 "is_cut", history->begin_at > history->timebase.run.begin_at);
}

static void on_started(void *userdata, int error)
{
	struct holder *holder = userdata;
	struct evhttp_request *request = holder->request;
	_cleanup_(json_decrefp) json_t *json = describe(holder->closeup);
	_cleanup_free_ char *line = json_dumps(json, JSON_COMPACT);
	struct evbuffer *body = error == 0 && line ? evbuffer_new() : NULL;

	if (body && evbuffer_add_printf(body, "%s\n", line) > 0) {
		evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "application/json");
		evhttp_send_reply_start(request, HTTP_OK, "OK");
		evhttp_send_reply_chunk(request, body);
		/* The client has no more to say, however long it records. */
		bufferevent_set_timeouts(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)),
					 NULL, NULL);
		holder->has_replied = true;
	} else {
		http_send_error(request, HTTP_SERVUNAVAIL, "profd cannot open counters for the recording: %s. %s",
				strerror(-error ?: ENOMEM),
				error == -EMLINK || error == -EPERM
					? "Raise its RLIMIT_MEMLOCK, or grant it CAP_IPC_LOCK."
					: "'profctl status' shows whether it is sampling.");
		holder_free(holder);
	}
	if (body)
		evbuffer_free(body);
}

static int set_frequency(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a frequency in Hz", 1, CLOSEUP_FREQUENCY_MAX, target, why);
}

static int hold(struct closeups *closeups, const struct filter *filter, uint64_t frequency, struct holder *holder,
		struct complaint *why)
{
	int r = closeup_new(closeups, filter, frequency, &holder->closeup, why);

	if (r < 0)
		return r;
	holder->closeup->client = socket_peer(http_socket(holder->request)).pid;
	holder->closeup->on_started = on_started;
	holder->closeup->userdata = holder;
	holder->fd = fcntl(http_socket(holder->request), F_DUPFD_CLOEXEC, 0);
	if (holder->fd >= 0)
		holder->leaving = event_new(closeups->base, holder->fd, EV_READ, on_leaving, holder);
	if (holder->leaving && event_add(holder->leaving, NULL) == 0)
		return 0;
	complaint_set(why, "profd is out of descriptors or memory. Try again, or raise its limits.");
	return -EBUSY;
}

void route_closeup(const struct served *served, struct questions *questions, struct evhttp_request *request)
{
	static const struct opt opts[] = { { .name = "frequency", .value_name = "HZ", .set = set_frequency }, {} };
	uint64_t frequency = CLOSEUP_FREQUENCY;
	struct filter filter = {};
	struct holder *holder;
	struct complaint why;
	int r;

	if (!http_read_parameters(request,
				  (struct opt_group[]){ { "", filter_opts, &filter }, { "", opts, &frequency }, {} }))
		return;
	if (!served->closeups) {
		http_send_error(request, HTTP_BADREQUEST,
				"This profd replays a recording, and samples nothing. Use 'profctl dump' on it.");
		return;
	}
	holder = malloc(sizeof(*holder));
	if (!holder) {
		http_send_error(request, HTTP_INTERNAL, "Out of memory.");
		return;
	}
	*holder = (struct holder){ .request = request, .questions = questions, .fd = -1 };
	r = filter_validate(&filter, &why) ?: hold(served->closeups, &filter, frequency, holder, &why);
	if (r < 0) {
		http_send_error(request, r == -EBUSY ? HTTP_SERVUNAVAIL : HTTP_BADREQUEST, "%s", why.text);
		holder_free(holder);
	}
}

void route_closeup_end_all(const struct served *served)
{
	while (served->closeups && !LIST_EMPTY(&served->closeups->all))
		end(LIST_FIRST(&served->closeups->all)->userdata);
}

json_t *describe_closeups(const struct served *served)
{
	json_t *list = json_array();
	const struct closeup *closeup;

	if (served->closeups)
		LIST_FOREACH(closeup, &served->closeups->all, entry)
			json_array_insert_new(list, 0, describe(closeup));
	return list;
}
