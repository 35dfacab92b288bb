#include "daemon/serve/route-reload.h"

#define HTTP_CONFLICT 409

void route_reload(const struct route_call *call)
{
	struct reload_request reload = { .request = call->request };

	if (!http_read_parameters(call->request, &(struct opt_group){}))
		return;
	if (reload_request_vec_reserve(call->reloads, 1) < 0) {
		http_send_error(call->request, HTTP_INTERNAL, "Out of memory.");
		return;
	}
	reload.number = pipeline_reload(call->pipeline);
	if (reload.number == 0)
		http_send_error(call->request, HTTP_BADREQUEST,
				"This profd replays a recording, and has no configuration.");
	else
		reload_request_vec_push(call->reloads, reload);
}

static void answer(struct evhttp_request *request, bool has_succeeded, const struct log_book *log)
{
	const char *error = "profd could not start the new counters. See its log.";
	json_t *warnings = json_array();

	VEC_FOREACH(line, &log->lines)
		if (line->priority <= LOG_ERR)
			error = line->text;
		else
			json_array_append_new(warnings, json_string(line->text));
	if (has_succeeded) {
		http_send_json(request, HTTP_OK, json_pack("{s:o}", "warnings", warnings));
		return;
	}
	json_decref(warnings);
	http_send_json(request, HTTP_CONFLICT,
		       json_pack("{s:o}", "error", json_sprintf("%s " RELOAD_FAILED_MESSAGE, error)));
}

void route_reload_finish(struct reload_request_vec *waiting, uint64_t number, bool has_succeeded,
			 const struct log_book *log)
{
	size_t n_served = VEC_PARTITION(each, waiting, each->number <= number);

	for (size_t i = 0; i < n_served; i++)
		answer(waiting->items[i].request, has_succeeded, log);
	reload_request_vec_splice(waiting, 0, n_served, NULL, 0);
}

void route_reload_end_all(struct reload_request_vec *waiting)
{
	VEC_FOREACH(each, waiting)
		http_send_error(each->request, HTTP_SERVUNAVAIL, "profd is stopping.");
	reload_request_vec_done(waiting);
}
