/* Keeps the kernel busy in code that it has just loaded. It changes the machine, so it is for a guest. */

#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/loop.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "workload.h"

#define BPF_MS 1200
/* Most of a request's time is spent outside the module. */
#define MODULE_MS 3600

/* Usage: module NAME DEVICE. Loads NAME.ko, makes requests of its device, and unloads it. */
SCENARIO(module)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "%s.ko", arguments[0]);
	if (syscall(SYS_finit_module, open(path, O_RDONLY), "", 0) < 0 || (fd = open(arguments[1], O_RDWR)) < 0)
		err(EXIT_FAILURE, "%s", path);
	FOR_CPU_MS(MODULE_MS)
		for (int i = 0; i < 50; i++)
			ioctl(fd, LOOP_CTL_GET_FREE);
	close(fd);
	/* Samples get their names within a second, but only while the module is there. */
	sleep(3);
	if (syscall(SYS_delete_module, arguments[0], 0) < 0)
		err(EXIT_FAILURE, "unload");
}

/* Usage: bpf NAME [wait]. Sends packets through a slow filter, after a SIGUSR1 if it is to wait. */
SCENARIO(bpf)
{
	static struct bpf_insn code[2000];
	static union bpf_attr attr;
	const size_t n = sizeof(code) / sizeof(*code);
	sigset_t signals;
	int ends[2], program;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (size_t i = 0; i < n; i++)
		code[i] = (struct bpf_insn){ .code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = BPF_REG_1 };
	/* They are repeated, so that they take most of a packet's time. A socket may not have a longer program. */
	code[0] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2, .imm = 16 };
	code[n - 4] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_SUB | BPF_K, .dst_reg = BPF_REG_2, .imm = 1 };
	code[n - 3] =
		(struct bpf_insn){ .code = BPF_JMP | BPF_JNE | BPF_K, .dst_reg = BPF_REG_2, .off = (short)(3 - n) };
	code[n - 2] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	code[n - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	attr.insns = (unsigned long)code;
	attr.insn_cnt = n;
	attr.license = (unsigned long)"MIT";
	snprintf(attr.prog_name, sizeof(attr.prog_name), "%s", arguments[0]);
	program = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
	if (program < 0 || socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) < 0 ||
	    setsockopt(ends[1], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)) < 0)
		err(EXIT_FAILURE, "bpf");
	if (arguments[1])
		sigwaitinfo(&signals, NULL);
	FOR_CPU_MS(BPF_MS)
		for (int i = 0; i < 50; i++)
			send(ends[0], "", 1, 0);
}

DEFINE_MAIN(ENTRY(module), ENTRY(bpf));
