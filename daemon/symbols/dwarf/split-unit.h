/* split-unit: the part of a compilation unit that -gsplit-dwarf has left in a .dwo file, or dwp in a package.
 *
 * The program keeps only a skeleton, with the lines and the addresses. libdw would open the rest by its path, which a
 * confined worker may not, and 0.188 reads no packages. So it is shown a file in memory with the sections of both. */
#pragma once

#include "daemon/symbols/dwarf/dwarf-file.h"

struct split_unit {
	struct dwarf_file file;
	void *headers;
	Dwarf_Die die;
	Dwarf_Half version;
	Dwarf_Addr base; /* the skeleton's */
	struct cursor range_lists;
};

bool unit_is_skeleton(Dwarf_Die *die);

/* Where the compiler wrote the rest. Allocated; NULL if the skeleton does not tell. */
char *skeleton_split_path(Dwarf_Die *skeleton);

/* -ENOENT unless `candidate` has the rest of this very unit. Both files must outlive the unit. */
int split_unit_open(struct split_unit *unit, const struct dwarf_file *program, Dwarf_Die *skeleton,
		    const struct elf_file *candidate);
void split_unit_done(struct split_unit *unit);

/* As dwarf_ranges(), which does not know the skeleton's base address. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t next, Dwarf_Addr *base,
			    Dwarf_Addr *start, Dwarf_Addr *end);
