/* beat: when the next pass comes, unless something asks for one.
 * A pass has few samples and finds the caches cold, so each costs much the same. They are therefore as rare as they can
 * be without a sample, a name or a command line being lost. */
#pragma once

#include "daemon/loop/loop.h"
#include "daemon/roles/protocol.h"

/* With the pass itself, a new process is seen within 100 ms. */
#define QUICK_BEAT_NS (90 * NS_PER_MS)

/* Half of what a ring holds of a busy CPU. */
#define SLOW_BEAT_NS (160 * NS_PER_MS)

/* For beat_hurry(), where more of the kind may follow and nothing would tell of it. */
#define QUICK_SPAN_NS (2 * NS_PER_S)

struct pipeline;

enum pace {
	PACE_QUICK,
	PACE_SLOW,
	PACE_IDLE, /* the chores' own, on a machine that hardly has samples */
};

struct beat {
	struct timer timer;
	enum pace pace;
	uint64_t last_ns, awake_ns; /* the last beat, and the last that was not idle */
	uint64_t quick_until_ns;
	uint64_t n_side_band_records;            /* since the last beat */
	uint64_t n_samples, n_unchecked_samples; /* at the last beat */
};

int beat_init(struct pipeline *pipeline);
void beat_done(struct pipeline *pipeline);

/* Something has come that a slow beat could have missed. The beat is quick for at least so long. */
void beat_hurry(struct pipeline *pipeline, uint64_t span_ns);

/* Hurries it if a helper's answer calls for that. */
void beat_note_reply(struct pipeline *pipeline, enum message_type type);

/* Asks for a pass, and wakes only an idle beat. The kernel signals a ring's watermark each time that so much has been
 * written, even if it has all been read since, so that is no reason for a quicker beat. */
void beat_note_watermark(struct pipeline *pipeline);

/* Hurries it for QUICK_SPAN_NS, and a beat comes before the loop next waits. It also starts the beat. */
void beat_wake(struct pipeline *pipeline);
