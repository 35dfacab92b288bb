#include "daemon/serve/http.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdarg.h>

#include "common/text.h"

int http_socket(struct evhttp_request *request)
{
	return bufferevent_getfd(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
}

struct ucred socket_peer(int fd)
{
	struct ucred peer = { -1, (uid_t)-1, (gid_t)-1 };

	(void)getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer;
}

json_t *json_text(const char *text)
{
	_cleanup_free_ char *escaped = NULL;

	if (!text)
		return json_null();
	escaped = text_escaped(text);
	if (!escaped)
		return json_null();
	return json_string(escaped);
}

void http_ignore_input(struct evhttp_connection *connection)
{
	bufferevent_disable(evhttp_connection_get_bufferevent(connection), EV_READ);
}

void http_send(struct evhttp_request *request, int code, const char *content_type)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(request);

	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", content_type);
	evhttp_send_reply(request, code, NULL, NULL);
	if (connection)
		http_ignore_input(connection);
}

void http_send_json(struct evhttp_request *request, int code, json_t *body)
{
	_cleanup_free_ char *text = json_dumps(body, JSON_INDENT(2) | JSON_REAL_PRECISION(9));

	json_decref(body);
	if (!text || evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text) < 0)
		code = HTTP_INTERNAL;
	http_send(request, code, "application/json");
}

void http_send_error(struct evhttp_request *request, int code, const char *format, ...)
{
	va_list arguments;
	char message[1024];

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	http_send_json(request, code, json_pack("{s:o}", "error", json_text(message)));
}

bool http_read_parameters(struct evhttp_request *request, const struct opt_group *groups)
{
	const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	struct complaint why;
	int r;

	r = options_apply_query(query, groups, &why);
	if (r == -ENOENT)
		http_send_error(request, HTTP_BADREQUEST,
				"%s If profctl sent it, restart profd so that both are the same version.", why.text);
	else if (r < 0)
		http_send_error(request, HTTP_BADREQUEST, "%s", why.text);
	return r == 0;
}
