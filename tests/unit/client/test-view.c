#include "client/view/flame.h"
#include "client/view/window.h"
#include "common/clock.h"
#include "tests/unit/support/profiles.h"

#define PRESENT_NS (UINT64_C(1798000003) * NS_PER_S + 400 * NS_PER_MS)

static void steps_leave_no_hole_and_lead_back_to_the_present(void **state)
{
	struct window window = { .span_ns = 10 * NS_PER_S, .present_ns = PRESENT_NS };

	window_step(&window, -1);
	for (int i = 0; i < 500; i++) {
		struct time_range later = window_range(&window), shown, around;

		window_step(&window, -1);
		shown = window_range(&window);
		around = window_surroundings(&window);
		assert_int_equal(shown.end_ns, later.begin_ns);
		assert_true(around.begin_ns <= shown.begin_ns && shown.end_ns <= around.end_ns);
		assert_true(around.end_ns <= PRESENT_NS);
	}
	for (int i = 0; i < 500; i++)
		window_step(&window, 1);
	assert_int_not_equal(window.end_ns, 0);
	window_step(&window, 1);
	assert_int_equal(window.end_ns, 0);
}

static void the_length_goes_through_round_values_and_stops_at_the_ends(void **state)
{
	struct window window = { .span_ns = 10400 * NS_PER_MS, .present_ns = PRESENT_NS };

	window_resize(&window, -1);
	assert_int_equal(window.span_ns, 5 * NS_PER_S);
	for (int i = 0; i < 20; i++)
		window_resize(&window, -1);
	assert_int_equal(window.span_ns, NS_PER_S);
	for (int i = 0; i < 20; i++)
		window_resize(&window, 1);
	assert_int_equal(window.span_ns, NS_PER_S * 7 * 24 * 3600);
}

static void a_time_is_shown_and_a_bad_one_changes_nothing(void **state)
{
	struct window window = { .span_ns = 10 * NS_PER_S, .present_ns = PRESENT_NS };
	struct complaint why;

	assert_ok(window_go_to(&window, "@1797990005", &why));
	assert_true(window_go_to(&window, "@1799000000", &why) < 0 && window_go_to(&window, "1m..2m", &why) < 0 &&
		    window_go_to(&window, "noon-ish", &why) < 0);
	assert_int_equal(window_range(&window).begin_ns, 1797990000 * NS_PER_S);
	assert_ok(window_go_to(&window, "5m..2m", &why));
	assert_int_equal(window_range(&window).begin_ns, PRESENT_NS - 300 * NS_PER_S);
	assert_int_equal(window_range(&window).end_ns, PRESENT_NS - 120 * NS_PER_S);
}

static void boxes_stay_inside_their_parents_and_apart_at_any_width(void **state)
{
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(flame_done) struct flame flame = {};
	unsigned seed = 1;

	for (int i = 0; i < 60; i++) {
		char path[32];

		snprintf(path, sizeof(path), "a%d/b%d/c%d", rand_r(&seed) % 3, rand_r(&seed) % 4, rand_r(&seed) % 9);
		path[2 + 3 * (rand_r(&seed) % 3)] = '\0';
		add_stack(&profile, "app", 1, path, 1, 1 + (unsigned)rand_r(&seed) % 1000);
	}
	assert_ok(flame_load(&flame, &profile));
	for (unsigned width = 1; width < 300; width++) {
		assert_ok(flame_lay_out(&flame, width));
		for (size_t i = 1; i < flame.boxes.n; i++) {
			const struct flame_box *box = &flame.boxes.items[i], *parent = &flame.boxes.items[box->parent];

			assert_in_range(box->first_column, parent->first_column, width - 1);
			assert_in_range(box->n_columns, 1,
					parent->first_column + parent->n_columns - box->first_column);
			assert_true(box[-1].depth < box->depth ||
				    box[-1].first_column + box[-1].n_columns <= box->first_column);
		}
	}
	assert_in_range(flame.boxes.n, 25, 100);
}

static void assert_selected(struct flame *flame, const struct profile *profile, const char *name, unsigned n_columns)
{
	assert_ok(flame_load(flame, profile));
	assert_ok(flame_lay_out(flame, 80));
	assert_true(flame_matches(flame, flame->boxes.items[flame->selected].node, name));
	assert_int_equal(flame->boxes.items[flame->selected].n_columns, n_columns);
}

static void the_zoom_holds_in_a_new_profile_or_falls_back_to_the_caller(void **state)
{
	_cleanup_(profile_done) struct profile first = {}, second = {}, third = {};
	_cleanup_(flame_done) struct flame flame = {};

	add_stack(&first, "app", 1, "main/parse/parse", 3, 3);
	add_stack(&first, "app", 1, "main/draw", 1, 1);
	add_stack(&second, "app", 2, "main/draw", 99, 99);
	add_stack(&second, "app", 2, "main/parse", 1, 1);
	add_stack(&third, "app", 2, "main/draw", 1, 1);
	assert_ok(flame_load(&flame, &first));
	assert_ok(flame_lay_out(&flame, 80));
	assert_ok(flame_skip_trunk(&flame));
	assert_selected(&flame, &first, "main", 80);
	assert_int_equal(flame_matched_weight(&flame, "PARSE"), 3);
	assert_ok(flame_move(&flame, FLAME_DOWN));
	assert_selected(&flame, &first, "parse", 60);
	assert_ok(flame_move(&flame, FLAME_ZOOM_IN));
	assert_selected(&flame, &second, "parse", 80);
	assert_selected(&flame, &third, "main", 80);
}

RUN_TESTS(TEST(steps_leave_no_hole_and_lead_back_to_the_present),
	  TEST(the_length_goes_through_round_values_and_stops_at_the_ends),
	  TEST(a_time_is_shown_and_a_bad_one_changes_nothing),
	  TEST(boxes_stay_inside_their_parents_and_apart_at_any_width),
	  TEST(the_zoom_holds_in_a_new_profile_or_falls_back_to_the_caller));
