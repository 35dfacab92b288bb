/* report: what "profctl why" has found, and its two forms. */
#pragma once

#include "client/analysis/culprit.h"
#include "client/analysis/findings.h"
#include "common/filter.h"

/* Only so many findings are looked into. The rest are told in a few words. */
#define DETAILED_FINDINGS_MAX 3

enum novelty {
	NOVELTY_NONE,
	NOVELTY_WAS_IDLE, /* it had not run just before, and without waits nothing tells whether it was there */
	NOVELTY_NEW,
};

struct finding_details {
	struct culprit culprits[EFFECTS_MAX];
	char *file; /* and the line of the first culprit's own function that has changed most; or NULL */
	uint32_t line;

	uint32_t pid; /* of the process that has most of it, or 0 */
	size_t n_processes;
	enum novelty novelty;
	char *command_line, *parents; /* NULL if they are not known */
	char *command;                /* that shows more */
};

struct report {
	const struct filter *filter;
	struct coverage periods[N_SIDES]; /* the first has no duration if nothing went before */
	bool has_waits;
	struct finding_vec findings;
	struct finding_details details[DETAILED_FINDINGS_MAX];
};

void report_done(struct report *report);

int format_report_text(const struct report *report, FILE *out);
int format_report_json(const struct report *report, FILE *out);

/* Wall times; for a recording, the time since the period's beginning, or 0 before that. */
struct time_span {
	uint64_t begin_ns, end_ns;
};

struct time_span trend_span(const struct trend *trend, size_t first, size_t end);
