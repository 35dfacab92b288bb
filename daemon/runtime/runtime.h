/* runtime: what profd knows of each language runtime, such as V8 or HotSpot.
 *
 * A runtime is one file in this folder, which defines a struct runtime, and one row in table.c. Nothing else in the
 * tree names a runtime. Other code holds a set of them, as a number with one bit for each, and asks about the set: a
 * process can have several, as when Java embeds Python.
 *
 * Every kind of process uses this folder, so it needs little. The symbol worker recognises runtimes, the
 * opener passes on a process's options, the reader looks into its memory, the event loop unwinds, and profctl gives the
 * advice. */
#pragma once

#include "common/cursor.h"
#include "daemon/runtime/interpreter-kind.h"
#include "daemon/runtime/wait-rule.h"

/* Every runtime has more code than this, so smaller files need not be read to find a process's runtimes. */
#define RUNTIME_CODE_MIN (256 * KIB)

/* What a runtime's generated code does with the frame pointer. Such code has no unwind tables, so this decides how the
 * unwinder steps over it. */
enum frame_pointer_habit {
	FRAME_POINTERS_UNKNOWN,
	FRAME_POINTERS_KEPT,     /* every function builds a frame record */
	FRAME_POINTERS_NOT_KEPT, /* the register may hold anything, or belong to a frame further out */
};

/* The top of a thread's stack, as the kernel copied it with a sample. The bytes are the process's, and untrusted. */
struct stack_copy {
	uint64_t start; /* the address of the first byte, which is the stack pointer */
	struct cursor bytes;
};

static inline bool stack_copy_read(const struct stack_copy *stack, uint64_t address, uint64_t *ret)
{
	struct cursor word = cursor_slice(stack->bytes, address - stack->start, sizeof(*ret));

	*ret = cursor_u64(&word);
	return !word.failed;
}

/* A frame of compiled code. */
struct native_frame {
	uint64_t stack_pointer, size; /* 0 where they are not known */
	uint64_t address;             /* in its file */
	uint32_t runtimes;            /* that the file holds */
	bool is_generated;            /* at run time */
	bool has_tables;              /* its file says how to unwind it, as a compiler's output does */
};

static inline bool native_frame_is_in(const struct native_frame *native, uint32_t runtime,
				      struct runtime_symbol function)
{
	return (native->runtimes & runtime) && native->address - function.address < function.size;
}

/* What there is to know of one sample. */
struct frame_evidence {
	struct stack_copy stack;

	/* Level 0 is the innermost of the user side. False beyond the outermost. */
	bool (*native_frame)(const struct frame_evidence *evidence, size_t level, struct native_frame *ret);
	bool is_truncated; /* the outermost native frame is not the thread's root */

	/* For a runtime that has an interpreter_kind: the copier's copy, and what goes with it. */
	struct cursor copy;
	const struct interpreter_facts *facts;
	const struct runtime_symbol *symbols; /* at their addresses in the file */
};

/* A call of one of the language's functions that has no native frame, as in an interpreter. */
struct runtime_frame {
	/* Any address within the native frame that runs it, or 0 if that is not known. It is spliced in as a callee of
	 * that frame. */
	uint64_t stack_address;
	/* An address in the process's code that stands for the function, and is named as any other address is. If it is
	 * 0, the two members after it say where the call is. */
	uint64_t code_address;
	struct function_ref function;
	uint32_t instruction;
	/* For a kind that has native frames, in place of `stack_address`: the level of the one that it is. */
	uint32_t level;
};

struct runtime_frames {
	struct runtime_frame items[RECIPE_FRAMES_MAX]; /* innermost first */
	size_t n;
	bool is_cut;     /* there are more, further out */
	bool is_at_root; /* the outermost native frame is where the runtime begins a thread or a fiber */
};

/* What can be wrong with the profile of a process that has a runtime. */
enum runtime_flaw {
	RUNTIME_LACKS_NAMES,     /* its generated code is unnamed */
	RUNTIME_CUTS_STACKS,     /* stacks end in its generated code */
	RUNTIME_HIDES_FUNCTIONS, /* only the interpreter's C functions are seen */
	RUNTIME_CUTS_OWN_STACKS, /* stacks end among the language's functions */
};

struct runtime_advice_context {
	uint32_t runtimes;
	uint32_t pid;
	bool is_recording;
	bool has_language_frames; /* some of its functions are shown without a perf map */
	const char *problem;      /* why the daemon cannot copy the process's frames, as a sentence; or NULL */
};

