#include "client/fleet/series.h"
#include "tests/unit/support/profiles.h"

#define N_STACKS 100

static void a_service_has_one_name_for_all_its_starts(void **state)
{
	static const char *const cases[][4] = {
		{ "nginx.service", "", "/bin/nginx", "nginx" },
		{ "systemd-journald.service", "", "", "systemd-journald" },
		{ "postgresql@15-main.service", "", "", "postgresql" },
		{ "session-812.scope", "", "/bin/bash", "session" },
		{ "run-u17.service", "", "", "run" },
		{ "a{b=c},\\x2d.service", "", "", "a_b_c__-" },
		{ "run-my\\x2ddisk.mount", "", "", "run-my-disk.mount" },
		{ "ssh.socket", "", "", "ssh.socket" },
		{ "web/nginx.service", "web", "", "container-web" },
		{ "docker-c0.scope", "c0ffee1111111111111111111111111111111111111111111111111111111111", "",
		  "container-c0ffee111111" },
		{ "", "mail-server-in-lxc", "", "container-mail-server-in-lxc" },
		{ "", "", "/bin/app", "other" },
		{ "", "", "", "kernel" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_string_equal(service_of(cases[i][0], cases[i][1], cases[i][2]).text, cases[i][3]);
}

/* The same stacks for any stride, in another order and under other ids. Returns the part's size, or 0 at the end. */
static size_t take_part(unsigned stride, size_t stacks_max, struct series_position *position)
{
	_cleanup_(profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME };
	_cleanup_(series_done) struct series series = { .profile = &profile };
	_cleanup_(series_part_done) struct series_part part = {};
	int r;

	for (unsigned i = 0; i < N_STACKS; i++) {
		char path[32];

		snprintf(path, sizeof(path), "main/f%u", i * stride % N_STACKS);
		add_stack(&profile, "app", 1, path, 1, 1);
		add_stack(&profile, "app", 2, path, 1, 1);
	}
	assert_ok(series_build(&series));
	r = series_next_part(&series, position, stacks_max, &part);
	assert_in_range(r, 0, 1);
	*position = r > 0 ? part.after : *position;
	return part.n_stacks;
}

static void a_window_can_be_taken_up_from_another_answer_with_another_size(void **state)
{
	struct series_position position = {};

	assert_int_equal(take_part(1, 30, &position), 30);
	assert_int_equal(take_part(7, 1, &position), 1);
	assert_int_equal(take_part(13, 1000, &position), N_STACKS - 31);
	assert_int_equal(position.n_parts, 3);
	assert_int_equal(take_part(1, 1000, &position), 0);
}

RUN_TESTS(TEST(a_service_has_one_name_for_all_its_starts),
	  TEST(a_window_can_be_taken_up_from_another_answer_with_another_size));
