#include "tests/unit/support/sim.h"
#include "tests/unit/support/test.h"

DEFINE_CLEANUP(struct mapping *, mapping_unref);

static struct mapping *opened_mapping(struct sim *sim, const char *path)
{
	struct mapping *mapping =
		must(mapping_new(sim->catalog, &(struct map_record){ .end = 0x1000, .path = path }, sim->now_ns));

	mapping_open(mapping, 1, (struct reach){});
	sim_answer_opens(sim, 0);
	return mapping;
}

static struct dso *load(struct sim *sim, struct mapping *mapping)
{
	assert_null(mapping_dso(mapping));
	sim_answer_load(sim, 1);
	return must(mapping_dso(mapping));
}

static void a_file_is_read_once_and_only_when_needed(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *first = opened_mapping(sim, "/lib"),
						 *second = opened_mapping(sim, "/lib");

	assert_int_equal(sim->n_jobs, 0);
	assert_int_equal(load(sim, first)->image->kind, IMAGE_ELF);
	assert_ptr_equal(mapping_dso(second), mapping_dso(first));
	assert_int_equal(sim->n_jobs, 1);
}

static void a_file_is_held_until_its_names_have_come(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	struct mapping *mapping = opened_mapping(sim, "/lib");
	struct dso *dso = dso_ref(load(sim, mapping));
	struct frame frame = dso_frame(dso, 0x1234);

	mapping_unref(mapping);
	catalog_expire(sim->catalog, sim->now_ns + 10 * NS_PER_S);
	assert_int_equal(sim->n_holds, 1);

	catalog_request_names(sim->catalog);
	assert_int_equal(catalog_names_pending(sim->catalog), 1);
	sim_answer_names(sim);
	catalog_expire(sim->catalog, sim->now_ns + 100 * NS_PER_S);
	assert_int_equal(sim->n_holds, 0);
	assert_string_equal(strtab_get(&dso->image->texts, frame_site(frame)->name), "f12");
	dso_unref(dso);
	assert_int_equal(catalog_counts(sim->catalog).images, 0);
}

static void an_image_with_very_many_sites_is_renewed(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *mapping = opened_mapping(sim, "/lib");
	struct dso *old = dso_ref(load(sim, mapping));

	for (uint64_t address = 0; address < SITES_MAX; address++)
		dso_frame(old, address);
	assert_null(dso_frame(old, SITES_MAX).image);
	for (catalog_request_names(sim->catalog); catalog_is_busy(sim->catalog, JOB_NAME) && sim->naming.n > 0;)
		sim_answer_names(sim);
	catalog_expire(sim->catalog, sim->now_ns);

	assert_non_null(dso_frame(must(mapping_dso(mapping)), SITES_MAX).image);
	assert_string_equal(strtab_get(&old->image->texts, old->image->sites.items[0x1234].name), "f12");
	dso_unref(old);
	assert_int_equal(catalog_counts(sim->catalog).images, 1);
}

static void held_files_are_bounded_and_opened_again_on_demand(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(4);
	_cleanup_(mapping_unrefp) struct mapping *first = opened_mapping(sim, "/first");
	char path[32];

	for (int i = 0; i < 50; i++) {
		snprintf(path, sizeof(path), "/lib%d", i);
		mapping_unref(opened_mapping(sim, path));
		assert_true(sim->n_holds <= 4);
	}
	assert_true(mapping_wants_opening(first, 1));
	mapping_open(first, 1, (struct reach){});
	sim_answer_opens(sim, 0);
	assert_int_equal(load(sim, first)->image->kind, IMAGE_ELF);
}

static void a_failed_open_is_tried_again_through_another_process_or_later(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *mapping =
		mapping_new(sim->catalog, &(struct map_record){ .path = "/lib (deleted)" }, 0);

	mapping_open(mapping, 1, (struct reach){});
	sim_answer_opens(sim, -ENOENT);
	assert_int_equal(must(mapping_dso(mapping))->image->kind, IMAGE_UNREAD);
	assert_string_equal(mapping_dso(mapping)->image->path, "/lib");
	assert_false(mapping_wants_opening(mapping, 1));
	assert_true(mapping_wants_opening(mapping, 2));
	catalog_expire(sim->catalog, sim->now_ns + 11 * NS_PER_S);
	assert_true(mapping_wants_opening(mapping, 1));
}

static void a_dead_worker_costs_one_file(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *bad = opened_mapping(sim, "/bad"),
						 *good = opened_mapping(sim, "/good");

	capture_log();
	assert_null(mapping_dso(bad));
	assert_null(mapping_dso(good));
	catalog_job_failed(sim->catalog, JOB_LOAD, "died of SIGSEGV");
	assert_int_equal(must(mapping_dso(bad))->image->kind, IMAGE_UNREAD);
	assert_int_equal(load(sim, good)->image->kind, IMAGE_ELF);
	assert_contains(captured_log, "died of SIGSEGV while reading /bad");

	catalog_expire(sim->catalog, sim->now_ns + 31 * NS_PER_S);
	assert_int_equal(load(sim, bad)->image->kind, IMAGE_ELF);
}