/* Whole sentences, without a newline. */
struct runtime_advice {
	char text[512];
};

/* For RUNTIME_HIDES_FUNCTIONS. It returns true. */
static inline bool runtime_word_hidden_functions(const struct runtime_advice_context *context, const char *language,
						 struct runtime_advice *ret)
{
	const char *problem = context->problem ?: "profd shows them from a moment after a process's first sample.";

	snprintf(ret->text, sizeof(ret->text), "%s's own functions are not shown. %s", language,
		 context->is_recording ? "A recording does not hold them." : problem);
	return true;
}

/* All members but the first two are optional. */
struct runtime {
	/* Its bit in a set. docs/socket.md lists these, so they never change. */
	uint32_t bit;

	/* A file holds the runtime if it exports any of these symbols, whatever it is called. NULL ends the list. */
	const char *const *exports;

	/* It empties a perf map that it finds under its pid, so no line in the map is an earlier program's. */
	bool truncates_map;

	/* It writes both files at once, and only its jitdump has all the names. */
	bool has_fuller_dump;

	/* What its generated code does by default. */
	enum frame_pointer_habit frame_pointers;

	/* Whether a process's options make that FRAME_POINTERS_KEPT. Each argument is a run of strings that end in
	 * '\0', as in /proc/PID/cmdline and /proc/PID/environ. */
	bool (*is_told_to_keep_frame_pointers)(struct cursor arguments, struct cursor environment);

	/* For x86-64 code whose instructions do not tell its frame's size: whether the frame could end at `cfa`, with
	 * the frame pointer saved below the return address. The lowest such place that has one of those is taken. */
	bool (*may_end_generated_frame)(const struct stack_copy *stack, uint64_t sp, uint64_t cfa);

	/* Lists the frames to splice into a sample's native stack. The list comes empty. It is called when the stack
	 * has code of the runtime or the sample has a copy, and again if the sample has to wait. */
	void (*list_frames)(const struct frame_evidence *evidence, struct runtime_frames *frames);

	/* If the frames are off the native stack, so that the copier must fetch them. */
	const struct interpreter_kind *interpreter;

	/* What its frames tell of a wait. They go before the rules for all native code. */
	const struct wait_rule *wait_rules;

	/* Its threads that run none of the language's functions, such as a collector's, sleep only for want of work. */
	bool has_idle_helpers;

	/* Whether a source file is of the library that comes with the language. A wait is told by the function that
	 * calls that. */
	bool (*is_standard_library)(const char *file);

	/* A sentence on what waits in it without a thread, and so is missing from the waits. */
	const char *wait_caveat;

	/* Words the remedy for a flaw. False if the runtime has none of its own. */
	bool (*advise)(const struct runtime_advice_context *context, enum runtime_flaw flaw,
		       struct runtime_advice *ret);

	/* How to make it write a perf map, as an item in a list: "node with --perf-basic-prof". */
	const char *map_hint;

	/* A sentence to go with any profile that has names from its map. */
	const char *map_caveat;
};

/* NULL ends the table. Where the runtimes of one process disagree, the earlier row decides. The table is alone in its
 * object file, so a test can link its own. */
extern const struct runtime *const runtime_table[];

/* The bit of the runtime that a file holds if it exports this symbol, or 0. */
uint32_t runtime_by_export(const char *symbol);

/* Whether any of the set has that member. */
bool runtimes_truncate_map(uint32_t runtimes);
bool runtimes_have_fuller_dump(uint32_t runtimes);

/* The runtimes that would keep frame pointers because of these options. A process's options must be read while it is
 * still there, which may be before its runtimes are known, so this asks them all. */
uint32_t runtimes_told_to_keep_frame_pointers(struct cursor arguments, struct cursor environment);

/* For a process that has `runtimes`. `told_to_keep` is what runtimes_told_to_keep_frame_pointers() said of it. */
enum frame_pointer_habit runtimes_frame_pointer_habit(uint32_t runtimes, uint32_t told_to_keep);

/* The first of the set that has frames to splice in, and the first that has an interpreter_kind. NULL if none has. */
const struct runtime *runtimes_find_splicer(uint32_t runtimes);
const struct runtime *runtimes_find_interpreter(uint32_t runtimes);

/* Accepts NULL. */
static inline bool runtime_is_standard_library(const struct runtime *runtime, const char *file)
{
	return runtime && runtime->is_standard_library && runtime->is_standard_library(file);
}

/* The same for native code: the libraries of C, C++, Rust and Go. `path` is that of the function's image. */
bool native_is_system_library(const char *function, const char *path);
