/* What crosses the socket: a request from its first line to its answer, the cgroup paths that it is matched against,
 * the names that go into an answer, and the answer as profctl reads it. */

#include "common/cgroup-path.h"
#include "common/pprof.h"
#include "common/socket-path.h"
#include "daemon/serve/listener.h"
#include "daemon/serve/questions.h"
#include "daemon/serve/server.h"
#include "tests/fuzz/answers.h"
#include "tests/unit/support/profiles.h"
#include "tests/unit/support/station.h"

#define TURNS_MAX 100

enum {
	REQUEST,
	QUERY,
	CGROUP,
	NAME,
	ANSWER
};

/* A server of its own, with an hour of history in memory and in a store. */
static struct {
	struct station *station;
	struct loop loop;
	struct server *server;
	struct sockaddr_un address;
} own;

typeof(questions_add) __wrap_questions_add;

/* The daemon would fork for this, and libFuzzer cannot follow a child. */
void __wrap_questions_add(struct questions *questions, struct evhttp_request *request, const struct answer_form *form,
			  const struct query *query, uint64_t session_id, uint64_t wait_ms)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	struct query complete = station_query(own.station, NULL, NULL);
	typeof(ask_for_profile) *ask = ask_for_sightings;
	struct answer_totals totals, of_user;
	int r;

	if (endswith(path, "profile"))
		ask = ask_for_profile;
	else if (endswith(path, "timeline"))
		ask = ask_for_timeline;
	complete.filter = query->filter;
	complete.span_ns = query->span_ns;
	complete.begin_at = query->begin_at;
	complete.end_at = query->end_at;
	complete.detail = query->detail;
	complete.is_brief = query->is_brief;
	complete.n_buckets_max = query->n_buckets_max;
	r = ask(&complete, &totals);
	expect(r == 0 || r == -EINVAL);
	/* No request shows anything to a user who has no process. */
	complete.viewer = (struct viewer){ .is_restricted = true, .uid = 1002, .gids = { 1000 }, .n_gids = 1 };
	expect(ask(&complete, &of_user) == r && of_user.selected == 0);
	if (r == 0)
		http_send_json(request, HTTP_OK, json_object());
	else
		http_send_error(request, HTTP_BADREQUEST, "The query was refused.");
}

static void live_through_an_hour(struct station *station)
{
	station_start(station);
	station_spawn(station, 1, 100, "server", 1000);
	station_spawn(station, 100, 200, "child", 1001);
	for (uint16_t i = 0; i < 4; i++) {
		station_sample(station,
			       (struct made_sample){ 100, 101, i, { 0x110, 0x220 }, .cgroup = "/a.slice/web.service" });
		station_sample(station, (struct made_sample){ 200, .addresses = { 0x330 }, .is_truncated = true });
		if (i == 0)
			station_suspend(station, 3000);
		if (i == 1)
			station_set_clock(station, -100);
		station_wait(station, i < 3 ? 240 : 2);
	}
	sim_exit(station->sim, 200, 200);
}

static void stop_server(void)
{
	server_free(own.server);
	event_base_free(own.loop.base);
	station_free(own.station);
}

static void start_server(void)
{
	struct station *station = own.station = station_new();
	char path[PATH_MAX + 16];
	struct complaint why;

	live_through_an_hour(station);
	own.loop = loop_over(event_base_new());
	station->bed.loop.clock.monotonic_ns = station->sim->now_ns;
	snprintf(path, sizeof(path), "%s/socket", station->directory);
	expect(own.loop.base && socket_address_from_path(path, &own.address, &why) == 0);
	expect(server_new(&own.loop, (struct server_settings){ own.address.sun_path, -1, NO_GROUP, false },
			  &station->bed.pipeline, &own.server) == 0);
	expect(server_start(own.server) == 0);
	atexit(stop_server);
}

/* Leaves a string. */
static void exchange(const char *request, struct byte_vec *reply)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	ssize_t n_read = -1;
	char piece[4096];

	expect(connect(fd, (const struct sockaddr *)&own.address, sizeof(own.address)) == 0);
	expect(write(fd, request, strlen(request)) == (ssize_t)strlen(request));
	for (int turn = 0; n_read != 0 && (n_read > 0 || turn == 0 || errno == EAGAIN); turn++) {
		expect(turn < TURNS_MAX && event_base_loop(own.loop.base, EVLOOP_NONBLOCK) == 0);
		n_read = read(fd, piece, sizeof(piece));
		expect(n_read < 0 || byte_vec_append(reply, piece, (size_t)n_read) == 0);
	}
	expect(byte_vec_push(reply, '\0') == 0);
}

