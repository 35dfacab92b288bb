/* cfi: an image's call frame information, evaluated by libdw into small rules. Register numbers are DWARF's. */
#pragma once

#include <elfutils/libdw.h>
#include <stddef.h>

#include "daemon/unwind/rules/derived-rule.h"

#define CFI_REGISTERS_MAX 33

enum cfi_place {
	CFI_IS_REGISTER_PLUS, /* the value is a register plus an offset */
	CFI_IS_CFA_PLUS,
	CFI_AT_CFA_PLUS, /* the value is in memory there */
	CFI_IS_EXPRESSION,
	CFI_AT_EXPRESSION,
};

struct cfi_value {
	uint8_t target; /* the register that gets the value */
	uint8_t place;
	uint16_t source;
	uint32_t n_ops;
	union {
		int64_t offset;
		const Dwarf_Op *ops;
	};
};

/* How to get from a frame to its caller's. Registers that are not listed have no rule. */
struct cfi_rule {
	struct cfi_value cfa;
	uint16_t return_register;
	bool is_root; /* the return address is undefined */
	bool is_signal_frame;
	bool cfa_is_lower_bound; /* an arm64 frame record can lie anywhere in its frame */
	uint8_t derived_kind;    /* DERIVED_NONE for real CFI, which alone tells of every saved register */
	uint8_t n_saved;
	struct cfi_value saved[CFI_REGISTERS_MAX]; /* cached rules have only n_saved of them */
};

static inline size_t cfi_rule_size(const struct cfi_rule *rule)
{
	return offsetof(struct cfi_rule, saved) + rule->n_saved * sizeof(rule->saved[0]);
}

static inline void cfi_rule_add_saved(struct cfi_rule *rule, unsigned number, int64_t offset)
{
	rule->saved[rule->n_saved++] =
		(struct cfi_value){ .target = (uint8_t)number, .place = CFI_AT_CFA_PLUS, .offset = offset };
}

static inline void cfi_rule_add_return_in(struct cfi_rule *rule, unsigned number)
{
	rule->saved[rule->n_saved++] = (struct cfi_value){ .target = (uint8_t)rule->return_register,
							   .place = CFI_IS_REGISTER_PLUS,
							   .source = (uint16_t)number };
}

/* NULL if the register has no rule. The return address is among the last. */
static inline const struct cfi_value *cfi_rule_find(const struct cfi_rule *rule, unsigned number)
{
	for (unsigned i = rule->n_saved; i-- > 0;)
		if (rule->saved[i].target == number)
			return &rule->saved[i];
	return NULL;
}

struct cfi;

/* `fd` is a sealed memfd from unwind_tables_copy(), and stays the caller's. */
int cfi_new(int fd, struct cfi **ret);
void cfi_free(struct cfi *cfi);

/* The id of the rule at an address, or 0 where the tables say nothing. Equal rules have one id. */
uint32_t cfi_evaluate(struct cfi *cfi, uint64_t address);

/* NULL for id 0. The rule lives as long as `cfi`. */
const struct cfi_rule *cfi_get_rule(const struct cfi *cfi, uint32_t id);
