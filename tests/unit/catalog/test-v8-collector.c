/* V8's collector moves an object while the reader looks up a function, at each read at which it could. */

#include "daemon/runtime/v8-heap.h"
#include "tests/unit/support/made-v8.h"
#include "tests/unit/support/test.h"

#define OBJECT_SIZE 0x60
#define AT_SPARE (AT_SCRIPT_LIST + 0x80)
#define NEVER UINT_MAX

static const uint64_t movable[] = { AT_SOURCE, AT_NAME, AT_SCOPE, AT_BYTECODE, AT_POSITIONS };

static struct collector {
	uint64_t object;
	unsigned move_at, end_at; /* in reads */
	unsigned n_reads;
} collector;

static void move_object(void)
{
	memcpy(made_v8_at(AT_SPARE), made_v8_at(collector.object), OBJECT_SIZE);
	memcpy(made_v8_at(collector.object), &(uint64_t){ AT_SPARE }, sizeof(uint64_t));
}

static void end_collection(void)
{
	for (uint64_t field = MADE_V8_BASE; field < AT_INSTRUCTIONS; field += sizeof(uint64_t))
		if (memcmp(made_v8_at(field), &(uint64_t){ collector.object + 1 }, sizeof(uint64_t)) == 0)
			memcpy(made_v8_at(field), &(uint64_t){ AT_SPARE + 1 }, sizeof(uint64_t));
	memset(made_v8_at(collector.object), 0, OBJECT_SIZE);
}

static bool read_while_collecting(const struct process_memory *memory, uint64_t address, void *out, size_t size)
{
	uint64_t offset = (address - MADE_V8_BASE) % MADE_V8_MIRROR;

	if (collector.n_reads == collector.move_at)
		move_object();
	if (collector.n_reads++ == collector.end_at)
		end_collection();
	if (address < MADE_V8_BASE || offset + size > MADE_V8_SIZE)
		return false;
	memcpy(out, made_v8_at(MADE_V8_BASE + offset), size);
	return true;
}

static void *start(const struct v8_layout *layout, bool is_anonymous, struct collector plan)
{
	struct interpreter_facts facts = {};

	made_v8_init(layout);
	if (is_anonymous)
		memset(made_v8_at(AT_SCOPE + layout->scope_variables), 0, sizeof(uint64_t));
	collector = plan;
	memcpy(facts.details, layout, sizeof(*layout));
	return v8_heap_kind.create(&facts);
}

/* What it finds must be right. False unless that is all, since the loop asks again only then. */
static bool look_up(void *heap, bool is_anonymous)
{
	struct look_up_context context = { .memory = &(struct process_memory){ read_while_collecting }, .state = heap };
	struct function_ref ref = { {
		[V8_REF_FUNCTION] = AT_FUNCTION + 1,
		[V8_REF_NUMBERS] = pair_key(7, 1),
		[V8_REF_MORE] = pair_key(6, 0),
	} };
	struct function_text text = {};

	if (!v8_look_up(&context, &ref, &text))
		return false;
	assert_string_equal(text.name, is_anonymous ? "(anonymous:1)" : "total");
	assert_string_equal(text.file, "total");
	if (text.has_lines)
		assert_int_equal(line_in_ranges(text.lines.items, text.lines.n, 5), 2);
	line_range_vec_done(&text.lines);
	return text.has_lines;
}

static unsigned count_reads(const struct v8_layout *layout, bool is_anonymous)
{
	void *heap = start(layout, is_anonymous, (struct collector){ .move_at = NEVER, .end_at = NEVER });

	assert_true(look_up(heap, is_anonymous));
	v8_heap_kind.destroy(heap);
	return collector.n_reads;
}

static void collect_at_each_read(const struct v8_layout *layout, bool is_anonymous, uint64_t object)
{
	unsigned n_reads = count_reads(layout, is_anonymous);

	for (unsigned move_at = 0; move_at < n_reads; move_at++)
		for (unsigned end_at = move_at; end_at < n_reads; end_at++) {
			void *heap = start(layout, is_anonymous, (struct collector){ object, move_at, end_at, 0 });

			while (!look_up(heap, is_anonymous))
				assert_true(collector.n_reads < end_at + 4 * n_reads);
			v8_heap_kind.destroy(heap);
		}
}

static void a_move_leaves_no_function_without_its_name_or_lines(void **state)
{
	for (const struct v8_layout *layout = v8_layouts; layout->major != 0; layout++)
		ARRAY_FOREACH(object, movable) {
			collect_at_each_read(layout, false, *object);
			collect_at_each_read(layout, true, *object);
		}
}

/* A function that is not sampled again is not asked for again. */
static void a_collector_that_waits_for_a_cpu_delays_no_name(void **state)
{
	ARRAY_FOREACH(object, movable) {
		void *heap = start(v8_layouts, false, (struct collector){ *object, .end_at = NEVER });

		assert_true(look_up(heap, false));
		v8_heap_kind.destroy(heap);
	}
}

RUN_TESTS(TEST(a_move_leaves_no_function_without_its_name_or_lines),
	  TEST(a_collector_that_waits_for_a_cpu_delays_no_name));
