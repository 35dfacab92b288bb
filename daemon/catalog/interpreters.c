#include "daemon/capture/bpf/copier-support.h"
#include "daemon/catalog/interpreters-private.h"

/* So that no user can fill the book. */
#define USER_RECIPES_MAX (BOOK_RECIPES / 4)
#define USER_PROCESSES_MAX (BOOK_SLOTS / 8)

/* So often, a sample in generated code has a runtime inspected that had not started before. */
#define AWAITED_INSPECTIONS_MAX 10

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
		.serial = ++all->last_serial,
	};
	code_walks_init(&interpreter->walks);
	memcpy(interpreter->symbols, origin->symbols, sizeof(interpreter->symbols));
	if (origin->runtime->interpreter->hidden_version && origin->symbols[0].address == 0) {
		STRING_SET(interpreter->facts.version, origin->runtime->interpreter->hidden_version);
		interpreter->error = -EPROTONOSUPPORT;
		interpreter->next_inspection_ns = FOREVER_NS;
	}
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

void interpreter_unref(struct interpreter *interpreter)
{
	if (!interpreter || --interpreter->n_refs > 0)
		return;
	assert(interpreter->pids.n == 0);
	dequeue(interpreter);
	code_walks_give_up(&interpreter->walks);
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
	if (interpreter->walked_pid == 0)
		interpreter->walked_pid = pid;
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

void interpreter_prepare(struct interpreter *interpreter, uint32_t pid, uint32_t tid, uint64_t now_ns)
{
	if (interpreter->recipe_index >= 0) {
		if (!book_has_process(&interpreter->all->book, pid))
			publish(interpreter, pid);
	} else if (!interpreter->is_ready && now_ns >= interpreter->next_inspection_ns) {
		interpreter->tid = tid;
		enqueue(interpreter);
	}
}

bool interpreter_await_inspection(struct interpreter *interpreter, uint32_t tid, uint64_t sample_ns)
{
	if (!has_walker(interpreter) || interpreter->is_ready || interpreter->error == -EPROTONOSUPPORT ||
	    is_over_share(interpreter))
		return false;
	/* One from before the sample may have come too early. */
	if (interpreter->n_inspections >= AWAITED_INSPECTIONS_MAX || interpreter->inspected_ns > sample_ns)
		return false;
	interpreter->tid = tid;
	enqueue(interpreter);
	return true;
}

struct code_walk *interpreter_ask_for_walk(struct interpreter *interpreter, struct walk_request request)
{
	if (request.pid != interpreter->walked_pid || interpreter->pids.n == 0 || is_over_share(interpreter))
		return NULL;
	interpreter->tid = request.tid;
	enqueue(interpreter);
	return code_walk_new(&interpreter->walks, request.start, request.stack);
}

bool interpreter_has_made(const struct interpreter *interpreter, struct cursor copy)
{
	uint32_t serial = cursor_u32(&copy);

	if (interpreter->recipe_index < 0 || serial == 0)
		return false;
	return serial == interpreter->facts.recipe.serial || serial == interpreter->inherited_serial;
}

struct frame interpreter_frame(struct interpreter *interpreter, const struct runtime_frame *listed, uint32_t tid,
			       uint64_t now_ns)
{
	struct frame frame =
		function_table_frame(&interpreter->functions, &interpreter->all->frame_cache, listed, tid, now_ns);

	if (interpreter->functions.wanted.n > 0)
		enqueue(interpreter);
	return frame;
}

void interpreters_set_copier_error(struct interpreters *all, int error)
{
	struct complaint why;

	if (error < 0 && error != all->copier_error) {
		copier_word_error(error, &why);
		log_notice("Interpreters show as their C functions, and stacks end where the kernel's copy does. %s",
			   why.text);
	}
	all->copier_error = error;
}

int interpreter_add_recipe(struct interpreter *interpreter)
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
	interpreter->is_ready = true;
	interpreter->recipe_index = index;
	VEC_FOREACH(pid, &interpreter->pids)
		publish(interpreter, *pid);
	return 0;
}

struct interpreter *interpreter_new_like(const struct interpreter *other, uint32_t uid)
{
	struct interpreter_origin origin = { other->runtime, other->symbols, other->load_bias, uid };
	struct interpreter *interpreter = interpreter_new(other->all, &origin);

	if (!interpreter || !other->is_ready)
		return interpreter;
	interpreter->facts = other->facts;
	interpreter->address_space = other->address_space;
	interpreter->inherited_serial = other->facts.recipe.serial;
	if (has_walker(other)) {
		interpreter->is_ready = true;
		interpreter->walked_pid = other->walked_pid;
	} else {
		interpreter->error = interpreter_add_recipe(interpreter);
	}
	return interpreter;
}

bool interpreter_word_problem(const struct interpreter *interpreter, uint32_t pid, struct complaint *why)
{
	const struct interpreters *all = interpreter->all;
	int error = interpreter->error;

	if (all->copier_error < 0 && !has_walker(interpreter))
		copier_word_error(all->copier_error, why);
	else if (error == -EPROTONOSUPPORT)
		complaint_set(why, "This release of profd does not know the layout of this build of %s.",
			      interpreter->facts.version);
	else if (error == -EAGAIN)
		complaint_set(why, "profd has not found where it keeps its frames. It may not have started yet.");
	else if (error == -ENOSPC || (interpreter->recipe_index >= 0 && !book_has_process(&all->book, pid)))
		complaint_set(why, "There are more interpreters than profd can follow.");
	else if (error < 0)
		complaint_set(why, "profd cannot read its memory: %s.", strerror(-error));
	else
		return false;
	return true;
}
