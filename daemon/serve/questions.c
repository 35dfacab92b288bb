#include "daemon/serve/questions.h"

#include <event2/buffer.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "daemon/roles/child.h"
#include "daemon/roles/trouble.h"

/* Counted in checks, which come once a second, so that time in which all of profd stood still is left out. */
#define CHILD_TIME_LIMIT_S 30
#define CHILD_IDLE_LIMIT_S 10

#define QUEUE_TIME_LIMIT_NS (60 * NS_PER_S) /* profctl has given up by then */
#define BUSY_MESSAGE "profd is busy with other queries. Try again in a moment."
#define NO_SESSION_MESSAGE "There is no such closeup. Ask while the request that began it is still open."
#define POLL_NS (2 * NS_PER_MS)
#define CHECK_NS NS_PER_S

/* Those that wait for the disk never hold up the others, nor do ordinary users hold up the privileged. */
enum lane_kind {
	LANE_MEMORY,
	LANE_STORE,
	LANE_ORDINARY,
	N_LANES
};

#define QUESTIONS_MAX 64

static const struct {
	size_t n_children_max;
	uint64_t pause_ns; /* from one child to the next, since a fork costs the loop time */
	int niceness;
} lane_rules[N_LANES] = {
	[LANE_MEMORY] = { 2, 0, 0 },
	[LANE_STORE] = { 2, 0, 0 },
	[LANE_ORDINARY] = { 1, 50 * NS_PER_MS, 10 },
};

struct lane {
	size_t n_questions, n_children;
	uint64_t next_start_ns;
};

/* What is younger than this is still named from the files in use. */
#define RENAMED_FROM_NS (12 * NS_PER_S)

/* A child exits with an errno, or with this if it has answered, and found the store damaged. */
#define EXIT_DAMAGED 200

struct question {
	TAILQ_ENTRY(question) entry;
	struct questions *questions;
	struct evhttp_request *request; /* NULL once it is refused, while its killed child has yet to die */
	const struct answer_form *form;
	struct session *session; /* NULL for history */
	struct query query;
	struct query_reach reach;
	enum lane_kind lane;
	uint64_t asked_ns; /* on the samples' clock, which is not ours in a recording */
	uint64_t deadline_ns, refusal_ns;
	struct child *child;
	unsigned child_age_s, child_idle_s;
	uint64_t child_cpu_ns;
	int answer_fd, status;

	/* The renamer rarely finds anything, so an answer is drafted while it looks. */
	bool is_draft, has_answer;
	uint64_t n_renamings; /* when it was begun */
};

struct questions {
	const struct loop *loop;
	struct pipeline *pipeline;
	struct clients *clients;
	struct timer poll;  /* moves the questions on */
	struct timer check; /* of the children's time; it runs while there are questions */
	TAILQ_HEAD(, question) all;
	struct lane lanes[N_LANES];
	uint64_t n_renamings; /* when the files in use last followed */
	bool is_searching;
};

static void question_free(struct question *question)
{
	struct questions *questions = question->questions;

	TAILQ_REMOVE(&questions->all, question, entry);
	questions->lanes[question->lane].n_questions--;
	if (question->child)
		questions->lanes[question->lane].n_children--;
	child_free(question->child);
	closep(&question->answer_fd);
	free(question);
}

static struct evhttp_request *take_request(struct question *question)
{
	clients_unwatch(question->questions->clients, question);
	return TAKE_PTR(question->request);
}

/* A child keeps its place in the lane until it is dead, or those stuck on a disk would pile up. */
static void refuse(struct question *question, int code, const char *message)
{
	http_send_error(take_request(question), code, "%s", message);
	if (question->child)
		child_kill(question->child);
	else
		question_free(question);
}

static void on_client_gone(void *userdata)
{
	refuse(userdata, HTTP_SERVUNAVAIL, "The client has gone.");
}

static struct recorder *recorder_of(const struct question *question)
{
	return question->session ? &question->session->recorder : &question->questions->pipeline->recorder;
}

