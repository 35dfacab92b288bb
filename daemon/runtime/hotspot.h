/* hotspot: what the files about HotSpot, the JVM of OpenJDK, share. hotspot.c has its row of the table of runtimes.
 *
 * All generated code lies in the code cache, in blobs. A compiled method's blob is called an nmethod. It knows the size
 * of its frame, and has a PcDesc for each of its calls and safepoints. That leads to a scope, which is a method and a
 * bytecode index, and on through the scopes that this was inlined into. The interpreter is one blob. Its frames are
 * linked by frame pointers, and each holds its Method.
 *
 * The JVM describes its own structures in tables that it exports. How their contents are encoded goes by its version.
 */
#pragma once

#include "daemon/runtime/code-walker.h"
#include "daemon/runtime/runtime.h"

#define HOTSPOT_BIT (1 << 1)

#define HOTSPOT_HEAPS_MAX 3

/* All that profd needs of a blob lies so close to the start of its block. */
#define HOTSPOT_HEADER_SIZE_MAX 512

/* In the order of the row's `symbols`. */
enum {
	HOTSPOT_FIELDS,
	HOTSPOT_FIELD_STRIDE,
	HOTSPOT_TYPES,
	HOTSPOT_TYPE_STRIDE,
};

/* Each is a field's offset in the struct that its name begins with, or a size. Some are only in some versions. */
struct hotspot_offsets {
	uint16_t block_used, block_size;
	uint16_t blob_name, blob_size, blob_code, blob_data, blob_frame_size, blob_frame_complete;
	uint16_t blob_mutable_data, blob_relocation_size;
	uint16_t nmethod_method, nmethod_id, nmethod_osr_entry, nmethod_deopt, nmethod_deopt_mh, nmethod_original_pc;
	uint16_t nmethod_metadata, nmethod_scopes, nmethod_pcs, nmethod_pcs_end, nmethod_immutable_data;
	uint16_t pc_desc_pc, pc_desc_scope, pc_desc_size;
	uint16_t method_const;
	uint16_t const_pool, const_flags, const_code_size, const_name, const_size;
	uint16_t pool_holder, pool_size;
	uint16_t source_file; /* in the pool, or in the class */
	uint16_t class_name;
	uint16_t symbol_length, symbol_body;
};

/* A part of the code cache. Its map has a byte for each segment, which says how far back to go for the block's start.
 */
struct hotspot_heap {
	uint64_t start, end, segment_map;
	uint64_t segment_shift;
};

struct hotspot_layout {
	uint32_t version; /* as 17 */
	uint32_t n_heaps;
	struct hotspot_heap heaps[HOTSPOT_HEAPS_MAX];
	uint64_t call_stub_return; /* where Java returns to C */

	/* The address of a 32-bit count that grows before any class is freed. */
	uint64_t unloadings;

	uint32_t has_source_in_pool;
	uint32_t has_dense_pc_descs; /* -XX:+DebugNonSafepoints: there is one wherever the scope changes */
	struct hotspot_offsets at;
};

int hotspot_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		    struct interpreter_facts *ret);

extern const struct state_kind hotspot_state;
extern const struct code_walker hotspot_walker;
