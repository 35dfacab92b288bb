/* made-records: a record of every kind that profd reads, for seeds. Real recordings lack the rarer ones. */
#pragma once

#include <linux/perf_event.h>

#include "common/clock.h"
#include "daemon/unwind/arch.h"

#define MADE_BEGIN_NS NS_PER_S

/* perf's own type of record, between one reading of the rings and the next. */
#define RECORD_FINISHED_ROUND 68

/* The ids of the counters. */
enum {
	MADE_LEADER = 1,
	MADE_MEMBER,
	MADE_SIDEBAND
};

static inline unsigned perf_number_of(const struct arch *arch, unsigned number)
{
	return arch->perf_numbers ? arch->perf_numbers[number] : number;
}

/* With every field that the decoder must step over, or only with those that profd asks for. */
struct perf_event_attr made_attr(bool has_all_fields);

void seed_put_records(const struct perf_event_attr *attr);

/* A record of that type, without a trailer. */
void seed_put_bare_record(uint32_t type, const void *body, size_t size);