static bool wants_renaming(const struct question *question)
{
	bool needs_names = question->form->has_names || filter_selects_stacks(&question->query.filter);

	return question->query.archive && needs_names && question->reach.age_ns > RENAMED_FROM_NS;
}

/* Spans count back from when the question was asked, however long it has waited since. */
static void allow_for_wait(struct filter *filter, uint64_t waited_ns)
{
	if (filter->since.kind == MOMENT_AGO)
		filter->since.ns += waited_ns;
	if (filter->until.kind == MOMENT_AGO && filter->until.ns > 0)
		filter->until.ns += waited_ns;
}

/* In the child. A complaint takes the place of the answer. */
static int write_answer(void *userdata)
{
	struct question *question = userdata;
	struct pipeline *pipeline = question->questions->pipeline;
	struct recorder *recorder = recorder_of(question);
	struct query *query = &question->query;
	struct answer answer = { .fd = question->answer_fd, .size_max = answer_bytes_max_for(&query->viewer) };
	bool has_waits = filter_has_waits(&query->filter), met_damage = false;
	size_t n_waiting = has_waits ? recorder_count_waiting(recorder) : recorder->n_waiting;
	struct complaint why;
	int r;

	if (lane_rules[question->lane].niceness != 0)
		(void)setpriority(PRIO_PROCESS, 0, lane_rules[question->lane].niceness);
	answer_bound_memory();
	if (question->reach.needs_memory)
		query->n_names_pending += pipeline_names_pending(pipeline) + n_waiting;
	/* History gives up on a sample no later than a question does, so asking again would gain nothing there. */
	if (question->session)
		query->n_samples_pending = n_waiting;
	/* Samples that still wait count too, as far as they are known. The daemon's own copies go on waiting. */
	pipeline_freeze(pipeline);
	recorder_retry(recorder, FOREVER_NS);
	if (has_waits)
		wait_table_retry(&recorder->waits, FOREVER_NS);
	pipeline_fill_query(pipeline, question->session, query);
	query->met_damage = &met_damage;
	if (!question->session)
		allow_for_wait(&query->filter, ns_minus(query->now_ns, question->asked_ns));

	r = question->form->write(query, &answer, &why);
	if (r < 0 && r != -EINVAL && r != -E2BIG && r != -ENOMEM) {
		query->store_problem = r == -EBADMSG ? "it is damaged, and profd is repairing it" : strerror(-r);
		met_damage |= r == -EBADMSG;
		r = question->form->write(query, &answer, &why);
	}
	if (r == -EINVAL && answer_append(&answer, why.text, strlen(why.text)) < 0)
		return ENOMEM;
	if (r < 0)
		return -r;
	return met_damage ? EXIT_DAMAGED : EXIT_SUCCESS;
}

static void on_answered(void *userdata, int wait_status)
{
	struct question *question = userdata;

	question->status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : EINTR;
	question->has_answer = true;
	child_free(TAKE_PTR(question->child));
	question->questions->lanes[question->lane].n_children--;
	timer_start(&question->questions->poll, 0);
	if (!question->request)
		question_free(question);
}

