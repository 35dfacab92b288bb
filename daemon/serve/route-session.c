#include "daemon/serve/route-session.h"

#include <event2/buffer.h>

#include "common/parse.h"
#include "daemon/roles/trouble.h"
#include "daemon/serve/questions.h"

/* The request that a session lives for. */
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
	const struct history *history = &session->recorder.history;
	uint64_t n_lost = history_totals(history, ALL_EVENTS).lost;

	return json_pack("{s:I, s:i, s:o, s:I, s:I, s:I, s:b}", "id", (json_int_t)session->id, "client",
			 session->client, "event", json_text(event->name), "frequency", (json_int_t)event->frequency,
			 "samples", (json_int_t)session->n_matched, "samples_lost", (json_int_t)n_lost, "is_cut",
			 history->begin_at > history->timebase.run.begin_at);
}

DEFINE_CLEANUP(struct evbuffer *, evbuffer_free);

/* The reply begins with one line of JSON, and ends with the session. */
static int begin_reply(struct holder *holder)
{
	struct evhttp_request *request = holder->request;
	_cleanup_(json_decrefp) json_t *json = describe(holder->session);
	_cleanup_free_ char *line = json_dumps(json, JSON_COMPACT);
	_cleanup_(evbuffer_freep) struct evbuffer *body = evbuffer_new();

	if (!line || !body || evbuffer_add_printf(body, "%s\n", line) < 0)
		return -ENOMEM;
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "application/json");
	evhttp_send_reply_start(request, HTTP_OK, "OK");
	evhttp_send_reply_chunk(request, body);
	/* The client has no more to say, however long it records. */
	http_ignore_input(evhttp_request_get_connection(request));
	holder->has_replied = true;
	return 0;
}

static void on_started(void *userdata, int error)
{
	const char *advice = "'profctl status' shows whether it is sampling.";
	struct holder *holder = userdata;

	if (error == 0)
		error = begin_reply(holder);
	if (error == 0)
		return;
	if (error == -EMLINK || error == -EPERM)
		advice = "Raise its RLIMIT_MEMLOCK, or grant it CAP_IPC_LOCK.";
	clients_unwatch(holder->clients, holder);
	http_send_error(holder->request, HTTP_SERVUNAVAIL, "profd cannot begin the recording: %s. %s", strerror(-error),
			advice);
	holder_free(holder);
}

static int set_frequency(void *target, const char *value, struct complaint *why)
{
	return parse_frequency(value, SESSION_FREQUENCY_MAX, &((struct session_settings *)target)->frequency, why);
}

static int set_wait_frequency(void *target, const char *value, struct complaint *why)
{
	return parse_frequency(value, WAIT_FREQUENCY_MAX, &((struct session_settings *)target)->wait_frequency, why);
}

static int hold(struct pipeline *pipeline, struct filter *filter, struct session_settings settings,
		struct holder *holder, struct complaint *why)
{
	int r = filter_validate(filter, why);

	if (r < 0)
		return r;
	settings.filter = filter;
	settings.client = socket_peer(http_socket(holder->request)).pid;
	settings.on_started = on_started;
	settings.userdata = holder;
	r = session_new(pipeline, &settings, &holder->session, why);
	if (r < 0)
		return r;
	r = clients_watch(holder->clients, holder->request, end, holder);
	if (r < 0) {
		complaint_set(why, "Cannot begin the recording. %s", shortage_advice(r));
		return -EBUSY;
	}
	return 0;
}

void route_session(const struct route_call *call)
{
	static const struct opt opts[] = {
		{ .name = "frequency", .value_name = "HZ", .set = set_frequency },
		{ .name = "wait_frequency", .value_name = "HZ", .set = set_wait_frequency },
		{},
	};
	struct evhttp_request *request = call->request;
	struct session_settings settings = { .frequency = SESSION_FREQUENCY, .wait_frequency = SESSION_WAIT_FREQUENCY };
	struct filter filter = {};
	struct holder *holder;
	struct complaint why;
	int r;

	if (!http_read_parameters(request,
				  (struct opt_group[]){ { "", filter_opts, &filter }, { "", opts, &settings }, {} }))
		return;
	if (call->pipeline->config->replay) {
		http_send_error(request, HTTP_BADREQUEST,
				"This profd replays a recording, and samples nothing. Use 'profctl dump' on it.");
		return;
	}
	holder = malloc(sizeof(*holder));
	if (!holder) {
		http_send_error(request, HTTP_INTERNAL, "Out of memory.");
		return;
	}
	*holder = (struct holder){ .request = request, .clients = call->clients, .questions = call->questions };
	r = hold(call->pipeline, &filter, settings, holder, &why);
	if (r < 0) {
		http_send_error(request, r == -EBUSY ? HTTP_SERVUNAVAIL : HTTP_BADREQUEST, "%s", why.text);
		holder_free(holder);
	}
}

void route_session_end_all(const struct pipeline *pipeline)
{
	while (!LIST_EMPTY(&pipeline->sessions))
		end(LIST_FIRST(&pipeline->sessions)->userdata);
}

json_t *describe_sessions(const struct pipeline *pipeline)
{
	json_t *list = json_array();

	SESSION_FOREACH(session, pipeline)
		json_array_insert_new(list, 0, describe(session));
	return list;
}
