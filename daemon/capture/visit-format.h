/* visit-format: what a visitor, which is a thread of the opener, and the loop say to each other.
 *
 * Time is divided into periods, and the visitor looks at the threads once in each, at a random moment. It reports those
 * that are off the CPU. Only a thread that has run since its last report is copied again, so most records are a head
 * alone. Each period ends with a visit_end. The BPF program includes this header too. */
#pragma once

#include <linux/types.h>

/* In words of the kernel's struct pt_regs. */
#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
enum {
	VISIT_ARGUMENT_1 = 1,
	VISIT_ARGUMENT_2 = 2,
	VISIT_FP = 29,
	VISIT_SP = 31,
	VISIT_PC = 32,
	VISIT_MODE = 33,
	VISIT_ARGUMENT_0 = 34,
	VISIT_SYSTEM_CALL = 35,
	VISIT_REGISTERS = 36,
};
#define VISIT_IS_32_BIT(mode) (((mode)&0x10) != 0)
#else
enum {
	VISIT_R15 = 0,
	VISIT_R14 = 1,
	VISIT_FP = 4,
	VISIT_ARGUMENT_2 = 12,
	VISIT_ARGUMENT_1 = 13,
	VISIT_ARGUMENT_0 = 14,
	VISIT_SYSTEM_CALL = 15,
	VISIT_PC = 16,
	VISIT_MODE = 17,
	VISIT_SP = 19,
	VISIT_REGISTERS = 21,
};
#define VISIT_IS_32_BIT(mode) ((__u16)(mode) == 0x23)
#endif

/* The visitor's bytes come in messages of up to this size, which need not end with a record. */
#define VISIT_MESSAGE_SIZE_MAX 65536
#define VISIT_RECORD_SIZE_MAX (256 * 1024)

enum thread_state {
	THREAD_RUNNING, /* it is never reported */
	THREAD_RUNNABLE,
	THREAD_THROTTLED,
	THREAD_STOPPED,
	THREAD_IN_IO,
	THREAD_ASLEEP,
	THREAD_BLOCKED, /* signals do not wake it */
	THREAD_IDLE,    /* a kernel thread that says so itself */
	N_THREAD_STATES,
};

enum visit_type {
	VISIT_SAME,
	VISIT_COPY,
	VISIT_END,
};

struct visit_head {
	__u32 tid;
	__u8 type, state;
	__u16 cpu; /* the last that it ran on, or the one that it is queued for */
};

/* The kinds of file that a thread polls, or that its system call's first argument may be. A set has a bit for each. */
enum {
	FILES_LISTENER = 1 << 0, /* a socket without a peer */
	FILES_INTERNET = 1 << 1, /* these two are sockets that have one */
	FILES_LOCAL = 1 << 2,
	FILES_PIPE = 1 << 3,
	FILES_OTHER = 1 << 4,
};

/* Of a longer list, one more than this is counted and none is looked at. */
#define VISIT_FILES_MAX 4

enum {
	COPY_HAS_REGISTERS = 1 << 0,
	COPY_LACKS_STACK = 1 << 1, /* it has a user stack, which could not be copied */
	COPY_MAY_IMPROVE = 1 << 2, /* another attempt may get more */
	COPY_KNOWS_FILES = 1 << 3,
	COPY_HAS_NAMES = 1 << 4, /* the kernel's frames are strings, and not addresses */
};

/* The kernel's frames follow, then the user stack, and then an interpreter's frames as recipe.h describes. */
struct visit_copy {
	struct visit_head head;
	__u64 time_ns, cgroup_id;
	__u32 pid;
	__u32 n_switches; /* times that it has left a CPU */
	__u32 identity;   /* it changes with the thread's name, user or cgroup */
	__u32 kernel_size, stack_size, frames_size;
	__u8 flags, files, n_files;
	__u64 registers[VISIT_REGISTERS];
};

/* Threads that it has not reported are running or gone, if they are in the part that it has visited. */
struct visit_end {
	struct visit_head head;
	__u64 time_ns;
	__u64 begin_ns, period_ns;
	__u64 cpu_ns;        /* that the visitor has used in all */
	__u32 n_parts, part; /* a power of two, or 0 if no thread was visited */
};

#define VISIT_PARTS_MAX 4

/* A finding stands until the thread's next visit, which should not be more than about a minute away. */
#define VISIT_SLOWDOWN_MAX 6

/* A pool's threads have tids in a row, and each part should have its share of them. */
static inline int visit_part_has(__u32 n_parts, __u32 part, __u32 tid)
{
	return n_parts != 0 && ((tid * 0x9e3779b1U >> 30) & (n_parts - 1)) == part;
}

/* Each message from the loop is this, and any number of visit_order. The first one starts the visits. */
struct visit_schedule {
	__u64 period_ns;
	__u64 origin_ns; /* when some period begins */
	__u64 slowdown;  /* a thread is visited in one of 2^slowdown periods */
};

struct visit_order {
	__u32 tid;
	__u32 identity;    /* for the next; a thread that has another by now is not affected */
	__u32 is_unwanted; /* it is not reported while it has that identity. Otherwise, copy it again. */
};

/* What visits get on this machine. */
enum visit_method {
	VISIT_WHOLE_STACKS,
	VISIT_KERNEL_STACKS, /* the kernel lacks the helpers that copy another thread's registers and memory */
	VISIT_PROC,          /* it refuses the BPF program, so the kernel's stacks come from /proc */
};
