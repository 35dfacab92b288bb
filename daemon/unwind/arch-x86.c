#include <asm/perf_regs.h>
#include <linux/perf_event.h>

#include "daemon/unwind/arch.h"

#define BIT(number) (UINT64_C(1) << (number))
#define STUB_SIZE 16

enum {
	RAX,
	RDX,
	RCX,
	RBX,
	RSI,
	RDI,
	RBP,
	RSP,
	R12 = 12,
	R13,
	R14,
	R15,
	RIP
};
enum {
	EAX,
	ECX,
	EDX,
	EBX,
	ESP,
	EBP,
	ESI,
	EDI,
	EIP
};

static const uint8_t perf_numbers_64[] = {
	PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,  PERF_REG_X86_DI,
	PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,  PERF_REG_X86_R10, PERF_REG_X86_R11,
	PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15, PERF_REG_X86_IP,
};

static const uint8_t perf_numbers_32[] = {
	PERF_REG_X86_AX, PERF_REG_X86_CX, PERF_REG_X86_DX, PERF_REG_X86_BX, PERF_REG_X86_SP,
	PERF_REG_X86_BP, PERF_REG_X86_SI, PERF_REG_X86_DI, PERF_REG_X86_IP,
};

/* The syscall instruction leaves its return address in rcx. */
static bool is_in_system_call_64(const struct frame_state *state)
{
	return state->registers[RCX] == state->pc;
}

/* The kernel presets the result. */
static bool is_in_system_call_32(const struct frame_state *state)
{
	return (int32_t)state->registers[EAX] == -ENOSYS;
}

/* Its result is 0, in the first register of either size. */
static bool is_new_thread(const struct frame_state *state)
{
	return state->registers[RAX] == 0;
}

/* A lazy stub is "jmp *slot; push index; jmp first", or "endbr; push index; jmp first". The first stub is entered with
 * that index on the stack, and is "push handle; jmp *loader". */
static unsigned words_pushed(enum plt_kind kind, uint64_t offset)
{
	if (kind == PLT_JUMPS)
		return 0;
	if (offset < STUB_SIZE)
		return offset < 6 ? 1 : 2;
	return offset % STUB_SIZE >= (kind == PLT_LAZY_IBT ? 9 : 11);
}

static void plt_rule(const struct arch *arch, enum plt_kind kind, uint64_t offset, struct cfi_rule *ret)
{
	int64_t word = arch->word_size;

	*ret = (struct cfi_rule){
		.cfa = { .place = CFI_IS_REGISTER_PLUS,
			 .source = (uint16_t)arch->sp,
			 .offset = word * (1 + words_pushed(kind, offset)) },
		.return_register = (uint16_t)arch->pc,
		.n_saved = 1,
		.saved = { { .target = (uint8_t)arch->pc, .place = CFI_AT_CFA_PLUS, .offset = -word } },
	};
}

static const struct arch x86_64 = {
	.isa = ISA_X86_64,
	.word_size = 8,
	.sp = RSP,
	.fp = RBP,
	.pc = RIP,
	.callee_saved = BIT(RBX) | BIT(RBP) | BIT(R12) | BIT(R13) | BIT(R14) | BIT(R15),
	.perf_numbers = perf_numbers_64,
	.n_registers = ARRAY_SIZE(perf_numbers_64),
	.system_call_size = 2,
	.is_in_system_call = is_in_system_call_64,
	.is_new_thread = is_new_thread,
	.plt_rule = plt_rule,
};

static const struct arch x86_32 = {
	.isa = ISA_X86_32,
	.word_size = 4,
	.sp = ESP,
	.fp = EBP,
	.pc = EIP,
	.callee_saved = BIT(EBX) | BIT(EBP) | BIT(ESI) | BIT(EDI),
	.perf_numbers = perf_numbers_32,
	.n_registers = ARRAY_SIZE(perf_numbers_32),
	.system_call_size = 2,
	.is_in_system_call = is_in_system_call_32,
	.is_new_thread = is_new_thread,
	.plt_rule = plt_rule,
};

const struct arch *arch_for_abi(uint64_t registers_abi)
{
	switch (registers_abi) {
	case PERF_SAMPLE_REGS_ABI_64:
		return &x86_64;
	case PERF_SAMPLE_REGS_ABI_32:
		return &x86_32;
	default:
		return NULL;
	}
}

const struct arch *arch_native(void)
{
	return &x86_64;
}

uint64_t arch_registers_mask(void)
{
	uint64_t mask = 0;

	ARRAY_FOREACH(number, perf_numbers_64)
		mask |= BIT(*number);
	return mask;
}
