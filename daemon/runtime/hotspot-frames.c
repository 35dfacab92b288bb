#include "daemon/runtime/hotspot-frames.h"

#define WORD 8

/* Compiled code calls with the stack aligned to this. */
#define STACK_ALIGNMENT 16

#define STUB_FRAME_SIZE_MAX 8192

uint64_t java_stack_word(struct java_walk *walk, uint64_t address)
{
	struct cursor word = cursor_slice(walk->stack.bytes, address - walk->stack.start, WORD);

	return cursor_u64(&word);
}

struct java_caller java_caller_by_shape(struct java_walk *walk, uint64_t sp, uint64_t fp, struct frame_shape shape)
{
	return (struct java_caller){
		.pc = java_stack_word(walk, sp + shape.return_offset),
		.sp = sp + shape.return_offset + WORD,
		.fp = shape.fp_offset < 0 ? fp : java_stack_word(walk, sp + (uint64_t)shape.fp_offset),
	};
}

struct java_caller java_caller_by_fp(struct java_walk *walk, uint64_t fp)
{
	return java_caller_by_shape(walk, fp, 0, (struct frame_shape){ WORD, 0 });
}

struct java_caller java_caller_of_interpreted(struct java_walk *walk, uint64_t fp)
{
	struct java_caller caller = java_caller_by_fp(walk, fp);

	caller.sp = java_slot(walk, fp, SLOT_CALLER_SP);
	return caller.sp > fp ? caller : (struct java_caller){};
}

static void add_frame(struct java_walk *walk, struct walked_frame frame)
{
	(void)walked_frame_vec_push(walk->frames, frame);
}

bool java_add_interpreted(struct java_walk *walk, uint64_t fp, uint64_t bytecode_pointer)
{
	uint64_t saved = java_slot(walk, fp, bytecode_pointer_slot(walk->jvm));
	uint64_t address = java_slot(walk, fp, SLOT_METHOD);
	struct method_sighting seen = {
		.address = address,
		.bytecode_pointer = saved,
		.pool_cache = java_slot(walk, fp, bytecode_pointer_slot(walk->jvm) + 2),
		.sample_ns = walk->sample_ns,
	};
	struct hotspot_method method;
	bool is_found;

	if (address == 0 || fp % WORD != 0 || java_slot(walk, fp, SLOT_CALLER_SP) <= fp)
		return false;
	is_found = hotspot_find_method(walk->jvm, seen, &method);
	/* A native method has no bytecode. */
	if (is_found && (saved - method.bytecode < method.code_size || method.code_size == 0)) {
		if (bytecode_pointer - method.bytecode < method.code_size)
			saved = bytecode_pointer;
		add_frame(walk, hotspot_method_frame(walk->jvm, &method, saved - method.bytecode, walk->sample_ns));
		return true;
	}
	/* Its class may have gone. The bytecode was then in a ConstMethod, which the JVM makes next to its Method. */
	if (hotspot_is_calm(walk->jvm, walk->sample_ns) || MAX(saved, address) - MIN(saved, address) > UINT16_MAX)
		return false;
	add_frame(walk, (struct walked_frame){ .function = NO_FUNCTION });
	return true;
}

void java_add_blob(struct java_walk *walk, const struct hotspot_blob *blob, uint32_t scope)
{
	if (!blob_is_nmethod(blob))
		add_frame(walk, (struct walked_frame){ .function = blob->function });
	else if (scope != NO_SCOPE && hotspot_prove_blob(walk->jvm, blob, walk->sample_ns))
		hotspot_add_scopes(walk->jvm, scope, walk->sample_ns, walk->frames);
	else
		add_frame(walk, (struct walked_frame){ .function = NO_FUNCTION });
}

/* The interpreter pushes its return addresses itself. A call of the JVM's own code may have no PcDesc. */
static bool learn_return(struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t pc,
			 struct hotspot_return *ret)
{
	bool is_recorded = false, is_in_body;

	*ret = (struct hotspot_return){ .blob = blob->start, .blob_serial = blob->serial, .scope = NO_SCOPE };
	if (blob->kind == BLOB_INTERPRETER || pc == blob->deopt_handler || pc == blob->deopt_mh_handler)
		return true;
	if (blob_is_nmethod(blob))
		ret->scope = hotspot_scope_around(jvm, blob, pc, &is_recorded);
	if (is_recorded)
		return true;
	if (!hotspot_follows_call(jvm, pc))
		return false;
	if (blob->kind == BLOB_COMPILED) {
		uint32_t offset = hotspot_nmethod_shape(jvm, blob, pc, &is_in_body).return_offset;

		ret->pushed = offset - MIN(offset, hotspot_whole_frame(blob, 0).return_offset);
	}
	return true;
}

