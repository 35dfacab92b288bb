/* HotSpot's code walker (code-walker.h), and the first step from an instruction that was interrupted.
 *
 * Such an instruction can be in the middle of building a frame or of taking it down. The instructions around it mostly
 * tell. Where they do not, each state that the code can be in is tried, and one counts only if it leads all the way. */

#include "daemon/runtime/hotspot-frames.h"

#define WORD 8

/* DWARF's numbers. */
enum {
	RAX = 0,
	RBX = 3,
	RDI = 5,
	RBP = 6,
	R13 = 13, /* the interpreter's bytecode pointer; and as a method is entered, the caller's stack pointer */
};

/* Between a caller's stack pointer and its callee's, there are at most the callee's arguments and locals. */
#define EXTENSION_SIZE_MAX 8192

#define STUB_FRAME_SIZE_MAX 1024

/* Half a MiB. A sample can be at any instruction, so all are forgotten then, and the hot ones soon come back. */
#define INTERRUPTIONS_MAX 12000

struct leaf {
	struct java_walk walk;
	const struct walk_start *start;
	struct hotspot_blob blob;
	uint64_t fp;
	struct walk_exit exit;
};

/* Keeps the frames of these callers if they lead all the way, as far as the copy goes. */
static bool try_caller(struct leaf *leaf, struct java_caller caller)
{
	struct java_walk *walk = &leaf->walk;
	size_t n_before = walk->frames->n;

	if (caller.pc == 0 || caller.sp < leaf->start->sp)
		return false;
	leaf->exit = java_walk_callers(walk, caller);
	if (leaf->exit.pc != 0 || (walk->is_out_of_bytes && walk->frames->n > n_before + 2))
		return true;
	walk->frames->n = n_before;
	return false;
}

static struct java_caller caller_by_shape(struct leaf *leaf, struct frame_shape shape)
{
	return java_caller_by_shape(&leaf->walk, leaf->start->sp, leaf->fp, shape);
}

static struct java_caller frameless_caller(struct leaf *leaf)
{
	return caller_by_shape(leaf, (struct frame_shape){ 0, -1 });
}

/* While arguments are moved about, the return address is on top of the stack or in a register, and another register
 * has the caller's stack pointer. */
static bool try_registers(struct leaf *leaf, uint64_t pc, unsigned sp_register)
{
	uint64_t sp = leaf->start->registers[sp_register];

	return sp - leaf->start->sp < EXTENSION_SIZE_MAX && try_caller(leaf, (struct java_caller){ pc, sp, leaf->fp });
}

static struct hotspot_interruption learn_interruption(struct hotspot_jvm *jvm, const struct hotspot_blob *blob,
						      uint64_t pc)
{
	struct hotspot_interruption site = { .blob = blob->start, .blob_serial = blob->serial };
	bool is_in_body, is_recorded;

	site.shape = hotspot_nmethod_shape(jvm, blob, pc, &is_in_body);
	site.scope = is_in_body ? hotspot_scope_around(jvm, blob, pc, &is_recorded) : hotspot_root_scope(jvm, blob);
	if (jvm->interruptions.n == INTERRUPTIONS_MAX)
		hotspot_interruption_hash_done(&jvm->interruptions);
	if (site.scope != NO_SCOPE)
		(void)hotspot_interruption_hash_put(&jvm->interruptions, pc, site);
	return site;
}

/* `ret_site` is only set for an nmethod. Learning it takes several reads of the JVM's memory. */
static bool find_interrupted_blob(struct hotspot_jvm *jvm, uint64_t pc, struct hotspot_blob *ret_blob,
				  struct hotspot_interruption *ret_site)
{
	const struct hotspot_interruption *known = hotspot_interruption_hash_get(&jvm->interruptions, pc);

	if (known && hotspot_blob_at(jvm, known->blob, ret_blob) && ret_blob->serial == known->blob_serial) {
		*ret_site = *known;
		return true;
	}
	if (!hotspot_blob_around(jvm, pc, ret_blob))
		return false;
	if (blob_is_nmethod(ret_blob))
		*ret_site = learn_interruption(jvm, ret_blob, pc);
	return true;
}

static void leave_nmethod(struct leaf *leaf, const struct hotspot_interruption *site)
{
	struct java_walk *walk = &leaf->walk;
	const struct hotspot_blob *blob = &leaf->blob;
	struct java_caller caller = caller_by_shape(leaf, site->shape);

	/* Stubs at its end run without the frame, and so does one that only passes on a call of a method handle. */
	if (caller.sp % (2 * WORD) != 0) {
		java_add_blob(walk, blob, hotspot_root_scope(walk->jvm, blob));
		if (!try_caller(leaf, frameless_caller(leaf)))
			(void)try_caller(leaf, caller_by_shape(leaf, hotspot_whole_frame(blob, WORD)));
		return;
	}
	java_add_blob(walk, blob, site->scope);
	leaf->exit = java_walk_callers(walk, caller);
}

