#include "client/quantity.h"
#include "client/text-width.h"
#include "client/view/draw.h"

#define BARS_HEIGHT (STRIP_HEIGHT - 1)
#define MARGIN 7

/* The highest of the buckets in that time, or NULL. */
static const struct bucket *bucket_in(const struct timeline *timeline, struct time_range range)
{
	const struct bucket *highest = NULL;

	VEC_FOREACH(bucket, &timeline->buckets)
		if (bucket->begin_wall_ns < range.end_ns && bucket->begin_wall_ns + timeline->bucket_ns > range.begin_ns &&
		    (!highest || bucket->rate > highest->rate || highest->seconds == 0))
			highest = bucket;
	return highest;
}

/* Unless the window's mark is there. */
static void label_axis(int row, int column, const char *text, int first_shown, int last_shown)
{
	if (column >= MARGIN && (column > last_shown + 1 || column + (int)text_width(text) < first_shown))
		paint_text(row, column, COLS, STYLE_FAINT, text);
}

void draw_strip(const struct view *view, int row)
{
	const struct timeline *timeline = &view->snapshot->timeline;
	struct time_range all = window_surroundings(&view->window), shown = window_range(&view->window);
	int width = COLS - MARGIN, first_shown = COLS, last_shown = 0;
	uint64_t column_ns = (all.end_ns - all.begin_ns) / (uint64_t)MAX(width, 1);
	double top_rate = timeline->weighs_time ? 1e7 : 1;

	VEC_FOREACH(bucket, &timeline->buckets)
		if (bucket->seconds >= 0.5)
			top_rate = MAX(top_rate, bucket->rate);
	paint_text(row, 0, MARGIN - 1, STYLE_FAINT, format_rate(&view->snapshot->profile, top_rate).text);
	paint_text(row + 1, 0, MARGIN - 1, STYLE_FAINT, view->snapshot->profile.weighs_time ? "cores" : "a sec");
	for (int i = 0; i < width; i++) {
		struct time_range time = { all.begin_ns + (uint64_t)i * column_ns, all.begin_ns + (uint64_t)(i + 1) * column_ns };
		bool is_shown = time.begin_ns < shown.end_ns && time.end_ns > shown.begin_ns;
		const struct bucket *bucket = bucket_in(timeline, time);

		for (int level = 0; bucket && level < (bucket->seconds > 0 ? BARS_HEIGHT : 1); level++)
			paint_text(row + BARS_HEIGHT - 1 - level, MARGIN + i, 1, is_shown ? STYLE_BAR_SHOWN : STYLE_BAR,
				   bucket_cell(bucket, top_rate, BARS_HEIGHT, level));
		paint_text(row + BARS_HEIGHT, MARGIN + i, 1, is_shown ? STYLE_BAR_SHOWN : STYLE_FAINT, is_shown ? "━" : "─");
		first_shown = is_shown ? MIN(first_shown, MARGIN + i) : first_shown;
		last_shown = is_shown ? MARGIN + i : last_shown;
	}
	for (int quarter = 0; quarter < 4 && width >= 60; quarter++) {
		int i = width * quarter / 4;
		char label[64];

		snprintf(label, sizeof(label), "└%.40s", timeline_format_time(timeline, all.begin_ns + (uint64_t)i * column_ns).text);
		if (timeline->bucket_ns > 0)
			label_axis(row + BARS_HEIGHT, MARGIN + i, label, first_shown, last_shown);
	}
}
