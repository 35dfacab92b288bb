#include "daemon/waits/reason.h"

#include <fnmatch.h>

#include "daemon/runtime/runtime.h"
#include "daemon/waits/rules.h"

#define CACHED_MAX 4096
#define CALLS_MAX 192

/* Rules are tried on so many frames beyond the C library's, and then on so many of a language's. A function further out
 * says nothing about this wait. */
#define NATIVE_REACH 10
#define LANGUAGE_REACH 12

/* A pool's thread waits for work in its main loop. One that is deeper in the program's own functions than this has
 * work, and may wait for anything. */
#define POOL_DEPTH_MAX 4

/* The same where it is known to wait for a queue. That is further in only when a request borrows from a pool. */
#define QUEUE_DEPTH_MAX 10

enum call_kind {
	CALL_KERNEL,
	CALL_NATIVE,
	CALL_LANGUAGE,
};

/* A frame, or a language's function that is inlined in one. */
struct call {
	enum call_kind kind;
	const char *function, *file;
	const struct runtime *runtime; /* whose code or language it is, or NULL */
};

struct calls {
	struct call items[CALLS_MAX];
	size_t n, n_kernel;
	const struct runtime *runtime; /* the innermost, or NULL */
	bool has_language;
};

static void push_call(struct calls *calls, struct call call)
{
	if (calls->n == CALLS_MAX)
		return;
	calls->items[calls->n++] = call;
	calls->n_kernel += call.kind == CALL_KERNEL;
	calls->has_language |= call.kind == CALL_LANGUAGE;
	if (!calls->runtime)
		calls->runtime = call.runtime;
}

static void push_frame(struct calls *calls, struct frame frame)
{
	const struct image *image = frame.image;
	const struct site *site = frame_site(frame);
	struct call call = {
		.kind = image->kind == IMAGE_KERNEL ? CALL_KERNEL : CALL_NATIVE,
		.function = strtab_get(&image->texts, site->name),
		.file = image->path,
		.runtime = runtimes_find_interpreter(image->runtimes),
	};

	if (image->kind != IMAGE_LANGUAGE || site->place == 0) {
		push_call(calls, call);
		return;
	}
	call.kind = CALL_LANGUAGE;
	for (uint32_t id = site->place; id != 0; id = image->places.items[id - 1].caller) {
		const struct place *place = &image->places.items[id - 1];

		call.function = strtab_get(&image->texts, place->caller != 0 ? place->function : site->name);
		call.file = strtab_get(&image->texts, place->file);
		push_call(calls, call);
	}
}

/* A name that has namesakes goes on with its parameters or its file. */
static bool function_matches(const char *pattern, const char *function)
{
	char longer[256];

	if (fnmatch(pattern, function, 0) == 0)
		return true;
	if (!strpbrk(function, "(|"))
		return false;
	snprintf(longer, sizeof(longer), "%s[( ]*", pattern);
	return fnmatch(longer, function, 0) == 0;
}

static bool names_match(const struct wait_rule *rule, const struct call *call)
{
	return function_matches(rule->function, call->function) &&
	       (!rule->file || fnmatch(rule->file, call->file, 0) == 0);
}

/* The first rule for the innermost of the kernel's frames that has one, among so many. NULL if there is none. */
static const struct wait_rule *find_kernel_rule(const struct wait_rule *rules, const struct calls *calls, size_t n)
{
	for (size_t level = 0; level < MIN(n, calls->n_kernel); level++)
		for (const struct wait_rule *rule = rules; rule->function; rule++)
			if (names_match(rule, &calls->items[level]))
				return rule;
	return NULL;
}

/* What stands between a program and the kernel, whatever it waits for. */
static bool is_system_library(const struct call *call)
{
	return call->kind == CALL_NATIVE && native_is_system_library(call->function, call->file);
}

