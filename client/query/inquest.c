#include "client/query/inquest.h"

#include <inttypes.h>

#include "client/analysis/lasting-name.h"
#include "client/formats/period-text.h"
#include "common/clock.h"

/* A few minutes on each side tell a line as well as hours would, and far sooner. */
#define SIDE_SECONDS_MAX 300

/* A process may run for a moment before its effect shows. */
#define START_LEAD_BUCKETS 2

struct bucket_range {
	size_t first, end;
};

struct inquest {
	const struct client *client;
	const struct effect *effect;
	const struct culprit *culprit;
	struct filter filter; /* of the service */
	struct bucket_range sides[N_SIDES];
	enum side larger;
};

static void narrow_filter(struct inquest *inquest)
{
	const struct subject *subject = &inquest->effect->line->subject;
	const char *service = trend_text(inquest->effect->trend, subject->service);
	struct filter *filter = &inquest->filter;

	filter->since = filter->until = (struct moment){};
	if (subject->is_unit)
		STRING_SET(filter->unit, service);
	else if (!*filter->comm && !streq(service, UNKNOWN_NAME))
		STRING_SET(filter->comm, service);
	if (subject->reason != WAIT_NONE) {
		STRING_SET(filter->event, WAIT_EVENT_NAME);
		filter->waits = WAIT_BIT(subject->reason);
	}
}

/* The last bucket before the window may have the change's beginning, and one side's buckets need not adjoin the
 * other's. */
static void choose_sides(struct inquest *inquest)
{
	const struct trend *trend = inquest->effect->trend;
	struct bucket_window window = inquest->effect->shift.window;
	struct bucket_range before = { window.first - 2, window.first - 1 }, after = { window.first, window.first + 1 };

	for (double seconds = 0; before.first > window.baseline && seconds < SIDE_SECONDS_MAX; before.first--) {
		const struct trend_bucket *bucket = &trend->buckets.items[before.first];

		if (bucket[-1].times->end_position < bucket->times->begin_position && bucket[-1].side != bucket->side)
			break;
		seconds += trend->seconds.items[before.first];
	}
	for (double seconds = 0; after.end < window.end && seconds < SIDE_SECONDS_MAX; after.end++)
		seconds += trend->seconds.items[after.end];
	inquest->sides[BEFORE] = before;
	inquest->sides[AFTER] = after;
	inquest->larger = inquest->effect->shift.change < 0 ? BEFORE : AFTER;
}

static struct profile_request request_for(const struct inquest *inquest, enum side side)
{
	const struct trend_bucket *buckets = inquest->effect->trend->buckets.items;

	return (struct profile_request){
		.filter = inquest->filter,
		.span_s = 1,
		.begin_position = buckets[inquest->sides[side].first].times->begin_position,
		.end_position = buckets[inquest->sides[side].end - 1].times->end_position,
	};
}

static bool is_of_culprit(const struct inquest *inquest, const struct profile *profile,
			  const struct profile_stack *stack)
{
	return streq(profile_string(profile, profile->tasks.items[stack->task].process_name),
		     inquest->culprit->process);
}

struct line_rates {
	char *file;
	uint32_t line;
	double rates[N_SIDES];
};

DEFINE_HASH(line_hash, struct digest, struct line_rates);

static void lines_done(struct line_hash *lines)
{
	HASH_FOREACH(slot, lines)
		free(slot->value.file);
	line_hash_done(lines);
}

static int count_lines(const struct inquest *inquest, const struct profile *profile, enum side side, const char *name,
		       struct line_hash *lines)
{
	_cleanup_(byte_vec_done) struct byte_vec matches = {};

