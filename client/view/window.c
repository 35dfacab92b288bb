#include "client/view/window.h"

#include "common/clock.h"

/* For the usual 10 s this stays within the steps of a second, which are in memory. */
#define WINDOWS_IN_SURROUNDINGS 28
#define SURROUNDINGS_MIN_NS (60 * NS_PER_S)
#define SURROUNDINGS_MAX_NS (7 * NS_PER_S * 24 * 3600)

static const uint64_t spans_s[] = { 1, 2, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400, 604800 };

struct time_range window_range(const struct window *window)
{
	uint64_t end_ns = window->end_ns ?: window->present_ns;

	return (struct time_range){ ns_minus(end_ns, window->span_ns), end_ns };
}

struct time_range window_surroundings(const struct window *window)
{
	uint64_t usual_ns =
		MIN(MAX(window->span_ns * WINDOWS_IN_SURROUNDINGS, SURROUNDINGS_MIN_NS), SURROUNDINGS_MAX_NS);
	uint64_t length_ns = MAX(usual_ns, window->span_ns), stride_ns = length_ns / 2;
	struct time_range shown = window_range(window);
	uint64_t end_ns = MAX(((shown.end_ns + stride_ns / 2) / stride_ns + 1) * stride_ns, length_ns);

	if (window->is_recording)
		return (struct time_range){ 0, window->present_ns };
	if (shown.begin_ns + length_ns >= window->present_ns)
		end_ns = window->present_ns;
	end_ns = MIN(MIN(end_ns, shown.begin_ns + length_ns), window->present_ns);
	return (struct time_range){ ns_minus(end_ns, length_ns), end_ns };
}

static void select_range(const struct window *window, struct time_range range, struct filter *filter)
{
	bool ends_now = range.end_ns == window->present_ns;

	if (ends_now || window->is_recording) {
		filter->since = (struct moment){ MOMENT_AGO, ns_minus(window->present_ns, range.begin_ns) };
		filter->until = (struct moment){ ends_now ? MOMENT_UNSET : MOMENT_AGO,
						 ns_minus(window->present_ns, range.end_ns) };
	} else {
		filter->since = (struct moment){ MOMENT_WALL, range.begin_ns };
		filter->until = (struct moment){ MOMENT_WALL, range.end_ns };
	}
}

void window_select(const struct window *window, struct filter *filter)
{
	if (!window->is_as_asked)
		select_range(window, window_range(window), filter);
}

void window_select_surroundings(const struct window *window, struct filter *filter)
{
	select_range(window, window_surroundings(window), filter);
}

void window_fix(struct window *window, struct time_range range)
{
	window->is_as_asked = false;
	window->span_ns = MAX(ns_minus(range.end_ns, range.begin_ns), NS_PER_S);
	window->end_ns = range.end_ns;
}

/* On multiples of a round length, which are the steps that history has. */
static void show_moment(struct window *window, uint64_t moment_ns)
{
	uint64_t span_s = spans_s[0], end_ns;

	ARRAY_FOREACH(round_s, spans_s)
		span_s = *round_s * NS_PER_S <= window->span_ns ? *round_s : span_s;
	window->span_ns = span_s * NS_PER_S;
	window->is_as_asked = false;
	end_ns = (moment_ns / window->span_ns + 1) * window->span_ns;
	window->end_ns = end_ns < window->present_ns ? end_ns : 0;
}

void window_step(struct window *window, int direction)
{
	struct time_range shown = window_range(window);

	if (direction < 0 && shown.begin_ns > 0)
		show_moment(window, shown.begin_ns - 1);
	else if (direction > 0 && window->end_ns != 0)
		show_moment(window, shown.end_ns);
}

void window_resize(struct window *window, int direction)
{
	uint64_t span_ns = window->span_ns, end_ns = window->end_ns;

	for (size_t i = 0; i < ARRAY_SIZE(spans_s) && window->span_ns == span_ns; i++) {
		uint64_t round_ns = spans_s[direction > 0 ? i : ARRAY_SIZE(spans_s) - 1 - i] * NS_PER_S;

		/* A period that was widened to whole seconds counts as the round one. */
		if (direction > 0 ? round_ns > span_ns : round_ns + span_ns / 10 < span_ns)
			window->span_ns = round_ns;
	}
	window->is_as_asked = false;
	if (end_ns != 0)
		show_moment(window, end_ns - 1);
}

int window_go_to(struct window *window, const char *text, struct complaint *why)
{
	struct moment from = {}, to = {};
	uint64_t now_wall_ns = window->is_recording ? clock_ns(CLOCK_REALTIME) : window->present_ns;
	struct time_range range;
	bool is_range;

	if (!*text)
		return complain(why, "Give a time, such as 10m or 14:03.");
	if (parse_since_until(text, "", now_wall_ns, &from, &to, why) < 0)
		return -EINVAL;
	is_range = to.kind != MOMENT_UNSET;
	if (window->is_recording && (from.kind == MOMENT_WALL || to.kind == MOMENT_WALL))
		return complain(why, "A recording has no times of day. Count back from its end, as in 30s.");
	range.begin_ns = from.kind == MOMENT_WALL ? from.ns : ns_minus(window->present_ns, from.ns);
	range.end_ns = MIN(to.kind == MOMENT_WALL ? to.ns : ns_minus(window->present_ns, to.ns), window->present_ns);
	if (range.begin_ns > window->present_ns)
		return complain(why, "That is in the future. Add a day, as in 'yesterday 03:12'.");
	if (is_range && range.begin_ns >= range.end_ns)
		return complain(why, "The period must begin before it ends.");
	if (is_range)
		window_fix(window, range);
	else
		show_moment(window, range.begin_ns);
	return 0;
}
