/* Finds the blobs of a code cache, and notices when one has gone. This runs in the reader. */

#include "daemon/runtime/hotspot-jvm.h"
#include "daemon/runtime/hotspot-tables.h"

/* In the map of segments. Any other byte is a number of segments to go back, and 0 is a block's first. */
#define FREE_SEGMENT 0xff

/* One reading of the map, and so many of them: enough for a blob of 16 MiB. */
#define MAP_PIECE_SIZE 1024
#define MAP_PIECES_MAX 512

#define FRAME_WORDS_MAX (1024 * 1024)

/* If a blob goes so soon after it was in use, others are expected to for some time. */
#define HASTY_NS (500 * NS_PER_MS)
#define HASTE_LASTS_NS (10 * NS_PER_S)

/* A census takes about a microsecond for each blob. */
#define CENSUS_INTERVAL_NS (2 * NS_PER_S)
#define CENSUS_READS_MAX 16384
#define CENSUS_PIECE_SIZE 4096

/* Returns the start of the block, or 0. */
static uint64_t find_block(const struct hotspot_jvm *jvm, const struct hotspot_heap *heap, uint64_t address)
{
	uint64_t segment = (address - heap->start) >> heap->segment_shift;

	for (unsigned n_pieces = 0; n_pieces < MAP_PIECES_MAX; n_pieces++) {
		uint64_t first = segment - MIN(segment, MAP_PIECE_SIZE - 1);
		uint8_t piece[MAP_PIECE_SIZE];

		if (!jvm->memory->read(jvm->memory, heap->segment_map + first, piece, segment - first + 1))
			return 0;
		while (segment >= first) {
			uint8_t back = piece[segment - first];

			if (back == 0)
				return heap->start + (segment << heap->segment_shift);
			if (back == FREE_SEGMENT || back > segment)
				return 0;
			segment -= back;
		}
	}
	return 0;
}

static int32_t int_field(struct cursor copy, size_t offset)
{
	return (int32_t)hotspot_field(copy, offset, sizeof(int32_t));
}

static uint64_t plus_int_field(uint64_t base, struct cursor copy, size_t offset)
{
	return base + (uint64_t)int_field(copy, offset);
}

/* Java 9 to 22 keep some addresses, where the others keep offsets from `base`. */
static uint64_t place_field(const struct hotspot_layout *layout, uint64_t base, struct cursor copy, size_t offset)
{
	if (layout->version >= 9 && layout->version <= 22)
		return hotspot_field(copy, offset, sizeof(uint64_t));
	return plus_int_field(base, copy, offset);
}

static uint64_t find_metadata(const struct hotspot_layout *layout, uint64_t start, struct cursor copy)
{
	const struct hotspot_offsets *at = &layout->at;

	if (layout->version >= 25)
		return plus_int_field(hotspot_field(copy, at->blob_mutable_data, 8), copy, at->blob_relocation_size);
	if (layout->version >= 23)
		return plus_int_field(start, copy, at->blob_data) + hotspot_field(copy, at->nmethod_metadata, 2);
	return plus_int_field(start, copy, at->nmethod_metadata);
}

static void take_nmethod(const struct hotspot_layout *layout, struct cursor copy, struct hotspot_blob *blob)
{
	const struct hotspot_offsets *at = &layout->at;
	bool is_apart = layout->version >= 23;
	uint64_t data = is_apart ? hotspot_field(copy, at->nmethod_immutable_data, 8) : blob->start, pc_descs_end;

	blob->compile_id = (uint32_t)int_field(copy, at->nmethod_id);
	blob->original_pc_offset = int_field(copy, at->nmethod_original_pc);
	blob->method = hotspot_field(copy, at->nmethod_method, 8);
	blob->osr_entry = hotspot_field(copy, at->nmethod_osr_entry, 8);
	if (blob->kind == BLOB_NATIVE_WRAPPER)
		return;
	blob->deopt_handler = place_field(layout, blob->start, copy, at->nmethod_deopt);
	blob->deopt_mh_handler = place_field(layout, blob->start, copy, at->nmethod_deopt_mh);
	blob->metadata = find_metadata(layout, blob->start, copy);
	blob->scopes = place_field(layout, data, copy, at->nmethod_scopes);
	blob->pc_descs = plus_int_field(data, copy, at->nmethod_pcs);
	pc_descs_end = is_apart ? blob->scopes : plus_int_field(data, copy, at->nmethod_pcs_end);
	if (pc_descs_end > blob->pc_descs)
		blob->n_pc_descs = (pc_descs_end - blob->pc_descs) / MAX(at->pc_desc_size, 1);
}

