/* debug-sources: where the debug file of a distribution's binary can be had, for just the build that ran. */
#pragma once

#include "common/macro.h"

struct debug_sources {
	const char *server; /* the distribution's debuginfod, if the file is or may be one of its own; or NULL */
	char package[256];  /* as NAME=VERSION, if apt has one for this very build; or "" */
	bool lacks_library; /* libdebuginfod1, on a system that has dpkg */
};

/* `root` is the process's if that is not ours, and else NULL. */
struct debug_sources debug_sources_of(const char *path, const char *build_id, const char *root);
