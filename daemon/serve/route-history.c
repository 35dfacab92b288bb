#include "daemon/serve/route-history.h"

#include "common/parse.h"
#include "common/pprof.h"
#include "daemon/serve/questions.h"

#define SPAN_MAX_S (UINT64_C(100) * 365 * 86400)
#define WAIT_MAX_MS 5000
#define BUCKETS_MAX 10000

struct parameters {
	struct query query;
	uint64_t span_s, wait_ms, session_id;
};

static int set_last(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of seconds", 1, SPAN_MAX_S, &((struct parameters *)target)->span_s, why);
}

static int set_position(void *target, const char *value, struct complaint *why)
{
	struct query *query = &((struct parameters *)target)->query;
	uint64_t begin_s, end_s;
	char text[48], *end = text;

	STRING_SET(text, value);
	if (parse_u64(strsep(&end, "-"), &begin_s) < 0 || !end || parse_u64(end, &end_s) < 0 || begin_s >= end_s ||
	    end_s > UINT32_MAX)
		return complain(why, "'%s' is not a position. Take one from a bucket of /v1/timeline.", value);
	query->begin_at = begin_s * NS_PER_S;
	query->end_at = end_s * NS_PER_S;
	return 0;
}

static int set_wait(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of milliseconds", 0, WAIT_MAX_MS, &((struct parameters *)target)->wait_ms,
			     why);
}

static int set_detail(void *target, const char *value, struct complaint *why)
{
	ARRAY_FOREACH(name, detail_names)
		if (streq(value, *name)) {
			((struct parameters *)target)->query.detail = (enum detail)(name - detail_names);
			return 0;
		}
	return complain(why, "Unknown detail '%s'. Use names, programs, threads or addresses.", value);
}

static int set_session(void *target, const char *value, struct complaint *why)
{
	struct parameters *parameters = target;

	parameters->span_s = SPAN_MAX_S;
	return parse_bounded(value, "a closeup's id", 1, UINT32_MAX, &parameters->session_id, why);
}

static int set_brief(void *target, const char *value, struct complaint *why)
{
	((struct parameters *)target)->query.is_brief = true;
	return 0;
}

static int set_totals(void *target, const char *value, struct complaint *why)
{
	((struct parameters *)target)->query.has_no_stacks = true;
	return 0;
}

static int set_buckets(void *target, const char *value, struct complaint *why)
{
	return parse_bounded(value, "a number of buckets", 2, BUCKETS_MAX,
			     &((struct parameters *)target)->query.n_buckets_max, why);
}

static int set_profile_buckets(void *target, const char *value, struct complaint *why)
{
	struct query *query = &((struct parameters *)target)->query;

	query->has_buckets = true;
	return parse_bounded(value, "a number of buckets", 2, PROFILE_BUCKETS_MAX, &query->n_buckets_max, why);
}

static int set_cpus(void *target, const char *value, struct complaint *why)
{
	((struct parameters *)target)->query.tells_cpus_apart = true;
	return 0;
}

static void ask(const struct route_call *call, const struct answer_form *form, const struct opt *own_opts,
		struct parameters *parameters)
{
	static const struct opt opts[] = {
		{ .name = "last", .value_name = "SECONDS", .set = set_last },
		{ .name = "position", .value_name = "POSITION", .set = set_position },
		{ .name = "wait_ms", .value_name = "MS", .set = set_wait },
		{},
	};
	struct query *query = &parameters->query;
	const struct opt_group groups[] = {
		{ "", filter_opts, &query->filter },
		{ "", period_opts, &query->filter },
		{ "", opts, parameters },
		{ "", own_opts, parameters },
		{},
	};
	struct complaint why;

