/* visit-decoder: a visitor's bytes (visit-format.h) -> records. */
#pragma once

#include "daemon/capture/record.h"

struct visit_decoder {
	struct record_sink sink;
	uint32_t event;

	uint64_t n_visits; /* that have ended */
	uint64_t cpu_ns;   /* that the visitor had used by the last one */
};

/* Gives the sink the whole records at the front of `bytes`, up to the first that is later than `until_ns`, and takes
 * them off. -EBADMSG for one that no visitor writes. */
int visit_decoder_feed(struct visit_decoder *decoder, struct cursor *bytes, uint64_t until_ns);
