#include "common/text.h"
#include "daemon/query/scan.h"

#define SIGHTINGS_MAX 64

struct sighting {
	uint64_t first_at, last_at, first_wall_ns, last_wall_ns;
	uint64_t samples;
	uint32_t pid;
	char name[TASK_NAME_SIZE]; /* at the last time */
};

DEFINE_VEC(sighting_vec, struct sighting);

struct sightings {
	struct sighting_vec all;
	struct digest_hash ids; /* plus one */
};

static void sightings_done(struct sightings *sightings)
{
	sighting_vec_done(&sightings->all);
	digest_hash_done(&sightings->ids);
}

static int count_task(void *userdata, struct scan *scan, uint32_t index, const struct scan_count *count)
{
	const struct task *task = scan_task(scan, index);
	struct sightings *sightings = userdata;
	uint32_t *id =
		digest_hash_ensure(&sightings->ids, (struct digest){ scan_process_serial(scan, index), task->pid });
	struct sighting *sighting;

	if (!id || (*id == 0 && sighting_vec_push(&sightings->all,
						  (struct sighting){ .first_at = FOREVER_NS, .pid = task->pid }) < 0))
		return -ENOMEM;
	*id = *id ?: (uint32_t)sightings->all.n;
	sighting = &sightings->all.items[*id - 1];
	sighting->samples += count->samples;
	if (count->begin_at < sighting->first_at)
		sighting->first_wall_ns = shifted(sighting->first_at = count->begin_at, count->wall_offset_s);
	if (count->end_at >= sighting->last_at) {
		sighting->last_wall_ns = shifted(sighting->last_at = count->end_at, count->wall_offset_s);
		STRING_SET(sighting->name, task->process_name);
	}
	return 0;
}

static bool needs_rows(void *userdata, const struct span *span, uint64_t n_samples)
{
	return false;
}

static int compare_latest_first(const void *left, const void *right)
{
	return CMP(((const struct sighting *)right)->last_at, ((const struct sighting *)left)->last_at);
}

int query_sightings(const struct query *query, json_t **ret, struct complaint *why)
{
	_cleanup_(sightings_done) struct sightings sightings = {};
	_cleanup_(period_done) struct period period = {};
	const struct scan_visitor visitor = { .count_task = count_task,
					      .needs_rows = needs_rows,
					      .userdata = &sightings };
	int r = period_open(&period, query, why);
	json_t *processes;

	if (r < 0)
		return r;
	r = scan_period(&period, &visitor, &(struct tally){}, why);
	if (r < 0)
		return r;
	processes = json_array();
	sighting_vec_sort(&sightings.all, compare_latest_first);
	sightings.all.n = MIN(sightings.all.n, SIGHTINGS_MAX);
	VEC_FOREACH(sighting, &sightings.all) {
		char name[TEXT_ESCAPED_SIZE(TASK_NAME_SIZE)];

		text_escape(*sighting->name ? sighting->name : UNKNOWN_NAME, name);
		json_array_append_new(processes,
				      json_pack("{s:I, s:s, s:I, s:I, s:I}", "pid", (json_int_t)sighting->pid, "name",
						name, "first_ns", (json_int_t)sighting->first_wall_ns, "last_ns",
						(json_int_t)sighting->last_wall_ns, "samples",
						(json_int_t)sighting->samples));
	}
	*ret = json_pack("{s:o, s:o}", "coverage", coverage_to_json(&period.coverage), "processes", processes);
	return *ret ? 0 : -ENOMEM;
}
