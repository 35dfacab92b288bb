#include "daemon/catalog/jit.h"

#include "common/clock.h"
#include "common/profile.h"
#include "daemon/catalog/catalog-private.h"
#include "daemon/catalog/jit-parse.h"

/* The file may be on a dead mount, or grow faster than it is read. */
#define PATIENCE_NS (3 * NS_PER_S)

/* A program that lacks names may still write its map, as Java does when it is asked to. */
#define LOOK_AGAIN_NS (10 * NS_PER_S)

/* A runtime writes the code first and its line afterwards. */
#define CODE_BEFORE_LINE_NS (5 * NS_PER_MS)

/* Bounding all JITs takes a look at each, so it waits for this much of their files. */
#define BOUND_ALL_EVERY_BYTES (64 * KIB)

/* Searches that no question has asked for are spaced so as to read no more than this. */
#define SEARCHED_BYTES_PER_S (256 * KIB)

/* What the log tells of a process, once each. */
enum notice {
	NOTICE_OLD_LINES,
	NOTICE_SUCCESSOR,
	NOTICE_BACKLOG,
	NOTICE_ABANDONED,
	NOTICE_FORGETTING,
	NOTICE_SEARCH_PUT_OFF,
	NOTICE_LATE_NAMES,
	N_NOTICES
};

struct jit {
	struct catalog *catalog;
	struct jit_request request;
	char *dump_path;
	struct code_map *code;
	struct jit_parser parser, search_parser;

	uint64_t read_ns;     /* all that was written by then has been read */
	uint64_t modified_ns; /* of the file, as of then */
	uint64_t earliest_ns; /* for the bytes that are being read */
	uint64_t asked_ns;    /* 0 unless an answer is due */
	uint64_t wanted_ns;
	uint64_t review_ns; /* when the samples that lack names are next gone through; 0 for a question */

	uint32_t runtimes;
	uint32_t told_to_keep_frame_pointers;
	bool knows_runtimes, is_released;
	bool skips_old_lines, has_had_last_review;
	bool has_logged[N_NOTICES];
};

struct jit *jit_new(struct catalog *catalog)
{
	struct jit *jit = malloc(sizeof(*jit));

	if (!jit)
		return NULL;
	*jit = (struct jit){
		.catalog = catalog,
		.request = { .serial = ++catalog->last_serial,
			     .ended_wall_ns = FOREVER_NS,
			     .is_for_recording = catalog->is_recording },
		.code = code_map_new(IMAGE_JIT, JIT_IMAGE_PATH),
	};
	if (!jit->code || jit_hash_put(&catalog->jits, jit->request.serial, jit) < 0) {
		code_map_free(jit->code);
		free(TAKE_PTR(jit));
	}
	return jit;
}

void jit_free(struct jit *jit)
{
	code_map_free(jit->code);
	jit_parser_done(&jit->parser);
	jit_parser_done(&jit->search_parser);
	free(jit->dump_path);
	free(jit);
}

static bool is_first_notice(struct jit *jit, enum notice notice)
{
	return !TAKE(jit->has_logged[notice], true);
}

uint32_t jit_uid(const struct jit *jit)
{
	return jit->request.uid;
}

size_t jit_bytes(const struct jit *jit)
{
	return code_map_bytes(jit->code);
}

void jit_shrink(struct jit *jit, size_t max_bytes, const char *whom, size_t bound_bytes)
{
	struct code_map_losses losses = code_map_shrink(jit->code, max_bytes);

	if (losses.names && is_first_notice(jit, NOTICE_FORGETTING))
		log_notice("The names of process %u's generated code have reached the bound of %zu MiB for %s. profd "
			   "forgets some, and looks them up in the JIT's file when their code is sampled.",
			   jit->request.pid, bound_bytes / MIB, whom);
	if (losses.late_names && is_first_notice(jit, NOTICE_LATE_NAMES))
		log_notice("The unnamed addresses in process %u's generated code have reached the bound of %zu MiB for "
			   "%s. Names that it gives later will not reach its oldest samples.",
			   jit->request.pid, bound_bytes / MIB, whom);
}

