#include "daemon/catalog/interpreters.h"

#include "daemon/capture/bpf/copier-support.h"

/* So that no user can fill the book. */
#define USER_RECIPES_MAX (BOOK_RECIPES / 4)
#define USER_PROCESSES_MAX (BOOK_SLOTS / 8)

/* Beyond any of these, the largest table in question starts afresh, and its functions are looked up again. */
#define TABLE_BYTES_MAX (16 * MIB)
#define USER_BYTES_MAX (64 * MIB)
#define ALL_BYTES_MAX (128 * MIB)

#define FIRST_RETRY_NS (20 * NS_PER_MS)
#define RETRY_DOUBLINGS_MAX 10
#define OPENING_INTERVAL_NS (60 * NS_PER_S)
#define SUSPENSION_NS (60 * NS_PER_S)
#define WARNING_INTERVAL_NS (600 * NS_PER_S)

void interpreters_init(struct interpreters *all, const struct catalog_context *context)
{
	*all = (struct interpreters){ .context = context };
	TAILQ_INIT(&all->list);
	TAILQ_INIT(&all->queue);
}

void interpreters_done(struct interpreters *all)
{
	requests_cancel_all(all->context->requests, all);
	interpreter_unref(TAKE_PTR(all->busy));
	assert(TAILQ_EMPTY(&all->list));
	interpreter_user_hash_done(&all->users);
	book_done(&all->book);
}

static uint64_t now_of(const struct interpreters *all)
{
	return clock_monotonic_ns(all->context->clock);
}

/* interpreter_new() has made the entry. */
static struct interpreter_user *user_of(const struct interpreter *interpreter)
{
	return interpreter_user_hash_get(&interpreter->all->users, interpreter->uid);
}

static bool may_warn(struct interpreters *all)
{
	if (now_of(all) < all->next_warning_ns)
		return false;
	all->next_warning_ns = now_of(all) + WARNING_INTERVAL_NS;
	return true;
}

static void warn_of_full_book(const struct interpreter *interpreter)
{
	if (may_warn(interpreter->all))
		log_warning(
			"There are more interpreters than profd can follow, so some of user %u's show as C functions.",
			interpreter->uid);
}

struct interpreter *interpreter_new(struct interpreters *all, const struct interpreter_origin *origin)
{
	_cleanup_free_ struct interpreter *interpreter = malloc(sizeof(*interpreter));

	if (!interpreter || !interpreter_user_hash_ensure(&all->users, origin->uid))
		return NULL;
	*interpreter = (struct interpreter){
		.all = all,
		.runtime = origin->runtime,
		.load_bias = origin->load_bias,
		.uid = origin->uid,
		.n_refs = 1,
		.recipe_index = -1,
	};
	memcpy(interpreter->symbols, origin->symbols, sizeof(interpreter->symbols));
	if (function_table_init(&interpreter->functions, origin->runtime) < 0)
		return NULL;
	TAILQ_INSERT_TAIL(&all->list, interpreter, in_all);
	return TAKE_PTR(interpreter);
}

struct interpreter *interpreter_ref(struct interpreter *interpreter)
{
	interpreter->n_refs++;
	return interpreter;
}

static void enqueue(struct interpreter *interpreter)
{
	if (interpreter->is_queued)
		return;
	interpreter->is_queued = true;
	TAILQ_INSERT_TAIL(&interpreter->all->queue, interpreter, in_queue);
}

static void dequeue(struct interpreter *interpreter)
{
	if (!interpreter->is_queued)
		return;
	interpreter->is_queued = false;
	TAILQ_REMOVE(&interpreter->all->queue, interpreter, in_queue);
}

