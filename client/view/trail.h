/* trail: the rows that were opened on the way down, and the samples that they leave. It goes by names, so it holds for
 * each new profile. */
#pragma once

#include "client/analysis/summary.h"

/* The strings are the trail's. */
struct step {
	enum grouping by; /* never BY_LINE */
	uint32_t name, label;
	uint32_t image, process_name;
	uint32_t pid, tid;
	bool is_inlined;
};

DEFINE_VEC(step_vec, struct step);

struct trail {
	struct step_vec steps;
	struct strtab strings;
};

void trail_done(struct trail *trail);

/* A line stands for its function. */
int trail_push(struct trail *trail, const struct profile *profile, enum grouping by, const struct ranked_row *row);
void trail_pop(struct trail *trail);

/* The last function or image, which takes the place of those before it; or NULL. */
const struct step *trail_focus(const struct trail *trail);

/* Whether a brief answer, in which processes of one name share their stacks, would give wrong rows. */
bool trail_needs_whole_answer(const struct trail *trail, enum grouping shown);

/* Such as "nginx.service > nginx[812]", allocated. */
char *trail_describe(const struct trail *trail);

struct scope {
	struct profile profile; /* borrows all but its stacks from the whole one */
	uint64_t weight;
	uint64_t whole;           /* the weight without regard to the focus, of which shares are taken */
	struct byte_vec is_focus; /* by function; empty without a focus */
};

/* `ret` starts zeroed. */
int trail_narrow(const struct trail *trail, const struct profile *profile, struct scope *ret);
void scope_done(struct scope *scope);