static void ask(struct jit *jit)
{
	const struct catalog_host *host = &jit->catalog->host;

	jit->request.is_search = code_map_is_searching(jit->code);
	if (host->read_jit(host->userdata, &jit->request, jit->dump_path) == 0) {
		jit->asked_ns = jit->asked_ns ?: monotonic_ns();
		return;
	}
	/* Samples must not wait for an answer that will not come. */
	code_map_end_search(jit->code, false);
	jit->asked_ns = 0;
	jit->read_ns = jit->catalog->is_recording ? FOREVER_NS : monotonic_ns();
}

static void read_again(struct jit *jit)
{
	jit->wanted_ns = monotonic_ns();
	if (jit->asked_ns == 0 && jit->request.pid != 0 && jit->read_ns != FOREVER_NS)
		ask(jit);
}

/* A time by which the recorded process had surely ended, or FOREVER_NS. */
static uint64_t recorded_end_wall_ns(const struct recording_origin *origin, const struct jit_owner *owner)
{
	uint64_t boot_wall_ns = ns_minus(clock_ns(CLOCK_REALTIME), clock_ns(CLOCK_BOOTTIME));
	const uint64_t *exit_ns = NULL;

	/* Only a file has true times. A pipe's end is an estimate. */
	if (origin->created_wall_ns == 0)
		return FOREVER_NS;
	if (origin->exits)
		exit_ns = time_by_id_get(origin->exits, owner->pid);
	if (exit_ns && *exit_ns > owner->began_ns)
		return origin->finished_wall_ns;
	if (boot_wall_ns > origin->finished_wall_ns)
		return boot_wall_ns;
	return FOREVER_NS;
}

void jit_read(struct jit *jit, const struct jit_owner *owner)
{
	const struct catalog *catalog = jit->catalog;
	struct jit_request *request = &jit->request;

	/* A recording's file is read only once, and how depends on the runtime. A live process may be gone soon. */
	if (catalog->is_recording && !jit->knows_runtimes)
		return;
	if (request->pid == 0 && catalog->is_recording) {
		request->began_wall_ns = owner->began_ns > 0 ? catalog->origin.created_wall_ns : 0;
		request->ended_wall_ns = recorded_end_wall_ns(&catalog->origin, owner);
		request->recorded_wall_ns = catalog->same_kernel ? catalog->origin.created_wall_ns : 0;
		if (owner->was_started_by_perf)
			jit->told_to_keep_frame_pointers = runtimes_told_to_keep_frame_pointers(
				cursor_over(catalog->origin.command, sizeof(catalog->origin.command)),
				(struct cursor){});
	} else if (request->pid == 0) {
		request->began_wall_ns = monotonic_to_wall_ns(owner->began_ns);
	}
	request->pid = owner->pid;
	request->tid = owner->tid;
	request->uid = owner->uid;
	request->reuses_addresses = owner->reuses_addresses;
	if (owner->dump_path && !jit->dump_path)
		jit->dump_path = strdup(owner->dump_path);
	read_again(jit);
}

static void log_old_lines(struct jit *jit)
{
	if (!jit->skips_old_lines || !jit->knows_runtimes || runtimes_truncate_map(jit->runtimes) ||
	    !is_first_notice(jit, NOTICE_OLD_LINES))
		return;
	log_notice("The perf map of process %u may be older than its program, so the lines that it had at first sight "
		   "are not used. Delete /tmp/perf-PID.map before the program starts.",
		   jit->request.pid);
}

void jit_set_runtimes(struct jit *jit, uint32_t runtimes, bool is_complete)
{
	jit->runtimes |= runtimes;
	jit->knows_runtimes = is_complete;
	code_map_set_runtimes(jit->code, jit->runtimes);
	log_old_lines(jit);
	if (runtimes_truncate_map(jit->runtimes) && !jit->request.truncates_map) {
		jit->request.truncates_map = true;
		read_again(jit);
	}
}

bool jit_knows_runtimes(const struct jit *jit)
{
	return jit->knows_runtimes;
}

void jit_end(struct jit *jit, uint64_t time_ns)
{
	if (!jit || jit->catalog->is_recording)
		return;
	jit->request.ended_wall_ns = monotonic_to_wall_ns(time_ns);
	jit->review_ns = 0;
	read_again(jit);
}

void jit_release(struct jit *jit)
{
	if (jit)
		jit->is_released = true;
}