/* Every request gets an answer, and every refusal of ours says why. The headers are libevent's business. */
static bool send_request(struct cursor input)
{
	_cleanup_free_ char *line = text_of(take_until(&input, "\n")), *request = NULL;
	_cleanup_(byte_vec_done) struct byte_vec reply = {};
	_cleanup_(json_decrefp) json_t *json = NULL;
	const char *body, *error;

	if (!own.server)
		start_server();
	fuzz_now_ns = own.station->sim->now_ns;
	fuzz_wall_offset_ns = own.station->wall_ns - fuzz_now_ns;
	expect(asprintf(&request, "%s HTTP/1.0\r\nContent-Length: 0\r\n\r\n", line) > 0);
	exchange(request, &reply);
	body = strstr(reply.items, "\r\n\r\n");
	expect(startswith(reply.items, "HTTP/1.") && body && !startswith(reply.items + strlen("HTTP/1.0 "), "500"));
	if (!strstr(reply.items, "Content-Type: application/json") || startswith(line, "HEAD "))
		return false;
	json = json_loads(body, 0, NULL);
	error = json_string_value(json_object_get(json, "error"));
	expect(json && !error == !!startswith(reply.items, "HTTP/1.0 200"));
	expect(!error || (*error && is_safe_to_show(error)));
	return !error || strstr(error, "replays a recording") || strstr(error, "cannot record");
}

static int read_filter(const char *query, struct filter *filter, struct complaint *why)
{
	const struct opt_group groups[] = { { "", filter_opts, filter }, { "", period_opts, filter }, {} };

	memset(filter, 0, sizeof(*filter));
	if (options_apply_query(query, groups, why) < 0)
		return -EINVAL;
	return filter_validate(filter, why);
}

static char *write_filter(const struct filter *filter)
{
	char *query = NULL;
	size_t size;
	FILE *out = open_memstream(&query, &size);

	expect(out);
	filter_write_query(filter, out);
	expect(fclose(out) == 0);
	return query;
}

/* A time is sent in whole milliseconds. */
static bool moments_agree(struct moment a, struct moment b)
{
	return a.kind == b.kind && a.ns / 1000000 == b.ns / 1000000;
}

/* The daemon must understand just what profctl has. */
static bool parse_query(struct cursor input)
{
	_cleanup_free_ char *query = text_of(input), *written = NULL;
	struct filter filter, again;
	struct complaint why = {};

	if (read_filter(query, &filter, &why) < 0) {
		expect(*why.text);
		return false;
	}
	written = write_filter(&filter);
	/* Two times that count from now can fall into one millisecond. */
	if (read_filter(written, &again, &why) < 0)
		expect(moments_agree(filter.since, filter.until) && filter_has_period(&filter));
	expect(memcmp(&filter, &again, offsetof(struct filter, since)) == 0);
	expect(moments_agree(filter.since, again.since) && moments_agree(filter.until, again.until));
	return true;
}

static bool parse_cgroup(struct cursor input)
{
	_cleanup_free_ char *path = text_of(take_until(&input, PART_END)), *wanted = text_of(input);
	struct cgroup_name unit = cgroup_path_unit(path), container = cgroup_path_container(path);
	const char *slash = strchr(unit.text, '/');

	expect(strstr(path, slash ? slash + 1 : unit.text));
	expect(!strchr(container.text, '/') && (!slash || !strchr(slash + 1, '/')));
	expect(!*container.text || cgroup_path_is_in_container(path, container.text, unit.text));
	expect(!*unit.text || cgroup_path_is_in_unit(path, unit.text));
	expect(startswith(path, "/sys/fs/cgroup") || cgroup_path_is_under(path, path));
	return cgroup_path_is_in_unit(path, wanted) || cgroup_path_is_under(path, wanted);
}

