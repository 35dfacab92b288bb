/* hotspot-tables: reads the tables in which a JVM describes its own structures, its flags and its counters. */
#pragma once

#include "daemon/runtime/hotspot.h"

struct hotspot_entry {
	char name[64];  /* "Type::field", or "Type" for its size */
	uint64_t value; /* the field's offset, or its address if it is static */
};

DEFINE_VEC(hotspot_entry_vec, struct hotspot_entry);

struct hotspot_tables {
	const struct process_memory *memory;
	struct hotspot_entry_vec entries;
	bool failed; /* something that was demanded is not there */
};

/* Reads what is said of these types. NULL ends them. -EPROTONOSUPPORT if the tables have a form that is not known. */
int hotspot_tables_read(struct hotspot_tables *tables, const struct runtime_symbol *symbols, const char *const *types);
void hotspot_tables_done(struct hotspot_tables *tables);

bool hotspot_has(const struct hotspot_tables *tables, const char *name);

/* The value of the first of these names that is there. They are separated by blanks. */
uint64_t hotspot_demand(struct hotspot_tables *tables, const char *names);

/* The word that such a static field holds. */
uint64_t hotspot_demand_word(struct hotspot_tables *tables, const char *names);

bool hotspot_flag_is_set(struct hotspot_tables *tables, const char *name);

/* The address of a counter that jstat would show, or 0. */
uint64_t hotspot_find_counter(struct hotspot_tables *tables, const char *name);

/* Reads a C string, and cuts it to fit. It is empty if it cannot be read. */
void hotspot_read_string(const struct process_memory *memory, uint64_t address, char *out, size_t size);
