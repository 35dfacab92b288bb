/* isa: the instruction sets whose code can be read. A file's own header picks one, so each can be tested anywhere. */
#pragma once

#include <elf.h>

enum isa {
	ISA_OTHER,
	ISA_X86_32,
	ISA_X86_64,
	ISA_ARM64,
};

/* DWARF's numbers for the frame pointer, the stack pointer and the program counter, which is the last. */
enum {
	X86_32_SP = 4,
	X86_32_FP = 5,
	X86_32_PC = 8,
};

enum {
	X86_64_FP = 6,
	X86_64_SP = 7,
	X86_64_PC = 16,
};

/* On arm64, those up to the stack pointer are also the instructions' numbers, and all are perf's. */
enum {
	ARM64_FP = 29,
	ARM64_LINK,
	ARM64_SP,
	ARM64_PC,
};

#define ARM64_INSTRUCTION_SIZE 4
#define ARM64_WORD_SIZE INT64_C(8)

static inline unsigned isa_word_size(enum isa isa)
{
	return isa == ISA_X86_32 ? 4 : 8;
}

static inline enum isa isa_of_elf_machine(unsigned machine)
{
	switch (machine) {
	case EM_386:
		return ISA_X86_32;
	case EM_X86_64:
		return ISA_X86_64;
	case EM_AARCH64:
		return ISA_ARM64;
	default:
		return ISA_OTHER;
	}
}
