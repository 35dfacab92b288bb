#include "tests/unit/support/made-jvm.h"

enum {
	AT_ZERO = MADE_JVM_BASE,
	AT_VERSION = AT_ZERO + 8,
	AT_SYMBOLS = AT_ZERO + 16, /* four words */
	AT_HEAPS = AT_ZERO + 48,
	AT_CALL_STUB = AT_ZERO + 56,
	AT_JAVA_HEAP = AT_ZERO + 64, /* it points to itself, and the count follows */
	AT_HEAP_LIST = AT_ZERO + 80,
	AT_CODE_HEAP = AT_ZERO + 112,
	AT_SEGMENT_MAP = AT_ZERO + 0x100,
	AT_START = AT_ZERO + 0x200,
	AT_STACK = AT_ZERO + 0x300,
	AT_METHODS = AT_ZERO + 0x500,
	AT_FIELDS = AT_ZERO + 0x1000,
	AT_TYPES = AT_ZERO + 0x1c00,
	AT_TEXTS = AT_ZERO + 0x2000,
	AT_INTERPRETER = AT_ZERO + 0x4000, /* its block */
	AT_NMETHOD = AT_ZERO + 0x4800,
	AT_END_OF_CODE = AT_ZERO + 0x5000,
};

#define STACK_SIZE 0x200
#define METHOD_SIZE 0x200
#define BLOCK_HEADER_SIZE 16
#define BLOCK_SIZE 0x800
#define SEGMENT_SHIFT 7

/* In a blob. */
#define CODE 0x200
#define CALL_END 0x25

struct row {
	const char *name;
	uint64_t value; /* an address makes the field static */
};

static const struct row fields[] = {
	{ "Abstract_VM_Version::_vm_major_version", AT_VERSION },
	{ "Abstract_VM_Version::_vm_security_version", AT_ZERO },
	{ "CodeCache::_heaps", AT_HEAPS },
	{ "StubRoutines::_call_stub_return_address", AT_CALL_STUB },
	{ "Universe::_collectedHeap", AT_JAVA_HEAP },
	{ "PerfMemory::_prologue", AT_ZERO },
	{ "JVMFlag::flags", AT_ZERO },
	{ "JVMFlag::numFlags", AT_ZERO },
	{ "CodeBlob::_size", 12 },
	{ "CodeBlob::_frame_complete_offset", 20 },
	{ "CodeBlob::_data_offset", 24 },
	{ "CodeBlob::_frame_size", 28 },
	{ "CodeBlob::_code_begin", 32 },
	{ "CodeBlob::_name", 40 },
	{ "CodeHeap::_memory", 0 },
	{ "CodeHeap::_segmap", 16 },
	{ "CodeHeap::_log2_segment_size", 32 },
	{ "CollectedHeap::_total_collections", 8 },
	{ "CompiledMethod::_method", 48 },
	{ "CompiledMethod::_scopes_data_begin", 56 },
	{ "CompiledMethod::_deopt_handler_begin", 64 },
	{ "CompiledMethod::_deopt_mh_handler_begin", 72 },
	{ "ConstMethod::_constants", 8 },
	{ "ConstMethod::_flags", 28 },
	{ "ConstMethod::_code_size", 32 },
	{ "ConstMethod::_name_index", 34 },
	{ "ConstantPool::_pool_holder", 0 },
	{ "ConstantPool::_source_file_name_index", 8 },
	{ "GrowableArrayBase::_len", 0 },
	{ "GrowableArray<int>::_data", 8 },
	{ "HeapBlock::Header::_used", 8 },
	{ "JVMFlag::_addr", 0 },
	{ "JVMFlag::_name", 8 },
	{ "Klass::_name", 0 },
	{ "Method::_constMethod", 8 },
	{ "PcDesc::_pc_offset", 0 },
	{ "PcDesc::_scope_decode_offset", 4 },
	{ "Symbol::_length", 4 },
	{ "Symbol::_body", 6 },
	{ "VirtualSpace::_low_boundary", 0 },
	{ "VirtualSpace::_high_boundary", 8 },
	{ "nmethod::_osr_entry_point", 80 },
	{ "nmethod::_compile_id", 88 },
	{ "nmethod::_orig_pc_offset", 92 },
	{ "nmethod::_metadata_offset", 96 },
	{ "nmethod::_scopes_pcs_offset", 100 },
	{ "nmethod::_dependencies_offset", 104 },
};

