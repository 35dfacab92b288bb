#include "daemon/runtime/thread-slot.h"

/* glibc's struct pthread has the first 32 values of pthread_setspecific() within this, each after a sequence number,
 * which is odd while its key is in use. */
#define GLIBC_KEYS_END 1536
#define GLIBC_SEQUENCE_MAX 1024

/* musl's points to an array of all of them. Its first words point to threads. */
#define MUSL_POINTERS_START 48
#define MUSL_POINTERS_END 200
#define MUSL_KEYS 128

/* The thread-local variables of the program and of the libraries that it is linked with lie just below. */
#define THREAD_LOCALS_SIZE 4096

#define WORD ((int32_t)sizeof(uint64_t))

static struct recipe_read word_at(uint8_t from, int32_t offset, uint8_t to)
{
	return (struct recipe_read){ .from = from, .offset = offset, .size = WORD, .to = to };
}

static bool add_glibc_key(const struct process_memory *memory, uint64_t thread_pointer, uint64_t value,
			  struct recipe_builder *builder, uint8_t to)
{
	uint64_t words[GLIBC_KEYS_END / WORD];

	if (!memory->read(memory, thread_pointer, words, sizeof(words)))
		return false;
	for (int32_t i = 1; i < (int32_t)ARRAY_SIZE(words); i++) {
		if (words[i] != value || words[i - 1] % 2 == 0 || words[i - 1] > GLIBC_SEQUENCE_MAX)
			continue;
		recipe_add_first_read(builder, word_at(WORD_THREAD_POINTER, i * WORD, to));
		return true;
	}
	return false;
}

static bool add_musl_key(const struct process_memory *memory, uint64_t thread_pointer, uint64_t value,
			 struct recipe_builder *builder, uint8_t to)
{
	for (int32_t offset = MUSL_POINTERS_START; offset < MUSL_POINTERS_END; offset += WORD) {
		uint64_t array = memory_read_word(memory, thread_pointer + (uint64_t)offset), keys[MUSL_KEYS];

		if (array == 0 || !memory->read(memory, array, keys, sizeof(keys)))
			continue;
		for (int32_t key = 0; key < MUSL_KEYS; key++) {
			if (keys[key] != value)
				continue;
			recipe_add_first_read(builder, word_at(WORD_THREAD_POINTER, offset, to));
			recipe_add_first_read(builder, word_at(to, key * WORD, to));
			return true;
		}
	}
	return false;
}

/* Of two variables that have the pointer now, one may be empty at other times. The first that is not counts. */
static bool add_thread_locals(const struct process_memory *memory, uint64_t thread_pointer, uint64_t value,
			      struct recipe_builder *builder, uint8_t to)
{
	unsigned n_found = 0;

	for (int32_t offset = -WORD; offset >= -THREAD_LOCALS_SIZE && n_found < 2; offset -= WORD) {
		struct recipe_read read = word_at(WORD_THREAD_POINTER, offset, to);
		uint64_t word;

		if (!memory->read(memory, thread_pointer + (uint64_t)(int64_t)offset, &word, sizeof(word)))
			break;
		if (word != value)
			continue;
		read.when = (struct recipe_condition){ .word = to, .mask = UINT32_MAX, .value = 0 };
		recipe_add_first_read(builder, read);
		n_found++;
	}
	return n_found > 0;
}

/* A key is preferred, since it is set for as long as the thread has a state. */
bool thread_slot_add_reads(const struct process_memory *memory, uint64_t thread_pointer, uint64_t value,
			   struct recipe_builder *builder, uint8_t to)
{
	return add_glibc_key(memory, thread_pointer, value, builder, to) ||
	       add_musl_key(memory, thread_pointer, value, builder, to) ||
	       add_thread_locals(memory, thread_pointer, value, builder, to);
}
