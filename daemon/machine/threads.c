#include "daemon/machine/threads.h"

#include "common/clock.h"

static void free_earlier_names(struct thread_name *name)
{
	for (struct thread_name *earlier = TAKE_PTR(name->earlier), *next; earlier; earlier = next) {
		next = earlier->earlier;
		free(earlier);
	}
}

void threads_done(struct threads *threads)
{
	HASH_FOREACH(slot, &threads->by_tid)
		free_earlier_names(&slot->value.name);
	thread_hash_done(&threads->by_tid);
}

static void set_exit(struct threads *threads, struct thread *thread, uint64_t exit_ns)
{
	threads->n_running -= thread->exit_ns == FOREVER_NS;
	thread->exit_ns = exit_ns;
	threads->n_running += thread->exit_ns == FOREVER_NS;
}

int threads_name(struct threads *threads, uint32_t tid, const char *name, uint64_t time_ns)
{
	struct thread *thread = thread_hash_ensure(&threads->by_tid, tid);
	struct thread_name latest = { .since_ns = time_ns };

	if (!thread)
		return -ENOMEM;
	STRING_SET(latest.text, name);
	set_exit(threads, thread, FOREVER_NS);
	if (*thread->name.text || thread->name.earlier) {
		latest.earlier = malloc(sizeof(*latest.earlier));
		if (latest.earlier)
			*latest.earlier = thread->name;
		else
			free_earlier_names(&thread->name);
	}
	thread->name = latest;
	return 0;
}

int threads_rename(struct threads *threads, uint32_t tid, const char *name, uint64_t time_ns)
{
	return threads_has_exited(threads, tid, time_ns) ? 0 : threads_name(threads, tid, name, time_ns);
}

int threads_discover(struct threads *threads, uint32_t tid, const char *name)
{
	struct thread *thread = thread_hash_get(&threads->by_tid, tid);

	if (!thread)
		return threads_name(threads, tid, name, 0);
	if (!*thread->name.text)
		STRING_SET(thread->name.text, name);
	return 0;
}

int threads_exit(struct threads *threads, uint32_t tid, uint64_t time_ns)
{
	/* Even an unknown thread is noted, so that an older list from /proc cannot bring it back. */
	struct thread *thread = thread_hash_ensure(&threads->by_tid, tid);

	if (!thread)
		return -ENOMEM;
	set_exit(threads, thread, time_ns);
	return 0;
}

static const struct thread_name *name_at(const struct thread_name *name, uint64_t time_ns)
{
	while (name && name->since_ns > time_ns)
		name = name->earlier;
	return name;
}

const char *threads_name_at(const struct threads *threads, uint32_t tid, uint64_t time_ns)
{
	const struct thread *thread = thread_hash_get(&threads->by_tid, tid);
	const struct thread_name *name = thread ? name_at(&thread->name, time_ns) : NULL;

	return name ? name->text : "";
}

bool threads_has_exited(const struct threads *threads, uint32_t tid, uint64_t time_ns)
{
	const struct thread *thread = thread_hash_get(&threads->by_tid, tid);

	return thread && thread->exit_ns <= time_ns;
}

uint32_t threads_pick_running(const struct threads *threads, uint32_t preferred)
{
	if (threads->n_running > 0 && threads_has_exited(threads, preferred, FOREVER_NS - 1))
		HASH_FOREACH(slot, &threads->by_tid)
			if (slot->value.exit_ns == FOREVER_NS)
				return slot->key;
	return preferred;
}

bool threads_expire(struct threads *threads, uint32_t leader, uint64_t horizon_ns)
{
	_cleanup_(u32_vec_done) struct u32_vec expired = {};
	bool more = false;

	HASH_FOREACH(slot, &threads->by_tid) {
		struct thread *thread = &slot->value;
		struct thread_name *oldest_needed = (struct thread_name *)name_at(&thread->name, horizon_ns);
		bool exited = thread->exit_ns != FOREVER_NS && slot->key != leader;

		if (exited && thread->exit_ns < horizon_ns && u32_vec_push(&expired, slot->key) == 0) {
			free_earlier_names(&thread->name);
			continue;
		}
		if (oldest_needed)
			free_earlier_names(oldest_needed);
		more |= exited || thread->name.earlier;
	}
	VEC_FOREACH(tid, &expired)
		thread_hash_remove(&threads->by_tid, *tid);
	return more;
}
