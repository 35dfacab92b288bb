#include "daemon/isa/arm64-rule.h"
#include "daemon/isa/code-flow.h"
#include "daemon/symbols/elf/go-table.h"
#include "daemon/unwind/step.h"
#include "tests/unit/support/test.h"

#define CODE(...) cursor_over((const uint32_t[]){ __VA_ARGS__ }, sizeof((const uint32_t[]){ __VA_ARGS__ }))

#define PUSH_RECORD 0xa9be7bfd  /* stp x29, x30, [sp, #-32]! */
#define POP_RECORD 0xa8c27bfd   /* ldp x29, x30, [sp], #32 */
#define STORE_RECORD 0xa9017bfd /* stp x29, x30, [sp, #16] */
#define SET_FP 0x910003fd       /* mov x29, sp */
#define RESERVE 0xd10083ff      /* sub sp, sp, #32 */
#define RELEASE 0x910083ff      /* add sp, sp, #32 */
#define SWITCH_STACK 0x9100007f /* mov sp, x3 */
#define LOAD_FP 0xf940379d      /* ldr x29, [x28, #104] */
#define SPOIL_LINK 0xd280003e   /* mov x30, #1 */
#define SIGN 0xd503233f         /* paciasp */
#define AUTHENTICATE 0xd50323bf /* autiasp */
#define CALL 0xd63f0020         /* blr x1 */
#define SKIP_ONE 0x14000002     /* b .+8 */
#define SPIN 0x14000000         /* b . */
#define NOP 0xd503201f
#define RETURN 0xd65f03c0
#define SIGNED_RETURN 0xd65f0bff /* retaa */

#define SP 0x7000
#define CALLER 0x401234
#define SIGNATURE (UINT64_C(0x55) << 48)

static const struct derived_rule no_rule;

#define assert_rule(found, expected) assert_true(derived_rules_equal(found, expected))

static struct derived_rule rule_at(const struct derived_table *table, size_t instruction)
{
	struct derived_rule rule = {};

	VEC_FOREACH(row, &table->rows)
		if (row->offset <= instruction * ARM64_INSTRUCTION_SIZE)
			rule = row->rule;
	return rule;
}

static struct derived_rule derive(struct cursor code, size_t instruction)
{
	_cleanup_(function_starts_done) struct function_starts starts = {};
	_cleanup_(derived_table_done) struct derived_table table = {};

	assert_ok(function_starts_add(&starts, 0));
	assert_ok(code_flow_derive((struct code_piece){ 0, code }, ISA_ARM64, &starts, &table));
	return rule_at(&table, instruction);
}

static void the_return_address_is_followed_through_a_function(void **state)
{
	struct cursor code = CODE(SIGN, PUSH_RECORD, SET_FP, CALL, POP_RECORD, AUTHENTICATE, RETURN);

	assert_rule(derive(code, 1), arm64_rule_by_sp(0, 0, false));
	assert_rule(derive(code, 2), arm64_rule_by_sp(32, 24, true));
	assert_rule(derive(code, 4), arm64_rule_by_fp(24));
	assert_rule(derive(code, 5), arm64_rule_by_sp(0, 0, false));
}

static void data_among_the_instructions_is_not_executed(void **state)
{
	assert_rule(derive(CODE(SKIP_ONE, RESERVE, NOP, RETURN), 2), arm64_rule_by_sp(0, 0, false));
}

static void code_that_cannot_be_followed_gets_no_rule(void **state)
{
	assert_rule(derive(CODE(SPOIL_LINK, NOP, SPIN), 1), no_rule);
	assert_rule(derive(CODE(SWITCH_STACK, NOP, RETURN), 1), no_rule);
	assert_rule(derive(CODE(RESERVE, NOP, RETURN), 1), no_rule);
}

static void a_look_ahead_finds_prologues_and_epilogues(void **state)
{
	const struct derived_rule in_prologue = { .kind = DERIVED_PROLOGUE };

	assert_rule(code_flow_look_ahead(CODE(SIGN, PUSH_RECORD), ISA_ARM64), arm64_rule_by_sp(0, 0, false));
	assert_rule(code_flow_look_ahead(CODE(STORE_RECORD), ISA_ARM64), in_prologue);
	assert_rule(code_flow_look_ahead(CODE(POP_RECORD, SIGNED_RETURN), ISA_ARM64), arm64_rule_by_sp(32, 24, true));
	assert_rule(code_flow_look_ahead(CODE(RELEASE, RETURN), ISA_ARM64), arm64_rule_by_sp(32, 0, false));
	assert_rule(code_flow_look_ahead(CODE(CALL, RETURN), ISA_ARM64), no_rule);
	assert_rule(code_flow_look_ahead(CODE(SPOIL_LINK, RETURN), ISA_ARM64), no_rule);
	assert_rule(code_flow_look_ahead(CODE(SPIN), ISA_ARM64), no_rule);
	assert_rule(code_flow_look_ahead(CODE(NOP), ISA_ARM64), no_rule);
}

static struct frame_state leaf(struct cursor stack)
{
	return (struct frame_state){
		.arch = &arch_arm64,
		.pc = 0x400000,
		.registers = { [ARM64_FP] = SP, [ARM64_LINK] = CALLER | SIGNATURE, [ARM64_SP] = SP },
		.known = (UINT64_C(1) << arch_arm64.n_registers) - 1,
		.stack_start = SP,
		.stack = stack,
	};
}

static bool step(struct frame_state *frame, struct derived_rule derived)
{
	struct cfi_rule rule;

	assert_true(derived_rule_expand(derived, ISA_ARM64, &rule));
	return frame_state_settle_sp(frame, &rule) && frame_state_step(frame, &rule);
}

