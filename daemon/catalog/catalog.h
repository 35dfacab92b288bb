/* catalog: the loop's view of all code: mapping -> file -> dso, the kernel's, JITs' and interpreters'.
 * Nothing here blocks. It sends requests to the opener and the symbol workers, and its parts take the replies. Callers
 * use a part directly where only that one is concerned. */
#pragma once

#include "daemon/catalog/interpreters.h"
#include "daemon/catalog/jit.h"
#include "daemon/catalog/kernel-code.h"
#include "daemon/catalog/mapping.h"
#include "daemon/catalog/stack-orders.h"

struct catalog {
	struct catalog_context context;
	struct code_files files;
	struct jobs jobs;
	struct mappings mappings;
	struct kernel_code kernel;
	struct jits jits;
	struct interpreters interpreters;
	struct stack_orders stack_orders;
};

struct catalog_settings {
	struct requests *requests;
	const struct clock *clock;
	const struct recording_origin *origin; /* NULL unless the mappings come from a recording */
	size_t max_held_files;
};

int catalog_new(const struct catalog_settings *settings, struct catalog **ret);
void catalog_free(struct catalog *catalog);

/* For a forked copy, which cannot reach the helpers: from now on, no file is opened or read. */
void catalog_freeze(struct catalog *catalog);

/* Whether the frame's name is on its way, which this sees to. */
bool catalog_await_name(struct catalog *catalog, struct frame frame);

/* The sites that wait for a name or a line, the JITs whose files are being read, and likewise the interpreters. */
size_t catalog_names_pending(const struct catalog *catalog);

/* About once a second. Lets go of what nothing has used for a while. */
void catalog_expire(struct catalog *catalog, uint64_t now_ns);