static bool escape_name(struct cursor input)
{
	_cleanup_free_ char *name = text_of(input), *escaped = text_escaped(name), *twice = text_escaped(escaped);

	expect(is_safe_to_show(escaped));
	expect(streq(escaped, twice));
	return *escaped;
}

static bool decode_answer(struct cursor input)
{
	_cleanup_(profile_done) struct profile profile = {}, again = {};
	_cleanup_(byte_vec_done) struct byte_vec encoded = {};
	int r = pprof_decode(input.at, input.left, &profile);

	expect(r == 0 || r == -EBADMSG);
	if (r < 0)
		return false;
	check_profile(&profile);

	expect(pprof_encode(&profile, &encoded) == 0 && pprof_decode(encoded.items, encoded.n, &again) == 0);
	expect(again.stacks.n == profile.stacks.n && again.task_totals.n == profile.task_totals.n);
	for (size_t i = 0; i < profile.stacks.n; i++) {
		const struct profile_stack *a = &profile.stacks.items[i], *b = &again.stacks.items[i];

		expect(a->depth == b->depth && a->samples == b->samples && a->weight == b->weight);
	}
	return profile.stacks.n > 0;
}

bool fuzz_input(struct cursor input)
{
	static const fuzz_parser parsers[] = { [REQUEST] = send_request,
					       [QUERY] = parse_query,
					       [CGROUP] = parse_cgroup,
					       [NAME] = escape_name,
					       [ANSWER] = decode_answer };

	return FUZZ_CHOOSE(input, parsers);
}

static void seed_answer(void)
{
	_cleanup_(
		profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME, .period = 10, .samples_lost = 3 };
	_cleanup_(byte_vec_done) struct byte_vec encoded = {};

	expect(profile_add_string(&profile, "cpu-clock", &profile.event) == 0);
	add_stack(&profile, "app", 7, "main/work/hash", 2, 20);
	add_stack(&profile, "other", 8, "[truncated]/app+0x10", 1, 10);
	profile.frames.items[2].inlined_into = 2;
	coverage_add_gap(&profile.coverage, (struct gap){ 1, 3, GAP_SUSPENDED });
	profile.coverage.merged = MERGED_CPUS;
	expect(profile_stack_vec_push(&profile.task_totals, (struct profile_stack){ .task = 1, .samples = 4 }) == 0);
	expect(pprof_encode(&profile, &encoded) == 0);
	SEED_PUT(uint8_t, ANSWER);
	seed_put(encoded.items, encoded.n);
	seed_save();
}

void fuzz_make_seeds(char **files)
{
	SEED_TEXTS(REQUEST, "GET /v1/status", "POST /v1/reload", "GET /v1/process?pid=200",
		   "GET /v1/closeup?frequency=999&pid=100",
		   "GET /v1/profile?pid=100&children=1&detail=threads&brief=1&last=4000&wait_ms=10",
		   "GET /v1/profile?since=00:55&until=01:00&unit=web&cpu=1-2&closeup=1",
		   "GET /v1/timeline?buckets=7&since=2h&until=1m&comm=server&user=1000",
		   "GET /v1/timeline?position=1767571200-1767574800&event=cpu-clock&container=c0",
		   "GET /v1/sightings?tid=101&cgroup=/a.slice&since=@1767571200");
	SEED_TEXTS(QUERY, "pid=1,2+3&children=1&tid=0x10&user=1000&cpu=0-3,8",
		   "comm=a%20b&unit=web&cgroup=%2Fsystem.slice&container=c0ffee&event=cycles", "since=10m&until=5m",
		   "since=2026-12-25T14:03:20Z&until=@1798300000.5");
	SEED_TEXTS(CGROUP, "/user.slice/user@1000.service/app.slice/web.service" PART_END "web",
		   "/lxc.payload.box/lxc/inner/init.scope" PART_END "/sys/fs/cgroup/unified/lxc.payload.box",
		   "/a.slice/docker-c0ffee0000000000000000000000000000000000000000000000000000000000.scope" PART_END
		   "a.slice");
	SEED_TEXTS(NAME, "tab\t\xc3\xa9\xe2\x82\xac\xf0\x9f\x94\xa5\xc2\x9b\xe2\x80\xae\xe2\x80\xac\xff");
	seed_answer();
}
