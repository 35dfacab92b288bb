#include "client/formats/quantity.h"
#include "client/formats/timeline-chart.h"
#include "client/terminal/text-width.h"
#include "client/view/draw.h"
#include "common/clock.h"

#define BARS_HEIGHT (STRIP_HEIGHT - 1)
#define LABEL_WIDTH 14

/* False if history does not reach there. Buckets are narrower than columns where history is shorter than the strip. */
static bool find_bar(const struct timeline *timeline, struct time_range column, struct bucket *ret)
{
	uint64_t column_ns = column.end_ns - column.begin_ns;
	bool is_mean = timeline->bucket_ns * 2 <= column_ns ||
		       (timeline->buckets.n > 0 && timeline->buckets.items[0].begin_wall_ns >= column.begin_ns);
	size_t end = VEC_PARTITION(bucket, &timeline->buckets,
				   bucket->begin_wall_ns < column.end_ns - (is_mean ? 0 : column_ns / 2));
	size_t first = MAX(end, 1) - 1;

	if (is_mean)
		first = VEC_PARTITION(bucket, &timeline->buckets, bucket->begin_wall_ns < column.begin_ns);

	*ret = (struct bucket){};
	for (size_t i = first; i < end; i++) {
		const struct bucket *bucket = &timeline->buckets.items[i];

		ret->seconds += bucket->seconds;
		ret->samples += bucket->samples;
		if (ret->seconds > 0)
			ret->rate += (bucket->rate - ret->rate) * bucket->seconds / ret->seconds;
	}
	return first < end;
}

static struct time_text format_tick(const struct view *view, uint64_t ns, uint64_t step_ns)
{
	if (view->window.is_recording)
		return timeline_format_time(&view->snapshot->timeline, ns);
	if (step_ns >= NS_PER_S * 24 * 3600 || streq(format_wall_time(ns, "%T").text, "00:00:00"))
		return format_wall_time(ns, "%b %d");
	return format_wall_time(ns, step_ns >= 60 * NS_PER_S ? "%H:%M" : "%T");
}

/* At round times, wherever the window's mark leaves room. */
static void label_axis(const struct view *view, struct time_range all, int row, int first_shown, int last_shown)
{
	static const uint64_t steps_s[] = { 1,   2,    5,    15,    30,    60,    120,   300,
					    900, 1800, 3600, 10800, 21600, 43200, 86400, 172800 };
	uint64_t column_ns = MAX((all.end_ns - all.begin_ns) / (uint64_t)MAX(COLS - STRIP_MARGIN, 1), 1), step_ns = 0,
		 zone_ns = 0;
	struct tm local;

	ARRAY_FOREACH(step_s, steps_s)
		step_ns = step_ns < column_ns * LABEL_WIDTH ? *step_s * NS_PER_S : step_ns;
	if (!view->window.is_recording && localtime_r(&(time_t){ (time_t)(all.end_ns / NS_PER_S) }, &local))
		zone_ns = (uint64_t)local.tm_gmtoff * NS_PER_S;
	for (uint64_t ns = (all.begin_ns + zone_ns + step_ns - 1) / step_ns * step_ns - zone_ns; ns < all.end_ns;
	     ns += step_ns) {
		int column = STRIP_MARGIN + (int)((ns - all.begin_ns) / column_ns), end;
		char label[64];

		snprintf(label, sizeof(label), "└%.40s", format_tick(view, ns, step_ns).text);
		end = column + (int)text_width(label);
		if (end <= COLS &&
		    (column > last_shown || end <= first_shown || last_shown - first_shown > 2 * LABEL_WIDTH))
			paint_text(row, column, COLS, STYLE_FAINT, label);
	}
}

void draw_strip(const struct view *view, int row)
{
	const struct timeline *timeline = &view->snapshot->timeline;
	struct time_range all = window_surroundings(&view->window), shown = window_range(&view->window);
	int width = COLS - STRIP_MARGIN, first_shown = COLS, last_shown = 0;
	uint64_t column_ns = MAX((all.end_ns - all.begin_ns) / (uint64_t)MAX(width, 1), 1);
	enum measure measure = view->snapshot->profile.measure;
	const struct measure_info *bars = measure_info(timeline->measure);
	double top_rate = bars->least_full_rate * bars->scale;
	struct bucket bar;

	/* So that bars keep their shape as time passes. */
	all.begin_ns = (all.begin_ns + column_ns - 1) / column_ns * column_ns;
	all.end_ns = all.begin_ns + column_ns * (uint64_t)MAX(width, 1);
	for (uint64_t ns = all.begin_ns; ns < all.end_ns; ns += column_ns)
		if (find_bar(timeline, (struct time_range){ ns, ns + column_ns }, &bar) && bar.seconds >= 0.5)
			top_rate = MAX(top_rate, bar.rate);
	paint_text(row, 0, STRIP_MARGIN - 1, STYLE_FAINT, format_rate(measure, top_rate).text);
	paint_text(row + 1, 0, STRIP_MARGIN - 1, STYLE_FAINT, measure_info(measure)->rate_unit_short);
	for (int i = 0; i < width; i++) {
		struct time_range time = { all.begin_ns + (uint64_t)i * column_ns,
					   all.begin_ns + (uint64_t)(i + 1) * column_ns };
		bool is_shown = time.begin_ns < shown.end_ns && time.end_ns > shown.begin_ns;
		int height = 0;

		if (find_bar(timeline, time, &bar))
			height = bar.seconds > 0 ? BARS_HEIGHT : 1;

		for (int level = 0; level < height; level++)
			paint_text(row + BARS_HEIGHT - 1 - level, STRIP_MARGIN + i, 1,
				   is_shown ? STYLE_BAR_SHOWN : STYLE_BAR,
				   bucket_cell(&bar, top_rate, BARS_HEIGHT, level));
		paint_text(row + BARS_HEIGHT, STRIP_MARGIN + i, 1, is_shown ? STYLE_BAR_SHOWN : STYLE_FAINT,
			   is_shown ? "━" : "─");
		if (is_shown) {
			first_shown = MIN(first_shown, STRIP_MARGIN + i);
			last_shown = STRIP_MARGIN + i;
		}
	}
	label_axis(view, all, row + BARS_HEIGHT, first_shown, last_shown);
}