static void names_that_a_worker_died_over_are_asked_for_again(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *mapping = opened_mapping(sim, "/lib");
	struct frame frame = dso_frame(load(sim, mapping), 0x1234);

	capture_log();
	catalog_request_names(sim->catalog);
	catalog_job_failed(sim->catalog, JOB_NAME, "died of SIGKILL");
	assert_int_equal(catalog_names_pending(sim->catalog), 0);

	sim->naming.n = 0;
	catalog_expire(sim->catalog, sim->now_ns + 31 * NS_PER_S);
	catalog_request_names(sim->catalog);
	sim_answer_names(sim);
	assert_string_equal(strtab_get(&frame.image->texts, frame_site(frame)->name), "f12");
}

static void the_files_go_with_a_job_only_if_the_worker_lacks_the_table_or_a_debug_file_is_sought(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *mapping = opened_mapping(sim, "/lib");
	_cleanup_(message_done) struct message refusal = MESSAGE_EMPTY;
	const struct job *job = &sim->jobs[JOB_NAME];
	struct dso *dso = load(sim, mapping);
	struct frame frame;

	dso_frame(dso, 0x1234);
	catalog_request_names(sim->catalog);
	assert_false(job->is_without_files);
	sim_answer_names(sim);

	frame = dso_frame(dso, 0x5678);
	catalog_request_names(sim->catalog);
	assert_true(job->is_without_files);
	sim->naming.n = 0;
	assert_ok(byte_vec_append(&refusal.body, (const char *)&(struct job_reply){ job->serial, -EAGAIN, 0 },
				  sizeof(struct job_reply)));
	assert_true(catalog_job_answered(sim->catalog, JOB_NAME, &refusal));
	assert_false(job->is_without_files);
	sim_answer_names(sim);
	assert_string_equal(strtab_get(&dso->image->texts, frame_site(frame)->name), "f56");

	catalog_look_for_debug_files(sim->catalog, 0);
	assert_true(catalog_is_busy(sim->catalog, JOB_NAME) && !job->is_without_files);
}

static void a_search_for_debug_files_follows_the_job_that_is_under_way(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *mapping = opened_mapping(sim, "/lib");
	struct dso *dso = load(sim, mapping);

	dso_frame(dso, 0x1234);
	catalog_request_names(sim->catalog);
	sim_answer_names(sim);
	dso_frame(dso, 0x5678);
	catalog_request_names(sim->catalog);
	catalog_look_for_debug_files(sim->catalog, 0);
	assert_true(sim->jobs[JOB_NAME].is_without_files);

	sim_answer_names(sim);
	assert_true(catalog_is_busy(sim->catalog, JOB_NAME) && !sim->jobs[JOB_NAME].is_without_files);
	sim_answer_names(sim);
	assert_false(catalog_is_busy(sim->catalog, JOB_NAME));
}

static void a_frozen_catalog_asks_nothing_of_the_helpers(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *opened = opened_mapping(sim, "/lib");
	_cleanup_(mapping_unrefp) struct mapping *untried =
		mapping_new(sim->catalog, &(struct map_record){ .path = "/other" }, 0);

	assert_true(mapping_wants_opening(untried, 1));
	catalog_freeze(sim->catalog);
	assert_false(mapping_wants_opening(untried, 1));
	assert_int_equal(must(mapping_dso(opened))->image->kind, IMAGE_UNREAD);
	assert_int_equal(sim->n_jobs, 0);
}

static void our_vdso_never_stands_in_for_a_32_bit_one(void **state)
{
	_cleanup_(sim_freep) struct sim *sim = sim_new(8);
	_cleanup_(mapping_unrefp) struct mapping *low =
		mapping_new(sim->catalog, &(struct map_record){ .start = 0xf7f00000, .path = "[vdso]" }, 0);
	_cleanup_(mapping_unrefp) struct mapping *high =
		mapping_new(sim->catalog, &(struct map_record){ .start = 0x7ffff7f00000, .path = "[vdso]" }, 0);

	mapping_open(high, 1, (struct reach){});
	mapping_open(low, 1, (struct reach){});
	assert_int_equal(sim->opens.items[0].request.source, FILE_VDSO);
	assert_int_equal(sim->opens.items[1].request.source, FILE_VDSO_32);
}

RUN_TESTS(TEST(a_file_is_read_once_and_only_when_needed), TEST(a_file_is_held_until_its_names_have_come),
	  TEST(an_image_with_very_many_sites_is_renewed), TEST(held_files_are_bounded_and_opened_again_on_demand),
	  TEST(a_failed_open_is_tried_again_through_another_process_or_later), TEST(a_dead_worker_costs_one_file),
	  TEST(names_that_a_worker_died_over_are_asked_for_again),
	  TEST(the_files_go_with_a_job_only_if_the_worker_lacks_the_table_or_a_debug_file_is_sought),
	  TEST(a_search_for_debug_files_follows_the_job_that_is_under_way),
	  TEST(a_frozen_catalog_asks_nothing_of_the_helpers), TEST(our_vdso_never_stands_in_for_a_32_bit_one));
