/* scanner: the model's way to /proc. It has the opener read processes, and keeps the answers until a pass applies them.
 * Only a few routine requests are out at a time, so that one for which samples are waiting is never far back
 * in line. */
#pragma once

#include "daemon/loop/loop.h"
#include "daemon/machine/machine.h"
#include "daemon/pipeline/host.h"

DEFINE_VEC(answer_vec, struct byte_vec);

struct scanner {
	const struct loop *loop;
	const struct host *host;
	struct requests *requests;
	struct timer *pass;      /* triggered by an answer for which samples may be waiting */
	struct machine *machine; /* its owner sets this before the first request */
	bool hears_of_owners;    /* as in struct machine_host; a source sets this when it is opened */

	bool has_listed;
	struct u32_vec backlog; /* pids for routine requests */
	struct index_hash in_backlog;
	size_t n_out;
	struct answer_vec answers;
};

/* It must not move afterwards. */
void scanner_init(struct scanner *scanner, const struct loop *loop, const struct host *host, struct requests *requests,
		  struct timer *pass);
void scanner_done(struct scanner *scanner);

struct machine_host scanner_machine_host(struct scanner *scanner);

/* Has the model discover every process of the cgroup, or of the machine if that is NULL. */
int scanner_list_processes(struct scanner *scanner, const char *cgroup);

/* Every record up to now must have been applied. */
void scanner_apply_answers(struct scanner *scanner);

bool scanner_is_idle(const struct scanner *scanner);