static const struct row sizes[] = {
	{ "ConstMethod", 48 }, { "ConstantPool", 16 }, { "HeapBlock", BLOCK_HEADER_SIZE },
	{ "JVMFlag", 24 },     { "PcDesc", 16 },
};

static bool read_made(const struct process_memory *memory, uint64_t address, void *out, size_t size)
{
	const struct made_jvm *jvm = (const struct made_jvm *)memory;
	struct cursor found = cursor_slice(cursor_over(jvm->bytes, sizeof(jvm->bytes)), address - MADE_JVM_BASE, size);

	cursor_copy(&found, out, size);
	return !found.failed;
}

static void put(struct made_jvm *jvm, uint64_t address, const void *bytes, size_t size)
{
	memcpy(jvm->bytes + (address - MADE_JVM_BASE), bytes, size);
}

static void put_number(struct made_jvm *jvm, uint64_t address, uint64_t number, size_t size)
{
	put(jvm, address, &number, size);
}

static void put_word(struct made_jvm *jvm, uint64_t address, uint64_t word)
{
	put_number(jvm, address, word, sizeof(word));
}

static uint64_t field(const char *name)
{
	const struct row *row = fields;

	while (!streq(row->name, name))
		row++;
	return row->value;
}

/* Returns where it is, and moves `next` past it. */
static uint64_t put_text(struct made_jvm *jvm, uint64_t *next, const char *text, size_t length)
{
	put(jvm, *next, text, length);
	*next += length + 1;
	return *next - length - 1;
}

static void put_tables(struct made_jvm *jvm, uint64_t *texts)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const char *name = fields[i].name, *member = strrchr(name, ':') + 1;
		bool is_static = fields[i].value >= MADE_JVM_BASE;
		uint64_t row = AT_FIELDS + 48 * i;

		put_word(jvm, row, put_text(jvm, texts, name, (size_t)(member - name) - 2));
		put_word(jvm, row + 8, put_text(jvm, texts, member, strlen(member)));
		put_word(jvm, row + 24, is_static);
		put_word(jvm, row + (is_static ? 40 : 32), fields[i].value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		put_word(jvm, AT_TYPES + 40 * i, put_text(jvm, texts, sizes[i].name, strlen(sizes[i].name)));
		put_word(jvm, AT_TYPES + 40 * i + 32, sizes[i].value);
	}
	put(jvm, AT_SYMBOLS, (uint64_t[]){ AT_FIELDS, 48, AT_TYPES, 40 }, 4 * sizeof(uint64_t));
}

static void put_blob(struct made_jvm *jvm, uint64_t block, uint64_t name)
{
	uint64_t blob = block + BLOCK_HEADER_SIZE;

	for (unsigned i = 0; i < BLOCK_SIZE >> SEGMENT_SHIFT; i++)
		put_number(jvm, AT_SEGMENT_MAP + ((block - AT_INTERPRETER) >> SEGMENT_SHIFT) + i, i, 1);
	put_word(jvm, block + field("HeapBlock::Header::_used"), true);
	put_number(jvm, blob + field("CodeBlob::_size"), BLOCK_SIZE - BLOCK_HEADER_SIZE, 4);
	put_word(jvm, blob + field("CodeBlob::_code_begin"), blob + CODE);
	put_word(jvm, blob + field("CodeBlob::_name"), name);
}

static uint64_t method_at(enum made_method place)
{
	return AT_METHODS + (uint64_t)place * METHOD_SIZE;
}

