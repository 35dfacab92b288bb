#include "client/formats/format.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/formats/ranking-table.h"
#include "tests/unit/support/profiles.h"

#define SECOND 1000000000

static char output[8192];

static FILE *open_output(void)
{
	return must(fmemopen(output, sizeof(output), "w"));
}

static const char *formatted(const struct profile *profile, int (*format)(const struct profile *, FILE *))
{
	_cleanup_(fclosep) FILE *out = open_output();

	assert_ok(format(profile, out));
	return output;
}

static int format_unfiltered_text(const struct profile *profile, FILE *out)
{
	return format_text(profile, &(struct filter){}, out);
}

static const char *ranked(const struct profile *profile, enum grouping grouping, size_t width)
{
	_cleanup_(fclosep) FILE *out = open_output();

	assert_ok(print_ranking(profile, (struct ranking_choice){ grouping, .max_rows = 3 }, width, out));
	return output;
}

static struct profile example(void)
{
	struct profile profile = { .measure = MEASURE_CPU_TIME,
				   .period = SECOND,
				   .coverage.duration_ns = 10ULL * SECOND,
				   .samples_taken = 10,
				   .samples_lost = 10 };

	add_stack(&profile, "app", 7, "main/walk/walk", 4, 4ULL * SECOND);
	add_stack(&profile, "app", 8, "main/walk/walk", 2, 2ULL * SECOND);
	add_stack(&profile, "app", 7, "main/parse", 3, 3ULL * SECOND);
	add_stack(&profile, "app", 7, "[truncated]/app+0x10", 1, SECOND);
	return profile;
}

static void folded_lines_merge_equal_stacks(void **state)
{
	_cleanup_(profile_done) struct profile profile = example();

	assert_string_equal(formatted(&profile, format_folded),
			    "app;[truncated];app+0x10 1\napp;main;parse 3\napp;main;walk;walk 6\n");
}

static void folded_counts_are_weights_and_keep_their_total(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .period = 10 };

	add_stack(&profile, "p", 1, "a", 1, 14);
	add_stack(&profile, "p", 1, "b", 1, 14);
	add_stack(&profile, "p", 1, "c", 1, 72);
	assert_string_equal(formatted(&profile, format_folded), "p;a 1\np;b 2\np;c 7\n");
}

static void names_cannot_split_a_folded_line(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .period = 1 };

	add_stack(&profile, "a;b\n 1", 1, "<[u8; 4]>::eq", 1, 1);
	assert_string_equal(formatted(&profile, format_folded), "a:b\\x0a 1;<[u8: 4]>::eq 1\n");
}

static void a_recursive_function_counts_once_in_its_total(void **state)
{
	_cleanup_(profile_done) struct profile profile = example();

	assert_string_equal(ranked(&profile, BY_FUNCTION, 0), "CORES   SELF  TOTAL  FUNCTION  IMAGE  PROCESS\n"
							      "0.600  60.0%  60.0%  walk      app    app (2 pids)\n"
							      "0.300  30.0%  30.0%  parse     app    app[7]\n"
							      "0.100  10.0%  10.0%  app+0x10  app    app[7]\n");
}

static void a_narrow_table_cuts_between_characters(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME,
							   .coverage.duration_ns = SECOND };

	add_stack(&profile, "app", 7, "漢字漢字漢字漢字漢字漢字", 1, SECOND);
	assert_string_equal(ranked(&profile, BY_FUNCTION, 51), "CORES    SELF   TOTAL  FUNCTION      IMAGE  PROCESS\n"
							       "1.000  100.0%  100.0%  漢字...漢字   app    app[7]\n");
}