bool jit_is_reading(const struct jit *jit)
{
	return jit->asked_ns != 0 && (jit->catalog->is_recording || monotonic_ns() < jit->asked_ns + PATIENCE_NS);
}

bool jit_is_behind(const struct jit *jit, uint64_t time_ns)
{
	return jit->read_ns < time_ns;
}

bool jit_keeps_waiting(const struct jit *jit, uint64_t time_ns)
{
	/* Searches recur, and all processes share the room for samples that wait. */
	return jit_is_behind(jit, time_ns) && jit_is_reading(jit) && !code_map_is_searching(jit->code);
}

struct frame jit_frame(struct jit *jit, uint64_t address, uint64_t time_ns, uint64_t region_start)
{
	return (jit_is_behind(jit, time_ns) ? code_map_frame_for_later : code_map_frame)(jit->code, address, time_ns,
											 region_start);
}

enum frame_pointer_habit jit_frame_pointer_habit(const struct jit *jit)
{
	return runtimes_frame_pointer_habit(jit->runtimes, jit->told_to_keep_frame_pointers);
}

/* Appended lines were written between the last reading and the file's time. A rewritten file tells of changes since it
 * was last written. In a recording, nothing says when. */
static struct jit_period period_of(struct jit *jit, const struct jit_reply *reply, uint64_t modified_ns)
{
	struct jit_period period = { .latest_ns = MIN(modified_ns + file_time_lag_ns(), reply->read_end_ns),
				     .is_our_clock = true };

	if (jit->catalog->is_recording)
		return (struct jit_period){ .latest_ns = FOREVER_NS };
	if (reply->begins_again)
		jit->earliest_ns = jit->modified_ns;
	period.earliest_ns = period.last_line_ns = MIN(jit->earliest_ns, period.latest_ns - 1);
	if (!reply->has_more && jit->earliest_ns == jit->read_ns)
		period.last_line_ns = MAX(period.earliest_ns, ns_minus(modified_ns, CODE_BEFORE_LINE_NS));
	return period;
}

static void parse(struct jit *jit, struct jit_parser *parser, const struct jit_reply *reply, struct cursor bytes,
		  struct jit_period period)
{
	struct catalog *catalog = jit->catalog;

	if (reply->begins_again) {
		jit_parser_done(parser);
		parser->is_damaged = reply->begins_in_a_line;
	}
	if (reply->is_jitdump)
		jit_parse_jitdump(parser, bytes, period, jit->code);
	else
		jit_parse_perf_map(parser, bytes, period, jit->code);

	catalog_bound_jit(catalog, jit);
	catalog->n_jit_bytes_read += bytes.left;
	if (catalog->n_jit_bytes_read >= BOUND_ALL_EVERY_BYTES) {
		catalog->n_jit_bytes_read = 0;
		catalog_bound_all_jits(catalog);
	}
}

/* Once the file has been read to its end. True if that begins a search. */
static bool review(struct jit *jit)
{
	uint64_t now_ns = monotonic_ns();

	if (now_ns < jit->review_ns) {
		code_map_rename(jit->code);
		return false;
	}
	jit->review_ns = now_ns + LOOK_AGAIN_NS;
	code_map_rename_all(jit->code);
	return code_map_begin_search(jit->code);
}

static void log_omissions(struct jit *jit, const struct jit_reply *reply)
{
	uint32_t pid = jit->request.pid;

	if (reply->begins_again)
		jit->skips_old_lines = reply->skips_old_lines;
	log_old_lines(jit);
	if (reply->is_successors && jit->catalog->is_recording && is_first_notice(jit, NOTICE_SUCCESSOR))
		log_notice(
			"The JIT's file of process %u was written after the recorded process had ended, so it is not "
			"used. If you have the right one, delete this one and copy that to its place.",
			pid);
	if (reply->skips_backlog && is_first_notice(jit, NOTICE_BACKLOG))
		log_notice("The perf map of process %u is too large to read whole. Code that only its first lines name "
			   "is unnamed.",
			   pid);
	if (reply->is_abandoned && is_first_notice(jit, NOTICE_ABANDONED))
		log_notice("The JIT's file of process %u grows faster than profd reads it. Its generated code is "
			   "unnamed from now on.",
			   pid);
}

