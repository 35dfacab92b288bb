#include "daemon/serve/route-profile.h"

#include <event2/buffer.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/parse.h"
#include "common/pprof.h"
#include "daemon/helper/child.h"
#include "daemon/history/query.h"

#define QUESTIONS_MAX 64
#define CHILDREN_MAX 2
#define CHILD_TIME_LIMIT_S 30
#define POLL_NS (2 * NS_PER_MS)
#define SPAN_MAX_S 300
#define WAIT_MAX_MS 5000

struct question {
	TAILQ_ENTRY(question) entry;
	struct profile_route *route;
	struct evhttp_request *request;
	struct query query;
	uint64_t span_s, wait_ms;
	uint64_t asked_ns, deadline_ns;
	struct child *child;
	int answer_fd;
};

struct profile_route {
	struct event_base *base;
	const struct served *served;
	struct event *poll;
	TAILQ_HEAD(, question) questions;
	size_t n_questions, n_children;
};

static void question_free(struct question *question)
{
	struct profile_route *route = question->route;

	TAILQ_REMOVE(&route->questions, question, entry);
	route->n_questions--;
	route->n_children -= question->child != NULL;
	child_free(question->child);
	closep(&question->answer_fd);
	free(question);
}

static void refuse(struct question *question, int code, const char *message)
{
	http_send_error(question->request, code, "%s", message);
	question_free(question);
}

/* In the child. The exit status is an errno. */
static int write_answer(void *userdata)
{
	struct question *question = userdata;
	const struct served *served = question->route->served;
	struct recorder *recorder = served->recorder;
	struct profile profile = {};
	struct byte_vec encoded = {};

	alarm(CHILD_TIME_LIMIT_S);
	profile.names_pending = recorder_names_pending(recorder) + recorder->n_waiting;
	/* Samples that still wait count too, as far as they are known. The daemon's own copies go on waiting. */
	recorder_retry(recorder, FOREVER_NS);

	question->query.machine = recorder->machine;
	question->query.has_wall_clock = !served->recording;
	question->query.end_ns = served->until_ns;
	question->query.begin_ns = served->recording ? 0 : ns_minus(served->until_ns, question->span_s * NS_PER_S);
	return -(history_query(recorder->history, &question->query, &profile) ?: pprof_encode(&profile, &encoded) ?:
		 write_all(question->answer_fd, encoded.items, encoded.n));
}

static void schedule(struct profile_route *route, uint64_t delay_ns)
{
	struct timeval delay = ns_to_timeval(delay_ns);

	event_add(route->poll, &delay);
}

static void on_answered(void *userdata, int wait_status)
{
	struct question *question = userdata;
	struct evhttp_request *request = question->request;
	off_t size = lseek(question->answer_fd, 0, SEEK_END);

	schedule(question->route, 0);
	if ((WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == E2BIG) ||
	    (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGALRM)) {
		refuse(question, HTTP_SERVUNAVAIL,
		       "The answer would be too large. Narrow the query, with --pid for instance.");
		return;
	}
	if (wait_status != 0 || size <= 0 ||
	    evbuffer_add_file(evhttp_request_get_output_buffer(request), question->answer_fd, 0, size) < 0) {
		refuse(question, HTTP_INTERNAL,
		       "profd could not build the answer, most likely for lack of memory. Narrow the query, with --pid "
		       "for instance.");
		return;
	}
	TAKE_FD(question->answer_fd);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "application/octet-stream");
	evhttp_send_reply(request, HTTP_OK, NULL, NULL);
	question_free(question);
}

static void start_answering(struct question *question)
{
	struct profile_route *route = question->route;

	question->answer_fd = memfd_create("profd-answer", MFD_CLOEXEC);
	if (question->answer_fd < 0 ||
	    child_fork(route->base, write_answer, question->answer_fd, on_answered, question, &question->child) < 0)
		refuse(question, HTTP_SERVUNAVAIL,
		       "profd is out of processes, descriptors or memory. Try again, or raise its limits.");
	else
		route->n_children++;
}

