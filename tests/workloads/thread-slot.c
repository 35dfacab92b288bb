/* Usage: thread-slot key|variable. Has the daemon's code find where this thread keeps a pointer, and prints whether the
 * same reads lead to another thread's. It is built with each C library. */

#include <fcntl.h>
#include <pthread.h>

#include "daemon/runtime/thread-slot.h"

static pthread_key_t key;
static __thread void *volatile variable;
static bool uses_key;
static int memory_fd;
static struct recipe_builder builder;

static bool read_own(const struct process_memory *memory, uint64_t address, void *out, size_t size)
{
	return pread(memory_fd, out, size, (off_t)address) == (ssize_t)size;
}

static const struct process_memory own = { read_own };

static void keep(void *state)
{
	if (uses_key)
		pthread_setspecific(key, state);
	else
		variable = state;
}

static void *follow_reads(void *state)
{
	uint64_t words[RECIPE_FRAME_WORDS] = { [WORD_THREAD_POINTER] = (uintptr_t)__builtin_thread_pointer() };

	keep(state);
	for (size_t i = 0; i < builder.recipe.n_first_reads; i++) {
		const struct recipe_read *read = &builder.recipe.first_reads[i];

		words[read->to] = memory_read_word(&own, words[read->from] + (uint64_t)(int64_t)read->offset);
	}
	puts(words[WORD_FIRST_FREE] == (uintptr_t)state ? "its own" : "another");
	return NULL;
}

int main(int argc, char **argv)
{
	static char states[2];
	struct known_thread known;
	pthread_t thread;

	uses_key = argc > 1 && streq(argv[1], "key");
	memory_fd = open("/proc/self/mem", O_RDONLY);
	pthread_key_create(&key, NULL);
	keep(&states[0]);
	recipe_builder_init(&builder);
	if (!thread_from_id(&own, (uintptr_t)pthread_self(), &known) ||
	    known.pointer != (uintptr_t)__builtin_thread_pointer())
		return EXIT_FAILURE;
	if (!thread_slot_add_reads(&own, known, (uintptr_t)&states[0], &builder, WORD_FIRST_FREE))
		return EXIT_FAILURE;
	pthread_create(&thread, NULL, follow_reads, &states[1]);
	return pthread_join(thread, NULL);
}