	VEC_FOREACH(function, &profile->functions) {
		_cleanup_free_ char *lasting =
			lasting_name((const struct profile *[]){ profile, profile }, profile, function);

		if (!lasting || byte_vec_push(&matches, (char)streq(lasting, name)) < 0)
			return -ENOMEM;
	}
	VEC_FOREACH(stack, &profile->stacks) {
		const struct profile_frame *frame;
		struct line_rates *rates;
		const char *file;
		uint32_t level = 0;

		while (level < stack->depth && !matches.items[profile_function_at(profile, stack, level)])
			level++;
		if (level == stack->depth || !is_of_culprit(inquest, profile, stack))
			continue;
		frame = profile_frame_at(profile, stack, level);
		file = profile_string(profile, profile->functions.items[frame->function].file);
		if (frame->line == 0 || !*file)
			continue;
		/* A deploy can move the source to another folder. */
		rates = line_hash_ensure(lines, (struct digest){ hash_text(path_name(file), 0), frame->line });
		if (rates && (!rates->file || side == inquest->larger)) {
			free(rates->file);
			rates->file = strdup(file);
		}
		if (!rates || !rates->file)
			return -ENOMEM;
		rates->line = frame->line;
		rates->rates[side] += profile_rate(profile, stack->weight);
	}
	return 0;
}

static int find_line(const struct inquest *inquest, struct finding_details *details)
{
	const struct path_step *own = inquest->culprit->own;
	_cleanup_free_ char *name = strndup(own->label, (size_t)path_step_name_length(own));
	_cleanup_(lines_done) struct line_hash lines = {};
	struct line_rates *best = NULL;
	double largest = 0;

	if (!name)
		return -ENOMEM;
	for (enum side side = BEFORE; side < N_SIDES; side++) {
		struct profile_request request = request_for(inquest, side);
		_cleanup_(profile_done) struct profile profile = {};

		request.detail = DETAIL_ADDRESSES;
		request.is_brief = true;
		if (!*request.filter.focus && !pattern_quote(name, request.filter.focus))
			return 0;
		if (request_profile(inquest->client, &request, &profile, &(struct complaint){}) < 0)
			return 0;
		if (count_lines(inquest, &profile, side, name, &lines) < 0)
			return -ENOMEM;
	}
	HASH_FOREACH(slot, &lines) {
		double change = change_of(slot->value.rates) * (inquest->larger == AFTER ? 1 : -1);

		if (change > largest) {
			largest = change;
			best = &slot->value;
		}
	}
	if (best) {
		details->file = TAKE_PTR(best->file);
		details->line = best->line;
	}
	return 0;
}

static int request_totals(const struct inquest *inquest, struct profile_request request, struct profile *profile)
{
	request.detail = DETAIL_THREADS;
	request.has_no_stacks = true;
	return request_profile(inquest->client, &request, profile, &(struct complaint){});
}

/* The visits for waits find every thread that exists. */
static enum novelty judge_novelty(const struct inquest *inquest, const struct profile_task *process)
{
	struct profile_request request = request_for(inquest, BEFORE);
	struct bucket_range before = inquest->sides[BEFORE];
	_cleanup_(profile_done) struct profile earlier = {};
	enum novelty novelty = NOVELTY_NEW;

	if (inquest->larger == BEFORE || process->pid == 0)
		return NOVELTY_NONE;
	if (before.end - before.first > 2 * START_LEAD_BUCKETS)
		request.end_position =
			inquest->effect->trend->buckets.items[before.end - 1 - START_LEAD_BUCKETS].times->end_position;
	request.filter = (struct filter){ .pids = { { process->pid }, 1 }, .event = WALL_EVENT_NAME };
	if (request_totals(inquest, request, &earlier) < 0) {
		novelty = NOVELTY_WAS_IDLE;
		STRING_SET(request.filter.event, inquest->filter.event);
		if (request_totals(inquest, request, &earlier) < 0)
			return NOVELTY_NONE;
	}
	VEC_FOREACH(total, &earlier.task_totals)
		if (earlier.tasks.items[total->task].process_serial == process->process_serial)
			return NOVELTY_NONE;
	return novelty;
}

static int copy_string(const struct profile *profile, uint32_t id, char **ret)
{
	*ret = id == 0 ? NULL : strdup(profile_string(profile, id));
	return id != 0 && !*ret ? -ENOMEM : 0;
}

