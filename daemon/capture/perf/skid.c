#include "daemon/capture/perf/skid.h"

#include <linux/perf_event.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

/* PERF_REG_X86_IP. No other architecture has samples of two moments. */
#define PC_NUMBER 8

#define INTEL_ICE_LAKE_X 0x6a

enum precise_pmu precise_pmu_of(const char *vendor, unsigned family, unsigned model)
{
	/* Older designs that got later numbers: Airmont, Goldmont Plus, Knights Mill, Kaby Lake and Comet Lake. */
	static const unsigned late_legacy_models[] = { 0x75, 0x7a, 0x85, 0x8e, 0x9e, 0xa5, 0xa6 };

	if (streq(vendor, "AuthenticAMD") || streq(vendor, "HygonGenuine"))
		return PRECISE_PMU_IBS;
	if (!streq(vendor, "GenuineIntel") || family != 6)
		return PRECISE_PMU_OTHER;
	ARRAY_FOREACH(legacy, late_legacy_models)
		if (model == *legacy)
			return PRECISE_PMU_LEGACY_PEBS;
	return model < INTEL_ICE_LAKE_X ? PRECISE_PMU_LEGACY_PEBS : PRECISE_PMU_OTHER;
}

enum precise_pmu precise_pmu_here(void)
{
#ifdef __x86_64__
	unsigned vendor[4] = {}, signature, unused[3];

	__cpuid(0, unused[0], vendor[0], vendor[2], vendor[1]);
	__cpuid(1, signature, unused[0], unused[1], unused[2]);
	/* The extended family only counts for family 15, and no such Intel model matters here. */
	return precise_pmu_of((const char *)vendor, signature >> 8 & 0xf,
			      (signature >> 12 & 0xf0) | (signature >> 4 & 0xf));
#else
	return PRECISE_PMU_OTHER;
#endif
}

static uint64_t first_of(struct cursor chain)
{
	return cursor_u64(&chain);
}

static size_t pc_index(const struct sample *sample)
{
	return (size_t)__builtin_popcountll(sample->registers_mask & ((UINT64_C(1) << PC_NUMBER) - 1));
}

/* 0 if the sample has none. */
static uint64_t pc_in_registers(const struct sample *sample)
{
	if (!(sample->registers_mask >> PC_NUMBER & 1))
		return 0;
	return first_of(cursor_slice(sample->registers, pc_index(sample) * sizeof(uint64_t), sizeof(uint64_t)));
}

static void drop_registers(struct sample *sample)
{
	sample->registers_abi = PERF_SAMPLE_REGS_ABI_NONE;
	sample->registers_mask = 0;
	sample->registers = sample->stack = (struct cursor){};
}

static void replace_pc(struct sample *sample, uint64_t pc, uint64_t room[64])
{
	assert(sample->registers.left <= 64 * sizeof(uint64_t));
	memcpy(room, sample->registers.at, sample->registers.left);
	room[pc_index(sample)] = pc;
	sample->registers = cursor_over(room, sample->registers.left);
}

static void move_to_interrupt(struct sample *sample, uint64_t ip, bool in_kernel)
{
	if (ip == sample->ip)
		return;
	sample->precise_ip = sample->ip;
	sample->precise_in_kernel = sample->in_kernel;
	sample->ip = ip;
	sample->in_kernel = in_kernel;
}

bool skid_separate(struct skid *skid, struct sample *sample, uint64_t room[64])
{
	uint64_t kernel_pc = first_of(sample->kernel_chain), user_pc = first_of(sample->user_chain);
	uint64_t registers_pc = pc_in_registers(sample);

	/* The user registers are then those that the thread entered the kernel with. */
	if (sample->in_kernel) {
		if (kernel_pc != 0)
			move_to_interrupt(sample, kernel_pc, true);
		else if (skid->has_kernel_chains && (user_pc != 0 || registers_pc != 0))
			move_to_interrupt(sample, user_pc ?: registers_pc, false);
		return true;
	}

	/* The event was in user code, so no kernel frame belongs to it, even if the interrupt came in the kernel. */
	sample->kernel_chain = (struct cursor){};
	sample->kernel_chain_cut = false;
	if (registers_pc != 0 && registers_pc != sample->ip) {
		skid->may_mix_registers = false;
		move_to_interrupt(sample, registers_pc, false);
		return true;
	}
	if (registers_pc != 0 && !skid->may_mix_registers)
		return true;
	if (registers_pc != 0 && user_pc == 0) {
		drop_registers(sample);
		return false;
	}
	/* Mixed registers are the kernel's own if that is where the interrupt came. */
	if (registers_pc != 0 && kernel_pc != 0)
		drop_registers(sample);
	else if (registers_pc != 0)
		replace_pc(sample, user_pc, room);
	if (user_pc != 0)
		move_to_interrupt(sample, user_pc, false);
	return true;
}
