#include "client/fleet/scrape.h"

#include "client/connection/request.h"
#include "client/fleet/metrics.h"
#include "client/fleet/scraped-profile.h"
#include "client/formats/format.h"
#include "common/clock.h"
#include "common/parse.h"

#define PROFILE_PATH "/debug/pprof/profile"

/* As in Go. */
#define SECONDS_DEFAULT 30

/* Beyond this, history no longer has steps of a second. */
#define SECONDS_MAX 300

/* Parca allows 3 s for all that follows the wait. */
#define NAMES_WAIT_MS 1000

static int set_seconds(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of seconds", 1, SECONDS_MAX, &((struct scrape *)target)->seconds, why);
}

static int set_full(void *target, const char *value, struct complaint *why)
{
	((struct scrape *)target)->is_full = true;
	return 0;
}

static int parse_query(const char *query, const struct filter *allowed, struct scrape *scrape, struct complaint *why)
{
	static const struct opt opts[] = {
		{ .name = "seconds", .value_name = "N", .set = set_seconds },
		{ .name = "full", .set = set_full },
		{},
	};
	struct filter *filter = &scrape->filter;
	const struct opt_group groups[] = { { "", filter_opts, filter },
					    { scrape->route == SCRAPE_PROFILE ? "" : NULL, opts, scrape },
					    {} };

	*filter = (struct filter){};
	if (options_apply_query(query, groups, why) < 0)
		return -EINVAL;
	/* A filter that takes one value refuses a second by itself. */
	*filter = *allowed;
	if (options_apply_query(query, groups, why) < 0 ||
	    (allowed->pids.n > 0 && (filter->pids.n > allowed->pids.n || filter->children != allowed->children)) ||
	    (allowed->tids.n > 0 && filter->tids.n > allowed->tids.n) ||
	    (allowed->waits != 0 && filter->waits != allowed->waits))
		return complain(why, "This server has that filter already, and a query cannot change it.");
	/* With a container, a unit's name also selects that container's own unit. */
	if (*allowed->unit && !streq(filter->container, allowed->container))
		return complain(why, "This server is limited to a unit, and a query cannot add a container to that.");
	return filter_validate(filter, why);
}

int scrape_parse(const char *path, const char *query, const struct filter *allowed, struct scrape *ret,
		 struct complaint *why)
{
	uint64_t second_wall_ns = clock_ns(CLOCK_REALTIME) / NS_PER_S * NS_PER_S;

	if (streq(path, "/")) {
		*ret = (struct scrape){ .route = SCRAPE_INDEX, .content_type = "text/plain; charset=utf-8" };
		return 0;
	}
	if (streq(path, "/metrics")) {
		*ret = (struct scrape){ .route = SCRAPE_METRICS,
					.content_type = "text/plain; version=0.0.4; charset=utf-8" };
		return parse_query(query, allowed, ret, why);
	}
	if (!streq(path, PROFILE_PATH)) {
		const char *advice = "";

		if (startswith(path, "/debug/pprof/"))
			advice = " Switch off the scraper's other kinds of profile.";
		complaint_set(why, "There is only " PROFILE_PATH " and /metrics.%s", advice);
		return -ENOENT;
	}
	*ret = (struct scrape){ .route = SCRAPE_PROFILE,
				.content_type = "application/octet-stream",
				.seconds = SECONDS_DEFAULT };
	if (parse_query(query, allowed, ret, why) < 0)
		return -EINVAL;
	/* Whole seconds, which history does not widen, so that scrapes in a row share no samples. */
	ret->filter.since = (struct moment){ MOMENT_WALL, second_wall_ns };
	ret->filter.until = (struct moment){ MOMENT_WALL, second_wall_ns + ret->seconds * NS_PER_S };
	return 0;
}

static int write_for_servers(struct profile *profile, const struct filter *filter, FILE *out)
{
	_cleanup_(byte_vec_done) struct byte_vec plain = {}, packed = {};

	if (scraped_profile_encode(profile, filter, &plain) < 0)
		return -ENOMEM;
	if (gzip(&plain, &packed) < 0)
		return -ENOMEM;
	fwrite(packed.items, 1, packed.n, out);
	return 0;
}

static int answer_with_profile(const struct client *client, const struct scrape *scrape, FILE *out,
			       struct complaint *why)
{
	struct profile_request request = { scrape->filter, DETAIL_ADDRESSES, .span_s = (unsigned)scrape->seconds,
					   .wait_ms = NAMES_WAIT_MS };
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(json_decrefp) json_t *status = NULL;
	int r = request_json(client, "/v1/status", &status, why);

	if (r < 0)
		return r;
	if (json_is_string(json_object_get(status, "recording")))
		request.filter.since = request.filter.until = (struct moment){};
	r = request_profile(client, &request, &profile, why);
	if (r < 0)
		return r;
	if (scrape->is_full)
		return format_pprof(&profile, &request.filter, out);
	return write_for_servers(&profile, &request.filter, out);
}

static int answer_with_metrics(const struct client *client, const struct scrape *scrape, FILE *out,
			       struct complaint *why)
{
	struct profile_request request = { scrape->filter, DETAIL_THREADS, .is_brief = true, .span_s = METRICS_SPAN_S };
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(json_decrefp) json_t *status = NULL;
	int r;

	if (request_json(client, "/v1/status", &status, why) < 0)
		return format_metrics(NULL, NULL, out);
	r = request_profile(client, &request, &profile, why);
	if (r < 0)
		return r;
	return format_metrics(status, &profile, out);
}

int scrape_answer(const struct client *client, const struct scrape *scrape, FILE *out, struct complaint *why)
{
	int r = 0;

	if (scrape->route == SCRAPE_INDEX)
		fputs(PROFILE_PATH "?seconds=N  the CPU profile of the next N seconds; add &event=wait for waits\n"
				   "/metrics                        profd's status and the busiest services\n",
		      out);
	else
		r = (scrape->route == SCRAPE_PROFILE ? answer_with_profile : answer_with_metrics)(client, scrape, out,
												  why);
	return r == -ENOMEM ? complain(why, "Out of memory.") : r;
}
