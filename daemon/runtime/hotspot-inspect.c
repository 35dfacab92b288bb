/* Finds a JVM's layout and its code cache. This runs in the reader. */

#include "daemon/runtime/hotspot-tables.h"

#define VERSION_MIN 8
#define VERSION_MAX 25

/* Segments have 64 or 128 bytes, unless an option says otherwise. */
#define SEGMENT_SHIFT_MAX 16
#define CODE_CACHE_SIZE_MAX (UINT64_C(4) << 30)

/* The frames of other architectures are laid out otherwise. */
#ifdef __x86_64__
#define KNOWS_FRAMES true
#else
#define KNOWS_FRAMES false
#endif

static const char *const types[] = {
	"Abstract_VM_Version",
	"CodeBlob",
	"CodeCache",
	"CodeHeap",
	"CollectedHeap",
	"CompiledMethod",
	"ConstMethod",
	"ConstantPool",
	"Flag",
	"GenericGrowableArray",
	"GrowableArray<int>",
	"GrowableArrayBase",
	"HeapBlock",
	"HeapBlock::Header",
	"InstanceKlass",
	"JVMFlag",
	"Klass",
	"Method",
	"PcDesc",
	"PerfDataEntry",
	"PerfDataPrologue",
	"PerfMemory",
	"StubRoutines",
	"Symbol",
	"Universe",
	"VirtualSpace",
	"nmethod",
	NULL,
};

static uint32_t read_version(struct hotspot_tables *tables)
{
	uint64_t address = hotspot_demand(tables, "Abstract_VM_Version::_vm_major_version");
	uint32_t major = (uint32_t)memory_read_number(tables->memory, address, sizeof(major));

	/* Up to Java 8 the JVM had numbers of its own, of which the last was 25. Later ones have a security version. */
	if (hotspot_has(tables, "Abstract_VM_Version::_vm_security_version"))
		return major;
	return major - MIN(major, 17);
}

static uint16_t offset_of(struct hotspot_tables *tables, const char *names)
{
	uint64_t offset = hotspot_demand(tables, names);

	tables->failed |= offset > HOTSPOT_HEADER_SIZE_MAX;
	return (uint16_t)offset;
}

static void find_blob_offsets(struct hotspot_tables *tables, uint32_t version, struct hotspot_offsets *at)
{
	at->block_used = offset_of(tables, "HeapBlock::Header::_used");
	at->block_size = offset_of(tables, "HeapBlock");
	at->blob_name = offset_of(tables, "CodeBlob::_name");
	at->blob_size = offset_of(tables, "CodeBlob::_size");
	at->blob_code = offset_of(tables, "CodeBlob::_code_begin CodeBlob::_code_offset");
	at->blob_data = offset_of(tables, "CodeBlob::_data_offset");
	at->blob_frame_size = offset_of(tables, "CodeBlob::_frame_size");
	at->blob_frame_complete = offset_of(tables, "CodeBlob::_frame_complete_offset");
	if (version >= 25) {
		at->blob_mutable_data = offset_of(tables, "CodeBlob::_mutable_data");
		at->blob_relocation_size = offset_of(tables, "CodeBlob::_relocation_size");
	}
}

static void find_nmethod_offsets(struct hotspot_tables *tables, uint32_t version, struct hotspot_offsets *at)
{
	at->nmethod_method = offset_of(tables, "CompiledMethod::_method nmethod::_method");
	at->nmethod_id = offset_of(tables, "nmethod::_compile_id");
	at->nmethod_osr_entry = offset_of(tables, "nmethod::_osr_entry_point");
	at->nmethod_deopt = offset_of(tables, "CompiledMethod::_deopt_handler_begin nmethod::_deopt_handler_offset "
					      "nmethod::_deoptimize_offset");
	at->nmethod_deopt_mh = offset_of(tables, "CompiledMethod::_deopt_mh_handler_begin "
						 "nmethod::_deopt_mh_handler_offset nmethod::_deoptimize_mh_offset");
	at->nmethod_original_pc = offset_of(tables, "nmethod::_orig_pc_offset");
	at->nmethod_scopes = offset_of(tables, "CompiledMethod::_scopes_data_begin nmethod::_scopes_data_offset");
	at->nmethod_pcs = offset_of(tables, "nmethod::_scopes_pcs_offset");
	if (version < 25)
		at->nmethod_metadata = offset_of(tables, "nmethod::_metadata_offset");
	if (version < 23)
		at->nmethod_pcs_end = offset_of(tables, "nmethod::_dependencies_offset");
	else
		at->nmethod_immutable_data = offset_of(tables, "nmethod::_immutable_data");
	at->pc_desc_pc = offset_of(tables, "PcDesc::_pc_offset");
	at->pc_desc_scope = offset_of(tables, "PcDesc::_scope_decode_offset");
	at->pc_desc_size = offset_of(tables, "PcDesc");
	tables->failed |= at->pc_desc_size == 0;
}

static void find_method_offsets(struct hotspot_tables *tables, struct hotspot_offsets *at)
{
	at->method_const = offset_of(tables, "Method::_constMethod");
	at->const_pool = offset_of(tables, "ConstMethod::_constants");
	at->const_flags = offset_of(tables, "ConstMethod::_flags._flags ConstMethod::_flags");
	at->const_code_size = offset_of(tables, "ConstMethod::_code_size");
	at->const_name = offset_of(tables, "ConstMethod::_name_index");
	at->const_size = offset_of(tables, "ConstMethod");
	at->pool_holder = offset_of(tables, "ConstantPool::_pool_holder");
	at->pool_size = offset_of(tables, "ConstantPool");
	at->source_file =
		offset_of(tables, "ConstantPool::_source_file_name_index InstanceKlass::_source_file_name_index");
	at->class_name = offset_of(tables, "Klass::_name");
	/* Java 12 to 14 keep it in the upper half of another field. */
	if (hotspot_has(tables, "Symbol::_length"))
		at->symbol_length = offset_of(tables, "Symbol::_length");
	else
		at->symbol_length = (uint16_t)(offset_of(tables, "Symbol::_length_and_refcount") + 2);
	at->symbol_body = offset_of(tables, "Symbol::_body");
}

