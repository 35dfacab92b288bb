#include "daemon/runtime/hotspot-tables.h"

/* A JVM has about a quarter as many of each. */
#define ROWS_MAX 8192

#define SMALLEST_PAGE_SIZE 4096

/* VMStructEntry and VMTypeEntry, in vmStructs.hpp. The JVM exports their sizes, which guard against a change. */
struct field_row {
	uint64_t type, field, field_type;
	int32_t is_static;
	uint64_t offset, address;
};

struct type_row {
	uint64_t type, base_type;
	int32_t kinds[3];
	uint64_t size;
};

void hotspot_read_string(const struct process_memory *memory, uint64_t address, char *out, size_t size)
{
	/* The next page need not be there. */
	size_t n_in_page = MIN(size - 1, SMALLEST_PAGE_SIZE - address % SMALLEST_PAGE_SIZE);

	memset(out, 0, size);
	if (!memory->read(memory, address, out, size - 1) && !memory->read(memory, address, out, n_in_page))
		*out = '\0';
}

static bool is_listed(const char *type, const char *const *types)
{
	for (; *types; types++)
		if (streq(*types, type))
			return true;
	return false;
}

static int read_fields(struct hotspot_tables *tables, uint64_t address, const char *const *types)
{
	const struct process_memory *memory = tables->memory;
	uint64_t last_type = 0;
	char type[28] = "";

	for (size_t i = 0; i < ROWS_MAX; i++) {
		struct hotspot_entry entry;
		struct field_row row;
		char field[34];

		if (!memory->read(memory, address + i * sizeof(row), &row, sizeof(row)))
			return -EIO;
		if (row.type == 0)
			return 0;
		if (row.type != last_type)
			hotspot_read_string(memory, row.type, type, sizeof(type));
		last_type = row.type;
		if (!is_listed(type, types))
			continue;
		hotspot_read_string(memory, row.field, field, sizeof(field));
		snprintf(entry.name, sizeof(entry.name), "%s::%s", type, field);
		entry.value = row.is_static ? row.address : row.offset;
		if (hotspot_entry_vec_push(&tables->entries, entry) < 0)
			return -ENOMEM;
	}
	return -EPROTONOSUPPORT;
}

static int read_sizes(struct hotspot_tables *tables, uint64_t address, const char *const *types)
{
	const struct process_memory *memory = tables->memory;

	for (size_t i = 0; i < ROWS_MAX; i++) {
		struct hotspot_entry entry;
		struct type_row row;

		if (!memory->read(memory, address + i * sizeof(row), &row, sizeof(row)))
			return -EIO;
		if (row.type == 0)
			return 0;
		hotspot_read_string(memory, row.type, entry.name, sizeof(entry.name));
		entry.value = row.size;
		if (is_listed(entry.name, types) && hotspot_entry_vec_push(&tables->entries, entry) < 0)
			return -ENOMEM;
	}
	return -EPROTONOSUPPORT;
}

int hotspot_tables_read(struct hotspot_tables *tables, const struct runtime_symbol *symbols, const char *const *types)
{
	const struct process_memory *memory = tables->memory;
	uint64_t field_stride = memory_read_word(memory, symbols[HOTSPOT_FIELD_STRIDE].address);
	uint64_t type_stride = memory_read_word(memory, symbols[HOTSPOT_TYPE_STRIDE].address);
	int r;

	if (symbols[HOTSPOT_FIELD_STRIDE].address == 0 || symbols[HOTSPOT_TYPE_STRIDE].address == 0)
		return -EPROTONOSUPPORT;
	/* The library's constructors set them. */
	if (field_stride == 0 || type_stride == 0)
		return -EAGAIN;
	if (field_stride != sizeof(struct field_row) || type_stride != sizeof(struct type_row))
		return -EPROTONOSUPPORT;
	r = read_fields(tables, memory_read_word(memory, symbols[HOTSPOT_FIELDS].address), types);
	if (r < 0)
		return r;
	return read_sizes(tables, memory_read_word(memory, symbols[HOTSPOT_TYPES].address), types);
}

void hotspot_tables_done(struct hotspot_tables *tables)
{
	hotspot_entry_vec_done(&tables->entries);
}

static const struct hotspot_entry *find_entry(const struct hotspot_tables *tables, const char *names)
{
	for (size_t length; *names; names += length + (names[length] == ' ')) {
		length = strcspn(names, " ");
		VEC_FOREACH(entry, &tables->entries)
			if (strncmp(entry->name, names, length) == 0 && entry->name[length] == '\0')
				return entry;
	}
	return NULL;
}

bool hotspot_has(const struct hotspot_tables *tables, const char *name)
{
	return find_entry(tables, name) != NULL;
}

uint64_t hotspot_demand(struct hotspot_tables *tables, const char *names)
{
	const struct hotspot_entry *entry = find_entry(tables, names);

	tables->failed |= !entry;
	return entry ? entry->value : 0;
}

uint64_t hotspot_demand_word(struct hotspot_tables *tables, const char *names)
{
	return memory_read_word(tables->memory, hotspot_demand(tables, names));
}

bool hotspot_flag_is_set(struct hotspot_tables *tables, const char *name)
{
	const struct process_memory *memory = tables->memory;
	uint64_t flag = hotspot_demand_word(tables, "JVMFlag::flags Flag::flags");
	uint64_t n_flags = hotspot_demand_word(tables, "JVMFlag::numFlags Flag::numFlags");
	uint64_t size = hotspot_demand(tables, "JVMFlag Flag");
	uint64_t name_offset = hotspot_demand(tables, "JVMFlag::_name Flag::_name");
	uint64_t value_offset = hotspot_demand(tables, "JVMFlag::_addr Flag::_addr");

	for (uint64_t i = 0; i < MIN(n_flags, ROWS_MAX); i++, flag += size) {
		char found[48];

		hotspot_read_string(memory, memory_read_word(memory, flag + name_offset), found, sizeof(found));
		if (streq(found, name))
			return memory_read_number(memory, memory_read_word(memory, flag + value_offset), 1) != 0;
	}
	return false;
}

static uint64_t read_int(const struct hotspot_tables *tables, uint64_t address)
{
	return memory_read_number(tables->memory, address, sizeof(int32_t));
}

uint64_t hotspot_find_counter(struct hotspot_tables *tables, const char *name)
{
	uint64_t prologue = hotspot_demand_word(tables, "PerfMemory::_prologue");
	uint64_t entry =
		prologue + read_int(tables, prologue + hotspot_demand(tables, "PerfDataPrologue::entry_offset"));
	uint64_t n_entries = read_int(tables, prologue + hotspot_demand(tables, "PerfDataPrologue::num_entries"));
	uint64_t length_offset = hotspot_demand(tables, "PerfDataEntry::entry_length");
	uint64_t name_offset = hotspot_demand(tables, "PerfDataEntry::name_offset");
	uint64_t data_offset = hotspot_demand(tables, "PerfDataEntry::data_offset");

	for (uint64_t i = 0; i < MIN(n_entries, ROWS_MAX); i++, entry += read_int(tables, entry + length_offset)) {
		char found[48];

		hotspot_read_string(tables->memory, entry + read_int(tables, entry + name_offset), found,
				    sizeof(found));
		if (streq(found, name))
			return entry + read_int(tables, entry + data_offset);
	}
	return 0;
}