static bool leave_interpreted_frame(struct leaf *leaf)
{
	struct java_walk *walk = &leaf->walk;

	if (!java_add_interpreted(walk, leaf->fp, leaf->start->registers[R13]))
		return false;
	leaf->exit = java_walk_callers(walk, java_caller_of_interpreted(walk, leaf->fp));
	return true;
}

/* From Java 22, a frame keeps its last stack pointer in words from its frame pointer. */
static uint64_t last_sp_of(struct java_walk *walk, uint64_t fp)
{
	uint64_t saved = java_slot(walk, fp, SLOT_LAST_SP);

	return (int64_t)saved < 0 ? fp + saved * WORD : saved;
}

/* As a method is entered or left, the frame pointer is the caller's. If that is compiled, it can be any frame's further
 * out. But such a frame is in a call, and so has a last stack pointer. */
static void leave_interpreter(struct leaf *leaf)
{
	struct java_walk *walk = &leaf->walk;
	const uint64_t *registers = leaf->start->registers;
	uint64_t sp = leaf->start->sp, fp = leaf->fp, last_sp = last_sp_of(walk, fp), top = java_stack_word(walk, sp);
	bool is_being_built = fp - sp < (uint64_t)-bytecode_pointer_slot(walk->jvm) * WORD;
	struct java_caller builder = java_caller_by_fp(walk, fp);

	if (!is_being_built && (last_sp == 0 || last_sp == sp) && leave_interpreted_frame(leaf))
		return;
	java_add_blob(walk, &leaf->blob, NO_SCOPE);
	builder.sp = fp == sp ? registers[R13] : java_slot(walk, fp, SLOT_CALLER_SP);
	if (is_being_built && builder.sp > fp && try_caller(leaf, builder))
		return;
	/* On the way in. */
	if (try_registers(leaf, top, R13) || try_registers(leaf, registers[RAX], R13))
		return;
	if (top == fp && try_registers(leaf, java_stack_word(walk, sp + WORD), R13))
		return;
	/* On the way out, also of a native method. */
	if (try_registers(leaf, registers[R13], RBX) || try_registers(leaf, top, RBX) ||
	    try_registers(leaf, registers[RDI], RBX))
		return;
	/* A method has returned to this frame, which has yet to take its stack pointer back. */
	if (last_sp - sp <= EXTENSION_SIZE_MAX && !java_has_return_address(walk, sp, last_sp))
		(void)leave_interpreted_frame(leaf);
}

/* On the way to compiled code the caller is interpreted, or the call stub, and needs only its frame pointer. */
static void leave_adapter(struct leaf *leaf)
{
	struct java_caller caller = frameless_caller(leaf);

	if (try_caller(leaf, caller) || try_registers(leaf, caller.pc, R13))
		return;
	if (!try_registers(leaf, leaf->start->registers[RAX], R13))
		(void)try_caller(leaf, (struct java_caller){ leaf->start->registers[RAX], leaf->start->sp, leaf->fp });
}

/* The JVM's C code calls some stubs too. */
static bool try_stubs_caller(struct leaf *leaf, struct java_caller caller)
{
	struct hotspot_jvm *jvm = leaf->walk.jvm;

	if (hotspot_is_in_code_cache(&jvm->layout, caller.pc))
		return try_caller(leaf, caller);
	if (!hotspot_follows_call(jvm, caller.pc))
		return false;
	leaf->exit = (struct walk_exit){ caller.pc, caller.sp, caller.fp };
	return true;
}

static void leave_stub(struct leaf *leaf)
{
	struct java_walk *walk = &leaf->walk;
	struct java_caller by_fp = java_caller_by_fp(walk, leaf->fp);
	struct frame_shape shape;
	bool is_by_fp;

	if (hotspot_stub_shape(walk->jvm, leaf->start->pc, &is_by_fp, &shape) &&
	    try_stubs_caller(leaf, is_by_fp ? by_fp : caller_by_shape(leaf, shape)))
		return;
	if (try_caller(leaf, frameless_caller(leaf)))
		return;
	/* A frame pointer that is not the stub's own would skip the caller. */
	if (leaf->fp - leaf->start->sp < STUB_FRAME_SIZE_MAX &&
	    !java_has_return_address(walk, leaf->start->sp, leaf->fp) && try_stubs_caller(leaf, by_fp))
		return;
	if (leaf->blob.frame_size > WORD)
		(void)try_caller(leaf, caller_by_shape(leaf, hotspot_whole_frame(&leaf->blob, 0)));
}

