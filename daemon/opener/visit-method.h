/* visit-method: a way of looking at all threads once. The thread that makes the visits (visits.c) has one of these. */
#pragma once

#include "common/vec.h"
#include "daemon/capture/bpf/visitor.h"

struct visit_plan {
	const char *cgroup; /* NULL for the whole machine */
	uint32_t n_parts, part;
	uint32_t stack_size;
	uint64_t shunned[VISITORS_MAX]; /* as in visitor.h */
};

/* It takes the records of visit-format.h, other than the end. A failure ends the visit. */
struct visit_output {
	struct byte_vec bytes;
	int (*flush_if_full)(struct visit_output *output);
};

struct visitor {
	enum visit_method method;
	void (*prepare)(
		struct visitor *visitor); /* before each visit, for what is done once and takes long; may be NULL */
	int (*visit)(struct visitor *visitor, const struct visit_plan *plan, struct visit_output *output);
	void (*obey)(struct visitor *visitor, struct visit_order order);
	void (*free)(struct visitor *visitor);

	/* As in visitor.h, for other threads to read. NULL if it reads no memory. */
	const volatile __u64 *owner_being_read;
};

/* Fails if the kernel refuses even the plainest program. */
int visitor_new_bpf(struct visitor **ret);

int visitor_new_proc(struct visitor **ret);