static void on_poll(evutil_socket_t unused, short what, void *userdata)
{
	struct profile_route *route = userdata;
	struct recorder *recorder = route->served->recorder;
	uint64_t oldest_waiting_ns = recorder_oldest_waiting_ns(recorder);
	bool names_ready;

	catalog_request_names(recorder->catalog);
	names_ready = recorder_names_pending(recorder) == 0;
	for (struct question *question = TAILQ_FIRST(&route->questions), *next;
	     question && route->n_children < CHILDREN_MAX; question = next) {
		next = TAILQ_NEXT(question, entry);
		if (question->child)
			continue;
		if ((names_ready && oldest_waiting_ns > question->asked_ns) || monotonic_ns() >= question->deadline_ns)
			start_answering(question);
		else
			schedule(route, POLL_NS);
	}
}

struct profile_route *profile_route_new(struct event_base *base, const struct served *served)
{
	struct profile_route *route = malloc(sizeof(*route));

	if (!route)
		return NULL;
	*route = (struct profile_route){ .base = base, .served = served, .poll = evtimer_new(base, on_poll, route) };
	TAILQ_INIT(&route->questions);
	if (!route->poll)
		free(TAKE_PTR(route));
	return route;
}

void profile_route_free(struct profile_route *route)
{
	if (!route)
		return;
	for (struct question *question = TAILQ_FIRST(&route->questions), *next; question; question = next) {
		next = TAILQ_NEXT(question, entry);
		refuse(question, HTTP_SERVUNAVAIL, "profd is stopping.");
	}
	event_free(route->poll);
	free(route);
}

static int set_last(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of seconds", 1, SPAN_MAX_S, &((struct question *)target)->span_s, why);
}

static int set_wait(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of milliseconds", 0, WAIT_MAX_MS, &((struct question *)target)->wait_ms,
			     why);
}

static int set_detail(void *target, const char *value, struct complaint *why)
{
	ARRAY_FOREACH(name, detail_names)
		if (streq(value, *name)) {
			((struct question *)target)->query.detail = (enum detail)(name - detail_names);
			return 0;
		}
	return complain(why, "Unknown detail '%s'. Use names, threads or addresses.", value);
}

static int choose_event(const struct event_list *events, struct query *query, struct complaint *why)
{
	int index = *query->filter.event ? event_list_find(events, query->filter.event) : 0;
	char names[256] = "";

	if (index >= 0) {
		query->event_index = (uint32_t)index;
		query->event = &events->events[index];
		return 0;
	}
	for (size_t i = 0, used = 0; i < events->n; i++, used = strlen(names))
		snprintf(names + used, sizeof(names) - used, "%s%s", i > 0 ? ", " : "", events->events[i].name);
	return complain(why, "profd has no event named '%s'. Choose from %s.", query->filter.event, names);
}

void route_profile(struct profile_route *route, struct evhttp_request *request)
{
	static const struct opt opts[] = {
		{ .name = "last", .value_name = "SECONDS", .set = set_last },
		{ .name = "wait_ms", .value_name = "MS", .set = set_wait },
		{ .name = "detail", .value_name = "DETAIL", .set = set_detail },
		{},
	};
	_cleanup_free_ struct question *question =
		route->n_questions < QUESTIONS_MAX ? malloc(sizeof(*question)) : NULL;
	const struct served *served = route->served;
	struct complaint why;

	if (!question) {
		http_send_error(request, HTTP_SERVUNAVAIL,
				"profd is busy with %zu other queries. Try again in a moment.", route->n_questions);
		return;
	}
	*question = (struct question){ .route = route,
				       .request = request,
				       .query.detail = DETAIL_ADDRESSES,
				       .span_s = SPAN_MAX_S,
				       .wait_ms = WAIT_MAX_MS,
				       .answer_fd = -1 };
	if (!http_read_parameters(
		    request,
		    (struct opt_group[]){ { "", filter_opts, &question->query.filter }, { "", opts, question }, {} }))
		return;
	if (filter_validate(&question->query.filter, &why) < 0 ||
	    choose_event(served->events, &question->query, &why) < 0) {
		http_send_error(request, HTTP_BADREQUEST, "%s", why.text);
		return;
	}

	served->catch_up(served->userdata);
	catalog_look_for_jit_names(served->recorder->catalog);
	question->asked_ns = served->until_ns;
	question->deadline_ns = monotonic_ns() + question->wait_ms * NS_PER_MS;
	TAILQ_INSERT_TAIL(&route->questions, question, entry);
	TAKE_PTR(question);
	route->n_questions++;
	schedule(route, 0);
}
