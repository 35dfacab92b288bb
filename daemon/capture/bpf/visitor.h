/* visitor: what the BPF program that visits threads (visitor.bpf.c) and the opener's thread that runs it agree on.
 *
 * The program is a task iterator: the kernel calls it for each thread while the opener reads from a descriptor. It
 * writes nothing there, but into a map that the opener has mapped. When that has a copy or is full, the read ends with
 * EAGAIN, and the next one goes on with the thread that was turned away. */
#pragma once

#include "daemon/capture/bpf/copier.h"
#include "daemon/capture/visit-format.h"

/* Powers of two. A thread is in one of so many slots, or else is copied at every visit. */
#define VISITOR_SLOTS 65536
#define VISITOR_PROBES 4

#define VISITOR_HEADS 4096
#define VISITOR_KERNEL_FRAMES 127
#define VISITOR_STACK_SIZE (192 * 1024)
#define VISITOR_PAGE_SIZE 4096

/* For history, for each recording session, and for those that are stuck in some process's memory. */
#define VISITORS_MAX 16

/* Of memory that has answered, but slowly. */
#define SLOW_OWNERS_MAX 8

/* Tids come in order, so this keeps the memory that a visit touches in order too. */
static inline __u32 visitor_slot(__u32 tid, __u32 probe)
{
	return (tid + probe * 7919) % VISITOR_SLOTS;
}

/* A thread as it was last copied. */
struct known_thread {
	__u32 tid;
	__u32 identity; /* a digest of its start, its names, its user and its cgroup */
	__u32 n_switches;
	__u16 visit; /* the last that has met it */
	__u8 is_unwanted, wants_copy;
};

struct visitor_memory {
	/* The opener writes these before each visit. */
	__u64 cgroup_id; /* or 0 for the whole machine */
	__u32 n_parts, part;
	__u32 stack_size, bounded_stack_size; /* the second is for a stack whose end is known */
	__u16 visit;
	__u64 shunned[VISITORS_MAX + SLOW_OWNERS_MAX]; /* owners whose memory is not read, or zeroes */

	/* A read of memory can block for as long as its owner likes. That is a user, or one of root's processes. */
	__u64 owner_being_read; /* or 0 */
	__u64 last_owner;

	/* The program's notes. The opener zeroes the first two before each visit. */
	__u64 arrival_ns; /* when the visitor got its CPU, on the scheduler's clock for tasks */
	__u64 last_cgroup_id;
	__u32 is_last_cgroup_wanted;
	__u32 wanted_stack_size, n_searched_words, n_kept_words, n_frames, is_frame_read;

	/* The opener takes these after each read. */
	__u32 n_heads, has_copy;
	struct visit_head heads[VISITOR_HEADS];
	struct visit_copy copy;
	__u64 kernel_frames[VISITOR_KERNEL_FRAMES];
	__u64 stack[(VISITOR_STACK_SIZE + VISITOR_PAGE_SIZE) / 8];
	struct recipe_scratch scratch;

	struct known_thread known[VISITOR_SLOTS];
};

struct visitor_settings {
	__u32 has_pid_namespace; /* profd is not in the first one */
	__s32 poll_calls[3], select_calls[2];
};