static void deliver(struct question *question)
{
	struct evhttp_request *request = question->request;
	off_t size = lseek(question->answer_fd, 0, SEEK_END);
	int status = question->status;
	struct complaint why = {};

	if (status == EXIT_DAMAGED)
		archive_suspect_damage(question->questions->pipeline->archive);
	if (size > 0 && (status == EXIT_SUCCESS || status == EXIT_DAMAGED))
		status = -clients_admit_answer(question->questions->clients, request, (size_t)size);
	if (status == EBUSY) {
		refuse(question, HTTP_SERVUNAVAIL, BUSY_MESSAGE);
	} else if (status == EINVAL && pread(question->answer_fd, why.text, sizeof(why.text) - 1, 0) > 0) {
		refuse(question, HTTP_BADREQUEST, why.text);
	} else if (status == E2BIG) {
		refuse(question, HTTP_SERVUNAVAIL, "The answer would be too large. " NARROW_ADVICE);
	} else if (status == ENOMEM) {
		refuse(question, HTTP_SERVUNAVAIL,
		       "The answer would take more memory than a query may have. " NARROW_ADVICE);
	} else if (status == EINTR) {
		refuse(question, HTTP_INTERNAL,
		       "A signal ended the process that was building the answer. If the kernel's log shows that memory "
		       "ran out, narrow the query.");
	} else if (status != EXIT_SUCCESS || size <= 0 ||
		   evbuffer_add_file(evhttp_request_get_output_buffer(request), question->answer_fd, 0, size) < 0) {
		refuse(question, HTTP_INTERNAL,
		       "profd could not build the answer, most likely for lack of memory. " NARROW_ADVICE);
	} else {
		TAKE_FD(question->answer_fd);
		http_send(take_request(question), HTTP_OK, question->form->content_type);
		question_free(question);
	}
}

static int fork_child(struct question *question)
{
	closep(&question->answer_fd);
	question->answer_fd = memfd_create("profd-answer", MFD_CLOEXEC);
	if (question->answer_fd < 0) {
		int r = negative_errno();

		trouble_report_errno(r, "answer a query");
		return r;
	}
	question->child_age_s = 0;
	question->child_idle_s = 0;
	return child_fork(question->questions->loop->base, write_answer, question->answer_fd, on_answered, question,
			  &question->child);
}

static void start_answering(struct question *question, enum renaming renaming)
{
	struct questions *questions = question->questions;
	struct complaint why;
	int r;

	question->is_draft = renaming == RENAMING_UNDER_WAY;
	question->query.n_names_pending = renaming == RENAMING_SLOW || questions->is_searching;
	question->n_renamings = question->is_draft ? question->query.archive->n_renamings : 0;
	questions->lanes[question->lane].next_start_ns =
		loop_now_ns(questions->loop) + lane_rules[question->lane].pause_ns;
	r = fork_child(question);
	if (r < 0) {
		complaint_set(&why, "Cannot answer the query. %s", shortage_advice(r));
		refuse(question, HTTP_SERVUNAVAIL, why.text);
		return;
	}
	questions->lanes[question->lane].n_children++;
}

/* A draft stands unless the renamer has stored names since it was begun. */
static bool is_answer_final(const struct question *question, enum renaming renaming)
{
	if (!question->is_draft)
		return true;
	return renaming == RENAMING_DONE && question->n_renamings == question->query.archive->n_renamings;
}

/* Returns whether it waits for something that will not start a poll. */
static bool advance(struct question *question, bool has_live_names)
{
	struct questions *questions = question->questions;
	const struct lane *lane = &questions->lanes[question->lane];
	uint64_t now_ns = loop_now_ns(questions->loop);
	bool is_overdue = now_ns >= question->deadline_ns;
	enum renaming renaming = RENAMING_DONE;

	if (wants_renaming(question))
		renaming = archive_rename(questions->pipeline->archive, question->asked_ns);
	if (renaming == RENAMING_UNDER_WAY && is_overdue)
		renaming = RENAMING_SLOW;
	if (question->child)
		return false;
	if (question->has_answer) {
		if (renaming == RENAMING_UNDER_WAY)
			return true;
		if (is_answer_final(question, renaming)) {
			deliver(question);
			return false;
		}
		question->has_answer = false;
	}

	if (now_ns > question->refusal_ns) {
		refuse(question, HTTP_SERVUNAVAIL, BUSY_MESSAGE);
		return false;
	}
	if (lane->n_children == lane_rules[question->lane].n_children_max)
		return false;
	if (question->reach.needs_memory && !has_live_names && !is_overdue)
		return true;
	if (now_ns < lane->next_start_ns)
		return true;
	start_answering(question, renaming);
	return false;
}