static struct walk_exit walk_java(void *state, const struct walk_start *start, struct cursor stack,
				  struct walked_frame_vec *frames)
{
	struct leaf leaf = {
		.walk = { .jvm = state,
			  .sample_ns = start->time_ns,
			  .stack = { start->sp, stack },
			  .frames = frames,
			  .first_frame = frames->n },
		.start = start,
		.fp = start->registers[RBP],
	};
	struct hotspot_interruption site = {};

	if (!start->is_interrupted)
		return java_walk_callers(&leaf.walk, (struct java_caller){ start->pc, start->sp, leaf.fp });
	if (!find_interrupted_blob(state, start->pc, &leaf.blob, &site))
		return leaf.exit;
	if (blob_is_nmethod(&leaf.blob)) {
		leave_nmethod(&leaf, &site);
	} else if (leaf.blob.kind == BLOB_INTERPRETER) {
		leave_interpreter(&leaf);
	} else {
		java_add_blob(&leaf.walk, &leaf.blob, NO_SCOPE);
		if (leaf.blob.kind == BLOB_ADAPTERS)
			leave_adapter(&leaf);
		else
			leave_stub(&leaf);
	}
	return leaf.exit;
}

static void *jvm_new(const struct interpreter_facts *facts)
{
	struct hotspot_jvm *jvm = calloc(1, sizeof(*jvm));

	if (!jvm)
		return NULL;
	memcpy(&jvm->layout, facts->details, sizeof(jvm->layout));
	jvm->layout.n_heaps = MIN(jvm->layout.n_heaps, HOTSPOT_HEAPS_MAX);
	ARRAY_FOREACH(heap, jvm->layout.heaps)
		heap->segment_shift %= 64;
	return jvm;
}

static void jvm_free(void *state)
{
	struct hotspot_jvm *jvm = state;

	hotspot_method_hash_done(&jvm->methods);
	line_range_vec_done(&jvm->lines);
	hotspot_blob_hash_done(&jvm->blobs);
	counted_blob_hash_done(&jvm->census);
	hotspot_return_hash_done(&jvm->returns);
	hotspot_interruption_hash_done(&jvm->interruptions);
	hotspot_scope_vec_done(&jvm->scopes);
	index_hash_done(&jvm->scope_ids);
	function_texts_done(&jvm->functions);
	free(jvm);
}

static size_t jvm_bytes(const void *state)
{
	const struct hotspot_jvm *jvm = state;

	return hotspot_method_hash_bytes(&jvm->methods) + jvm->lines.n * sizeof(struct line_range) +
	       hotspot_blob_hash_bytes(&jvm->blobs) + counted_blob_hash_bytes(&jvm->census) +
	       hotspot_return_hash_bytes(&jvm->returns) + hotspot_interruption_hash_bytes(&jvm->interruptions) +
	       jvm->scopes.n * sizeof(struct hotspot_scope) + index_hash_bytes(&jvm->scope_ids) +
	       function_texts_bytes(&jvm->functions);
}

/* False if a new era has begun. A count that cannot be read, as when the process has ended, begins one too. */
static bool read_unloadings(struct hotspot_jvm *jvm)
{
	uint32_t n;

	if (!jvm->memory->read(jvm->memory, jvm->layout.unloadings, &n, sizeof(n)))
		n = jvm->n_unloadings + 1;
	if (n == jvm->n_unloadings)
		return true;
	jvm->n_unloadings = n;
	jvm->era++;
	jvm->era_begin_ns = hotspot_now_ns(jvm);
	return false;
}

static void begin_job(void *state, const struct walk_context *context)
{
	struct hotspot_jvm *jvm = state;

	jvm->context = context;
	jvm->memory = context->memory;
	jvm->job++;
	(void)read_unloadings(jvm);
	hotspot_take_census_if_due(jvm);
}

/* Scopes are never read again, so none may keep a name from a Method that was being freed. */
static bool end_job(void *state)
{
	struct hotspot_jvm *jvm = state;

	if (read_unloadings(jvm))
		return true;
	VEC_FOREACH(scope, &jvm->scopes)
		if (scope->job == jvm->job)
			scope->frame = (struct walked_frame){ .function = NO_FUNCTION };
	return false;
}

static struct function_texts *functions_of(void *state)
{
	return &((struct hotspot_jvm *)state)->functions;
}

const struct state_kind hotspot_state = { .create = jvm_new, .destroy = jvm_free, .bytes = jvm_bytes };

const struct code_walker hotspot_walker = {
	.functions = functions_of,
	.begin_job = begin_job,
	.end_job = end_job,
	.walk = walk_java,
};
