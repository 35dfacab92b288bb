/* trouble: what keeps profd from its work for a while, and is the machine's doing: a lack of descriptors or processes,
 * or a helper that stands still. Such a failure comes many times over, so each kind is logged at most once a minute,
 * and the status shows it until a minute after it was last seen. For a process's main thread only. */
#pragma once

#include "common/macro.h"

enum trouble {
	TROUBLE_DESCRIPTORS,
	TROUBLE_OPENER_DESCRIPTORS,
	TROUBLE_PROCESSES,
	TROUBLE_MEMORY,
	TROUBLE_OPENER_STALLED,
	TROUBLE_QUERY_STALLED,
	N_TROUBLES
};

/* The text gives the cause and the remedy. */
void trouble_report(enum trouble kind, const char *format, ...) _printf_(2, 3);

/* "Cannot <deed>", with the cause and the remedy for the error, which may have either sign. */
void trouble_report_errno(int error, const char *deed);

/* For one that is known to be over. */
void trouble_clear(enum trouble kind);

/* NULL unless it is current. */
const char *trouble_text(enum trouble kind);

/* For an error of either sign from fork() or from making a descriptor: a sentence with its cause and its remedy. */
const char *shortage_advice(int error);

/* 0 if this process can make another descriptor, or else why not. For any thread. */
int check_descriptor_room(void);
