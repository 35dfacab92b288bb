#include "daemon/catalog/jit.h"

#include "common/log.h"
#include "common/profile.h"
#include "daemon/catalog/jit-parse.h"

/* The file may be on a dead mount, or grow faster than it is read. */
#define PATIENCE_NS (3 * NS_PER_S)

/* A program that lacks names may still write its map, as Java does when it is asked to. */
#define LOOK_AGAIN_NS (10 * NS_PER_S)

/* Most programs whose names are read from their memory never write a file. */
#define FILE_LACKED_FOR_NS NS_PER_S

/* A runtime writes the code first and its line afterwards. */
#define CODE_BEFORE_LINE_NS (5 * NS_PER_MS)

/* Searches that no question has asked for are spaced so as to read no more than this. */
#define SEARCHED_BYTES_PER_S (256 * KIB)

/* A chain of forks would otherwise keep them all. */
#define ANCESTORS_MAX 8

/* What the log tells of a process, once each. */
enum notice {
	NOTICE_OLD_LINES,
	NOTICE_SUCCESSOR,
	NOTICE_BACKLOG,
	NOTICE_ABANDONED,
	NOTICE_SEARCH_PUT_OFF,
	N_NOTICES
};

struct jit {
	struct jits *jits;
	LIST_ENTRY(jit) entry;
	struct jit_request request;
	uint64_t request_id; /* of the last one that was sent */
	char *dump_path;
	struct jit_names names;
	struct jit_parser parser, search_parser;

	uint64_t read_ns;     /* all that was written by then has been read */
	uint64_t modified_ns; /* of the file, as of then */
	uint64_t earliest_ns; /* for the bytes that are being read */
	uint64_t asked_ns;    /* 0 unless an answer is due */
	uint64_t wanted_ns;
	uint64_t review_ns; /* when the samples that lack names are next gone through; 0 for a question */

	struct jit *parent; /* or NULL */
	uint64_t fork_ns;
	unsigned n_ancestors, n_heirs;

	uint32_t runtimes;
	uint32_t told_to_keep_frame_pointers;
	bool knows_runtimes, is_released;
	bool lacks_file; /* as of `read_ns` */
	bool skips_old_lines, has_had_last_review;
	bool has_logged[N_NOTICES];
};

static uint64_t now_ns(const struct jit *jit)
{
	return clock_monotonic_ns(jit->jits->context->clock);
}

static uint64_t wall_ns_at(const struct jit *jit, uint64_t time_ns)
{
	return clock_to_wall_ns(jit->jits->context->clock, time_ns);
}

static bool is_recording(const struct jit *jit)
{
	return jit->jits->context->is_recording;
}

struct jit *jit_new(struct jits *jits)
{
	struct jit *jit = malloc(sizeof(*jit));

	if (!jit)
		return NULL;
	*jit = (struct jit){
		.jits = jits,
		.request.serial = ++jits->last_serial,
		.request.ended_wall_ns = FOREVER_NS,
		.request.is_for_recording = jits->context->is_recording,
		.names.code = code_map_new(IMAGE_JIT, JIT_IMAGE_PATH),
	};
	if (!jit->names.code) {
		free(jit);
		return NULL;
	}
	LIST_INSERT_HEAD(&jits->all, jit, entry);
	LIST_INSERT_HEAD(&jits->bounds.all, &jit->names, entry);
	return jit;
}

static void jit_free(struct jit *jit)
{
	requests_cancel(jit->jits->context->requests, jit->request_id);
	LIST_REMOVE(jit, entry);
	LIST_REMOVE(&jit->names, entry);
	code_map_free(jit->names.code);
	jit_parser_done(&jit->parser);
	jit_parser_done(&jit->search_parser);
	free(jit->dump_path);
	free(jit);
}

void jits_init(struct jits *jits, const struct catalog_context *context)
{
	*jits = (struct jits){ .context = context, .bounds.is_for_recording = context->is_recording };
}

void jits_done(struct jits *jits)
{
	for (struct jit *jit = LIST_FIRST(&jits->all), *next; jit; jit = next) {
		next = LIST_NEXT(jit, entry);
		jit_free(jit);
	}
}

static bool is_first_notice(struct jit *jit, enum notice notice)
{
	bool is_first = !jit->has_logged[notice];

	jit->has_logged[notice] = true;
	return is_first;
}

/* Samples must not wait for an answer that will not come. */
static void give_up_reading(struct jit *jit)
{
	code_map_end_search(jit->names.code, false);
	jit->asked_ns = 0;
	jit->read_ns = is_recording(jit) ? FOREVER_NS : now_ns(jit);
}

static void on_reply(void *owner, struct reply *reply);

static void ask(struct jit *jit)
{
	struct request request = {
		.type = MESSAGE_READ_JIT,
		.head = &jit->request,
		.head_size = sizeof(jit->request),
		.path = jit->dump_path ?: "",
		.on_reply = on_reply,
		.owner = jit,
	};

	jit->request.is_search = code_map_is_searching(jit->names.code);
	if (requests_send(jit->jits->context->requests, &request, &jit->request_id) < 0)
		give_up_reading(jit);
	else if (jit->asked_ns == 0)
		jit->asked_ns = now_ns(jit);
}

