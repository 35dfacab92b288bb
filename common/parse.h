/* parse: numbers as people type them. Each function takes the whole string or nothing. */
#pragma once

#include "common/log.h"

/* Decimal, or hexadecimal after 0x. */
int parse_u64(const char *text, uint64_t *ret);

/* `what` names the value in the complaint, as in "a process id". */
int parse_bounded(const char *text, const char *what, uint64_t min, uint64_t max, uint64_t *ret, struct complaint *why);

/* Whole Hz, such as 99, 99Hz, 99/s or 1.5kHz. */
int parse_frequency(const char *text, uint64_t max, uint64_t *ret, struct complaint *why);

/* Bytes, with an optional K, M, G or T (powers of 1024; KB and KiB mean the same). With one of those the number may
 * have a fraction, as in 1.5G, and is rounded down to bytes. */
int parse_size(const char *text, uint64_t min, uint64_t max, uint64_t *ret, struct complaint *why);