/* The JVM's own code gets its name in brackets, which no method has. */
static void take_name(struct hotspot_jvm *jvm, struct hotspot_blob *blob)
{
	char name[64], shown[sizeof(name) + 2];

	hotspot_read_string(jvm->memory, blob->name, name, sizeof(name));
	if (streq(name, "nmethod"))
		blob->kind = BLOB_COMPILED;
	else if (streq(name, "native nmethod"))
		blob->kind = BLOB_NATIVE_WRAPPER;
	else if (streq(name, "Interpreter"))
		blob->kind = BLOB_INTERPRETER;
	else if (streq(name, "I2C/C2I adapters"))
		blob->kind = BLOB_ADAPTERS;
	else if (strstr(name, "unwind_exception"))
		blob->kind = BLOB_UNWINDER;
	snprintf(shown, sizeof(shown), "[%s]", name);
	blob->function = NO_FUNCTION;
	if (!blob_is_nmethod(blob) && *name)
		blob->function = function_texts_add(&jvm->functions, shown, "");
}

/* No two compilations have one id. */
static uint64_t identity_of(const struct hotspot_offsets *at, struct cursor copy)
{
	uint64_t fields[] = { hotspot_field(copy, at->blob_name, 8), hotspot_field(copy, at->nmethod_method, 8),
			      (uint64_t)int_field(copy, at->nmethod_id) };

	return digest_of(fields, sizeof(fields)).low;
}

static uint64_t first_seen_ns(const struct hotspot_jvm *jvm, uint64_t start, struct cursor copy)
{
	const struct counted_blob *counted = counted_blob_hash_get(&jvm->census, start);

	if (counted && counted->identity == identity_of(&jvm->layout.at, copy))
		return counted->since_ns;
	return hotspot_now_ns(jvm);
}

static struct hotspot_blob take_blob(struct hotspot_jvm *jvm, uint64_t start, struct cursor copy)
{
	const struct hotspot_layout *layout = &jvm->layout;
	const struct hotspot_offsets *at = &layout->at;
	int32_t frame_words = int_field(copy, at->blob_frame_size);
	int32_t prologue_size = int_field(copy, at->blob_frame_complete);
	struct hotspot_blob blob = {
		.start = start,
		.end = plus_int_field(start, copy, at->blob_size),
		.code = place_field(layout, start, copy, at->blob_code),
		.name = hotspot_field(copy, at->blob_name, 8),
		.frame_size = frame_words > 0 && frame_words < FRAME_WORDS_MAX ? 8 * (uint32_t)frame_words : 0,
		.serial = ++jvm->last_blob_serial,
	};

	if (layout->version >= 23)
		prologue_size = (int16_t)prologue_size;
	blob.frame_complete = blob.code + (uint64_t)MAX(prologue_size, 0);
	take_name(jvm, &blob);
	if (blob_is_nmethod(&blob))
		take_nmethod(layout, copy, &blob);
	blob.first_seen_ns = first_seen_ns(jvm, start, copy);
	return blob;
}

static bool is_same_blob(const struct hotspot_layout *layout, const struct hotspot_blob *blob, struct cursor copy)
{
	const struct hotspot_offsets *at = &layout->at;

	if (blob->name != hotspot_field(copy, at->blob_name, 8) ||
	    blob->end != plus_int_field(blob->start, copy, at->blob_size))
		return false;
	if (!blob_is_nmethod(blob))
		return true;
	/* Up to Java 19, an nmethod whose class is unloaded lingers without its Method. */
	return blob->compile_id == (uint32_t)int_field(copy, at->nmethod_id) &&
	       blob->method == hotspot_field(copy, at->nmethod_method, 8);
}

static void forget(struct hotspot_jvm *jvm, const struct hotspot_blob *gone)
{
	uint64_t now_ns = hotspot_now_ns(jvm);

	if (blob_is_nmethod(gone) && now_ns < gone->last_used_ns + HASTY_NS)
		jvm->hasty_until_ns = now_ns + HASTE_LASTS_NS;
	hotspot_blob_hash_remove(&jvm->blobs, gone->start);
}

/* False unless its block is in use. One that is freed keeps its bytes, but for a flag. */
static bool read_header(const struct hotspot_jvm *jvm, uint64_t start, uint8_t bytes[static HOTSPOT_HEADER_SIZE_MAX],
			struct cursor *ret)
{
	const struct hotspot_offsets *at = &jvm->layout.at;
	struct cursor copy = cursor_over(bytes, HOTSPOT_HEADER_SIZE_MAX);