static bool find_return(struct hotspot_jvm *jvm, uint64_t pc, struct hotspot_blob *ret_blob, struct hotspot_return *ret)
{
	const struct hotspot_return *known = hotspot_return_hash_get(&jvm->returns, pc);

	if (known && hotspot_blob_at(jvm, known->blob, ret_blob) && ret_blob->serial == known->blob_serial) {
		*ret = *known;
		return true;
	}
	if (!hotspot_blob_around(jvm, pc, ret_blob) || !learn_return(jvm, ret_blob, pc, ret))
		return false;
	(void)hotspot_return_hash_put(&jvm->returns, pc, *ret);
	return true;
}

bool java_has_return_address(struct java_walk *walk, uint64_t start, uint64_t end)
{
	for (uint64_t i = 0; i < MIN(end - start, walk->stack.bytes.left) / WORD; i++) {
		struct hotspot_return site;
		struct hotspot_blob blob;

		if (find_return(walk->jvm, java_stack_word(walk, start + i * WORD), &blob, &site))
			return true;
	}
	return false;
}

static bool step_over_nmethod(struct java_walk *walk, struct hotspot_blob *blob, struct hotspot_return *site,
			      struct java_caller *caller)
{
	uint32_t serial = blob->serial;

	if (caller->pc == blob->deopt_handler || caller->pc == blob->deopt_mh_handler) {
		uint64_t pc = java_stack_word(walk, caller->sp + (uint64_t)blob->original_pc_offset);

		if (!find_return(walk->jvm, pc, blob, site) || blob->serial != serial)
			return false;
	}
	if ((caller->sp + site->pushed) % STACK_ALIGNMENT != 0)
		return false;
	java_add_blob(walk, blob, site->scope);
	*caller = java_caller_by_shape(walk, caller->sp, caller->fp, hotspot_whole_frame(blob, site->pushed));
	return true;
}

/* A stub's frame has the size that its blob says, or else a frame pointer. Only the next return address tells. */
static bool step_over_stub(struct java_walk *walk, const struct hotspot_blob *blob, struct java_caller *caller)
{
	struct java_caller ways[2] = {};

	/* It has only aligned the stack for its call. */
	if (blob->kind == BLOB_UNWINDER)
		ways[0] = java_caller_by_shape(walk, caller->sp, caller->fp, (struct frame_shape){ WORD, -1 });
	else if (blob->frame_size > WORD)
		ways[0] = java_caller_by_shape(walk, caller->sp, caller->fp, hotspot_whole_frame(blob, 0));
	/* A frame pointer that is not the stub's own would skip the caller. */
	if (caller->fp - caller->sp < STUB_FRAME_SIZE_MAX &&
	    (ways[0].sp == caller->fp + 2 * WORD || !java_has_return_address(walk, caller->sp, caller->fp)))
		ways[1] = java_caller_by_fp(walk, caller->fp);
	java_add_blob(walk, blob, NO_SCOPE);
	ARRAY_FOREACH(way, ways) {
		struct hotspot_return site;
		struct hotspot_blob outer;
		/* A stub for a call from C, of the foreign function interface, returns to C. */
		bool is_valid = hotspot_is_in_code_cache(&walk->jvm->layout, way->pc)
					? find_return(walk->jvm, way->pc, &outer, &site)
					: way == &ways[1] && hotspot_follows_call(walk->jvm, way->pc);

		if (is_valid) {
			*caller = *way;
			return true;
		}
	}
	return false;
}

static struct walk_exit exit_to(struct java_caller caller)
{
	return (struct walk_exit){ caller.pc, caller.sp, caller.fp };
}

struct walk_exit java_walk_callers(struct java_walk *walk, struct java_caller caller)
{
	struct hotspot_jvm *jvm = walk->jvm;
	uint64_t end = walk->stack.start + walk->stack.bytes.left;

	while (walk->frames->n - walk->first_frame < WALKED_FRAMES_MAX) {
		uint64_t sp = caller.sp;
		struct hotspot_return site;
		struct hotspot_blob blob;

		walk->is_out_of_bytes = caller.sp > end;
		if (caller.pc == jvm->layout.call_stub_return)
			return caller.fp >= caller.sp ? exit_to(java_caller_by_fp(walk, caller.fp))
						      : (struct walk_exit){};
		if (!find_return(jvm, caller.pc, &blob, &site))
			break;
		if (blob.kind == BLOB_INTERPRETER) {
			walk->is_out_of_bytes = caller.fp + 2 * WORD > end && caller.fp - caller.sp < UINT16_MAX;
			if (caller.fp < caller.sp || !java_add_interpreted(walk, caller.fp, 0))
				break;
			caller = java_caller_of_interpreted(walk, caller.fp);
		} else if (blob_is_nmethod(&blob)) {
			if (!step_over_nmethod(walk, &blob, &site, &caller))
				break;
		} else if (!step_over_stub(walk, &blob, &caller)) {
			break;
		} else if (!hotspot_is_in_code_cache(&jvm->layout, caller.pc)) {
			return exit_to(caller);
		}
		if (caller.sp <= sp)
			break;
	}
	return (struct walk_exit){};
}