static bool is_in_scope(enum rule_scope scope, const struct call *call, bool is_caller)
{
	if (call->kind == CALL_LANGUAGE)
		return scope == IN_LANGUAGE;
	return scope == IN_NATIVE || (scope == IN_CALLER && is_caller) || (scope == IN_RUNTIME && call->runtime);
}

static const struct wait_rule *find_rule(const struct wait_rule *rules, const struct call *call, enum wait_clue clue,
					 bool is_caller)
{
	for (const struct wait_rule *rule = rules; rule && rule->function; rule++)
		if ((rule->clues & clue) && is_in_scope(rule->scope, call, is_caller) && names_match(rule, call))
			return rule;
	return NULL;
}

/* WAIT_NONE if no rule gives a reason. */
static enum wait_reason follow_rules(const struct calls *calls, enum wait_clue *clue)
{
	const struct wait_rule *runtime_rules = calls->runtime ? calls->runtime->wait_rules : NULL;
	size_t n_native = 0, n_language = 0;

	for (const struct call *call = calls->items + calls->n_kernel; call < calls->items + calls->n; call++) {
		bool is_own = !is_system_library(call), is_caller = is_own && n_native == 0;
		const struct wait_rule *rule;

		if (call->kind == CALL_LANGUAGE)
			n_language++;
		else
			n_native += is_own;
		if (n_language > LANGUAGE_REACH)
			break;
		if (call->kind == CALL_NATIVE && (n_language > 0 || n_native > NATIVE_REACH))
			continue;
		rule = find_rule(runtime_rules, call, *clue, is_caller)
			       ?: find_rule(native_rules, call, *clue, is_caller);
		if (rule && rule->reason != WAIT_NONE)
			return rule->reason;
		if (rule)
			*clue = rule->next_clue;
		else if (*clue == CLUE_CONDITION && is_own && !call->runtime)
			*clue = CLUE_SIGNAL;
	}
	return WAIT_NONE;
}

static bool is_programs_own(const struct calls *calls, const struct call *call)
{
	if (!calls->has_language)
		return call->kind == CALL_NATIVE && !is_system_library(call);
	return call->kind == CALL_LANGUAGE && !runtime_is_standard_library(call->runtime, call->file);
}

static bool is_in_main_loop(const struct calls *calls, size_t depth_max)
{
	size_t depth = 0;

	for (size_t level = 0; level < calls->n; level++)
		depth += is_programs_own(calls, &calls->items[level]);
	return depth <= depth_max && calls->n < CALLS_MAX;
}

static enum wait_reason reason_for_futex(const struct calls *calls, const struct wait_evidence *evidence,
					 enum wait_clue clue)
{
	if (clue == CLUE_LOCK)
		return WAIT_LOCK;
	/* A stripped C library has no name for the function that joins a thread. */
	if (clue == CLUE_FUTEX && evidence->awaits_thread)
		return WAIT_CHILD;
	if (!evidence->is_whole)
		return WAIT_OTHER;
	if (calls->runtime && !calls->has_language && calls->runtime->has_idle_helpers)
		return WAIT_IDLE;
	if (clue == CLUE_FUTEX)
		return WAIT_OTHER;
	return is_in_main_loop(calls, clue == CLUE_QUEUE ? QUEUE_DEPTH_MAX : POOL_DEPTH_MAX) ? WAIT_IDLE : WAIT_OTHER;
}

/* A thread that polls many files, or one that others connect to, is an event loop. One that polls a connection, perhaps
 * with something that can interrupt it, is reading from that with a timeout. */
static enum wait_reason reason_for_poll(const struct wait_finding *finding)
{
	if (!(finding->flags & COPY_KNOWS_FILES))
		return WAIT_OTHER;
	if (finding->n_files == 0)
		return WAIT_SLEEP;
	if (finding->n_files > VISIT_FILES_MAX || (finding->files & FILES_LISTENER))
		return WAIT_IDLE;
	if ((finding->files & FILES_INTERNET) || finding->files == FILES_LOCAL)
		return WAIT_NETWORK;
	if (finding->files & FILES_LOCAL)
		return WAIT_OTHER;
	return finding->files == FILES_PIPE ? WAIT_PIPE : WAIT_IDLE;
}

