#include "client/fleet/scrape-server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "common/heap.h"
#include "common/text.h"

#define JOBS_MAX 64
#define WORKERS_MAX 4
#define HEADERS_SIZE_MAX (16 * KIB)
#define IDLE_TIMEOUT_S 30

struct job {
	TAILQ_ENTRY(job) entry;
	struct server *server;
	struct evhttp_request *request;
	struct scrape scrape;
	bool is_due;
	pid_t worker;
	int answer_fd;

	/* Also watches for the scraper leaving, which evhttp does not while a request is unanswered. */
	struct event *waiting;
	int peer_fd;
};

struct server {
	const struct client *client;
	const struct filter *allowed;
	const struct access *access;
	struct event_base *base;
	struct evhttp *http;
	struct event *signals[3];
	TAILQ_HEAD(, job) jobs;
	unsigned n_jobs, n_workers;
};

static void send_reply(struct evhttp_request *request, int status, const char *content_type)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", content_type);
	evhttp_add_header(evhttp_request_get_output_headers(request), "X-Content-Type-Options", "nosniff");
	evhttp_send_reply(request, status, NULL, NULL);
}

static void send_error(struct evhttp_request *request, int status, const char *message)
{
	_cleanup_free_ char *shown = text_escaped(message);

	/* With this, go tool pprof shows the message. */
	evhttp_add_header(evhttp_request_get_output_headers(request), "X-Go-Pprof", "1");
	evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", shown ?: "");
	send_reply(request, status, "text/plain; charset=utf-8");
}

static void job_free(struct job *job)
{
	TAILQ_REMOVE(&job->server->jobs, job, entry);
	job->server->n_jobs--;
	job->server->n_workers -= job->worker > 0;
	if (job->waiting)
		event_free(job->waiting);
	closep(&job->peer_fd);
	closep(&job->answer_fd);
	free(job);
}

static void job_fail(struct job *job, int status, const char *message)
{
	send_error(job->request, status, message);
	job_free(job);
}

/* Leaves the answer, or else the complaint, in the job's file. */
static _Noreturn void work(const struct job *job)
{
	struct complaint why;
	int r;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	dup2(job->answer_fd, STDOUT_FILENO);
	closefrom(STDERR_FILENO + 1);
	heap_favour_speed();
	r = scrape_answer(job->server->client, &job->scrape, stdout, &why);
	if (r < 0)
		fputs(why.text, stdout);
	if (fflush(stdout) != 0)
		_exit(EXIT_FAILURE);
	if (r == -EBADR)
		_exit(EXIT_USAGE);
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void start_workers(struct server *server)
{
	for (struct job *job = TAILQ_FIRST(&server->jobs), *next; job && server->n_workers < WORKERS_MAX; job = next) {
		next = TAILQ_NEXT(job, entry);
		if (!job->is_due || job->worker > 0)
			continue;
		job->answer_fd = memfd_create("answer", MFD_CLOEXEC);
		job->worker = job->answer_fd < 0 ? -1 : fork();
		if (job->worker == 0)
			work(job);
		if (job->worker < 0)
			job_fail(job, HTTP_SERVUNAVAIL, "profctl is out of processes or descriptors.");
		else
			server->n_workers++;
	}
}

static void finish(struct job *job, int wait_status)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(job->request);
	struct complaint why = {};

	if (wait_status != 0 || evbuffer_add_file(body, job->answer_fd, 0, -1) < 0) {
		bool has_complaint = WIFEXITED(wait_status) && wait_status != 0 &&
				     pread(job->answer_fd, why.text, sizeof(why.text) - 1, 0) > 0;

		job_fail(job,
			 has_complaint && WEXITSTATUS(wait_status) == EXIT_USAGE ? HTTP_BADREQUEST : HTTP_SERVUNAVAIL,
			 has_complaint ? why.text : "The answer could not be built. Ask for fewer seconds.");
		return;
	}
	job->answer_fd = -1;
	send_reply(job->request, HTTP_OK, job->scrape.content_type);
	job_free(job);
}

static void on_signal(evutil_socket_t number, short what, void *userdata)
{
	struct server *server = userdata;
	int wait_status;

	if (number != SIGCHLD) {
		event_base_loopbreak(server->base);
		return;
	}
	for (struct job *job = TAILQ_FIRST(&server->jobs), *next; job; job = next) {
		next = TAILQ_NEXT(job, entry);
		if (job->worker > 0 && waitpid(job->worker, &wait_status, WNOHANG) > 0)
			finish(job, wait_status);
	}
	start_workers(server);
}

