#include "client/query/wait-notes.h"

#include <math.h>

#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "common/clock.h"

/* A healthy machine has hardly any of these. It has many threads that wait for a peer or a child, so those are told
 * only when they change, or for a service that has been asked about. */
#define WAITS_UNHEALTHY                                                                                                \
	(WAIT_BIT(WAIT_CPU) | WAIT_BIT(WAIT_THROTTLED) | WAIT_BIT(WAIT_DISK) | WAIT_BIT(WAIT_MEMORY) |                 \
	 WAIT_BIT(WAIT_LOCK))

/* Means of waiting threads that are worth a line, and the visits that must have found them. A quota needs less, since
 * it stops all of a service's threads at once. */
#define LARGE_THREADS 0.5
#define LARGE_THROTTLED_THREADS 0.2
#define SAMPLES_MIN 4

/* One unit's waits for one reason, or those of the processes of one name where there is no unit. */
struct service_wait {
	uint32_t name;
	bool is_unit;
	enum wait_reason reason;
	double threads[N_SIDES];
	uint64_t n_samples;
};

DEFINE_HASH(service_wait_hash, uint64_t, struct service_wait);

struct survey {
	struct strtab names;
	struct service_wait_hash waits;
	double seconds[N_SIDES];
};

static void survey_done(struct survey *survey)
{
	strtab_done(&survey->names);
	service_wait_hash_done(&survey->waits);
}

void filter_choose_waits(struct filter *filter, enum grouping grouping)
{
	if (grouping == BY_REASON && !*filter->event)
		STRING_SET(filter->event, WAIT_EVENT_NAME);
	if (filter_has_waits(filter) && filter->waits == 0)
		filter->waits = WAITS_HELD_UP;
}

static int request_totals(const struct client *client, struct profile_request request, uint32_t waits,
			  enum detail detail, struct profile *profile)
{
	STRING_SET(request.filter.event, WAIT_EVENT_NAME);
	request.filter.waits = waits;
	request.detail = detail;
	request.has_no_stacks = true;
	request.wait_ms = 0;
	return request_profile(client, &request, profile, &(struct complaint){});
}

static double threads_of(const struct profile *profile, uint64_t weight)
{
	return profile_rate(profile, weight) / NS_PER_S;
}

static struct wait_note note_left_out(const struct client *client, const struct profile_request *request)
{
	_cleanup_(profile_done) struct profile profile = {};
	double threads[N_WAIT_REASONS] = {};
	struct wait_note note = {};

	if (request->filter.waits != WAITS_HELD_UP ||
	    request_totals(client, *request, WAITS_BY_CHOICE, DETAIL_NAMES, &profile) < 0 || profile.task_totals.n == 0)
		return note;
	VEC_FOREACH(total, &profile.task_totals)
		threads[profile_task_reason(&profile, &profile.tasks.items[total->task])] +=
			threads_of(&profile, total->weight);
	snprintf(note.text, sizeof(note.text),
		 "Left out: %.2f threads idle and %.2f in a sleep. '--wait all' shows them.", threads[WAIT_IDLE],
		 threads[WAIT_SLEEP]);
	snprintf(note.brief, sizeof(note.brief), "%.1f idle or asleep left out",
		 threads[WAIT_IDLE] + threads[WAIT_SLEEP]);
	return note;
}

static int survey_side(const struct client *client, const struct profile_request *request, uint32_t waits,
		       enum side side, struct survey *survey)
{
	_cleanup_(profile_done) struct profile profile = {};
	int r = request_totals(client, *request, waits, DETAIL_THREADS, &profile);

	if (r < 0)
		return r;
	survey->seconds[side] = profile_seconds(&profile);
	VEC_FOREACH(total, &profile.task_totals) {
		const struct profile_task *task = &profile.tasks.items[total->task];
		struct service_wait found = { .is_unit = task->unit != 0,
					      .reason = profile_task_reason(&profile, task) },
				    *wait;

		if (strtab_add(&survey->names, profile_string(&profile, task->unit ?: task->process_name),
			       &found.name) < 0)
			return -ENOMEM;
		wait = service_wait_hash_ensure(&survey->waits, pair_key(found.name, 2 * found.reason + found.is_unit));
		if (!wait)
			return -ENOMEM;
		if (wait->n_samples == 0)
			*wait = found;
		wait->threads[side] += threads_of(&profile, total->weight);
		wait->n_samples += total->samples;
	}
	return survey->seconds[side] > 0 ? 0 : -ENODATA;
}