static void read_again(struct jit *jit)
{
	jit->wanted_ns = now_ns(jit);
	if (jit->asked_ns == 0 && jit->request.pid != 0 && jit->read_ns != FOREVER_NS)
		ask(jit);
}

/* A time by which the recorded process had surely ended, or FOREVER_NS. */
static uint64_t recorded_end_wall_ns(const struct catalog_context *context, const struct jit_owner *owner)
{
	const struct recording_origin *origin = &context->origin;
	uint64_t boot_wall_ns = ns_minus(clock_wall_ns(context->clock), clock_boot_ns(context->clock));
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

/* For the first reading of a recorded process's file. */
static void note_recorded_life(struct jit *jit, const struct jit_owner *owner)
{
	const struct catalog_context *context = jit->jits->context;
	const struct recording_origin *origin = &context->origin;
	struct cursor arguments = cursor_over(origin->command, sizeof(origin->command));

	jit->request.began_wall_ns = owner->began_ns > 0 ? origin->created_wall_ns : 0;
	jit->request.ended_wall_ns = recorded_end_wall_ns(context, owner);
	jit->request.recorded_wall_ns = context->is_same_kernel ? origin->created_wall_ns : 0;
	if (owner->was_started_by_perf)
		jit->told_to_keep_frame_pointers = runtimes_told_to_keep_frame_pointers(arguments, (struct cursor){});
}

void jit_read(struct jit *jit, const struct jit_owner *owner)
{
	struct jit_request *request = &jit->request;
	bool is_first = request->pid == 0;

	/* A recording's file is read only once, and how depends on the runtime. A live process may be gone soon. */
	if (is_recording(jit) && !jit->knows_runtimes)
		return;
	if (is_first && is_recording(jit))
		note_recorded_life(jit, owner);
	else if (is_first)
		request->began_wall_ns = wall_ns_at(jit, owner->began_ns);

	request->pid = jit->names.pid = owner->pid;
	request->uid = jit->names.uid = owner->uid;
	request->tid = owner->tid;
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
	code_map_set_runtimes(jit->names.code, jit->runtimes);
	jit->request.prefers_dump = runtimes_have_fuller_dump(jit->runtimes);
	log_old_lines(jit);
	if (runtimes_truncate_map(jit->runtimes) && !jit->request.truncates_map) {
		jit->request.truncates_map = true;
		read_again(jit);
	}
}

uint32_t jit_runtimes(const struct jit *jit)
{
	return jit->runtimes;
}

bool jit_knows_runtimes(const struct jit *jit)
{
	return jit->knows_runtimes;
}

void jit_end(struct jit *jit, uint64_t time_ns)
{
	if (!jit || is_recording(jit))
		return;
	jit->request.ended_wall_ns = wall_ns_at(jit, time_ns);
	jit->review_ns = 0;
	read_again(jit);
}

void jit_release(struct jit *jit)
{
	if (jit)
		jit->is_released = true;
}

struct jit *jit_add_heir(struct jit *jit)
{
	if (jit->n_ancestors == ANCESTORS_MAX)
		return NULL;
	jit->n_heirs++;
	return jit;
}

void jit_drop_heir(struct jit *jit)
{
	if (jit)
		jit->n_heirs--;
}

void jit_set_parent(struct jit *jit, struct jit *parent, uint64_t fork_ns)
{
	jit->parent = parent;
	jit->fork_ns = fork_ns;
	jit->n_ancestors = parent->n_ancestors + 1;
}

bool jit_is_reading(const struct jit *jit)
{
	return jit->asked_ns != 0 && (is_recording(jit) || now_ns(jit) < jit->asked_ns + PATIENCE_NS);
}

bool jit_is_behind(const struct jit *jit, uint64_t time_ns)
{
	return jit->read_ns < time_ns;
}

bool jit_has_just_lacked_file(const struct jit *jit, uint64_t time_ns)
{
	if (jit->parent && !jit->parent->lacks_file)
		return false;
	return jit->lacks_file && time_ns < jit->read_ns + FILE_LACKED_FOR_NS;
}

void jit_expect_file(struct jit *jit)
{
	if (jit)
		jit->lacks_file = false;
}

bool jit_keeps_waiting(const struct jit *jit, uint64_t time_ns)
{
	if (jit->parent && jit_keeps_waiting(jit->parent, jit->fork_ns))
		return true;
	/* Searches recur, and all processes share the room for samples that wait. */
	return jit_is_behind(jit, time_ns) && jit_is_reading(jit) && !code_map_is_searching(jit->names.code);
}

void jit_inherit_name(struct jit *jit, uint64_t address)
{
	for (const struct jit *heir = jit; heir->parent; heir = heir->parent)
		if (!code_map_covers(jit->names.code, address))
			code_map_inherit(jit->names.code, heir->parent->names.code, address, heir->fork_ns);
}

struct frame jit_frame(struct jit *jit, uint64_t address, uint64_t time_ns, uint64_t region_start)
{
	if (jit_is_behind(jit, time_ns))
		return code_map_frame_for_later(jit->names.code, address, time_ns, region_start);
	return code_map_frame(jit->names.code, address, time_ns, region_start);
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

	if (is_recording(jit))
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
	if (reply->begins_again) {
		jit_parser_done(parser);
		parser->is_damaged = reply->begins_in_a_line;
	}
	if (reply->is_jitdump)
		jit_parse_jitdump(parser, bytes, period, jit->names.code);
	else
		jit_parse_perf_map(parser, bytes, period, jit->names.code);

	jit_bounds_note_growth(&jit->jits->bounds, &jit->names, bytes.left);
}

/* Once the file has been read to its end. True if that begins a search. */
static bool review(struct jit *jit)
{
	if (now_ns(jit) < jit->review_ns) {
		code_map_rename(jit->names.code);
		return false;
	}
	jit->review_ns = now_ns(jit) + LOOK_AGAIN_NS;
	code_map_rename_all(jit->names.code);
	return code_map_begin_search(jit->names.code);
}

static void log_omissions(struct jit *jit, const struct jit_reply *reply)
{
	uint32_t pid = jit->request.pid;

	if (reply->begins_again)
		jit->skips_old_lines = reply->skips_old_lines;
	log_old_lines(jit);
	if (reply->is_successors && is_recording(jit) && is_first_notice(jit, NOTICE_SUCCESSOR))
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
	uint64_t modified_ns = MIN(ns_minus(reply->modified_wall_ns, wall_ns_at(jit, 0)), reply->read_end_ns);

	jit->lacks_file = reply->modified_wall_ns == 0;
	jit->told_to_keep_frame_pointers |= reply->told_to_keep_frame_pointers;
	log_omissions(jit, reply);
	/* What is not read may replace any of the names so far. */
	if (reply->is_abandoned)
		code_map_add(jit->names.code, &(struct code_load){ .range = { 0, UINT64_MAX },
								   .earliest_ns = jit->read_ns,
								   .latest_ns = jit->read_ns });
	parse(jit, &jit->parser, reply, bytes, period_of(jit, reply, modified_ns));
	if (reply->has_more) {
		ask(jit);
		return;
	}
	jit->read_ns = jit->earliest_ns = is_recording(jit) ? FOREVER_NS : reply->read_begin_ns;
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
		code_map_end_search(jit->names.code, reply->is_search_complete);
		jit_parser_done(&jit->search_parser);
	}
	jit->asked_ns = 0;
	ask(jit);
}

