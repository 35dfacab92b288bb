/* model: the daemon's way from records to answers, with its helpers played in this process. Nothing that an input names
 * is ever opened. */
#pragma once

#include "daemon/capture/event-roster.h"
#include "daemon/pipeline/recorder.h"
#include "daemon/symbols/table-cache.h"

/* What the helpers find. */
struct world {
	struct cursor program;  /* every mapped file; if it is empty, they have code but no tables or names */
	uint64_t program_start; /* of its copy in generated code */
	bool has_names;
	uint32_t runtimes; /* that every file holds, whatever it exports */
};

DEFINE_VEC(open_reply_vec, struct open_reply);
DEFINE_VEC(memory_request_vec, struct memory_request);

struct model {
	struct world world;
	struct catalog *catalog;
	struct machine *machine;
	struct history history;
	struct live_memory memory;
	struct recorder recorder;

	/* What the helpers owe. */
	struct open_reply_vec opens;
	struct job jobs[N_JOB_KINDS];
	struct u64_vec addresses, jit_serials, cgroup_ids;
	struct memory_request_vec readings;

	int program_fd;
	struct file_stamp program_stamp;
};

/* There is one at a time. `origin` is NULL unless the records are a recording's. */
struct model *model_new(struct world world, const struct recording_origin *origin, uint64_t begin_ns);
void model_free(struct model *model);
DEFINE_CLEANUP(struct model *, model_free);

/* Answers all that has been asked, and tries the waiting samples again. */
void model_answer(struct model *model);

/* Records what still waits, asks for a profile and a timeline, and checks that they agree. Returns the samples taken.
 */
uint64_t model_count_samples(struct model *model, const struct event_roster *events, uint64_t now_ns);
