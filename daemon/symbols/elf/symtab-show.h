/* symtab-show: the name that people see for a symbol, which tells its function from the file's others.
 *
 *   parse(int)                    it has overloads
 *   helper (util.c)               another file has a static function of that name
 *   count_apples | count_pears    the linker has folded identical functions into one
 */
#pragma once

#include "daemon/symbols/elf/symtab.h"

/* Allocated; NULL without memory. */
char *symtab_show(struct symtab *symtab, const struct symbol *symbol);
