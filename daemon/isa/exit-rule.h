/* exit-rule: an unwind rule for x86-64 code, from what its function will have done by the time that it returns.
 *
 * It needs neither the function's start nor any convention. The instructions are followed from an address to a return,
 * with each register as a term over the present ones. So it finds an old stack pointer wherever assembly has put it.
 * Any path will do, since all that can run must agree. What is hard is to tell those that cannot run: on from a call
 * that never returns, or into the wrong target of an indirect jump. */
#pragma once

#include "common/cursor.h"

enum exit_place {
	EXIT_UNKNOWN,
	EXIT_IS_REGISTER, /* `source` plus `addend` */
	EXIT_AT_REGISTER, /* the word at `source` plus `offset`, plus `addend` */
	EXIT_AT_CFA,      /* the word at the CFA plus `offset` */
};

struct exit_value {
	uint16_t place;
	uint16_t source; /* DWARF's number */
	int32_t offset, addend;
};

enum exit_proof {
	EXIT_NOT_FOUND,
	EXIT_PRESUMED, /* the path may be one that cannot run */
	EXIT_FOLLOWED,
};

/* DWARF's numbers of the registers that a function must preserve. */
#define EXIT_SAVED_REGISTERS                                                                                           \
	{                                                                                                              \
		3, 6, 12, 13, 14, 15                                                                                   \
	}
#define N_EXIT_SAVED 6
#define EXIT_SAVED_FP 1

/* It has no padding, so it can be compared by its bytes. */
struct exit_rule {
	uint32_t proof;
	struct exit_value cfa, pc, saved[N_EXIT_SAVED];
};

/* `read` gives the code from an address on: none, or at least a whole instruction unless the code ends sooner. The
 * bytes must last until its next call. */
struct code_source {
	struct cursor (*read)(void *userdata, uint64_t address);
	void *userdata;
};

/* `follows_call` says that the address is a return address. The work has a bound, which is about a millisecond. */
struct exit_rule exit_rule_find(struct code_source source, uint64_t address, bool follows_call);

/* Whether nothing lies between the stack pointer and the return address, as at a function's first instruction. */
bool exit_rule_is_at_entry(const struct exit_rule *rule);

/* Whether the caller's frame pointer is saved just below the return address. */
bool exit_rule_has_frame_record(const struct exit_rule *rule);
