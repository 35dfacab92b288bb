/* hotspot-jvm: what the reader remembers of one JVM, and why it may use that for a sample that was taken earlier.
 *
 * A Method is freed when its class is unloaded, and the JVM counts those before it frees any. So if the count is what
 * it was before the sample, the sample is called calm, and each Method is what it was then. Otherwise only a Method
 * that has outlived many unloadings is named, and not if its address was ever seen to change hands.
 *
 * A blob is freed without any count. Each job therefore reads the header of each blob that it meets again: the same
 * compile id before and after a sample proves it. A blob that was first seen after the sample is named only if the
 * sample is calm, if no blob has lately gone soon after it was in use, and if it has a call at the frame's address. */
#pragma once

#include "daemon/runtime/hotspot.h"

#define NO_SCOPE UINT32_MAX

struct hotspot_method {
	uint64_t bytecode; /* its address */
	uint32_t code_size;
	uint32_t function;
	uint32_t first_range, n_ranges; /* in the JVM's `lines` */

	uint64_t identity;   /* a digest of the addresses that led to its texts */
	uint64_t pool_cache; /* that its frames have had since then, or 0 */
	uint64_t first_read_ns, last_read_ns;
	uint32_t era, job;   /* in which it was last read */
	uint32_t n_outlived; /* eras */
	bool has_changed_hands;
	bool is_alive; /* a calm sample of this era has had it. A freed one can still be read, until it is overwritten.
			*/
};

enum hotspot_blob_kind {
	BLOB_STUB,
	BLOB_ADAPTERS, /* between the calling conventions of the interpreter and of compiled code */
	BLOB_UNWINDER, /* C1's stub that passes an exception on, once the method's frame has gone */
	BLOB_INTERPRETER,
	BLOB_COMPILED,
	BLOB_NATIVE_WRAPPER, /* an nmethod that calls a JNI function */
};

struct hotspot_blob {
	uint64_t start, end, code;
	uint64_t name; /* its address */
	enum hotspot_blob_kind kind;
	uint32_t function;       /* of one that is no nmethod */
	uint32_t frame_size;     /* in bytes, with the return address */
	uint64_t frame_complete; /* where the prologue ends */

	/* Of an nmethod. */
	uint32_t compile_id;
	int32_t original_pc_offset; /* in a frame that has been deoptimized, where its true address is */
	uint64_t method, osr_entry, deopt_handler, deopt_mh_handler;
	uint64_t metadata, scopes, pc_descs, n_pc_descs;

	uint32_t serial; /* no other blob has had it */
	uint32_t job;    /* that has last found it unchanged */
	uint64_t first_seen_ns;
	uint64_t last_used_ns; /* when it was last on a stack */
};

/* A method of an nmethod, at one of its bytecodes. */
struct hotspot_scope {
	uint64_t method;
	uint32_t bytecode_index;
	uint32_t caller;           /* that it was inlined into, or NO_SCOPE */
	uint32_t depth;            /* 0 without one */
	struct walked_frame frame; /* it has NO_FUNCTION until it has been proved for some sample */
	uint32_t job;              /* that has named it */
};

/* An address to which a call returns. */
struct hotspot_return {
	uint64_t blob; /* its start */
	uint32_t blob_serial;
	uint32_t scope;
	uint32_t pushed; /* bytes that the caller has below its frame during this call */
};

/* Offsets from the stack pointer. */
struct frame_shape {
	uint32_t return_offset;
	int32_t fp_offset; /* where the caller's frame pointer is saved, or negative if it is still in its register */
};

/* An address in an nmethod at which a sample has interrupted it. */
struct hotspot_interruption {
	uint64_t blob; /* its start */
	uint32_t blob_serial;
	uint32_t scope;
	struct frame_shape shape;
};

DEFINE_HASH(hotspot_method_hash, uint64_t, struct hotspot_method);
DEFINE_HASH(hotspot_blob_hash, uint64_t, struct hotspot_blob);
DEFINE_HASH(hotspot_return_hash, uint64_t, struct hotspot_return);
DEFINE_HASH(hotspot_interruption_hash, uint64_t, struct hotspot_interruption);
DEFINE_VEC(hotspot_scope_vec, struct hotspot_scope);