/* A debug file that has named stored samples must name the newer ones too, or an answer would have one function under
 * two names. */
static bool is_following_renamer(struct questions *questions)
{
	struct jobs *jobs = &questions->pipeline->model.catalog->jobs;
	const struct archive *archive = questions->pipeline->archive;

	if (archive && archive_state(archive)->n_renamings != questions->n_renamings) {
		questions->n_renamings = archive_state(archive)->n_renamings;
		questions->is_searching = true;
		jobs_look_for_debug_files(jobs, 0);
	}
	if (!jobs_are_busy(jobs, JOB_NAME))
		questions->is_searching = false;
	return questions->is_searching;
}

static void on_poll(void *userdata)
{
	struct questions *questions = userdata;
	struct pipeline *pipeline = questions->pipeline;
	uint64_t history_waiting_ns = recorder_oldest_waiting_ns(&pipeline->recorder);
	bool has_names;

	jobs_request_names(&pipeline->model.catalog->jobs);
	has_names = !is_following_renamer(questions) && pipeline_names_pending(pipeline) == 0;
	for (struct question *question = TAILQ_FIRST(&questions->all), *next; question; question = next) {
		uint64_t waiting_ns = history_waiting_ns;

		next = TAILQ_NEXT(question, entry);
		if (!question->request)
			continue;
		if (question->session)
			waiting_ns = recorder_oldest_waiting_ns(&question->session->recorder);
		if (filter_has_waits(&question->query.filter))
			waiting_ns = MIN(waiting_ns, wait_table_oldest_pending_ns(&recorder_of(question)->waits));
		if (advance(question, has_names && waiting_ns > question->asked_ns))
			timer_start(&questions->poll, POLL_NS);
	}
}

/* The loop keeps a child's time, since an alarm of its own would not end one that is stopped or frozen. */
static void check_child(struct question *question)
{
	uint64_t cpu_ns = process_cpu_ns(child_pid(question->child));
	bool is_idle, is_overdue;

	question->child_age_s++;
	question->child_idle_s = cpu_ns == question->child_cpu_ns ? question->child_idle_s + 1 : 0;
	question->child_cpu_ns = cpu_ns;

	if (child_continue(question->child))
		log_warning("A query's process had been stopped by a signal, so profd has continued it.");
	is_idle = question->child_idle_s >= CHILD_IDLE_LIMIT_S;
	is_overdue = question->child_age_s >= CHILD_TIME_LIMIT_S;
	/* One that reads the store may only be waiting for the disk, so it gets all its time. */
	if (is_idle && (is_overdue || !question->reach.needs_store)) {
		trouble_report(TROUBLE_QUERY_STALLED,
			       "A query's process has not run for %u s, so profd has killed it. Check that it was not "
			       "frozen or traced, and that the disk responds.",
			       question->child_idle_s);
		refuse(question, HTTP_SERVUNAVAIL, trouble_text(TROUBLE_QUERY_STALLED));
	} else if (is_overdue) {
		refuse(question, HTTP_SERVUNAVAIL, "The answer would take too long. " NARROW_ADVICE);
	}
}

static void on_check(void *userdata)
{
	struct questions *questions = userdata;

	for (struct question *question = TAILQ_FIRST(&questions->all), *next; question; question = next) {
		next = TAILQ_NEXT(question, entry);
		if (question->request && question->child)
			check_child(question);
	}
	if (TAILQ_EMPTY(&questions->all))
		return;
	timer_start(&questions->check, CHECK_NS);
	/* Those that wait for a place in their lane have a time limit too. */
	timer_start(&questions->poll, 0);
}

DEFINE_CLEANUP(struct questions *, questions_free);

struct questions *questions_new(const struct loop *loop, struct pipeline *pipeline, struct clients *clients)
{
	_cleanup_(questions_freep) struct questions *questions = malloc(sizeof(*questions));

