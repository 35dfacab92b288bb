/* event-probe: fits a list of events to what this machine will sample, and explains the kernel's refusals. */
#pragma once

#include "daemon/capture/perf/counters.h"

/* Lowers rates above the kernel's limit and precision above the PMU's, replaces missing cycles by cpu-clock and drops
 * other missing hardware events, with a warning each. Logs its failures. */
int event_list_fit(struct event_list *events, const struct perf_host *host, const struct event_context *context,
		   uint64_t max_frequency);

/* A sysctl of kernel.*, such as "perf_event_max_stack". */
uint64_t read_kernel_limit(const char *name, uint64_t otherwise);

/* Logs the cause and the remedy, and returns the error. */
int log_open_failure(int error, const char *event_name, unsigned cpu);
