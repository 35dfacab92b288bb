#include "daemon/serve/route-session.h"

#include <event2/buffer.h>

#include "common/parse.h"
#include "daemon/roles/trouble.h"

struct holder {
	struct evhttp_request *request;
	struct clients *clients;
	struct questions *questions;
	struct session *session;
	bool has_replied;
};

static void holder_free(struct holder *holder)
{
	if (holder->session)
		questions_cancel(holder->questions, holder->session);
	session_free(holder->session);
	free(holder);
}

static void end(void *userdata)
{
	struct holder *holder = userdata;

	clients_unwatch(holder->clients, holder);
	if (holder->has_replied)
		evhttp_send_reply_end(holder->request);
	else
		http_send_error(holder->request, HTTP_SERVUNAVAIL, "The recording ended before it began.");
	holder_free(holder);
}

static json_t *describe(const struct session *session)
{
	const struct event_spec *event = &session->events.all.events[0];
	const struct history *history = &session->history;

	return json_pack("{s:I, s:i, s:o, s:I, s:I, s:I, s:b}", "id", (json_int_t)session->id, "client",
			 session->client, "event", json_text(event->name), "frequency", (json_int_t)event->frequency,
			 "samples", (json_int_t)session->n_matched, "samples_lost", (json_int_t)history->totals.lost,
			 "is_cut", history->begin_at > history->timebase.run.begin_at);
}

static void on_started(void *userdata, int error)
{
	struct holder *holder = userdata;
	struct evhttp_request *request = holder->request;
	_cleanup_(json_decrefp) json_t *json = describe(holder->session);
	_cleanup_free_ char *line = json_dumps(json, JSON_COMPACT);
	struct evbuffer *body = error == 0 && line ? evbuffer_new() : NULL;

	if (body && evbuffer_add_printf(body, "%s\n", line) > 0) {
		evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "application/json");
		evhttp_send_reply_start(request, HTTP_OK, "OK");
		evhttp_send_reply_chunk(request, body);
		/* The client has no more to say, however long it records. */
		http_ignore_input(evhttp_request_get_connection(request));
		holder->has_replied = true;
	} else {
		clients_unwatch(holder->clients, holder);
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
	return parse_frequency(value, SESSION_FREQUENCY_MAX, target, why);
}

static int hold(struct sessions *sessions, const struct filter *filter, uint64_t frequency, struct holder *holder,
		struct complaint *why)
{
	int r = session_new(sessions, filter, frequency, &holder->session, why);

	if (r < 0)
		return r;
	holder->session->client = socket_peer(http_socket(holder->request)).pid;
	holder->session->on_started = on_started;
	holder->session->userdata = holder;
	r = clients_watch(holder->clients, holder->request, end, holder);
	if (r == 0)
		return 0;
	complaint_set(why, "Cannot begin the recording. %s", shortage_advice(r));
	return -EBUSY;
}

void route_session(const struct served *served, struct clients *clients, struct questions *questions,
		   struct evhttp_request *request)
{
	static const struct opt opts[] = { { .name = "frequency", .value_name = "HZ", .set = set_frequency }, {} };
	uint64_t frequency = SESSION_FREQUENCY;
	struct filter filter = {};
	struct holder *holder;
	struct complaint why;
	int r;

	if (!http_read_parameters(request,
				  (struct opt_group[]){ { "", filter_opts, &filter }, { "", opts, &frequency }, {} }))
		return;
	if (!served->sessions) {
		http_send_error(request, HTTP_BADREQUEST,
				"This profd replays a recording, and samples nothing. Use 'profctl dump' on it.");
		return;
	}
	holder = malloc(sizeof(*holder));
	if (!holder) {
		http_send_error(request, HTTP_INTERNAL, "Out of memory.");
		return;
	}
	*holder = (struct holder){ .request = request, .clients = clients, .questions = questions };
	r = filter_validate(&filter, &why) ?: hold(served->sessions, &filter, frequency, holder, &why);
	if (r < 0) {
		http_send_error(request, r == -EBUSY ? HTTP_SERVUNAVAIL : HTTP_BADREQUEST, "%s", why.text);
		holder_free(holder);
	}
}

void route_session_end_all(const struct served *served)
{
	while (served->sessions && !LIST_EMPTY(&served->sessions->all))
		end(LIST_FIRST(&served->sessions->all)->userdata);
}

json_t *describe_sessions(const struct served *served)
{
	json_t *list = json_array();
	const struct session *session;

	if (served->sessions)
		LIST_FOREACH(session, &served->sessions->all, entry)
			json_array_insert_new(list, 0, describe(session));
	return list;
}