static void only_the_leaf_returns_through_the_link_register(void **state)
{
	struct frame_state frame = leaf((struct cursor){});

	assert_true(step(&frame, arm64_rule_by_sp(0, 0, false)));
	assert_int_equal(frame.pc, CALLER);
	assert_false(step(&frame, arm64_rule_by_sp(16, 0, false)));
}

static void after_a_frame_of_unknown_size_a_caller_needs_its_record(void **state)
{
	const uint64_t stack[] = { SP + 32, CALLER | SIGNATURE, 0, 0, 0, (CALLER + 8) | SIGNATURE };
	struct frame_state frame = leaf(cursor_over(stack, sizeof(stack))), without_record;

	assert_true(step(&frame, arm64_rule_by_fp(0)));
	assert_int_equal(frame.pc, CALLER);
	without_record = frame;
	assert_false(step(&without_record, arm64_rule_by_sp(16, 8, false)));
	assert_true(step(&frame, arm64_rule_by_sp(48, 40, true)));
	assert_int_equal(frame.pc, CALLER + 8);
	assert_int_equal(frame.registers[ARM64_SP], SP + 80);
}

static void a_signal_frame_brings_back_the_link_register(void **state)
{
	const size_t registers = 312 / sizeof(uint64_t);
	uint64_t stack[128] = {};
	struct frame_state frame = leaf(cursor_over(stack, sizeof(stack)));

	stack[registers + ARM64_LINK] = CALLER + 8;
	stack[registers + ARM64_SP] = SP + 8192;
	stack[registers + ARM64_PC] = 0x402000;
	assert_true(step(&frame, (struct derived_rule){ .kind = DERIVED_SIGNAL }));
	assert_int_equal(frame.pc, 0x402000);
	assert_true(step(&frame, arm64_rule_by_sp(0, 0, false)));
	assert_int_equal(frame.pc, CALLER + 8);
	assert_int_equal(frame.registers[ARM64_SP], SP + 8192);
}

static void only_the_first_stub_of_a_lazy_plt_has_a_frame(void **state)
{
	static const struct {
		enum plt_kind kind;
		uint64_t offset;
		int64_t cfa;
	} cases[] = { { PLT_LAZY, 0, 0 },     { PLT_LAZY, 4, 16 },     { PLT_LAZY, 36, 0 },
		      { PLT_LAZY_IBT, 4, 0 }, { PLT_LAZY_IBT, 8, 16 }, { PLT_JUMPS, 4, 0 } };
	struct cfi_rule rule;

	ARRAY_FOREACH(expected, cases) {
		arch_arm64.plt_rule(&arch_arm64, expected->kind, expected->offset, &rule);
		assert_int_equal(rule.cfa.offset, expected->cfa);
	}
}

static void go_is_followed_across_stacks_only_while_it_keeps_its_frame_pointer(void **state)
{
	/* No frame for one instruction, and then one of 16 bytes for eight. */
	static const uint8_t sizes[] = { 0, 2, 1, 32, 8, 0 };
	const struct go_table go = { .isa = ISA_ARM64, .word_size = 8, .values = cursor_over(sizes, sizeof(sizes)) };
	const struct go_function function = { { 0, 36 }, "runtime.systemstack", .frame_sizes = 1 };
	const uint64_t stack[] = { SP + 32, CALLER, 0, 0 };
	_cleanup_(derived_table_done) struct derived_table table = {};
	struct frame_state frame = leaf(cursor_over(stack, sizeof(stack))), lost = frame;

	assert_ok(go_table_derive_rules(&go, &function,
					CODE(NOP, NOP, NOP, SWITCH_STACK, LOAD_FP, CALL, NOP, NOP, RETURN), &table));
	assert_true(step(&frame, rule_at(&table, 4)));
	assert_int_equal(frame.pc, CALLER);
	assert_int_equal(frame.registers[ARM64_SP], SP + 24);
	assert_false(step(&lost, rule_at(&table, 5)));
}

static bool has_stale_frame_pointers(enum isa isa, const char *only_function)
{
	static const uint32_t index[] = { 0, 0, 4 }, fields[10];
	const struct go_table go = { .minor_version = 20,
				     .isa = isa,
				     .word_size = 8,
				     .n_functions = 1,
				     .index = cursor_over(index, sizeof(index)),
				     .functions = cursor_over(fields, sizeof(fields)),
				     .names = cursor_over(only_function, strlen(only_function) + 1) };

	return go_table_has_stale_frame_pointers(&go);
}

static void the_chain_of_go_before_1_21_is_stale(void **state)
{
	assert_true(has_stale_frame_pointers(ISA_ARM64, "runtime.gentraceback"));
	assert_false(has_stale_frame_pointers(ISA_ARM64, "runtime.(*unwinder).next"));
	assert_false(has_stale_frame_pointers(ISA_X86_64, "runtime.gentraceback"));
}

RUN_TESTS(TEST(the_chain_of_go_before_1_21_is_stale), TEST(the_return_address_is_followed_through_a_function),
	  TEST(data_among_the_instructions_is_not_executed), TEST(code_that_cannot_be_followed_gets_no_rule),
	  TEST(a_look_ahead_finds_prologues_and_epilogues), TEST(only_the_leaf_returns_through_the_link_register),
	  TEST(after_a_frame_of_unknown_size_a_caller_needs_its_record),
	  TEST(a_signal_frame_brings_back_the_link_register), TEST(only_the_first_stub_of_a_lazy_plt_has_a_frame),
	  TEST(go_is_followed_across_stacks_only_while_it_keeps_its_frame_pointer));
