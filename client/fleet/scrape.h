/* scrape: what "profctl serve" is asked, and the answer to it. */
#pragma once

#include "client/connection/client.h"
#include "common/filter.h"

struct scrape {
	enum {
		SCRAPE_INDEX,
		SCRAPE_PROFILE,
		SCRAPE_METRICS
	} route;
	const char *content_type;
	struct filter filter;
	uint64_t seconds; /* to wait before answering */
	bool is_full;     /* as dump writes it, with labels and whatever its size */
};

/* `allowed` is the filter that serve was started with, which a query can only narrow. -ENOENT for an unknown path. */
int scrape_parse(const char *path, const char *query, const struct filter *allowed, struct scrape *ret,
		 struct complaint *why);

/* It blocks while profd answers, and writes nothing if that fails. */
int scrape_answer(const struct client *client, const struct scrape *scrape, FILE *out, struct complaint *why);