static void the_text_has_the_shares_and_the_tree(void **state)
{
	_cleanup_(profile_done) struct profile profile = example();

	formatted(&profile, format_unfiltered_text);
	assert_contains(output, "CPU time:   10.00 s (1.000 cores on average)\n"
				"Lost:       50.0% of all samples in the period\n"
				"Truncated:  10.0% of stacks\n"
				"Unnamed:    4.0% of frames\n");
	assert_contains(output, "100.0%          process app\n"
				" 90.0%          ├─ main\n"
				" 60.0%          │  ├─ walk\n"
				" 60.0%   60.0%  │  │  walk\n"
				" 30.0%   30.0%  │  └─ parse\n"
				" 10.0%          └─ [truncated]\n"
				" 10.0%   10.0%     app+0x10\n");
}

static void a_share_never_rounds_to_nothing_or_everything(void **state)
{
	assert_string_equal(format_share(1, 100000).text, "<0.1%");
	assert_string_equal(format_share(99999, 100000).text, "99.9%");
	assert_string_equal(format_share(0, 0).text, "0.0%");
}

static const char *notes(struct filter filter, unsigned shown)
{
	_cleanup_(fclosep) FILE *out = open_output();

	*output = '\0';
	print_period_notes(&(struct coverage){ .merged = MERGED_THREADS }, &filter, shown, "", out);
	return output;
}

static void merging_is_told_only_where_it_affects_the_answer(void **state)
{
	assert_string_equal(notes((struct filter){ .unit = "web" }, MERGED_PROCESSES), "");
	assert_string_equal(notes((struct filter){}, MERGED_THREADS),
			    "Beyond a day, a process's threads are merged.\n");
	assert_contains(notes((struct filter){ .tids.n = 1 }, 0), "no thread's id or name selects them");
}

static void of_many_gaps_the_longest_are_shown(void **state)
{
	struct coverage coverage = {};
	FILE *out = open_output();

	for (uint64_t i = 1; i <= 100; i++)
		coverage_add_gap(&coverage,
				 (struct gap){ i * 10000 * SECOND, (i * 10000 + (i == 80 ? 7200 : 1)) * SECOND,
					       GAP_NOT_RUNNING });
	print_period_notes(&coverage, &(struct filter){}, 0, "", out);
	fclose(out);
	assert_contains(output, "(2 h 0 min)");
	assert_contains(output, "Shorter gaps: 95.");
}

static void a_brief_answer_ranks_processes_by_their_totals(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME,
							   .coverage.duration_ns = SECOND };

	add_stack(&profile, "db", 7, "work", 3, SECOND / 10 * 3);
	add_stack(&profile, "db", 8, "work", 1, SECOND / 10);
	profile.task_totals = TAKE(profile.stacks, (struct profile_stack_vec){});
	VEC_FOREACH(total, &profile.task_totals)
		total->depth = 0;
	add_stack(&profile, "db", 0, "work", 4, SECOND / 10 * 4);
	VEC_LAST(&profile.tasks).n_processes = 2;
	assert_contains(ranked(&profile, BY_FUNCTION, 0), "0.400  100.0%  100.0%  work      app    db (2 pids)\n");
	assert_contains(ranked(&profile, BY_PROCESS, 0),
			"0.300  75.0%    7  db       -\n0.100  25.0%    8  db       -\n");
}

static void one_sample_is_singular(void **state)
{
	assert_string_equal(format_samples(0).text, "0 samples");
	assert_string_equal(format_samples(1).text, "1 sample");
	assert_string_equal(format_samples(UINT64_MAX).text, "18446744073709551615 samples");
}

RUN_TESTS(TEST(one_sample_is_singular), TEST(of_many_gaps_the_longest_are_shown),
	  TEST(merging_is_told_only_where_it_affects_the_answer), TEST(a_brief_answer_ranks_processes_by_their_totals),
	  TEST(folded_lines_merge_equal_stacks), TEST(folded_counts_are_weights_and_keep_their_total),
	  TEST(names_cannot_split_a_folded_line), TEST(a_recursive_function_counts_once_in_its_total),
	  TEST(a_narrow_table_cuts_between_characters), TEST(the_text_has_the_shares_and_the_tree),
	  TEST(a_share_never_rounds_to_nothing_or_everything));