static void on_reply(void *owner, struct reply *reply)
{
	struct jit *jit = owner;
	struct jit_reply head;

	cursor_copy(&reply->body, &head, sizeof(head));
	if (reply->error < 0)
		give_up_reading(jit);
	else if (code_map_is_searching(jit->names.code))
		take_search(jit, &head, reply->body);
	else
		take_news(jit, &head, reply->body);
}

void jits_look_for_names(struct jits *jits)
{
	struct jit *jit;

	LIST_FOREACH(jit, &jits->all, entry) {
		if (jit->is_released || !code_map_lacks_names(jit->names.code))
			continue;
		jit->review_ns = 0;
		read_again(jit);
	}
}

size_t jits_count_reading(const struct jits *jits)
{
	const struct jit *jit;
	size_t n = 0;

	LIST_FOREACH(jit, &jits->all, entry)
		if (jit_is_reading(jit))
			n++;
	return n;
}

/* A program's last samples wait for the last reading, and so come after its review. */
static void review_last_samples(struct jit *jit)
{
	if (jit->asked_ns != 0 || jit->has_had_last_review)
		return;
	jit->has_had_last_review = true;
	jit->review_ns = 0;
	if (review(jit))
		ask(jit);
}

void jits_expire(struct jits *jits)
{
	uint64_t tick_ns = jits->context->tick_ns;

	for (struct jit *jit = LIST_FIRST(&jits->all), *next; jit; jit = next) {
		next = LIST_NEXT(jit, entry);
		code_map_expire(jit->names.code, ns_minus(tick_ns, CODE_MAP_KEEP_NS));
		if (jit->is_released)
			review_last_samples(jit);

		if (jit->is_released && !jit_is_reading(jit) && jit->n_heirs == 0) {
			jit_drop_heir(jit->parent);
			requests_notify(jits->context->requests, MESSAGE_RELEASE_JIT, &jit->request.serial,
					sizeof(jit->request.serial));
			jit_free(jit);
		} else if (code_map_lacks_names(jit->names.code) && tick_ns > jit->wanted_ns + LOOK_AGAIN_NS) {
			read_again(jit);
		}
	}
	jit_bounds_enforce(&jits->bounds);
}

struct derived_rule jit_announced_rule(const struct jit *jit, uint64_t address, uint64_t time_ns)
{
	if (!jit->parser.has_had_rows || jit_is_behind(jit, time_ns))
		return (struct derived_rule){};
	return code_map_rule_at(jit->names.code, address, time_ns);
}

struct derived_rule *jit_rule_cache(struct jit *jit, struct frame frame)
{
	return code_map_rule_cache(jit->names.code, frame);
}
