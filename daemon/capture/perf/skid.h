/* skid: sorts out the two moments in a precise sample.
 * With :p, an x86 PMU notes the instruction that caused the event, and interrupts the thread some instructions later.
 * That distance is the skid. The sample's address is of the event, and its call chains are of the interrupt. Its user
 * registers may be of either moment, or have the event's address beside the interrupt's stack pointer, and those
 * unwind to false callers. */
#pragma once

#include "daemon/capture/record.h"

enum precise_pmu {
	PRECISE_PMU_OTHER,       /* all registers are of one moment, as with Intel's PEBS since Ice Lake */
	PRECISE_PMU_LEGACY_PEBS, /* the kernel mixes them, unless PERF_SAMPLE_REGS_INTR is asked for */
	PRECISE_PMU_IBS,         /* AMD's: older kernels, such as 6.12, mix them */
};

/* The numbers are as /proc/cpuinfo shows them. */
enum precise_pmu precise_pmu_of(const char *vendor, unsigned family, unsigned model);
enum precise_pmu precise_pmu_here(void);

/* One counter's. */
struct skid {
	bool has_kernel_chains; /* so a sample that lacks one was interrupted in user code */
	bool may_mix_registers; /* until a sample shows that the kernel does not */
};

/* Makes the sample's address, mode, chains and registers all be of one moment. Where that is the interrupt's, the
 * event's address goes to `precise_ip`. Mended registers are put in `room`. False if it had to drop the registers
 * without a chain to go by instead. */
bool skid_separate(struct skid *skid, struct sample *sample, uint64_t room[64]);