	if (!questions)
		return NULL;
	*questions = (struct questions){ .loop = loop, .pipeline = pipeline, .clients = clients };
	TAILQ_INIT(&questions->all);
	if (timer_init(&questions->poll, loop, on_poll, questions) < 0)
		return NULL;
	if (timer_init(&questions->check, loop, on_check, questions) < 0)
		return NULL;
	return TAKE_PTR(questions);
}

void questions_free(struct questions *questions)
{
	if (!questions)
		return;
	for (struct question *question = TAILQ_FIRST(&questions->all), *next; question; question = next) {
		next = TAILQ_NEXT(question, entry);
		if (question->request)
			http_send_error(take_request(question), HTTP_SERVUNAVAIL, "profd is stopping.");
		question_free(question);
	}
	timer_done(&questions->poll);
	timer_done(&questions->check);
	free(questions);
}

void questions_cancel(struct questions *questions, const struct session *session)
{
	for (struct question *question = TAILQ_FIRST(&questions->all), *next; question; question = next) {
		next = TAILQ_NEXT(question, entry);
		if (question->session != session)
			continue;
		question->session = NULL;
		if (question->request)
			refuse(question, HTTP_NOTFOUND, NO_SESSION_MESSAGE);
	}
}

/* Finds out what the question will need, and so in which lane it waits. */
static void plan(struct question *question)
{
	const struct archive *archive = question->questions->pipeline->archive;
	struct query *query = &question->query;

	question->reach = query_reach_of(query);
	/* Only a question about more than memory would hold waits for a disk that is known to be slow. */
	if (query->archive && archive_is_slow(archive) && question->reach.age_ns <= HISTORY_NS + NS_PER_S) {
		query->store_problem = "the disk is slow to respond";
		question->reach.needs_store = false;
	}
	if (query->viewer.is_restricted)
		question->lane = LANE_ORDINARY;
	else if (question->reach.needs_store)
		question->lane = LANE_STORE;
	else
		question->lane = LANE_MEMORY;
}

static void enqueue(struct question *question)
{
	struct questions *questions = question->questions;
	struct lane *lane = &questions->lanes[question->lane];

	if (TAILQ_EMPTY(&questions->all))
		timer_start(&questions->check, CHECK_NS);
	TAILQ_INSERT_TAIL(&questions->all, question, entry);
	lane->n_questions++;
	if (lane->n_questions > QUESTIONS_MAX ||
	    clients_watch(questions->clients, question->request, on_client_gone, question) < 0)
		refuse(question, HTTP_SERVUNAVAIL, BUSY_MESSAGE);
	else
		timer_start(&questions->poll, 0);
}

void questions_add(struct questions *questions, struct evhttp_request *request, const struct answer_form *form,
		   const struct query *query, uint64_t session_id, uint64_t wait_ms)
{
	struct pipeline *pipeline = questions->pipeline;
	struct session *session = session_find(pipeline, session_id);
	struct question *question;
	uint64_t now_ns;

	if (session_id != 0 && (!session || session->state == SESSION_OPENING || query->viewer.is_restricted)) {
		http_send_error(request, HTTP_NOTFOUND, NO_SESSION_MESSAGE);
		return;
	}
	question = malloc(sizeof(*question));
	if (!question) {
		http_send_error(request, HTTP_INTERNAL, "Out of memory.");
		return;
	}
	pass_run(pipeline);
	if (session)
		session_stop(session);
	jits_look_for_names(&pipeline->model.catalog->jits);

	now_ns = loop_now_ns(questions->loop);
	*question = (struct question){
		.questions = questions,
		.request = request,
		.form = form,
		.session = session,
		.query = *query,
		.asked_ns = pipeline->until_ns,
		.deadline_ns = now_ns + wait_ms * NS_PER_MS,
		.refusal_ns = now_ns + QUEUE_TIME_LIMIT_NS,
		.answer_fd = -1,
	};
	pipeline_fill_query(pipeline, session, &question->query);
	plan(question);
	enqueue(question);
}
