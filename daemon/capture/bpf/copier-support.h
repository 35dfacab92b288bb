/* copier-support: whether the copier can run on this machine, and why not, in words. */
#pragma once

#include <sys/utsname.h>

#include "common/log.h"
#include "daemon/capture/visit-format.h"

/* On some kernels, a BPF program that reads a process's memory in an interrupt can take a lock that the interrupted
 * code holds, which freezes the machine. */
bool copier_can_freeze(const struct utsname *system);

/* For an error from the opener's attempt to load it. -EDEADLK stands for a kernel that it can freeze, and -ENOEXEC for
 * an architecture that it is not built for. */
void copier_word_error(int error, struct complaint *why);

/* What waits lack with a method other than VISIT_WHOLE_STACKS, and why. */
void visit_word_shortfall(enum visit_method method, int bpf_error, struct complaint *why);