static uint32_t waits_worth_telling(const struct filter *filter)
{
	return WAITS_UNHEALTHY | (filter_selects_all(filter) ? 0 : WAIT_BIT(WAIT_NETWORK));
}

/* NULL if none is large, or has changed by much. */
static const struct service_wait *find_largest(const struct survey *survey, uint32_t waits, bool is_change)
{
	const struct service_wait *largest = NULL;
	double most = 1;

	HASH_FOREACH(slot, &survey->waits) {
		const struct service_wait *wait = &slot->value;
		double threads = is_change ? fabs(change_of(wait->threads)) : wait->threads[AFTER];
		double size = threads / (wait->reason == WAIT_THROTTLED ? LARGE_THROTTLED_THREADS : LARGE_THREADS);

		if (!(waits & WAIT_BIT(wait->reason)) || size < most || wait->n_samples < SAMPLES_MIN)
			continue;
		if (is_change && is_within_noise(wait->threads, survey->seconds, wait->n_samples))
			continue;
		largest = wait;
		most = size;
	}
	return largest;
}

/* `command` and `period` go around the filter's options. */
static struct wait_note point_to(const struct client *client, const struct survey *survey,
				 const struct service_wait *wait, struct filter filter, const char *command,
				 const char *period)
{
	const char *name = strtab_get(&survey->names, wait->name);
	_cleanup_free_ char *shown = NULL;
	struct wait_note note = {};
	char before[48] = "";

	if (filter_selects_all(&filter))
		string_set(wait->is_unit ? filter.unit : filter.comm, sizeof(filter.unit), name);
	shown = client_format_options(client, &filter);
	if (!shown)
		return note;
	if (survey->seconds[BEFORE] > 0)
		snprintf(before, sizeof(before), ", and %.1f before", wait->threads[BEFORE]);
	snprintf(note.text, sizeof(note.text), "%s had %.1f threads %s%s. See: profctl %s --event wait%s%s%s", name,
		 wait->threads[AFTER], wait_reason_words(wait->reason), before, command, shown, *period ? " " : "",
		 period);
	snprintf(note.brief, sizeof(note.brief), "e: %.1f %s", wait->threads[AFTER], wait_reason_words(wait->reason));
	return note;
}

struct wait_note request_wait_note(const struct client *client, const struct profile_request *request,
				   const struct coverage *coverage, enum measure measure)
{
	_cleanup_(survey_done) struct survey survey = {};
	uint32_t waits = waits_worth_telling(&request->filter);
	const struct service_wait *wait;

	if (filter_has_waits(&request->filter))
		return note_left_out(client, request);
	if (measure != MEASURE_CPU_TIME || coverage_is_recording(coverage) ||
	    survey_side(client, request, waits, AFTER, &survey) < 0)
		return (struct wait_note){};
	wait = find_largest(&survey, waits, false);
	if (!wait)
		return (struct wait_note){};
	return point_to(client, &survey, wait, request->filter, "top",
			filter_has_period(&request->filter)
				? format_period_options(coverage->begin_wall_ns, coverage->end_wall_ns).text
				: "");
}

void complaint_add_note(struct complaint *why, const struct wait_note *note)
{
	size_t length = strlen(why->text);

	/* Half a command would be worse than none. */
	if (*note->text && length + 1 + strlen(note->text) < sizeof(why->text))
		stpcpy(stpcpy(why->text + length, " "), note->text);
}

struct wait_note request_wait_change_note(const struct client *client, const struct filter filters[N_SIDES],
					  const struct profile profiles[N_SIDES])
{
	_cleanup_(survey_done) struct survey survey = {};
	const struct service_wait *wait;

	if (filter_has_waits(&filters[AFTER]))
		return note_left_out(client, &(struct profile_request){ .filter = filters[AFTER], .span_s = 1 });
	if (profiles[AFTER].measure != MEASURE_CPU_TIME || coverage_is_recording(&profiles[AFTER].coverage))
		return (struct wait_note){};
	for (enum side side = BEFORE; side < N_SIDES; side++)
		if (survey_side(client, &(struct profile_request){ .filter = filters[side], .span_s = 1 },
				WAITS_HELD_UP, side, &survey) < 0)
			return (struct wait_note){};
	wait = find_largest(&survey, WAITS_HELD_UP, true)
		       ?: find_largest(&survey, waits_worth_telling(&filters[AFTER]), false);
	if (!wait)
		return (struct wait_note){};
	return point_to(client, &survey, wait, filters[AFTER], "diff",
			format_side_options(&profiles[BEFORE].coverage, &profiles[AFTER].coverage).text);
}