static void take_news(struct jit *jit, const struct jit_reply *reply, struct cursor bytes)
{
	uint64_t modified_ns = MIN(ns_minus(reply->modified_wall_ns, monotonic_to_wall_ns(0)), reply->read_end_ns);

	jit->told_to_keep_frame_pointers |= reply->told_to_keep_frame_pointers;
	log_omissions(jit, reply);
	/* What is not read may replace any of the names so far. */
	if (reply->is_abandoned)
		code_map_add(jit->code, &(struct code_load){ { 0, UINT64_MAX }, NULL, jit->read_ns, jit->read_ns });
	parse(jit, &jit->parser, reply, bytes, period_of(jit, reply, modified_ns));
	if (reply->has_more) {
		ask(jit);
		return;
	}
	jit->read_ns = jit->earliest_ns = jit->catalog->is_recording ? FOREVER_NS : reply->read_begin_ns;
	if (bytes.left > 0)
		jit->modified_ns = modified_ns;
	jit->asked_ns = 0;
	if (review(jit) || jit->read_ns < jit->wanted_ns)
		ask(jit);
}

static void take_search(struct jit *jit, const struct jit_reply *reply, struct cursor bytes)
{
	if (reply->is_search_put_off && is_first_notice(jit, NOTICE_SEARCH_PUT_OFF))
		log_notice("The JIT's file of process %u is too large to search so often. Forgotten names come late.",
			   jit->request.pid);
	parse(jit, &jit->search_parser, reply, bytes, (struct jit_period){ .latest_ns = FOREVER_NS });
	if (jit->review_ns != 0)
		jit->review_ns += bytes.left * NS_PER_S / SEARCHED_BYTES_PER_S;
	/* A reading follows the search, for the samples that did not wait. It ends with the renaming. */
	if (!reply->has_more) {
		code_map_end_search(jit->code, reply->is_search_complete);
		jit_parser_done(&jit->search_parser);
	}
	jit->asked_ns = 0;
	ask(jit);
}

void catalog_jit_was_read(struct catalog *catalog, struct cursor answer)
{
	struct jit_reply reply;
	struct jit **jit;

	cursor_copy(&answer, &reply, sizeof(reply));
	jit = jit_hash_get(&catalog->jits, reply.serial);
	if (!jit)
		return;
	if (code_map_is_searching((*jit)->code))
		take_search(*jit, &reply, answer);
	else
		take_news(*jit, &reply, answer);
}

void catalog_look_for_jit_names(struct catalog *catalog)
{
	HASH_FOREACH(slot, &catalog->jits) {
		struct jit *jit = slot->value;

		if (code_map_lacks_names(jit->code) && !jit->is_released) {
			jit->review_ns = 0;
			read_again(jit);
		}
	}
}

size_t catalog_count_reading_jits(const struct catalog *catalog)
{
	size_t n = 0;

	HASH_FOREACH(slot, &catalog->jits)
		n += jit_is_reading(slot->value);
	return n;
}

/* They waited for the last reading, and so came after its review. */
static void review_last_samples(struct jit *jit)
{
	if (jit->asked_ns != 0 || jit->has_had_last_review)
		return;
	jit->has_had_last_review = true;
	jit->review_ns = 0;
	if (review(jit))
		ask(jit);
}

void catalog_expire_jits(struct catalog *catalog)
{
	_cleanup_(u64_vec_done) struct u64_vec ended = {};

	HASH_FOREACH(slot, &catalog->jits) {
		struct jit *jit = slot->value;

		code_map_expire(jit->code, ns_minus(catalog->now_ns, CODE_MAP_KEEP_NS));
		catalog_bound_jit(catalog, jit);
		if (jit->is_released)
			review_last_samples(jit);
		if (jit->is_released && !jit_is_reading(jit) && u64_vec_push(&ended, slot->key) == 0) {
			catalog->host.release_jit(catalog->host.userdata, slot->key);
			jit_free(jit);
		} else if (code_map_lacks_names(jit->code) && catalog->now_ns > jit->wanted_ns + LOOK_AGAIN_NS) {
			read_again(jit);
		}
	}
	VEC_FOREACH(serial, &ended)
		jit_hash_remove(&catalog->jits, *serial);
	catalog_bound_all_jits(catalog);
}

struct derived_rule *jit_rule_cache(struct jit *jit, struct frame frame)
{
	return code_map_rule_cache(jit->code, frame);
}
