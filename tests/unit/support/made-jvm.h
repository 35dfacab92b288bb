/* made-jvm: the memory of a made-up JVM, laid out as Java 17's. It has an interpreter, and room for one nmethod and
 * three Methods. One stack goes with it: the nmethod, called by an interpreted method, called by the call stub. */
#pragma once

#include "daemon/catalog/code-walks.h"
#include "daemon/reader/reader.h"
#include "daemon/runtime/hotspot.h"

#define MADE_JVM_BASE 0x10000
#define MADE_JVM_SIZE 0x6000

/* What the call stub returns to. */
#define MADE_JVM_NATIVE_PC 0x400123

enum made_method {
	MADE_CALLER,   /* is interpreted, at its line 2 */
	MADE_COMPILED, /* is in a call on its line 1 */
	MADE_INLINED,  /* into that one, and in a call on its line 2 */
};

struct made_jvm {
	struct process_memory memory;
	uint8_t bytes[MADE_JVM_SIZE];
};

void made_jvm_init(struct made_jvm *jvm, uint32_t version);

/* Puts another method in that place. Its class is shop/Cart, and its lines begin at 1. */
void made_jvm_load(struct made_jvm *jvm, enum made_method place, const char *name);
void made_jvm_compile(struct made_jvm *jvm, uint32_t compile_id);
void made_jvm_free_code(struct made_jvm *jvm);
void made_jvm_count_unloading(struct made_jvm *jvm);

int made_jvm_inspect(const struct made_jvm *jvm, struct interpreter_facts *ret);

/* The start is part of the memory, so that a fuzzer changes it too. Returns the stack. */
struct cursor made_jvm_sample(const struct made_jvm *jvm, struct walk_start *ret);

/* Has the reader answer the walks that wait, as the loop would. Returns the reader's error. */
int made_jvm_answer(const struct made_jvm *jvm, const struct interpreter_facts *facts, struct reader_states *reader,
		    struct code_walks *queue, struct function_table *table);