static enum wait_reason reason_by_user_frames(const struct calls *calls, const struct wait_evidence *evidence,
					      enum wait_clue clue)
{
	enum wait_clue first = clue;
	enum wait_reason reason = follow_rules(calls, &clue);

	if (reason != WAIT_NONE)
		return reason;
	if (clue != first || clue == CLUE_FUTEX)
		return reason_for_futex(calls, evidence, clue);
	if (clue == CLUE_POLL)
		return reason_for_poll(&evidence->finding);
	if (clue == CLUE_RECEIVE && evidence->finding.files != FILES_LISTENER)
		return WAIT_NETWORK;
	return WAIT_IDLE;
}

/* After a stop, the kernel goes on with a sleep in a function that it leaves out of the stack. */
static bool is_in_restarted_sleep(const struct calls *calls)
{
	for (size_t level = calls->n_kernel; level < calls->n && is_system_library(&calls->items[level]); level++)
		if (strstr(calls->items[level].function, "nanosleep"))
			return true;
	return false;
}

static enum wait_reason find_reason(const struct calls *calls, const struct wait_evidence *evidence)
{
	enum thread_state state = evidence->finding.state;
	bool has_user_side = evidence->finding.flags & (COPY_HAS_REGISTERS | COPY_LACKS_STACK);
	const struct wait_rule *rule = find_kernel_rule(kernel_memory_rules, calls, SIZE_MAX);

	if (rule)
		return rule->reason;
	rule = find_kernel_rule(kernel_rules, calls, SIZE_MAX);
	/* io_uring also counts the wait for a socket as one for I/O. */
	if (state == THREAD_IN_IO && !(rule && (rule->next_clue == CLUE_EPOLL || rule->reason == WAIT_NETWORK)))
		return WAIT_DISK;
	if (!has_user_side && state != THREAD_BLOCKED)
		return WAIT_IDLE;
	if (state == THREAD_BLOCKED)
		rule = find_kernel_rule(kernel_lock_rules, calls, 1) ?: rule;
	if (!rule)
		return is_in_restarted_sleep(calls) ? WAIT_SLEEP : WAIT_OTHER;
	return rule->reason ?: reason_by_user_frames(calls, evidence, rule->next_clue);
}

static struct digest digest_of_evidence(const struct calls *calls, const struct wait_evidence *evidence)
{
	const struct wait_finding *finding = &evidence->finding;
	uint64_t words[CALLS_MAX + 1];
	const uint8_t facts[sizeof(*words)] = { (uint8_t)finding->state, finding->flags,     finding->files,
						finding->n_files,        evidence->is_whole, evidence->awaits_thread };

	for (size_t level = 0; level < calls->n; level++) {
		const struct call *call = &calls->items[level];

		words[level] = hash_text(call->function, hash_text(call->file, call->runtime ? call->runtime->bit : 0));
	}
	memcpy(&words[calls->n], facts, sizeof(facts));
	return digest_of(words, (calls->n + 1) * sizeof(*words));
}

enum wait_reason reason_for_sleep(struct reason_cache *cache, const struct wait_evidence *evidence)
{
	struct calls calls;
	uint8_t *cached;

	calls.n = calls.n_kernel = 0;
	calls.runtime = NULL;
	calls.has_language = false;
	for (size_t level = 0; level < evidence->depth; level++)
		if (evidence->frames[level].image)
			push_frame(&calls, evidence->frames[level]);

	if (cache->n == CACHED_MAX)
		reason_cache_done(cache);
	cached = reason_cache_ensure(cache, digest_of_evidence(&calls, evidence));
	if (!cached)
		return find_reason(&calls, evidence);
	if (*cached == WAIT_NONE)
		*cached = (uint8_t)find_reason(&calls, evidence);
	return *cached;
}
