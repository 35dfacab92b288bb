/* copier-load: loads the copier (copier.h) for the loop, when a process first needs it.
 *
 * A program writes to one event on each CPU, and each set of counters has rings of its own. So each set gets an
 * instance of the program, which the loop knows by a number. The instances share the recipes, and stay loaded. */
#pragma once

#include "daemon/opener/pool.h"

int copier_serve_open(struct call *call);

/* The map of the recipes, which is never closed. Negative until the loop has first asked for it. */
int copier_recipes_fd(void);

/* PROC_PID_INIT_INO in the kernel. */
#define FIRST_PID_NAMESPACE 0xeffffffcU
