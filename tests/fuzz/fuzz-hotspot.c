/* A JVM's memory and a sample of it, all of which its user can forge. An input is the memory, which holds the sample.
 * It is inspected, and the sample is walked twice, so that the second walk meets what the first has remembered. */

#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/made-jvm.h"

static struct made_jvm jvm;

bool fuzz_input(struct cursor input)
{
	_cleanup_(reader_states_done) struct reader_states reader = { .clock = &system_clock };
	_cleanup_(function_table_done) struct function_table table = {};
	_cleanup_(byte_vec_done) struct byte_vec unsent = {};
	struct interpreter_facts facts;
	struct code_walks queue;
	struct code_walk *walk;
	struct walk_start start;
	struct cursor stack;
	bool is_whole = false;

	made_jvm_init(&jvm, 17);
	if (input.left > 0)
		memcpy(jvm.bytes, input.at, MIN(input.left, sizeof(jvm.bytes)));
	if (made_jvm_inspect(&jvm, &facts) < 0)
		return false;
	expect(function_table_init(&table, runtimes_find_interpreter(HOTSPOT_BIT)) == 0);
	code_walks_init(&queue);
	stack = made_jvm_sample(&jvm, &start);
	for (int i = 0; i < 2; i++) {
		walk = code_walk_new(&queue, &start, stack);
		(void)made_jvm_answer(&jvm, &facts, &reader, &queue, &table);
		is_whole = walk->exit.pc == MADE_JVM_NATIVE_PC;
		code_walk_free(walk);
	}

	/* The reader may have been taken over, so any bytes must do as an answer. */
	walk = code_walk_new(&queue, &start, stack);
	expect(code_walks_put_job(&queue, &unsent) == 1);
	code_walks_take_answer(&queue, &table, cursor_slice(input, 0xc00, 0x400));
	VEC_FOREACH(site, &walk->sites)
		expect(*site < table.image->sites.n);
	code_walk_free(walk);
	return is_whole;
}

/* The start of a walk is at 0x200. One seed is in a call, one in compiled code, and one in the interpreter. */
void fuzz_make_seeds(char **files)
{
	for (int i = 0; i < 3; i++) {
		struct walk_start start;

		made_jvm_init(&jvm, 17);
		(void)made_jvm_sample(&jvm, &start);
		start.is_interrupted = i > 0;
		start.registers[6] = start.sp + 0x80;
		start.pc -= (uint64_t[]){ 0, 0x10, 0x800 }[i];

		seed_put(jvm.bytes, sizeof(jvm.bytes));
		/* The interpreted frame is then in no call. */
		if (i == 2)
			seed_replace(0x370, &(uint64_t){ 0 }, sizeof(uint64_t));
		seed_replace(0x200, &start, sizeof(start));
		seed_save();
	}
}
