#include "daemon/roles/confine.h"

#include <linux/capability.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/macro.h"

#define WORKER_MEMORY_MAX (2048 * MIB)

int confine_drop_capabilities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, none) < 0)
		return negative_errno();
	return 0;
}

bool confine_has_capability(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

	return syscall(SYS_capget, &header, held) == 0 &&
	       (held[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

/* Of those that the calling thread has. */
static int keep_only(const int *capabilities, size_t n)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], kept[_LINUX_CAPABILITY_U32S_3] = {};

	if (syscall(SYS_capget, &header, held) < 0)
		return negative_errno();
	for (size_t i = 0; i < n; i++) {
		int word = CAP_TO_INDEX(capabilities[i]);

		kept[word].effective = kept[word].permitted |= held[word].permitted & CAP_TO_MASK(capabilities[i]);
	}
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capset, &header, kept) < 0)
		return negative_errno();
	return 0;
}

int confine_to_locking_memory(void)
{
	return keep_only(&(int){ CAP_IPC_LOCK }, 1);
}

int confine_opener(void)
{
	/* The unit says what each is for. Outside it, the last two stand in for the first. */
	static const int needed[] = { CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH,
				      CAP_SYSLOG,    CAP_PERFMON,    CAP_CHECKPOINT_RESTORE };

	return keep_only(needed, ARRAY_SIZE(needed));
}

int confine_forbid_core_dumps(void)
{
	/* A core_pattern that pipes to a program ignores the limit. */
	if (setrlimit(RLIMIT_CORE, &(struct rlimit){}) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return negative_errno();
	return 0;
}

static int filter_system_calls(void)
{
	static const int allowed[] = {
		SCMP_SYS(brk),          SCMP_SYS(clock_gettime), SCMP_SYS(close),       SCMP_SYS(exit),
		SCMP_SYS(exit_group),   SCMP_SYS(fcntl),         SCMP_SYS(fstat),       SCMP_SYS(ftruncate),
		SCMP_SYS(futex),        SCMP_SYS(lseek),         SCMP_SYS(madvise),     SCMP_SYS(memfd_create),
		SCMP_SYS(mmap),         SCMP_SYS(mprotect),      SCMP_SYS(mremap),      SCMP_SYS(munmap),
		SCMP_SYS(newfstatat),   SCMP_SYS(poll),          SCMP_SYS(ppoll),       SCMP_SYS(pread64),
		SCMP_SYS(pwrite64),     SCMP_SYS(read),          SCMP_SYS(recvmsg),     SCMP_SYS(restart_syscall),
		SCMP_SYS(rt_sigreturn), SCMP_SYS(sendmsg),       SCMP_SYS(write),
#ifdef __SANITIZE_ADDRESS__
		SCMP_SYS(getpid),       SCMP_SYS(gettid),        SCMP_SYS(sigaltstack),
#endif
	};
	/* An error rather than death: libdw tries to open files of its own accord, and copes with a refusal. */
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int r = 0;

	if (!filter)
		return -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(allowed) && r == 0; i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	if (r == 0)
		r = seccomp_load(filter);
	seccomp_release(filter);
	return r;
}

int confine_worker(void)
{
	struct rlimit memory;
	int r;

	if (getrlimit(RLIMIT_DATA, &memory) < 0)
		return negative_errno();
	memory.rlim_cur = memory.rlim_max = MIN(memory.rlim_max, WORKER_MEMORY_MAX);
	/* The sanitizer's shadow memory is larger than any sensible limit. */
#ifndef __SANITIZE_ADDRESS__
	if (setrlimit(RLIMIT_DATA, &memory) < 0)
		return negative_errno();
#endif
	r = confine_drop_capabilities();
	if (r < 0)
		return r;
	return filter_system_calls();
}