	if (!http_read_parameters(call->request, groups))
		return;
	query->viewer = *call->viewer;
	query->span_ns = parameters->span_s * NS_PER_S;
	/* Which stacks it selects depends on their names. */
	if (!form->has_names && filter_selects_stacks(&query->filter) && parameters->wait_ms == 0)
		parameters->wait_ms = WAIT_MAX_MS;
	if (filter_validate(&query->filter, &why) < 0)
		http_send_error(call->request, HTTP_BADREQUEST, "%s", why.text);
	else
		questions_add(call->questions, call->request, form, query, parameters->session_id, parameters->wait_ms);
}

/* These run in a child that is about to exit, and free only what it could still miss. */

static int write_stacks(struct profile *profile, void *out)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	int r = pprof_encode_stacks(profile, &bytes);

	if (r < 0)
		return r;
	return answer_append(out, bytes.items, bytes.n);
}

static int write_profile(const struct query *query, struct answer *out, struct complaint *why)
{
	struct profile profile = {};
	struct byte_vec bytes = {};
	int r = query_profile_in_batches(query, &profile, (struct stack_sink){ write_stacks, out }, why);

	if (r < 0) {
		profile_done(&profile);
		return r;
	}
	r = pprof_encode(&profile, &bytes);
	if (r < 0)
		return r;
	return answer_append(out, bytes.items, bytes.n);
}

static int write_json(const json_t *json, struct answer *out)
{
	_cleanup_free_ char *text = json_dumps(json, JSON_INDENT(2));
	int r;

	if (!text)
		return -ENOMEM;
	r = answer_append(out, text, strlen(text));
	if (r < 0)
		return r;
	return answer_append(out, "\n", 1);
}

static int write_timeline(const struct query *query, struct answer *out, struct complaint *why)
{
	json_t *json = NULL;
	int r = query_timeline(query, &json, why);

	if (r < 0)
		return r;
	return write_json(json, out);
}

static int write_sightings(const struct query *query, struct answer *out, struct complaint *why)
{
	json_t *json = NULL;
	int r = query_sightings(query, &json, why);

	if (r < 0)
		return r;
	return write_json(json, out);
}

static int write_bytes(void *out, const void *bytes, size_t size)
{
	return answer_append(out, bytes, size);
}

static int write_export(const struct query *asked, struct answer *out, struct complaint *why)
{
	_cleanup_(slice_writer_done) struct slice_writer writer = { .write = write_bytes, .userdata = out };
	struct query query = *asked;
	int r;

	query.has_all_events = !*query.filter.event;
	r = query_export(&query, &writer, why);
	if (r < 0)
		answer_clear(out);
	return r;
}

void route_export(const struct route_call *call)
{
	static const struct answer_form form = { "application/octet-stream", true, write_export };

	ask(call, &form, &(struct opt){}, &(struct parameters){ .span_s = 3600, .wait_ms = WAIT_MAX_MS });
}

void route_profile(const struct route_call *call)
{
	static const struct answer_form form = { "application/octet-stream", true, write_profile };
	static const struct opt opts[] = {
		{ .name = "detail", .value_name = "DETAIL", .set = set_detail },
		{ .name = "closeup", .value_name = "ID", .set = set_session },
		{ .name = "brief", .set = set_brief },
		{ .name = "totals", .set = set_totals },
		{ .name = "buckets", .value_name = "N", .set = set_profile_buckets },
		{ .name = "by_cpu", .set = set_cpus },
		{},
	};

	ask(call, &form, opts,
	    &(struct parameters){ .query.detail = DETAIL_ADDRESSES, .span_s = 300, .wait_ms = WAIT_MAX_MS });
}

void route_timeline(const struct route_call *call)
{
	static const struct answer_form form = { "application/json", false, write_timeline };
	static const struct opt opts[] = { { .name = "buckets", .value_name = "N", .set = set_buckets }, {} };

	ask(call, &form, opts, &(struct parameters){ .query.n_buckets_max = 100, .span_s = 3600 });
}

void route_sightings(const struct route_call *call)
{
	static const struct answer_form form = { "application/json", false, write_sightings };

	ask(call, &form, &(struct opt){}, &(struct parameters){ .span_s = SPAN_MAX_S });
}