static uint64_t put_symbol(struct made_jvm *jvm, uint64_t address, const char *text)
{
	put_number(jvm, address + field("Symbol::_length"), strlen(text), 2);
	put(jvm, address + field("Symbol::_body"), text, strlen(text));
	return address;
}

void made_jvm_load(struct made_jvm *jvm, enum made_method place, const char *name)
{
	uint64_t method = method_at(place), constant = method + 0x10, pool = method + 0x80, class = method + 0xc0;

	put_word(jvm, method + field("Method::_constMethod"), constant);
	put_word(jvm, constant + field("ConstMethod::_constants"), pool);
	put_number(jvm, constant + field("ConstMethod::_flags"), 1, 2);
	put_number(jvm, constant + field("ConstMethod::_code_size"), 8, 2);
	put_number(jvm, constant + field("ConstMethod::_name_index"), 1, 2);
	/* Line 1 begins at 0, and line 2 at 4. The second has the long form. */
	put(jvm, constant + 48 + 8, "\x01\xff\x08\x02", 5);

	put_word(jvm, pool + field("ConstantPool::_pool_holder"), class);
	put_word(jvm, pool + field("ConstantPool::_source_file_name_index"), 2);
	put_word(jvm, pool + 16 + 8, put_symbol(jvm, method + 0x100, name));
	put_word(jvm, pool + 16 + 16, put_symbol(jvm, method + 0x140, "Cart.java"));
	put_word(jvm, class + field("Klass::_name"), put_symbol(jvm, method + 0x180, "shop/Cart"));
}

void made_jvm_compile(struct made_jvm *jvm, uint32_t compile_id)
{
	uint64_t blob = AT_NMETHOD + BLOCK_HEADER_SIZE, metadata = 0x300, scopes = 0x320, pc_descs = 0x340;

	put_word(jvm, AT_NMETHOD + field("HeapBlock::Header::_used"), true);
	put_number(jvm, blob + field("CodeBlob::_frame_size"), 4, 4);
	put_number(jvm, blob + field("CodeBlob::_frame_complete_offset"), 5, 4);
	put_word(jvm, blob + field("CompiledMethod::_method"), method_at(MADE_COMPILED));
	put_word(jvm, blob + field("CompiledMethod::_scopes_data_begin"), blob + scopes);
	put_number(jvm, blob + field("nmethod::_compile_id"), compile_id, 4);
	put_number(jvm, blob + field("nmethod::_metadata_offset"), metadata, 4);
	put_number(jvm, blob + field("nmethod::_scopes_pcs_offset"), pc_descs, 4);
	put_number(jvm, blob + field("nmethod::_dependencies_offset"), pc_descs + 32, 4);

	/* push %rbp; sub $16, %rsp; nops; call; add $16, %rsp; pop %rbp; ret */
	memset(jvm->bytes + (blob + CODE - MADE_JVM_BASE), 0x90, CALL_END);
	put(jvm, blob + CODE, "\x55\x48\x83\xec\x10", 5);
	put(jvm, blob + CODE + CALL_END - 5, "\xe8\x00\x01\x00\x00\x48\x83\xc4\x10\x5d\xc3", 11);
	put(jvm, blob + metadata, (uint64_t[]){ method_at(MADE_COMPILED), method_at(MADE_INLINED) }, 16);
	put(jvm, blob + scopes, "\xff\x00\x01\x02\x01\x02\x06", 7);
	put(jvm, blob + pc_descs, (int32_t[]){ -1, 0, 0, 0, CALL_END, 4, 0, 0 }, 32);
}

void made_jvm_free_code(struct made_jvm *jvm)
{
	put_word(jvm, AT_NMETHOD + field("HeapBlock::Header::_used"), false);
}

void made_jvm_count_unloading(struct made_jvm *jvm)
{
	jvm->bytes[AT_JAVA_HEAP + 8 - MADE_JVM_BASE]++;
}

