/* scanner: has the opener read processes from /proc, and keeps the answers until the model can take them.
 * Only a few routine requests are out at a time, so that one for which samples are waiting is never far back in line.
 */
#pragma once

#include "daemon/machine/machine.h"
#include "daemon/roles/helpers.h"

DEFINE_VEC(answer_vec, struct byte_vec);

/* Zeroed apart from `helpers` to begin with. */
struct scanner {
	struct helpers *helpers;
	struct u32_vec backlog;
	struct index_hash in_backlog;
	size_t n_out;
	struct answer_vec answers;
};

void scanner_done(struct scanner *scanner);
struct machine_host scanner_host(struct scanner *scanner);

/* True if it is a full snapshot, for which samples may be waiting. */
bool scanner_keep_answer(struct scanner *scanner, const struct message *message);

/* Every record up to now must have been applied. */
void scanner_apply_answers(struct scanner *scanner, struct machine *machine);

bool scanner_is_idle(const struct scanner *scanner);
