/* testbed: the daemon's real pipeline, on a fake loop and with its helpers played in this process.
 * The writer is the real one, and so are the symbol workers' readers for any file that the test supplies. Nothing that
 * a record names is opened otherwise. */
#pragma once

#include "daemon/pipeline/pipeline.h"
#include "daemon/store/writer/writer.h"
#include "tests/unit/support/fake-helpers.h"
#include "tests/unit/support/fake-loop.h"

/* 2026-01-05 00:00:00 UTC */
#define FIRST_WALL_S UINT64_C(1767571200)

DEFINE_HASH(fd_by_inode, uint64_t, int);

struct testbed {
	struct fake_loop loop;
	struct fake_helpers helpers;
	struct host host; /* every process exists, and there are no counters */
	struct pipeline pipeline;

	/* The test may set these before testbed_start(), and each may stay unset. */
	struct writer *writer; /* for a configuration that stores history */
	/* Has the first chance at each letter, and says whether it has dealt with it. */
	bool (*answer)(struct testbed *bed, const struct letter *letter);
	/* The descriptor of a real file for that path, which stays the test's. A negative one makes a file up: it has
	 * one segment, no unwind tables, and names as from put_made_up_names(). */
	int (*find_file)(struct testbed *bed, const char *path);
	uint32_t runtimes;       /* that every file holds, whatever it exports */
	uint32_t silent_helpers; /* a bit for each that leaves its letters unanswered */

	bool has_writer, has_ended;
	struct fd_by_inode files;
	uint64_t n_opened;
	unsigned n_reloads[2]; /* that have failed, and that have succeeded */
};

/* It must not move afterwards. */
void testbed_init(struct testbed *bed, uint64_t now_ns, uint64_t now_wall_ns);
void testbed_done(struct testbed *bed);

/* With the defaults, and history only in memory. */
struct config *testbed_config(void);

/* Takes the configuration, and opens and starts the sources. No timer has fired yet. */
int testbed_start(struct testbed *bed, struct config *config, const struct source_kind *const *kinds);

/* Answers every letter that it may, and returns how many those were. */
size_t testbed_answer(struct testbed *bed);

/* Answers letters and fires timers until neither is left for now. */
void testbed_settle(struct testbed *bed);

/* The same from timer to timer, until that much time has passed. */
void testbed_run_for(struct testbed *bed, uint64_t span_ns);

/* As the daemon does at a signal. */
void testbed_stop(struct testbed *bed);

/* A writer closes the store as it goes. Its death in the middle of a write is for test-store-kills.c. */
void testbed_kill(struct testbed *bed, enum helper helper);

/* Gives the recorder a record of the present moment. */
void testbed_put(struct testbed *bed, struct record record);

/* Process `pid` is then one thread that runs `path`, which is mapped at 0 and made up. */
void testbed_spawn(struct testbed *bed, uint32_t pid, const char *path);

/* The answer about all that the run has recorded, or about a session. The caller frees it. */
struct profile testbed_ask(struct testbed *bed, const struct session *session, const char *event);

/* The sum of the stacks' samples, and of their weights. */
struct profile_stack profile_sum(const struct profile *profile);

/* Of a stack's function at that level, counted from the innermost. */
const char *profile_name_at(const struct profile *profile, const struct profile_stack *stack, uint32_t level);

/* A source of no records, whose events are `made_events`. A test gives its own records to the pipeline's recorder. */
extern const struct source_kind source_made;
extern const struct event_list *made_events;

/* Appends what the opener would answer for a process of root's with one thread. */
void put_made_up_snapshot(struct snapshot_header header, const char *name, const char *maps, struct byte_vec *out);