static void put_stack(struct made_jvm *jvm)
{
	uint64_t interpreted = AT_STACK + 0x80, stub = AT_STACK + 0x100, method = method_at(MADE_CALLER);
	struct walk_start start = { .pc = AT_NMETHOD + BLOCK_HEADER_SIZE + CODE + CALL_END, .sp = AT_STACK };

	put(jvm, AT_START, &start, sizeof(start));
	put(jvm, AT_STACK + 16, (uint64_t[]){ interpreted, AT_INTERPRETER + 0x400 }, 16);
	put_word(jvm, interpreted - 64, method + 0x10 + 48 + 5);
	put(jvm, interpreted - 24, (uint64_t[]){ method, AT_STACK + 32, interpreted + 16, stub, AT_END_OF_CODE - 1 },
	    40);
	put_word(jvm, stub + 8, MADE_JVM_NATIVE_PC);
}

void made_jvm_init(struct made_jvm *jvm, uint32_t version)
{
	uint64_t texts = AT_TEXTS;

	*jvm = (struct made_jvm){ .memory.read = read_made };
	put_tables(jvm, &texts);
	put_word(jvm, AT_VERSION, version);
	put_word(jvm, AT_CALL_STUB, AT_END_OF_CODE - 1);
	put_word(jvm, AT_JAVA_HEAP, AT_JAVA_HEAP);
	put_word(jvm, AT_HEAPS, AT_HEAP_LIST);
	put(jvm, AT_HEAP_LIST, (uint64_t[]){ 1, AT_HEAP_LIST + 16, AT_CODE_HEAP }, 24);
	put(jvm, AT_CODE_HEAP, (uint64_t[]){ AT_INTERPRETER, AT_END_OF_CODE, AT_SEGMENT_MAP, 0, SEGMENT_SHIFT }, 40);
	put_blob(jvm, AT_INTERPRETER, put_text(jvm, &texts, "Interpreter", 11));
	put_blob(jvm, AT_NMETHOD, put_text(jvm, &texts, "nmethod", 7));
	made_jvm_load(jvm, MADE_CALLER, "main");
	made_jvm_load(jvm, MADE_COMPILED, "total");
	made_jvm_load(jvm, MADE_INLINED, "tax");
	made_jvm_compile(jvm, 1);
	put_stack(jvm);
}

int made_jvm_inspect(const struct made_jvm *jvm, struct interpreter_facts *ret)
{
	struct runtime_symbol symbols[RUNTIME_SYMBOLS_MAX] = {};

	for (size_t i = HOTSPOT_FIELDS; i <= HOTSPOT_TYPE_STRIDE; i++)
		symbols[i].address = AT_SYMBOLS + 8 * i;
	*ret = (struct interpreter_facts){};
	return hotspot_inspect(&jvm->memory, symbols, ret);
}

struct cursor made_jvm_sample(const struct made_jvm *jvm, struct walk_start *ret)
{
	read_made(&jvm->memory, AT_START, ret, sizeof(*ret));
	return cursor_over(jvm->bytes + (AT_STACK - MADE_JVM_BASE), STACK_SIZE);
}

int made_jvm_answer(const struct made_jvm *jvm, const struct interpreter_facts *facts, struct reader_states *reader,
		    struct code_walks *queue, struct function_table *table)
{
	_cleanup_(byte_vec_done) struct byte_vec body = {}, answer = {};
	struct {
		struct reader_job job;
		struct interpreter_facts facts;
	} job = { { .runtime = HOTSPOT_BIT }, *facts };
	int r = byte_vec_append(&body, (const char *)&job, sizeof(job));

	if (r == 0)
		r = code_walks_put_job(queue, &body);
	if (r >= 0)
		r = reader_answer(reader, MESSAGE_WALK, cursor_over(body.items, body.n), &jvm->memory, &answer);
	code_walks_take_answer(queue, table, cursor_over(answer.items, answer.n));
	return r;
}
