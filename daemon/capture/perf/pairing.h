/* pairing: joins each of the copier's records (copier.h) to its sample, and finds the samples that it has cost.
 *
 * The record lies directly before its sample, in one ring, though a pass can end between the two. A record that
 * anything else follows has lost its sample.
 *
 * While a program is attached, the kernel drops a sample without a trace if it interrupts other BPF work, such as an
 * update of a map. Each record has its counter's count, so such a sample shows as a whole period that is missing. */
#pragma once

#include "daemon/capture/perf/counters.h"
#include "daemon/capture/perf/stack-pieces.h"

/* For one ring. A zeroed one holds no record. */
struct pairing {
	struct byte_vec held; /* the last record, from its copier_record on */
	uint32_t tid;
	struct stack_pieces pieces; /* that came before it */
	bool is_among_pieces;       /* the last record was one of those */
};

void pairing_done(struct pairing *pairing);

/* For any record of the ring. True if it is the copier's. */
bool pairing_hold(struct pairing *pairing, const struct cpu_counters *cpu, struct cursor record);

/* For a record that is neither that nor a sample. It may tell of samples that are missing for another cause. */
void pairing_break(struct pairing *pairing, struct cpu_counters *cpu);

struct pair {
	struct cursor copy;          /* empty if there is none; valid until the next record */
	struct stack_pieces *pieces; /* NULL if there are none; likewise */
	uint64_t n_dropped;          /* samples of this counter since its last one */
};

struct pair pairing_take(struct pairing *pairing, struct counter *counter, uint32_t tid);
