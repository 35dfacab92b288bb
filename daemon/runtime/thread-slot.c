#include "daemon/runtime/thread-slot.h"

/* glibc's struct pthread has the first 32 values of pthread_setspecific() within this, each after a sequence number,
 * which is odd while its key is in use. */
#define GLIBC_KEYS_END 1536
#define GLIBC_SEQUENCE_MAX 1024

/* musl's points to an array of all of them. Its first words point to threads. */
#define MUSL_POINTERS_START 48
#define MUSL_POINTERS_END 200
#define MUSL_KEYS 128

/* Between these lies the size of the record, in each C library. */
#define GLIBC_RECORD_MIN 1024
#define GLIBC_RECORD_MAX 4096
#define MUSL_RECORD_MIN 176
#define MUSL_RECORD_MAX 264

/* The thread-local variables of the program and of the libraries that it is linked with lie on the other side of the
 * thread pointer from the record. */
#define THREAD_LOCALS_SIZE 4096
#define ALL_THREAD_LOCALS_MAX (1024 * 1024)

#ifdef __aarch64__
#define RECORD_IS_BELOW true
#else
#define RECORD_IS_BELOW false
#endif

#define WORD ((int32_t)sizeof(uint64_t))

/* Both libraries keep the address of a table, called the DTV, beside the thread pointer. glibc's has the address of the
 * first module's variables, which follow the thread pointer closely. musl's table itself follows the variables. */
static bool is_thread_pointer(const struct process_memory *memory, uint64_t address, bool is_musl)
{
	uint64_t table = memory_read_word(memory, is_musl ? address - WORD : address);

	if (is_musl)
		return table - address < ALL_THREAD_LOCALS_MAX;
	return table != 0 && memory_read_word(memory, table + 2 * sizeof(uint64_t)) - address - 1 < THREAD_LOCALS_SIZE;
}

bool thread_from_id(const struct process_memory *memory, uint64_t id, struct known_thread *ret)
{
	bool is_musl;

	*ret = (struct known_thread){ id, id };
	if (id == 0 || !RECORD_IS_BELOW)
		return id != 0;
	/* musl's record begins with its own address. */
	is_musl = memory_read_word(memory, id) == id;
	ret->pointer += is_musl ? MUSL_RECORD_MIN : GLIBC_RECORD_MIN;
	for (; ret->pointer - id <= (is_musl ? MUSL_RECORD_MAX : GLIBC_RECORD_MAX); ret->pointer += WORD)
		if (is_thread_pointer(memory, ret->pointer, is_musl))
			return true;
	return false;
}

static struct recipe_read word_in_record(struct known_thread thread, int32_t offset, uint8_t to)
{
	return field_read(WORD_THREAD_POINTER, offset - (int32_t)(thread.pointer - thread.id), to);
}

static bool add_glibc_key(const struct process_memory *memory, struct known_thread thread, uint64_t value,
			  struct recipe_builder *builder, uint8_t to)
{
	uint64_t words[GLIBC_KEYS_END / WORD];

	if (!memory->read(memory, thread.id, words, sizeof(words)))
		return false;
	for (int32_t i = 1; i < (int32_t)ARRAY_SIZE(words); i++) {
		if (words[i] != value || words[i - 1] % 2 == 0 || words[i - 1] > GLIBC_SEQUENCE_MAX)
			continue;
		recipe_add_first_read(builder, word_in_record(thread, i * WORD, to));
		return true;
	}
	return false;
}

static bool add_musl_key(const struct process_memory *memory, struct known_thread thread, uint64_t value,
			 struct recipe_builder *builder, uint8_t to)
{
	for (int32_t offset = MUSL_POINTERS_START; offset < MUSL_POINTERS_END; offset += WORD) {
		uint64_t array = memory_read_word(memory, thread.id + (uint64_t)offset), keys[MUSL_KEYS];

		if (array == 0 || !memory->read(memory, array, keys, sizeof(keys)))
			continue;
		for (int32_t key = 0; key < MUSL_KEYS; key++) {
			if (keys[key] != value)
				continue;
			recipe_add_first_read(builder, word_in_record(thread, offset, to));
			recipe_add_first_read(builder, field_read(to, key * WORD, to));
			return true;
		}
	}
	return false;
}

/* Of two variables that have the pointer now, one may be empty at other times. The first that is not counts. */
static bool add_thread_locals(const struct process_memory *memory, struct known_thread thread, uint64_t value,
			      struct recipe_builder *builder, uint8_t to)
{
	unsigned n_found = 0;

	for (int32_t distance = WORD; distance <= THREAD_LOCALS_SIZE && n_found < 2; distance += WORD) {
		int32_t offset = RECORD_IS_BELOW ? distance : -distance;
		struct recipe_read read = field_read(WORD_THREAD_POINTER, offset, to);
		uint64_t word;

		if (!memory->read(memory, thread.pointer + (uint64_t)(int64_t)offset, &word, sizeof(word)))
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
bool thread_slot_add_reads(const struct process_memory *memory, struct known_thread thread, uint64_t value,
			   struct recipe_builder *builder, uint8_t to)
{
	return add_glibc_key(memory, thread, value, builder, to) || add_musl_key(memory, thread, value, builder, to) ||
	       add_thread_locals(memory, thread, value, builder, to);
}
