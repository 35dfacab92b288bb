#include "client/formats/timeline-chart.h"

#include <math.h>

#include "client/formats/quantity.h"
#include "common/clock.h"

#define HEIGHT 8
#define EIGHTHS 8
#define BAR_WIDTH_MAX 4

#define GAP_MARK "·"

struct chart {
	const struct timeline *timeline;
	size_t bar_width;
	double unit; /* of a rate: 1e9 for cores */
	double top;  /* in that unit */
	FILE *out;
};

struct time_text timeline_format_time(const struct timeline *timeline, uint64_t wall_ns)
{
	struct time_text out;

	if (coverage_is_recording(&timeline->coverage)) {
		snprintf(out.text, sizeof(out.text), "%u s", (unsigned)(wall_ns / NS_PER_S));
		return out;
	}
	if (timeline->coverage.duration_ns > NS_PER_S * 20 * 3600)
		return format_wall_time(wall_ns, "%b %d %H:%M");
	return format_wall_time(wall_ns, timeline->bucket_ns < 60 * NS_PER_S ? "%T" : "%H:%M");
}

/* Half of it is a round number too. */
static double round_top(double value)
{
	static const double mantissas[] = { 1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8 };
	double power = pow(10, floor(log10(value)));

	/* Sampling puts a full core a little over 1. */
	ARRAY_FOREACH(mantissa, mantissas)
		if (*mantissa * power * 1.03 >= value)
			return *mantissa * power;
	return 10 * power;
}

static void repeat(const char *text, size_t n, FILE *out)
{
	while (n-- > 0)
		fputs(text, out);
}

const char *bucket_cell(const struct bucket *bucket, double top_rate, int height, int row)
{
	static const char *const blocks[EIGHTHS + 1] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	double eighths = MAX(round(bucket->rate / top_rate * height * EIGHTHS), bucket->samples > 0);

	return bucket->seconds > 0 ? blocks[(int)MIN(MAX(eighths - row * EIGHTHS, 0), EIGHTHS)] : GAP_MARK;
}

static const char *cell_of(const struct chart *chart, const struct bucket *bucket, int row)
{
	return bucket_cell(bucket, chart->top * chart->unit, HEIGHT, row);
}

static void print_row(const struct chart *chart, int row)
{
	const struct bucket_vec *buckets = &chart->timeline->buckets;
	double value = chart->top * (row + 1) / HEIGHT;
	size_t end = buckets->n;

	if ((row + 1) % (HEIGHT / 2) != 0)
		fprintf(chart->out, "%*s│", CHART_MARGIN - 1, "");
	else if (value < 10000)
		fprintf(chart->out, "%*g ┤", CHART_MARGIN - 2, value);
	else
		fprintf(chart->out, "%*s ┤", CHART_MARGIN - 2, format_count(value).text);
	while (end > 0 && streq(cell_of(chart, &buckets->items[end - 1], row), " "))
		end--;
	for (size_t i = 0; i < end; i++)
		repeat(cell_of(chart, &buckets->items[i], row), chart->bar_width, chart->out);
	fputc('\n', chart->out);
}

static void print_peak_numbers(const struct chart *chart)
{
	const struct timeline *timeline = chart->timeline;
	int column = fprintf(chart->out, "%*s", CHART_MARGIN - 2, measure_info(timeline->measure)->axis_title);

	for (size_t i = 0; i < timeline->n_peaks && timeline->peaks[i].stands_out; i++)
		column += fprintf(
			chart->out, "%*zu",
			(int)(CHART_MARGIN + timeline->peaks[i].top * chart->bar_width + (chart->bar_width + 1) / 2) -
				column,
			i + 1);
	fputc('\n', chart->out);
}

/* In buckets: far enough apart for the labels, and at round times. */
static size_t choose_tick_distance(const struct chart *chart, size_t label_width)
{
	static const uint32_t round_s[] = { 1,   2,    5,    10,   15,    30,    60,    120,   300,   600,
					    900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800 };
	size_t least = (label_width + 2 + chart->bar_width - 1) / chart->bar_width,
	       bucket_s = MAX(chart->timeline->bucket_ns / NS_PER_S, 1);

	ARRAY_FOREACH(seconds, round_s)
		if (*seconds % bucket_s == 0 && *seconds / bucket_s >= least)
			return *seconds / bucket_s;
	return least;
}

static size_t first_tick(const struct timeline *timeline, size_t distance)
{
	time_t seconds = (time_t)(timeline->buckets.items[0].begin_wall_ns / NS_PER_S);
	struct tm local = {};
	size_t first;

	if (!coverage_is_recording(&timeline->coverage))
		localtime_r(&seconds, &local);
	first = (distance - (size_t)(seconds + local.tm_gmtoff) / MAX(timeline->bucket_ns / NS_PER_S, 1) % distance) %
		distance;
	return first < timeline->buckets.n ? first : 0;
}

static void print_time_axis(const struct chart *chart, size_t width)
{
	const struct timeline *timeline = chart->timeline;
	size_t label_width = strlen(timeline_format_time(timeline, VEC_LAST(&timeline->buckets).begin_wall_ns).text);
	size_t distance = choose_tick_distance(chart, label_width), first = first_tick(timeline, distance);
	int column = 0;

	fprintf(chart->out, "%*s └", CHART_MARGIN - 2, "0");
	for (size_t i = 0; i < timeline->buckets.n; i++) {
		fputs(i % distance == first ? "┬" : "─", chart->out);
		repeat("─", chart->bar_width - 1, chart->out);
	}
	fputc('\n', chart->out);
	for (size_t i = first; i < timeline->buckets.n && CHART_MARGIN + i * chart->bar_width + label_width <= width;
	     i += distance)
		column += fprintf(chart->out, "%*s%s", (int)(CHART_MARGIN + i * chart->bar_width) - column, "",
				  timeline_format_time(timeline, timeline->buckets.items[i].begin_wall_ns).text);
	fputc('\n', chart->out);
}

void timeline_print_chart(const struct timeline *timeline, size_t width, FILE *out)
{
	struct chart chart = { timeline, MIN(MAX((width - CHART_MARGIN) / timeline->buckets.n, 1), BAR_WIDTH_MAX),
			       measure_info(timeline->measure)->scale, 0.01, out };

	for (size_t i = 0; i < timeline->n_peaks; i++)
		chart.top = MAX(chart.top, timeline->buckets.items[timeline->peaks[i].top].rate / chart.unit);
	chart.top = round_top(chart.top);
	print_peak_numbers(&chart);
	for (int row = HEIGHT - 1; row >= 0; row--)
		print_row(&chart, row);
	print_time_axis(&chart, width);
}