void interpreter_unref(struct interpreter *interpreter)
{
	if (!interpreter || --interpreter->n_refs > 0)
		return;
	assert(interpreter->pids.n == 0);
	dequeue(interpreter);
	TAILQ_REMOVE(&interpreter->all->list, interpreter, in_all);
	if (interpreter->recipe_index >= 0) {
		book_remove_recipe(&interpreter->all->book, (uint32_t)interpreter->recipe_index);
		user_of(interpreter)->n_recipes--;
	}
	function_table_done(&interpreter->functions);
	u32_vec_done(&interpreter->pids);
	free(interpreter);
}

static void publish(struct interpreter *interpreter, uint32_t pid)
{
	struct interpreter_user *user = user_of(interpreter);

	if (user->n_processes < USER_PROCESSES_MAX &&
	    book_add_process(&interpreter->all->book, pid, (uint32_t)interpreter->recipe_index))
		user->n_processes++;
	else
		warn_of_full_book(interpreter);
}

void interpreter_join(struct interpreter *interpreter, uint32_t pid)
{
	if (u32_vec_push(&interpreter->pids, pid) == 0 && interpreter->recipe_index >= 0)
		publish(interpreter, pid);
}

void interpreter_leave(struct interpreter *interpreter, uint32_t pid)
{
	struct u32_vec *pids = &interpreter->pids;

	/* The latest to have joined are mostly the first to leave. */
	for (size_t i = pids->n; i-- > 0;) {
		if (pids->items[i] != pid)
			continue;
		pids->items[i] = VEC_LAST(pids);
		pids->n--;
		if (interpreter->recipe_index >= 0 && book_remove_process(&interpreter->all->book, pid))
			user_of(interpreter)->n_processes--;
		return;
	}
}

void interpreter_prepare(struct interpreter *interpreter, uint32_t tid, uint64_t now_ns)
{
	if (interpreter->recipe_index >= 0 || now_ns < interpreter->next_inspection_ns)
		return;
	interpreter->tid = tid;
	enqueue(interpreter);
}

bool interpreter_has_made(const struct interpreter *interpreter, struct cursor copy)
{
	return interpreter->recipe_index >= 0 && cursor_u32(&copy) == interpreter->facts.recipe.serial;
}

struct frame interpreter_frame(struct interpreter *interpreter, const struct runtime_frame *listed, uint32_t tid,
			       uint64_t now_ns)
{
	struct frame frame = function_table_frame(&interpreter->functions, listed, tid, now_ns);

	if (interpreter->functions.wanted.n > 0)
		enqueue(interpreter);
	return frame;
}

void interpreters_set_copier_error(struct interpreters *all, int error)
{
	struct complaint why;

	if (error < 0 && error != all->copier_error) {
		copier_word_error(error, &why);
		log_notice("Interpreters show as their C functions. %s", why.text);
	}
	all->copier_error = error;
}

static void on_book_opened(void *owner, struct reply *reply)
{
	struct interpreters *all = owner;
	int r = reply->error < 0 ? reply->error : (int32_t)cursor_u32(&reply->body);

	if (r == 0)
		r = reply->fd < 0 ? -EMFILE : book_open(&all->book, reply->fd);
	all->is_opening_book = false;
	interpreters_set_copier_error(all, r);
	interpreters_work(all);
}

static void open_book(struct interpreters *all)
{
	struct copier_request body = { .part = COPIER_RECIPES };
	struct request request = {
		.type = MESSAGE_OPEN_COPIER,
		.head = &body,
		.head_size = sizeof(body),
		.on_reply = on_book_opened,
		.owner = all,
	};

	if (all->is_opening_book || now_of(all) < all->next_opening_ns)
		return;
	all->next_opening_ns = now_of(all) + OPENING_INTERVAL_NS;
	all->is_opening_book = requests_send(all->context->requests, &request, NULL) == 0;
}

