/* jit-files: where a runtime writes the names of the code that it generates.
 * All runtimes follow perf's two conventions. A perf map is a text file at a fixed path. A jitdump file may be in any
 * directory, so the runtime maps it as code, and the kernel's record of that mapping reveals the path. The pid in
 * either name is the one that the process sees, and the paths are under the process's own root. */
#pragma once

#include "common/macro.h"

#define JIT_MAP_DIRECTORY "/tmp"

struct jit_file_name {
	char text[32];
};

static inline struct jit_file_name jit_map_name(uint32_t pid)
{
	struct jit_file_name name;

	snprintf(name.text, sizeof(name.text), "perf-%u.map", pid);
	return name;
}

static inline struct jit_file_name jit_dump_name(uint32_t pid)
{
	struct jit_file_name name;

	snprintf(name.text, sizeof(name.text), "jit-%u.dump", pid);
	return name;
}

/* For a caller that does not know the pid which the process sees. */
static inline bool jit_dump_name_is_possible(const char *name)
{
	return startswith(name, "jit-") && endswith(name, ".dump");
}
