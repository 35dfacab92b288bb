#include "tests/fuzz/made-records.h"

#include <sys/mman.h>

#include "daemon/capture/perf/sample-format.h"
#include "tests/fuzz/fuzz.h"

#define PID 100
#define PROGRAM UINT64_C(0x400000)
#define GENERATED UINT64_C(0x7f0000000000)
#define KERNEL UINT64_C(0xffffffff81000000)
#define STACK UINT64_C(0x7ffc00000000)

#define COOKIE 0x100000001

#define IDS(pid, tid) ((uint64_t)(tid) << 32 | (pid))
#define WORDS(...) cursor_over((const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))

static uint64_t time_ns;

struct perf_event_attr made_attr(bool has_all_fields)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.sample_freq = 1000,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN |
			       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP,
		.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED |
			       PERF_FORMAT_TOTAL_TIME_RUNNING,
		.freq = true,
		.sample_id_all = true,
		.comm_exec = true,
		.sample_regs_user = arch_registers_mask(),
		.sample_regs_intr = 1,
	};

	if (has_all_fields) {
		attr.sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_WEIGHT |
				    PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR;
		attr.branch_sample_type = BRANCH_HAS_COUNTERS;
		attr.type = PERF_TYPE_HARDWARE;
		attr.precise_ip = 2;
		attr.inherit = true;
	}
	return attr;
}

void seed_put_bare_record(uint32_t type, const void *body, size_t size)
{
	SEED_PUT(struct perf_event_header, type, 0, (uint16_t)(sizeof(struct perf_event_header) + roundup(size, 8)));
	seed_put(body, size);
	seed_put(&(uint64_t){ 0 }, roundup(size, 8) - size);
}

static void put_sideband(uint32_t type, uint16_t misc, struct cursor fields, const char *text)
{
	const uint64_t trailer[] = { IDS(PID, PID), time_ns += NS_PER_MS, 0, MADE_SIDEBAND };
	size_t text_size = text ? roundup(strlen(text) + 1, 8) : 0;
	char padded[64];

	STRING_SET(padded, text ?: "");
	SEED_PUT(struct perf_event_header, type, misc,
		 (uint16_t)(sizeof(struct perf_event_header) + fields.left + text_size + sizeof(trailer)));
	seed_put(fields.at, fields.left);
	seed_put(padded, text_size);
	seed_put(trailer, sizeof(trailer));
}

static void put_map(uint32_t pid, uint64_t start, uint64_t size, const char *path)
{
	put_sideband(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER,
		     WORDS(IDS(pid, pid), start, size, 0, 8, 77, 0, PROT_EXEC), path);
}

static void append(struct byte_vec *body, struct cursor words)
{
	expect(byte_vec_append(body, (const char *)words.at, words.left) == 0);
}

static void append_user_state(struct byte_vec *body, uint64_t pc)
{
	const struct arch *arch = arch_native();
	uint64_t values[64] = {};

	values[perf_number_of(arch, arch->pc)] = pc;
	values[perf_number_of(arch, arch->sp)] = values[perf_number_of(arch, arch->fp)] = STACK;
	append(body, WORDS(PERF_SAMPLE_REGS_ABI_64));
	for (uint64_t left = arch_registers_mask(); left; left &= left - 1)
		append(body, WORDS(values[__builtin_ctzll(left)]));
	append(body, WORDS(24, STACK + 32, PROGRAM + 0x20, 0, 16));
}

