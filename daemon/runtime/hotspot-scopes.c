/* Finds which methods an instruction of an nmethod belongs to. This runs in the reader. */

#include "daemon/isa/x86-decode.h"
#include "daemon/runtime/hotspot-jvm.h"

/* HotSpot inlines 15 deep, and further only through method handles. */
#define INLINED_DEPTH_MAX 200

/* Three compressed numbers. */
#define SCOPE_SIZE_MAX 15

/* A binary search reads single PcDescs until the rest fit into this. */
#define PC_DESCS_READ_SIZE 4096

/* A loop's end is looked for so far ahead. */
#define LOOP_SIZE_MAX 1024
#define AFTER_POLL_SIZE 48

#define NO_BYTECODE UINT32_MAX

/* The scope's offset is 0 where there is no such PcDesc. */
struct pc_desc {
	uint64_t pc;
	uint32_t scope_offset;
};

static struct pc_desc take_pc_desc(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob, struct cursor *all)
{
	const struct hotspot_offsets *at = &jvm->layout.at;
	struct cursor copy = cursor_take(all, MAX(at->pc_desc_size, 1));

	return (struct pc_desc){
		.pc = blob->code + (uint64_t)(int32_t)hotspot_field(copy, at->pc_desc_pc, 4),
		.scope_offset = (uint32_t)hotspot_field(copy, at->pc_desc_scope, 4),
	};
}

static struct cursor read_pc_descs(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t first,
				   uint64_t n, uint8_t bytes[PC_DESCS_READ_SIZE])
{
	uint64_t size = jvm->layout.at.pc_desc_size;

	if (n * size > PC_DESCS_READ_SIZE ||
	    !jvm->memory->read(jvm->memory, blob->pc_descs + first * size, bytes, n * size))
		return (struct cursor){};
	return cursor_over(bytes, n * size);
}

/* The last one before the address, and the first that is not. */
static void find_pc_descs(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t pc,
			  struct pc_desc *ret_before, struct pc_desc *ret_after)
{
	uint64_t low = 0, high = blob->n_pc_descs;
	uint8_t bytes[PC_DESCS_READ_SIZE];
	struct cursor rest;

	*ret_before = *ret_after = (struct pc_desc){};
	while (high - low > PC_DESCS_READ_SIZE / (uint64_t)MAX(jvm->layout.at.pc_desc_size, 1)) {
		uint64_t middle = low + (high - low) / 2;

		rest = read_pc_descs(jvm, blob, middle, 1, bytes);
		if (take_pc_desc(jvm, blob, &rest).pc < pc)
			low = middle;
		else
			high = middle + 1;
	}
	for (rest = read_pc_descs(jvm, blob, low, high - low, bytes); rest.left > 0;) {
		struct pc_desc desc = take_pc_desc(jvm, blob, &rest);

		if (desc.pc >= pc) {
			*ret_after = desc;
			return;
		}
		*ret_before = desc;
	}
}

static uint32_t known_scope(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint32_t offset)
{
	const uint32_t *id = index_hash_get(&jvm->scope_ids, pair_key(blob->serial, offset));

	return id ? *id - 1 : NO_SCOPE;
}

static uint32_t add_scope(struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint32_t offset,
			  struct hotspot_scope scope)
{
	scope.frame.function = NO_FUNCTION;
	if (scope.caller != NO_SCOPE)
		scope.depth = jvm->scopes.items[scope.caller].depth + 1;
	if (scope.depth > INLINED_DEPTH_MAX || hotspot_scope_vec_push(&jvm->scopes, scope) < 0)
		return NO_SCOPE;
	(void)index_hash_put(&jvm->scope_ids, pair_key(blob->serial, offset), (uint32_t)jvm->scopes.n);
	return (uint32_t)jvm->scopes.n - 1;
}

uint32_t hotspot_root_scope(struct hotspot_jvm *jvm, const struct hotspot_blob *blob)
{
	struct hotspot_scope root = { .method = blob->method, .bytecode_index = NO_BYTECODE, .caller = NO_SCOPE };
	uint32_t known = known_scope(jvm, blob, 0);

	return known != NO_SCOPE ? known : add_scope(jvm, blob, 0, root);
}

/* A scope has the offset of its caller's, the number of its Method, and its bytecode index plus one. That is 0 at a
 * method's entry. The result has the caller's offset in place of its index. */
static bool read_scope(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint32_t offset,
		       struct hotspot_scope *ret)
{
	uint8_t bytes[SCOPE_SIZE_MAX];
	struct cursor copy = cursor_over(bytes, sizeof(bytes));
	uint64_t method_number;
	uint32_t index;

	if (!jvm->memory->read(jvm->memory, blob->scopes + offset, bytes, sizeof(bytes)))
		return false;
	*ret = (struct hotspot_scope){ .caller = hotspot_take_number(&copy, jvm->layout.version) };
	method_number = hotspot_take_number(&copy, jvm->layout.version);
	index = hotspot_take_number(&copy, jvm->layout.version);
	ret->bytecode_index = index == 0 ? 0 : index - 1;
	ret->method = memory_read_word(jvm->memory, blob->metadata + (method_number - 1) * sizeof(uint64_t));
	/* The outermost is the nmethod's own, which shows that all this has been read rightly. */
	return method_number != 0 && (ret->caller != 0 || ret->method == blob->method);
}

