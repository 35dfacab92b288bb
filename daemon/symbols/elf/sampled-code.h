/* sampled-code: reads a file's instructions around an address, once that has been sampled and no table covers it.
 * The cost follows the functions that run, and not the size of the file, which for a browser is 200 MiB without CFI. */
#pragma once

#include "daemon/isa/late-rule.h"
#include "daemon/symbols/elf/elf-file.h"

struct sampled_code;

/* The file stays the caller's, who passes a descriptor of it to each later call. `covered` has the functions that have
 * CFI, in order. -ENOEXEC if the instructions are of an unknown kind. */
int sampled_code_new(const struct elf_file *file, const struct range_vec *covered, struct sampled_code **ret);
void sampled_code_free(struct sampled_code *code);
size_t sampled_code_bytes(const struct sampled_code *code);

/* Whether the address is in code that has no CFI. */
bool sampled_code_is_bare(const struct sampled_code *code, uint64_t address);

/* The address may have the bits of late-rule.h. */
struct late_rule sampled_code_find_rule(struct sampled_code *code, int fd, uint64_t address);

/* False if it cannot be told where the address's function begins. */
bool sampled_code_find_start(struct sampled_code *code, int fd, uint64_t address, uint64_t *ret);