static void on_wait_over(evutil_socket_t fd, short what, void *userdata)
{
	struct job *job = userdata;

	job->is_due = what == EV_TIMEOUT;
	if (job->is_due)
		start_workers(job->server);
	else
		job_fail(job, HTTP_SERVUNAVAIL, "The connection was closed during the wait.");
}

static void add_job(struct server *server, struct evhttp_request *request, const struct scrape *scrape)
{
	int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
	struct job *job = server->n_jobs < JOBS_MAX ? malloc(sizeof(*job)) : NULL;

	if (!job) {
		send_error(request, HTTP_SERVUNAVAIL, "Too many requests are waiting. Try again later.");
		return;
	}
	*job = (struct job){ .server = server, .request = request, .scrape = *scrape, .answer_fd = -1 };
	TAILQ_INSERT_TAIL(&server->jobs, job, entry);
	server->n_jobs++;
	job->peer_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (job->peer_fd >= 0)
		job->waiting =
			event_new(server->base, job->peer_fd, scrape->seconds ? EV_CLOSED : 0, on_wait_over, job);
	if (!job->waiting || event_add(job->waiting, &(struct timeval){ .tv_sec = (time_t)scrape->seconds }) < 0)
		job_fail(job, HTTP_SERVUNAVAIL, "profctl is out of memory or descriptors.");
}

static void on_request(struct evhttp_request *request, void *userdata)
{
	const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
	struct server *server = userdata;
	struct complaint why;
	struct scrape scrape;
	int refusal = access_judge(server->access, request, &why);
	int r;

	if (refusal != 0) {
		send_error(request, refusal, why.text);
		return;
	}
	r = scrape_parse(evhttp_uri_get_path(uri) ?: "", evhttp_uri_get_query(uri), server->allowed, &scrape, &why);
	if (r < 0)
		send_error(request, r == -ENOENT ? HTTP_NOTFOUND : HTTP_BADREQUEST, why.text);
	else
		add_job(server, request, &scrape);
}

static void resume_accepting(evutil_socket_t fd, short what, void *listener)
{
	evconnlistener_enable(listener);
}

/* Out of descriptors, the socket would stay readable and the loop would spin. */
static void on_accept_error(struct evconnlistener *listener, void *userdata)
{
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
			    &(struct timeval){ .tv_sec = 1 }) == 0)
		evconnlistener_disable(listener);
}

static void server_done(struct server *server)
{
	for (struct job *job = TAILQ_FIRST(&server->jobs), *next; job; job = next) {
		next = TAILQ_NEXT(job, entry);
		job_fail(job, HTTP_SERVUNAVAIL, "profctl is stopping.");
	}
	ARRAY_FOREACH(watch, server->signals)
		if (*watch)
			event_free(*watch);
	if (server->http)
		evhttp_free(server->http);
	if (server->base)
		event_base_free(server->base);
}

int serve_scrapes(const struct client *client, const struct filter *allowed, const struct access *access,
		  int listening_fd, void (*on_ready)(int listening_fd, const struct access *access))
{
	static const int numbers[] = { SIGCHLD, SIGINT, SIGTERM };
	_cleanup_(server_done) struct server server = {
		.client = client,
		.allowed = allowed,
		.access = access,
		.base = event_base_new(),
	};
	struct evhttp_bound_socket *bound;

	TAILQ_INIT(&server.jobs);
	server.http = server.base ? evhttp_new(server.base) : NULL;
	bound = server.http ? evhttp_accept_socket_with_handle(server.http, listening_fd) : NULL;
	if (!bound)
		return -ENOMEM;
	evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_accept_error);
	evhttp_set_allowed_methods(server.http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(server.http, HEADERS_SIZE_MAX);
	evhttp_set_max_body_size(server.http, 0);
	evhttp_set_timeout(server.http, IDLE_TIMEOUT_S);
	evhttp_set_gencb(server.http, on_request, &server);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		server.signals[i] = evsignal_new(server.base, numbers[i], on_signal, &server);
		if (!server.signals[i] || event_add(server.signals[i], NULL) < 0)
			return -ENOMEM;
	}
	signal(SIGPIPE, SIG_IGN);
	on_ready(listening_fd, access);
	return event_base_dispatch(server.base) < 0 ? -EIO : 0;
}