static struct hotspot_heap read_heap(struct hotspot_tables *tables, uint64_t address)
{
	const struct process_memory *memory = tables->memory;
	uint64_t space = address + hotspot_demand(tables, "CodeHeap::_memory");
	uint64_t map = address + hotspot_demand(tables, "CodeHeap::_segmap");
	uint64_t shift = address + hotspot_demand(tables, "CodeHeap::_log2_segment_size");
	uint64_t low = hotspot_demand(tables, "VirtualSpace::_low_boundary");

	return (struct hotspot_heap){
		.start = memory_read_word(memory, space + low),
		.end = memory_read_word(memory, space + hotspot_demand(tables, "VirtualSpace::_high_boundary")),
		.segment_map = memory_read_word(memory, map + low),
		.segment_shift = MIN(memory_read_number(memory, shift, sizeof(int32_t)), SEGMENT_SHIFT_MAX),
	};
}

static void read_heaps(struct hotspot_tables *tables, struct hotspot_layout *layout)
{
	const struct process_memory *memory = tables->memory;
	uint64_t list, length, items;

	if (layout->version == 8) {
		layout->heaps[layout->n_heaps++] = read_heap(tables, hotspot_demand_word(tables, "CodeCache::_heap"));
		return;
	}
	list = hotspot_demand_word(tables, "CodeCache::_heaps");
	length = list + hotspot_demand(tables, "GrowableArrayBase::_len GenericGrowableArray::_len");
	items = memory_read_word(memory, list + hotspot_demand(tables, "GrowableArray<int>::_data"));
	layout->n_heaps = (uint32_t)MIN(memory_read_number(memory, length, sizeof(int32_t)), HOTSPOT_HEAPS_MAX);
	for (size_t i = 0; i < layout->n_heaps; i++)
		layout->heaps[i] = read_heap(tables, memory_read_word(memory, items + i * sizeof(uint64_t)));
}

/* With -XX:-UsePerfData there is only the number of collections. A class that was in use at some moment cannot be
 * unloaded before another of those has begun.  0 if the JVM has yet to make its heap. */
static uint64_t find_unloadings(struct hotspot_tables *tables)
{
	uint64_t heap = hotspot_demand_word(tables, "Universe::_collectedHeap");

	if (hotspot_demand_word(tables, "PerfMemory::_prologue") != 0) {
		uint64_t counter = hotspot_find_counter(tables, "java.cls.unloadedClasses");

		if (counter != 0)
			return counter;
	}
	/* That collector does not count its cycles. */
	tables->failed |= hotspot_flag_is_set(tables, "UseShenandoahGC");
	return heap == 0 ? 0 : heap + hotspot_demand(tables, "CollectedHeap::_total_collections");
}

static int find_layout(struct hotspot_tables *tables, struct hotspot_layout *layout)
{
	find_blob_offsets(tables, layout->version, &layout->at);
	find_nmethod_offsets(tables, layout->version, &layout->at);
	find_method_offsets(tables, &layout->at);
	layout->has_source_in_pool = hotspot_has(tables, "ConstantPool::_source_file_name_index");
	read_heaps(tables, layout);
	layout->call_stub_return = hotspot_demand_word(tables, "StubRoutines::_call_stub_return_address");
	if (!tables->failed && (layout->call_stub_return == 0 || layout->n_heaps == 0))
		return -EAGAIN;
	/* The JVM has made its counters by then, but not its heap. */
	layout->unloadings = find_unloadings(tables);
	if (tables->failed)
		return -EPROTONOSUPPORT;
	if (layout->unloadings == 0)
		return -EAGAIN;
	layout->has_dense_pc_descs = hotspot_flag_is_set(tables, "DebugNonSafepoints");
	return 0;
}

int hotspot_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		    struct interpreter_facts *ret)
{
	_cleanup_(hotspot_tables_done) struct hotspot_tables tables = { .memory = memory };
	struct hotspot_layout layout = {};
	int r = hotspot_tables_read(&tables, symbols, types);

	STRING_SET(ret->version, "Java");
	if (r < 0)
		return r;
	layout.version = read_version(&tables);
	if (layout.version == 0 && !tables.failed)
		return -EAGAIN;
	snprintf(ret->version, sizeof(ret->version), "Java %u", layout.version);
	if (!KNOWS_FRAMES || layout.version < VERSION_MIN || layout.version > VERSION_MAX)
		return -EPROTONOSUPPORT;
	r = find_layout(&tables, &layout);
	if (r < 0)
		return r;

	/* The heaps are parts of one reservation. */
	ret->code_start = UINT64_MAX;
	for (size_t i = 0; i < layout.n_heaps; i++) {
		ret->code_start = MIN(ret->code_start, layout.heaps[i].start);
		ret->code_end = MAX(ret->code_end, layout.heaps[i].end);
	}
	static_assert(sizeof(layout) <= sizeof(ret->details), "the details hold a layout");
	memcpy(ret->details, &layout, sizeof(layout));
	return ret->code_end - ret->code_start <= CODE_CACHE_SIZE_MAX ? 0 : -EPROTONOSUPPORT;
}