static void put_sample(const struct perf_event_attr *attr, uint32_t pid, uint64_t pc, bool in_kernel)
{
	bool has_all_fields = attr->sample_type & PERF_SAMPLE_RAW;
	_cleanup_(byte_vec_done) struct byte_vec body = {};

	time_ns += NS_PER_MS;
	append(&body, WORDS(MADE_LEADER, in_kernel ? KERNEL : pc, IDS(pid, pid), time_ns, 0, NS_PER_MS));
	append(&body, WORDS(2, time_ns, time_ns - time_ns / 4, time_ns, MADE_LEADER, time_ns / 2, MADE_MEMBER));
	if (in_kernel && has_all_fields)
		append(&body, WORDS(4, PERF_CONTEXT_KERNEL, KERNEL + 0x40, CONTEXT_USER_DEFERRED, COOKIE));
	else if (in_kernel)
		append(&body, WORDS(5, PERF_CONTEXT_KERNEL, KERNEL, PERF_CONTEXT_USER, pc, PROGRAM + 0x20));
	else
		append(&body, WORDS(3, PERF_CONTEXT_USER, has_all_fields ? pc + 8 : pc, PROGRAM + 0x20));
	if (has_all_fields)
		append(&body, WORDS(4, 1, pc, pc, 0, 0));
	append_user_state(&body, pc);
	if (has_all_fields)
		append(&body, WORDS(0, PERF_SAMPLE_REGS_ABI_64, 0, 0));
	append(&body, WORDS(pid));
	SEED_PUT(struct perf_event_header, PERF_RECORD_SAMPLE,
		 (in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
			 (attr->precise_ip ? PERF_RECORD_MISC_EXACT_IP : 0),
		 (uint16_t)(sizeof(struct perf_event_header) + body.n));
	seed_put(body.items, body.n);
}

void seed_put_records(const struct perf_event_attr *attr)
{
	const uint32_t child = PID + 2;

	time_ns = MADE_BEGIN_NS;
	put_sideband(PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, WORDS(IDS(-1U, 0), KERNEL, MIB, KERNEL),
		     "[kernel.kallsyms]_text");
	put_sideband(PERF_RECORD_CGROUP, 0, WORDS(PID), "/system.slice/web.service");
	put_sideband(PERF_RECORD_KSYMBOL, 0, WORDS(KERNEL, 0x100), "bpf_prog_filter");
	put_sideband(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, WORDS(IDS(PID, PID)), "node");
	put_map(PID, PROGRAM, 0x4000, "/bin/node");
	put_map(PID, PROGRAM + 0x1000, 0x1000, "/lib/gone.so (deleted)");
	put_map(PID, GENERATED, 0x1000, "//anon");
	put_map(PID, STACK + MIB, 0x1000, "[vdso]");
	put_sample(attr, PID, GENERATED + 0x10, false);
	put_sideband(PERF_RECORD_FORK, 0, WORDS(IDS(PID, PID), IDS(PID + 1, PID), time_ns), NULL);
	put_sideband(PERF_RECORD_COMM, 0, WORDS(IDS(PID, PID + 1)), "worker");
	put_sideband(PERF_RECORD_FORK, 0, WORDS(IDS(child, PID), IDS(child, PID), time_ns), NULL);
	put_sample(attr, child, PROGRAM + 0x1010, true);
	put_sample(attr, PID, PROGRAM + 0x10, true);
	put_sideband(RECORD_DEFERRED_CHAIN, PERF_RECORD_MISC_USER, WORDS(COOKIE, 2, PROGRAM + 0x10, PROGRAM + 0x20),
		     NULL);
	seed_put_bare_record(RECORD_FINISHED_ROUND, NULL, 0);
	put_sideband(PERF_RECORD_THROTTLE, 0, WORDS(time_ns, MADE_LEADER, MADE_LEADER), NULL);
	put_sideband(PERF_RECORD_UNTHROTTLE, 0, WORDS(time_ns + 5 * NS_PER_MS, MADE_LEADER, MADE_LEADER), NULL);
	put_sideband(PERF_RECORD_LOST, 0, WORDS(MADE_LEADER, 3), NULL);
	put_sideband(PERF_RECORD_EXIT, 0, WORDS(IDS(child, PID), IDS(child, PID), time_ns), NULL);
	time_ns += 3 * NS_PER_S;
	put_sample(attr, PID + 4, PROGRAM + 0x10, false);
}
