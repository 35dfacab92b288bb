/* pyroscope: sends profiles to a server through libcurl, and says what became of each. */
#pragma once

#include "client/fleet/destination.h"
#include "client/fleet/series.h"

enum delivery {
	DELIVERY_DONE,
	DELIVERY_REFUSED, /* for what it holds */
	DELIVERY_TOO_LARGE,
	DELIVERY_SERVER_ERROR, /* an outage, or a profile that the server cannot cope with: the answer does not tell */
	DELIVERY_LATER,        /* over the rate, or the answer was lost */
	DELIVERY_FAILED,       /* it did not get through, as with a wrong address or password */
};

struct pyroscope;

/* The destination outlives it. */
int pyroscope_new(const struct destination *destination, struct pyroscope **ret, struct complaint *why);
void pyroscope_free(struct pyroscope *server);
DEFINE_CLEANUP(struct pyroscope *, pyroscope_free);

/* Complains unless it is done. It gives up early while a blocked signal is pending. */
enum delivery pyroscope_send(struct pyroscope *server, const struct series_part *part, uint64_t from_s,
			     uint64_t until_s, struct complaint *why);

/* What the last answer asked for, or 0. */
uint64_t pyroscope_retry_after_s(const struct pyroscope *server);