static int add_recipe(struct interpreter *interpreter)
{
	struct interpreter_user *user = user_of(interpreter);
	int index = -ENOSPC;

	if (user->n_recipes < USER_RECIPES_MAX)
		index = book_add_recipe(&interpreter->all->book, &interpreter->facts.recipe);
	if (index < 0) {
		warn_of_full_book(interpreter);
		return index;
	}
	user->n_recipes++;
	interpreter->recipe_index = index;
	VEC_FOREACH(pid, &interpreter->pids)
		publish(interpreter, *pid);
	return 0;
}

static void finish_inspection(struct interpreter *interpreter, int error, struct cursor answer)
{
	struct interpreter_facts *facts = &interpreter->facts;
	uint64_t pause_ns = FIRST_RETRY_NS << MIN(interpreter->n_inspections, RETRY_DOUBLINGS_MAX);

	cursor_copy(&answer, facts, sizeof(*facts));
	facts->version[sizeof(facts->version) - 1] = '\0';
	if (error == 0)
		error = answer.failed ? -EBADMSG : add_recipe(interpreter);
	interpreter->error = error;
	interpreter->n_inspections++;
	interpreter->next_inspection_ns = error == -EPROTONOSUPPORT ? FOREVER_NS : now_of(interpreter->all) + pause_ns;
	dequeue(interpreter);
}

static void start_afresh(struct interpreter *interpreter)
{
	struct function_table fresh;

	if (function_table_init(&fresh, interpreter->runtime) < 0)
		return;
	function_table_done(&interpreter->functions);
	interpreter->functions = fresh;
	dequeue(interpreter);
}

/* For an interpreter that has just grown. Where all is full, its user pays, who is the one that wants more. */
static void keep_within_bounds(struct interpreter *grown)
{
	size_t user_bytes = 0, all_bytes = 0, largest_bytes = 0;
	struct interpreter *each, *largest = grown;

	TAILQ_FOREACH(each, &grown->all->list, in_all) {
		size_t n_bytes = function_table_bytes(&each->functions);

		all_bytes += n_bytes;
		if (each->uid != grown->uid)
			continue;
		user_bytes += n_bytes;
		if (n_bytes > largest_bytes) {
			largest = each;
			largest_bytes = n_bytes;
		}
	}
	if (largest_bytes > TABLE_BYTES_MAX || user_bytes > USER_BYTES_MAX || all_bytes > ALL_BYTES_MAX)
		start_afresh(largest);
}

static void finish_job(struct interpreter *interpreter, size_t n_functions, int error, struct cursor answer)
{
	if (n_functions == 0) {
		finish_inspection(interpreter, error, answer);
		return;
	}
	function_table_take_answer(&interpreter->functions, n_functions, answer, now_of(interpreter->all));
	if (interpreter->functions.wanted.n > 0)
		enqueue(interpreter);
	else
		dequeue(interpreter);
	keep_within_bounds(interpreter);
}

static void on_reply(void *owner, struct reply *reply)
{
	struct interpreters *all = owner;
	struct interpreter *interpreter = TAKE_PTR(all->busy);
	struct job_reply header = { .error = reply->error };

	if (reply->error == 0)
		cursor_copy(&reply->body, &header, sizeof(header));
	/* A process can make its memory slow to read, as by mapping a file that its own user serves. */
	if (reply->error == -ETIMEDOUT) {
		user_of(interpreter)->suspended_until_ns = now_of(all) + SUSPENSION_NS;
		if (may_warn(all))
			log_warning("Reading an interpreter of user %u took too long, so their new functions have no "
				    "names for a minute.",
				    interpreter->uid);
	} else if (reply->error == -EPIPE && may_warn(all)) {
		log_warning("The reader of interpreters %s, so some functions have no names.", reply->fate);
	}
	finish_job(interpreter, all->n_in_job, header.error, reply->body);
	interpreter_unref(interpreter);
	interpreters_work(all);
}