	if (!jvm->memory->read(jvm->memory, start - at->block_size, bytes, copy.left) ||
	    hotspot_field(copy, at->block_used, 1) == 0)
		return false;
	cursor_take(&copy, at->block_size);
	*ret = copy;
	return true;
}

static void count_blob(const struct hotspot_jvm *jvm, uint64_t start, struct counted_blob_hash *census)
{
	uint8_t bytes[HOTSPOT_HEADER_SIZE_MAX];
	struct cursor copy;

	if (read_header(jvm, start, bytes, &copy))
		(void)counted_blob_hash_put(
			census, start,
			(struct counted_blob){ identity_of(&jvm->layout.at, copy), first_seen_ns(jvm, start, copy) });
}

/* The map can be read only as far as the heap has grown. */
static void count_heap(const struct hotspot_jvm *jvm, const struct hotspot_heap *heap, size_t *n_reads,
		       struct counted_blob_hash *census)
{
	uint64_t n_segments = (heap->end - heap->start) >> heap->segment_shift;

	for (uint64_t first = 0; first < n_segments && ++*n_reads < CENSUS_READS_MAX; first += CENSUS_PIECE_SIZE) {
		size_t size = MIN(n_segments - first, CENSUS_PIECE_SIZE), n_used = 0;
		uint8_t piece[CENSUS_PIECE_SIZE];

		if (!jvm->memory->read(jvm->memory, heap->segment_map + first, piece, size))
			return;
		/* Through /proc, what is only reserved reads as zeroes. */
		for (size_t i = 0; i < size; i++)
			n_used += piece[i] != 0;
		if (n_used == 0)
			return;
		for (size_t i = 0; i < size; i++)
			if (piece[i] == 0 && ++*n_reads < CENSUS_READS_MAX)
				count_blob(jvm,
					   heap->start + ((first + i) << heap->segment_shift) +
						   jvm->layout.at.block_size,
					   census);
	}
}

void hotspot_take_census_if_due(struct hotspot_jvm *jvm)
{
	struct counted_blob_hash census = {};
	uint64_t now_ns = hotspot_now_ns(jvm);
	size_t n_reads = 0;

	if (now_ns < jvm->next_census_ns)
		return;
	if (now_ns < jvm->hasty_until_ns) {
		jvm->next_census_ns = now_ns + CENSUS_INTERVAL_NS;
		for (size_t i = 0; i < jvm->layout.n_heaps; i++)
			count_heap(jvm, &jvm->layout.heaps[i], &n_reads, &census);
	}
	counted_blob_hash_done(&jvm->census);
	jvm->census = census;
}

bool hotspot_blob_at(struct hotspot_jvm *jvm, uint64_t start, struct hotspot_blob *ret)
{
	struct hotspot_blob *known = hotspot_blob_hash_get(&jvm->blobs, start);
	uint8_t bytes[HOTSPOT_HEADER_SIZE_MAX];
	struct cursor copy = {};
	bool is_used;

	if (known && (known->job == jvm->job || known->kind == BLOB_INTERPRETER)) {
		*ret = *known;
		return true;
	}
	is_used = read_header(jvm, start, bytes, &copy);
	if (known && !(is_used && is_same_blob(&jvm->layout, known, copy))) {
		forget(jvm, known);
		known = NULL;
	}
	if (!is_used)
		return false;
	*ret = known ? *known : take_blob(jvm, start, copy);
	ret->job = jvm->job;

	(void)hotspot_blob_hash_put(&jvm->blobs, start, *ret);
	return true;
}

bool hotspot_blob_around(struct hotspot_jvm *jvm, uint64_t address, struct hotspot_blob *ret)
{
	for (size_t i = 0; i < jvm->layout.n_heaps; i++) {
		const struct hotspot_heap *heap = &jvm->layout.heaps[i];
		uint64_t block;

		if (address < heap->start || address >= heap->end)
			continue;
		block = find_block(jvm, heap, address);
		if (block == 0 || !hotspot_blob_at(jvm, block + jvm->layout.at.block_size, ret))
			return false;
		return address >= ret->code && address < ret->end;
	}
	return false;
}

bool hotspot_prove_blob(struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t sample_ns)
{
	struct hotspot_blob *known = hotspot_blob_hash_get(&jvm->blobs, blob->start);

	if (known)
		known->last_used_ns = sample_ns;
	return blob->first_seen_ns <= sample_ns ||
	       (hotspot_is_calm(jvm, sample_ns) && sample_ns >= jvm->hasty_until_ns);
}
