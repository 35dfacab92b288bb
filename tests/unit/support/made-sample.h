/* made-sample: records as the kernel lays them out, for tests. Each is valid to the end of its block. */
#pragma once

#include "daemon/capture/perf/decoder.h"

/* A sample with these begins with its id, its address, IDS() and its time. Other records end with the last two and
 * the id. */
#define BASIC_FIELDS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)

#define IDS(pid, tid) ((uint64_t)(tid) << 32 | (pid))

#define RECORD_HEADER(type, misc, size) ((uint64_t)(size) << 48 | (uint64_t)(misc) << 32 | (type))

/* The arguments are the words that follow the header. */
#define MADE_RECORD(type, misc, ...)                                                                                   \
	cursor_over(                                                                                                   \
		(const uint64_t[]){ RECORD_HEADER(type, misc, sizeof((uint64_t[]){ 0, __VA_ARGS__ })), __VA_ARGS__ },  \
		sizeof((uint64_t[]){ 0, __VA_ARGS__ }))

#define USER_SAMPLE(...) MADE_RECORD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, __VA_ARGS__)
#define KERNEL_SAMPLE(...) MADE_RECORD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, __VA_ARGS__)
#define EXACT_USER_SAMPLE(...)                                                                                         \
	MADE_RECORD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_EXACT_IP, __VA_ARGS__)
#define EXACT_KERNEL_SAMPLE(...)                                                                                       \
	MADE_RECORD(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL | PERF_RECORD_MISC_EXACT_IP, __VA_ARGS__)
