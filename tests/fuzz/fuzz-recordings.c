/* perf.data files, as profd --replay reads them. Every sample that it counts must be in the answer. */

#include <sys/utsname.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/made-records.h"
#include "tests/fuzz/model.h"

#define RECORDS_PER_TURN 8

static void play(struct recording *recording, struct model *model)
{
	struct record_sink sink = recorder_sink(&model->recorder);

	while (recording_play(recording, &sink)) {
		if (model->recorder.n_waiting > 0)
			model_answer(model);
		if (model->recorder.n_waiting == 0 && recording->n_played % RECORDS_PER_TURN == 0)
			machine_expire(model->machine, recording_position_ns(recording));
	}
}

bool fuzz_input(struct cursor input)
{
	_cleanup_(recording_done) struct recording recording = {};
	_cleanup_(model_freep) struct model *model = NULL;
	static struct event_roster events;
	struct complaint why = {};
	char path[32];
	uint64_t n_taken;

	events.all.n = 0;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file_of(input));
	if (recording_open(&recording, path, &events.all, &why) < 0) {
		expect(*why.text && !startswith(why.text, "Out of memory"));
		return false;
	}
	model = model_new((struct world){}, &recording.origin, recording.begin_ns);
	play(&recording, model);
	n_taken = model_count_samples(model, &events, recording.end_ns);
	expect(n_taken == model->history.totals.samples);
	return n_taken > 0 && recording.n_malformed == 0;
}

static void put_padded_string(const char *text)
{
	char padded[32];

	STRING_SET(padded, text);
	SEED_PUT(uint32_t, sizeof(padded));
	seed_put(padded, sizeof(padded));
}

static void put_build_ids(void)
{
	static const char paths[][24] = { "[kernel.kallsyms]", "/bin/node" };

	ARRAY_FOREACH(path, paths) {
		SEED_PUT(struct perf_event_header, 0, 1 << 15, 36 + sizeof(*path));
		SEED_PUT(uint32_t[7], -1U, 0, 0, 0, 0, 0, BUILD_ID_MAX);
		seed_put(*path, sizeof(*path));
	}
}

static void put_event_names(const struct perf_event_attr attrs[3])
{
	static const char *const names[] = { "cpu-clock/freq=1000/:u", "page-faults:S", "dummy:HG" };

	SEED_PUT(uint32_t[2], ARRAY_SIZE(names), sizeof(*attrs));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		seed_put(&attrs[i], sizeof(*attrs));
		SEED_PUT(uint32_t, 0);
		put_padded_string(names[i]);
	}
}

/* Notes at `entry` where the bytes since `start` are, and returns their end. */
static size_t end_section(size_t entry, size_t start)
{
	seed_replace(entry, (uint64_t[]){ start, seed_size() - start }, 2 * sizeof(uint64_t));
	return seed_size();
}

static void seed_made_recording(bool has_all_fields)
{
	/* Build ids, the kernel's release, the architecture and the events' names. */
	const uint64_t features = 1 << 2 | 1 << 4 | 1 << 6 | 1 << 12, header_size = 104, section_size = 16;
	struct perf_event_attr leader = made_attr(has_all_fields), attrs[] = { leader, leader, leader };
	struct utsname here;
	size_t start, table;

	attrs[1].config = PERF_COUNT_SW_PAGE_FAULTS;
	attrs[1].sample_freq = attrs[1].freq = 0;
	attrs[2].config = PERF_COUNT_SW_DUMMY;
	seed_put_text("PERFILE2");
	SEED_PUT(uint64_t[12], header_size, sizeof(leader) + section_size, [8] = features);
	SEED_PUT(uint64_t[3], MADE_LEADER, MADE_MEMBER, MADE_SIDEBAND);
	start = seed_size();
	for (size_t i = 0; i < ARRAY_SIZE(attrs); i++) {
		seed_put(&attrs[i], sizeof(leader));
		SEED_PUT(uint64_t[2], header_size + i * sizeof(uint64_t), sizeof(uint64_t));
	}
	start = end_section(24, start);
	seed_put_records(&leader);
	table = end_section(24 + section_size, start);

	SEED_PUT(uint64_t[8], 0);
	start = seed_size();
	put_build_ids();
	start = end_section(table, start);
	put_padded_string("6.1.0");
	start = end_section(table + section_size, start);
	expect(uname(&here) == 0);
	put_padded_string(here.machine);
	start = end_section(table + 2 * section_size, start);
	put_event_names(attrs);
	end_section(table + 3 * section_size, start);
	seed_save();
}

void fuzz_make_seeds(char **files)
{
	seed_made_recording(false);
	seed_made_recording(true);
	for (; *files; files++) {
		seed_put_file(*files);
		seed_save();
	}
}