/* A blob as a census has found it. */
struct counted_blob {
	uint64_t identity;
	uint64_t since_ns; /* the first census that has */
};

DEFINE_HASH(counted_blob_hash, uint64_t, struct counted_blob);

struct hotspot_jvm {
	struct hotspot_layout layout;
	const struct walk_context *context;
	const struct process_memory *memory; /* the context's */
	uint32_t job;

	/* An era lasts while the count of unloadings stays the same. */
	uint32_t era, n_unloadings;
	uint64_t era_begin_ns;
	uint64_t hasty_until_ns;         /* until then, blobs are taken to be freed soon after their use */
	struct counted_blob_hash census; /* meanwhile: all of them, by their starts */
	uint64_t next_census_ns;

	struct function_texts functions;
	struct hotspot_method_hash methods;
	struct line_range_vec lines;

	struct hotspot_blob_hash blobs; /* by their starts */
	uint32_t last_blob_serial;
	struct hotspot_return_hash returns;
	struct hotspot_interruption_hash interruptions;
	struct hotspot_scope_vec scopes;
	struct index_hash scope_ids; /* plus one; by a blob's serial and the scope's offset */
};

static inline uint64_t hotspot_now_ns(const struct hotspot_jvm *jvm)
{
	return clock_monotonic_ns(jvm->context->clock);
}

static inline bool hotspot_is_calm(const struct hotspot_jvm *jvm, uint64_t sample_ns)
{
	return sample_ns >= jvm->era_begin_ns;
}

static inline bool hotspot_is_in_code_cache(const struct hotspot_layout *layout, uint64_t pc)
{
	for (size_t i = 0; i < layout->n_heaps; i++)
		if (pc >= layout->heaps[i].start && pc < layout->heaps[i].end)
			return true;
	return false;
}

static inline bool blob_is_nmethod(const struct hotspot_blob *blob)
{
	return blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_WRAPPER;
}

/* A field of up to 8 bytes in the copy of a structure. */
static inline uint64_t hotspot_field(struct cursor copy, size_t offset, size_t size)
{
	uint64_t number = 0;

	cursor_take(&copy, offset);
	cursor_copy(&copy, &number, size);
	return number;
}

/* hotspot-methods.c */

/* A number in the JVM's compressed form. */
uint32_t hotspot_take_number(struct cursor *bytes, uint32_t version);

struct method_sighting {
	uint64_t address;
	uint64_t bytecode_pointer, pool_cache; /* an interpreted frame has them, which saves some reading */
	uint64_t sample_ns;
};

/* False if there is no Method at the address. */
bool hotspot_find_method(struct hotspot_jvm *jvm, struct method_sighting seen, struct hotspot_method *ret);

/* It has NO_FUNCTION unless the Method is proved for the sample. */
struct walked_frame hotspot_method_frame(const struct hotspot_jvm *jvm, const struct hotspot_method *method,
					 uint64_t bytecode_index, uint64_t sample_ns);

/* hotspot-blobs.c. Each gives false unless the blob is there now. */

bool hotspot_blob_around(struct hotspot_jvm *jvm, uint64_t address, struct hotspot_blob *ret);
bool hotspot_blob_at(struct hotspot_jvm *jvm, uint64_t start, struct hotspot_blob *ret);

/* At the beginning of a job. While code is freed in haste, only a blob that was seen before a sample is proved for it.
 * So this then looks at all of them now and then, and not just at those that have run. */
void hotspot_take_census_if_due(struct hotspot_jvm *jvm);

/* For a blob that the sample has on its stack. Whether it is known to have been there then. */
bool hotspot_prove_blob(struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t sample_ns);

/* hotspot-scopes.c. Each gives NO_SCOPE if it cannot be read. */

/* The nmethod's own method, at no bytecode. */
uint32_t hotspot_root_scope(struct hotspot_jvm *jvm, const struct hotspot_blob *blob);

/* The innermost scope that the instruction is known to be in. `ret_is_recorded` says whether it has a PcDesc. */
uint32_t hotspot_scope_around(struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t pc,
			      bool *ret_is_recorded);

/* Appends the frames of a scope and of those that it was inlined into. */
void hotspot_add_scopes(struct hotspot_jvm *jvm, uint32_t scope, uint64_t sample_ns, struct walked_frame_vec *frames);
