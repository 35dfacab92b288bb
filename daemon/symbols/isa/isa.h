/* isa: the instruction sets whose code can be read. A file's own header picks one, so each can be tested anywhere. */
#pragma once

enum isa {
	ISA_OTHER,
	ISA_X86_32,
	ISA_X86_64,
	ISA_ARM64,
};

/* DWARF's numbers. Those up to the stack pointer are also the instructions', and all are perf's. */
enum {
	ARM64_FP = 29,
	ARM64_LINK,
	ARM64_SP,
	ARM64_PC,
};

#define ARM64_INSTRUCTION_SIZE 4

static inline unsigned isa_word_size(enum isa isa)
{
	return isa == ISA_X86_32 ? 4 : 8;
}