static uint32_t find_scope(struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint32_t offset)
{
	struct hotspot_scope unknown[INLINED_DEPTH_MAX];
	uint32_t offsets[INLINED_DEPTH_MAX], scope = NO_SCOPE;
	size_t n = 0;

	while (offset != 0) {
		scope = known_scope(jvm, blob, offset);
		if (scope != NO_SCOPE)
			break;
		if (n == ARRAY_SIZE(unknown) || !read_scope(jvm, blob, offset, &unknown[n]))
			return NO_SCOPE;
		offsets[n] = offset;
		offset = unknown[n++].caller;
	}
	while (n-- > 0) {
		unknown[n].caller = scope;
		scope = add_scope(jvm, blob, offsets[n], unknown[n]);
		if (scope == NO_SCOPE)
			break;
	}
	return scope;
}

/* The innermost of `after` and its callers that is the same call as one of `before`. */
static uint32_t common_scope(const struct hotspot_jvm *jvm, uint32_t before, uint32_t after)
{
	const struct hotspot_scope *all = jvm->scopes.items;
	uint32_t common;

	while (all[before].depth > all[after].depth)
		before = all[before].caller;
	while (all[after].depth > all[before].depth)
		after = all[after].caller;
	for (common = after; after != NO_SCOPE; before = all[before].caller, after = all[after].caller) {
		if (all[before].method != all[after].method)
			common = all[after].caller;
		else if (all[before].bytecode_index != all[after].bytecode_index)
			common = after;
	}
	return common;
}

/* A safepoint's poll tests a word of memory against eax. */
static bool is_poll(const struct hotspot_jvm *jvm, struct pc_desc desc)
{
	uint64_t bytes = desc.scope_offset == 0 ? 0 : memory_read_number(jvm->memory, desc.pc, 3);

	if ((bytes & 0xf0) == 0x40)
		bytes >>= 8;
	return (bytes & 0xff) == 0x85 && (bytes >> 8 & 0xf8) == 0;
}

/* Whether a jump at or after the address leads back to it, on a way that has one of the two PcDescs. */
static bool is_in_loop_with(const struct hotspot_jvm *jvm, uint64_t pc, uint64_t poll, uint64_t next_pc_desc)
{
	uint8_t bytes[LOOP_SIZE_MAX];
	uint64_t size = MIN(next_pc_desc - pc + (poll == next_pc_desc ? AFTER_POLL_SIZE : 0), sizeof(bytes));
	struct cursor code = cursor_over(bytes, size);

	if (!jvm->memory->read(jvm->memory, pc, bytes, size))
		return false;
	while (code.left > 0) {
		struct x86_instruction instruction = x86_decode(code, 8);
		uint64_t end;

		cursor_take(&code, instruction.length);
		end = pc + size - code.left;
		if (instruction.effect == X86_TRAP || instruction.effect == X86_RETURN)
			return false;
		if (instruction.effect != X86_BRANCH && instruction.effect != X86_JUMP)
			continue;
		if (end > poll && end + (uint64_t)instruction.operand <= MIN(pc, poll))
			return true;
	}
	return false;
}

/* Between two PcDescs, nothing says where one inlined method ends and the next begins. Taking the next PcDesc, as other
 * profilers do, names a method that has not begun. But a loop that has a poll is all within the poll's method, and
 * otherwise the instruction is taken to be within what the two have in common. */
uint32_t hotspot_scope_around(struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t pc,
			      bool *ret_is_recorded)
{
	struct pc_desc before, after;
	uint32_t earlier, later;

	find_pc_descs(jvm, blob, pc, &before, &after);
	*ret_is_recorded = after.pc == pc && after.scope_offset != 0;
	later = find_scope(jvm, blob, after.scope_offset);
	if (later != NO_SCOPE && (*ret_is_recorded || jvm->layout.has_dense_pc_descs))
		return later;
	earlier = find_scope(jvm, blob, before.scope_offset);
	if (later != NO_SCOPE && is_poll(jvm, after) && is_in_loop_with(jvm, pc, after.pc, after.pc))
		return later;
	if (earlier != NO_SCOPE && is_poll(jvm, before) && is_in_loop_with(jvm, pc, before.pc, after.pc))
		return earlier;
	if (earlier != NO_SCOPE && later != NO_SCOPE)
		return common_scope(jvm, earlier, later);

	later = MIN(earlier, later);
	if (later == NO_SCOPE)
		return hotspot_root_scope(jvm, blob);
	while (jvm->scopes.items[later].caller != NO_SCOPE)
		later = jvm->scopes.items[later].caller;
	return later;
}

void hotspot_add_scopes(struct hotspot_jvm *jvm, uint32_t scope, uint64_t sample_ns, struct walked_frame_vec *frames)
{
	for (; scope != NO_SCOPE; scope = jvm->scopes.items[scope].caller) {
		struct hotspot_scope *each = &jvm->scopes.items[scope];
		struct method_sighting seen = { .address = each->method, .sample_ns = sample_ns };
		struct hotspot_method method;

		if (each->frame.function == NO_FUNCTION && hotspot_find_method(jvm, seen, &method)) {
			each->frame = hotspot_method_frame(jvm, &method, each->bytecode_index, sample_ns);
			each->job = jvm->job;
		}
		(void)walked_frame_vec_push(frames, each->frame);
	}
}