static int append_inspection(const struct interpreter *interpreter, struct byte_vec *out)
{
	struct runtime_symbol symbols[RUNTIME_SYMBOLS_MAX];

	memcpy(symbols, interpreter->symbols, sizeof(symbols));
	ARRAY_FOREACH(symbol, symbols)
		if (symbol->address != 0)
			symbol->address += interpreter->load_bias;
	return byte_vec_append(out, (const char *)symbols, sizeof(symbols));
}

static int append_functions(const struct interpreter *interpreter, size_t n, struct byte_vec *out)
{
	const struct function_table *table = &interpreter->functions;
	int r = byte_vec_append(out, (const char *)&interpreter->facts, sizeof(interpreter->facts));

	for (size_t i = 0; i < n && r == 0; i++) {
		const struct function_ref *ref = &table->functions.items[table->wanted.items[i].index].ref;

		r = byte_vec_append(out, (const char *)ref, sizeof(*ref));
	}
	return r;
}

/* An inspection if `n_functions` is 0. */
static int send_job(struct interpreter *interpreter, size_t n_functions)
{
	_cleanup_(byte_vec_done) struct byte_vec tail = {};
	struct interpreters *all = interpreter->all;
	struct reader_job job = { .tid = interpreter->tid, .runtime = interpreter->runtime->bit };
	struct request request = {
		.type = MESSAGE_INSPECT,
		.head = &job,
		.head_size = sizeof(job),
		.on_reply = on_reply,
		.owner = all,
	};
	int r;

	if (now_of(all) < user_of(interpreter)->suspended_until_ns)
		return -ETIMEDOUT;
	if (n_functions == 0) {
		r = append_inspection(interpreter, &tail);
	} else {
		request.type = MESSAGE_LOOK_UP;
		job.tid = interpreter->functions.wanted.items[0].tid;
		r = append_functions(interpreter, n_functions, &tail);
	}
	if (r < 0)
		return r;
	request.tail = tail.items;
	request.tail_size = tail.n;
	return requests_send(all->context->requests, &request, NULL);
}

void interpreters_work(struct interpreters *all)
{
	if (all->context->is_frozen || TAILQ_EMPTY(&all->queue))
		return;
	if (!all->book.shared) {
		open_book(all);
		return;
	}
	while (!all->busy && !TAILQ_EMPTY(&all->queue)) {
		struct interpreter *interpreter = TAILQ_FIRST(&all->queue);
		size_t n_functions =
			interpreter->recipe_index < 0 ? 0 : function_table_gather_job(&interpreter->functions);
		int r = send_job(interpreter, n_functions);

		dequeue(interpreter);
		if (r < 0) {
			finish_job(interpreter, n_functions, r, (struct cursor){});
			continue;
		}
		all->busy = interpreter_ref(interpreter);
		all->n_in_job = n_functions;
	}
}

size_t interpreters_count_pending(const struct interpreters *all)
{
	size_t n = all->busy && all->n_in_job > 0;
	const struct interpreter *interpreter;

	TAILQ_FOREACH(interpreter, &all->queue, in_queue)
		n += interpreter->functions.wanted.n > 0;
	return n;
}

bool interpreter_word_problem(const struct interpreter *interpreter, uint32_t pid, struct complaint *why)
{
	const struct interpreters *all = interpreter->all;
	int error = interpreter->error;

	if (all->copier_error < 0)
		copier_word_error(all->copier_error, why);
	else if (error == -EPROTONOSUPPORT)
		complaint_set(why, "This release of profd does not know the layout of this build of %s.",
			      interpreter->facts.version);
	else if (error == -EAGAIN)
		complaint_set(why,
			      "profd has not found where its threads keep their states. The interpreter may not have "
			      "started yet.");
	else if (error == -ENOSPC || (interpreter->recipe_index >= 0 && !book_has_process(&all->book, pid)))
		complaint_set(why, "There are more interpreters than profd can follow.");
	else if (error < 0)
		complaint_set(why, "profd cannot read its memory: %s.", strerror(-error));
	else
		return false;
	return true;
}