static int find_process(const struct inquest *inquest, struct finding_details *details)
{
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(ranking_done) struct ranking ranking = {};
	const struct profile_task *largest = NULL;

	if (request_totals(inquest, request_for(inquest, inquest->larger), &profile) < 0)
		return 0;
	if (profile_rank(&profile, BY_PROCESS, &ranking) < 0)
		return -ENOMEM;
	VEC_FOREACH(row, &ranking) {
		const struct profile_task *task = &profile.tasks.items[row->task];

		if (!streq(profile_string(&profile, task->process_name), inquest->culprit->process))
			continue;
		largest = largest ?: task;
		details->n_processes++;
	}
	if (!largest)
		return 0;
	details->pid = largest->pid;
	details->novelty = judge_novelty(inquest, largest);
	if (copy_string(&profile, largest->command_line, &details->command_line) < 0)
		return -ENOMEM;
	return copy_string(&profile, largest->parents, &details->parents);
}

/* A recording's times count back from its end. */
static struct time_text format_side(const struct inquest *inquest, enum side side, uint64_t end_position)
{
	const struct trend *trend = inquest->effect->trend;
	struct time_span span = trend_span(trend, inquest->sides[side].first, inquest->sides[side].end);
	struct profile_request request = request_for(inquest, side);
	struct time_text out;

	if (!coverage_is_recording(&trend->profiles[AFTER]->coverage))
		return format_range_option(span.begin_ns, span.end_ns);
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "s..%" PRIu64 "s",
		 ns_minus(end_position, request.begin_position), ns_minus(end_position, request.end_position));
	return out;
}

/* Who waits for a CPU is not who has taken it. */
static int write_command(const struct inquest *inquest, const struct filter *asked, char **ret)
{
	const struct profile *period = inquest->effect->trend->profiles[AFTER];
	enum wait_reason reason = inquest->effect->line->subject.reason;
	uint64_t end_position =
		VEC_LAST(&period->buckets).begin_position + VEC_LAST(&period->buckets).recorded_ns / NS_PER_S;
	_cleanup_free_ char *options =
		client_format_options(inquest->client, reason == WAIT_CPU ? &(struct filter){} : &inquest->filter);
	char event[sizeof(asked->event) + 32] = "";

	if (asked->until.kind == MOMENT_AGO)
		end_position += asked->until.ns / NS_PER_S;
	if (reason == WAIT_CPU)
		STRING_SET(event, " --by process");
	else if (reason != WAIT_NONE)
		snprintf(event, sizeof(event), " --wait %s", wait_reason_name(reason));
	else if (*inquest->filter.event)
		snprintf(event, sizeof(event), " --event '%s'", inquest->filter.event);
	if (!options || asprintf(ret, "profctl diff%s%s --before %s --after %s", options, event,
				 format_side(inquest, BEFORE, end_position).text,
				 format_side(inquest, AFTER, end_position).text) < 0)
		return -ENOMEM;
	return 0;
}

int inquest_hold(const struct client *client, const struct filter *filter, const struct finding *finding,
		 struct finding_details *details)
{
	struct inquest inquest = { client, &finding->effects[0], &details->culprits[0], .filter = *filter };

	for (size_t i = 0; i < finding->n_effects; i++) {
		const struct effect *effect = &finding->effects[i];

		if (culprit_find(effect->trend, effect->line, &effect->shift, &details->culprits[i]) < 0)
			return -ENOMEM;
	}
	if (filter_has_waits(filter)) {
		STRING_SET(inquest.filter.event, "");
		inquest.filter.waits = 0;
	}
	narrow_filter(&inquest);
	choose_sides(&inquest);
	if ((inquest.culprit->own && find_line(&inquest, details) < 0) || find_process(&inquest, details) < 0)
		return -ENOMEM;
	return write_command(&inquest, filter, &details->command);
}
