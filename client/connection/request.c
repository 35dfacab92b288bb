#include "client/connection/request.h"

#include <fcntl.h>
#include <inttypes.h>

#include "client/analysis/hide.h"
#include "client/connection/exchange.h"
#include "common/pprof-decode.h"

static int exchange_json(const struct client *client, const char *method, const char *target, json_t **ret,
			 struct complaint *why)
{
	_cleanup_(answer_done) struct answer answer = {};
	int r = exchange_begin(client, &(struct exchange){ .method = method, .target = target }, &answer, why);

	if (r < 0)
		return r;
	return answer_read_json(client, &answer, ret, why);
}

int request_json(const struct client *client, const char *target, json_t **ret, struct complaint *why)
{
	return exchange_json(client, "GET", target, ret, why);
}

int request_deed(const struct client *client, const char *target, json_t **ret, struct complaint *why)
{
	return exchange_json(client, "POST", target, ret, why);
}

/* NULL without memory. */
static char *make_target(const char *route, const struct filter *filter, const char *parameters)
{
	_cleanup_free_ char *target = NULL;
	size_t size;
	FILE *out = open_memstream(&target, &size);

	if (!out)
		return NULL;
	fprintf(out, "%s?", route);
	filter_write_query(filter, out);
	fputs(parameters, out);
	if (fclose(out) != 0)
		return NULL;
	return TAKE_PTR(target);
}

int request_filtered_json(const struct client *client, const char *route, const struct filter *filter,
			  const char *parameters, json_t **ret, struct complaint *why)
{
	_cleanup_free_ char *target = make_target(route, filter, parameters);

	if (!target)
		return complain(why, "Out of memory.");
	return request_json(client, target, ret, why);
}

int request_and_hold(const struct client *client, const char *route, const struct filter *filter,
		     const char *parameters, json_t **ret, struct complaint *why)
{
	_cleanup_free_ char *target = make_target(route, filter, parameters);
	struct exchange exchange = { .method = "GET", .target = target, .is_endless = true };
	_cleanup_(answer_done) struct answer answer = {};
	int fd, r;

	if (!target)
		return complain(why, "Out of memory.");
	r = exchange_begin(client, &exchange, &answer, why);
	if (r < 0)
		return r;
	r = answer_read_json(client, &answer, ret, why);
	if (r < 0)
		return r;
	fd = fcntl(fileno(answer.body), F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return complain(why, "Cannot keep the connection to profd: %m.");
	return fd;
}

static int explain_bad_profile(const struct client *client, int error, struct complaint *why)
{
	switch (error) {
	case E2BIG:
		return complain(
			why,
			"The answer is too large: profctl takes up to %u MiB, %d stacks and %d frames. " NARROW_ADVICE,
			(unsigned)(PPROF_SIZE_MAX / MIB), PPROF_STACKS_MAX, PPROF_STACK_FRAMES_MAX);
	case ENOMEM:
		return complain(why, "Out of memory. " NARROW_ADVICE);
	case EIO:
		return complain_of_broken_answer(client, why);
	default:
		return complain_of_foreign_answer(client, why);
	}
}

/* NULL without memory. */
static char *make_profile_target(const struct profile_request *wanted)
{
	char parameters[240], period[80] = "", buckets[32] = "";

	if (wanted->end_position != 0)
		snprintf(period, sizeof(period), "&position=%" PRIu64 "-%" PRIu64, wanted->begin_position,
			 wanted->end_position);
	else if (wanted->session != 0)
		snprintf(period, sizeof(period), "&closeup=%" PRIu64, wanted->session);
	if (wanted->n_buckets_max != 0)
		snprintf(buckets, sizeof(buckets), "&buckets=%u", wanted->n_buckets_max);
	snprintf(parameters, sizeof(parameters), "detail=%s&last=%u&wait_ms=%u%s%s%s%s%s", detail_names[wanted->detail],
		 wanted->span_s, wanted->wait_ms, wanted->is_brief ? "&brief=1" : "",
		 wanted->has_no_stacks ? "&totals=1" : "", wanted->tells_cpus_apart ? "&by_cpu=1" : "", buckets,
		 period);
	return make_target("/v1/profile", &wanted->filter, parameters);
}

int request_profile(const struct client *client, const struct profile_request *wanted, struct profile *profile,
		    struct complaint *why)
{
	_cleanup_free_ char *target = make_profile_target(wanted);
	_cleanup_(answer_done) struct answer answer = {};
	struct exchange exchange = {
		.method = "GET",
		.target = target,
		.keep_waiting = wanted->keep_waiting,
		.userdata = wanted->userdata,
	};
	int r;

	if (!target)
		return complain(why, "Out of memory.");
	r = exchange_begin(client, &exchange, &answer, why);
	if (r < 0)
		return r;
	if (answer.length == LENGTH_UNKNOWN)
		return complain_of_foreign_answer(client, why);

	profile_done(profile);
	r = pprof_read(answer.body, answer.length, profile);
	if (r < 0) {
		profile_done(profile);
		return explain_bad_profile(client, -r, why);
	}
	if (profile->coverage.has_no_duration)
		profile->measure = measure_info(profile->measure)->total;
	return profile_hide(profile, wanted->filter.hide, why);
}

int request_export(const struct client *client, const struct filter *filter, struct byte_vec *out,
		   struct complaint *why)
{
	_cleanup_free_ char *target = make_target("/v1/export", filter, "");
	_cleanup_(answer_done) struct answer answer = {};
	int r;

	if (!target)
		return complain(why, "Out of memory.");
	r = exchange_begin(client, &(struct exchange){ .method = "GET", .target = target }, &answer, why);
	if (r < 0)
		return r;
	if (answer.length > PPROF_SIZE_MAX)
		return complain_of_foreign_answer(client, why);
	if (byte_vec_reserve(out, answer.length) < 0)
		return complain(why, "Out of memory.");
	if (fread(out->items + out->n, 1, answer.length, answer.body) != answer.length)
		return complain_of_broken_answer(client, why);
	out->n += answer.length;
	return 0;
}
