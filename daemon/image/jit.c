#include "daemon/image/jit.h"

#include "common/clock.h"
#include "common/profile.h"
#include "daemon/image/catalog-private.h"
#include "daemon/image/jit-parse.h"
#include "daemon/image/runtime-table.h"

/* The file may be on a dead mount, or grow faster than it is read. */
#define PATIENCE_NS (3 * NS_PER_S)

/* A program that lacks names may still write its map, as Java does when it is asked to. */
#define LOOK_AGAIN_NS (10 * NS_PER_S)

/* A runtime writes the code first and its line afterwards. */
#define CODE_BEFORE_LINE_NS (5 * NS_PER_MS)

struct jit {
	struct catalog *catalog;
	struct jit_request request;
	char *dump_path;
	struct announced *code;
	struct jit_parser parser;

	uint64_t read_ns;     /* all that was written by then has been read */
	uint64_t modified_ns; /* of the file, as of then */
	uint64_t earliest_ns; /* for the bytes that are being read */
	uint64_t asked_ns;    /* 0 unless an answer is due */
	uint64_t wanted_ns;

	uint32_t runtimes;
	struct runtime_traits traits;
	bool knows_runtimes, has_frame_pointer_flag, is_released;
	bool skips_old_lines, has_logged_old_lines;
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
		.code = announced_new(IMAGE_JIT, JIT_IMAGE_PATH),
	};
	if (!jit->code || jit_hash_put(&catalog->jits, jit->request.serial, jit) < 0) {
		announced_free(jit->code);
		free(TAKE_PTR(jit));
	}
	return jit;
}

void jit_free(struct jit *jit)
{
	announced_free(jit->code);
	jit_parser_done(&jit->parser);
	free(jit->dump_path);
	free(jit);
}

static void ask(struct jit *jit)
{
	const struct catalog_host *host = &jit->catalog->host;

	if (host->read_jit(host->userdata, &jit->request, jit->dump_path) == 0) {
		jit->asked_ns = jit->asked_ns ?: monotonic_ns();
		return;
	}
	/* Samples must not wait for an answer that will not come. */
	jit->asked_ns = 0;
	jit->read_ns = jit->catalog->is_recording ? FOREVER_NS : monotonic_ns();
}

static void read_again(struct jit *jit)
{
	jit->wanted_ns = monotonic_ns();
	if (jit->asked_ns == 0 && jit->request.pid != 0 && jit->read_ns != FOREVER_NS)
		ask(jit);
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
		request->recorded_wall_ns = catalog->same_kernel ? catalog->origin.created_wall_ns : 0;
	} else if (request->pid == 0) {
		request->began_wall_ns = monotonic_to_wall_ns(owner->began_ns);
	}
	request->pid = owner->pid;
	request->tid = owner->tid;
	request->uid = owner->uid;
	if (owner->dump_path && !jit->dump_path)
		jit->dump_path = strdup(owner->dump_path);
	read_again(jit);
}

static void log_old_lines(struct jit *jit)
{
	if (!jit->skips_old_lines || !jit->knows_runtimes || jit->traits.truncates_map || jit->has_logged_old_lines)
		return;
	jit->has_logged_old_lines = true;
	log_notice("The perf map of process %u may be older than its program, so the lines that it had at first sight "
		   "are not used. Delete /tmp/perf-PID.map before the program starts.",
		   jit->request.pid);
}

void jit_set_runtimes(struct jit *jit, uint32_t runtimes, bool is_complete)
{
	jit->runtimes |= runtimes;
	jit->traits = runtime_traits_of(jit->runtimes);
	jit->knows_runtimes = is_complete;
	announced_set_runtimes(jit->code, jit->runtimes);
	log_old_lines(jit);
	if (jit->traits.truncates_map && !jit->request.truncates_map) {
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
	return jit_is_behind(jit, time_ns) && jit_is_reading(jit);
}

struct frame jit_frame(struct jit *jit, uint64_t address, uint64_t time_ns, uint64_t region_start)
{
	return (jit_is_behind(jit, time_ns) ? announced_frame_for_later : announced_frame)(jit->code, address, time_ns,
											   region_start);
}

enum frame_pointer_habit jit_frame_pointer_habit(const struct jit *jit)
{
	if (jit->runtimes & RUNTIME_HOTSPOT)
		return jit->has_frame_pointer_flag ? FRAME_POINTERS_KEPT : FRAME_POINTERS_NOT_KEPT;
	return jit->traits.keeps_frame_pointers ? FRAME_POINTERS_KEPT : FRAME_POINTERS_UNKNOWN;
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

void catalog_jit_was_read(struct catalog *catalog, struct cursor answer)
{
	struct jit **found, *jit;
	struct jit_reply reply;
	uint64_t modified_ns;

	cursor_copy(&answer, &reply, sizeof(reply));
	found = jit_hash_get(&catalog->jits, reply.serial);
	if (!found)
		return;
	jit = *found;
	jit->has_frame_pointer_flag |= reply.has_frame_pointer_flag;
	modified_ns = MIN(ns_minus(reply.modified_wall_ns, monotonic_to_wall_ns(0)), reply.read_end_ns);
	/* What is not read may replace any of the names so far. */
	if (reply.is_abandoned)
		announced_add(jit->code, &(struct announcement){ { 0, UINT64_MAX }, NULL, jit->read_ns, jit->read_ns });
	if (reply.begins_again) {
		jit_parser_done(&jit->parser);
		jit->parser.is_damaged = reply.begins_in_a_line;
		jit->skips_old_lines = reply.skips_old_lines;
		log_old_lines(jit);
	}
	(reply.is_jitdump ? jit_parse_jitdump : jit_parse_perf_map)(&jit->parser, answer,
								    period_of(jit, &reply, modified_ns), jit->code);

	if (!reply.has_more) {
		announced_rename(jit->code);
		jit->read_ns = jit->earliest_ns = catalog->is_recording ? FOREVER_NS : reply.read_begin_ns;
		jit->modified_ns = answer.left > 0 ? modified_ns : jit->modified_ns;
		jit->asked_ns = 0;
	}
	if (reply.has_more || jit->read_ns < jit->wanted_ns)
		ask(jit);
}

void catalog_look_for_jit_names(struct catalog *catalog)
{
	HASH_FOREACH(slot, &catalog->jits)
		if (announced_lacks_names(slot->value->code) && !slot->value->is_released)
			read_again(slot->value);
}

size_t catalog_count_reading_jits(const struct catalog *catalog)
{
	size_t n = 0;

	HASH_FOREACH(slot, &catalog->jits)
		n += jit_is_reading(slot->value);
	return n;
}

void catalog_expire_jits(struct catalog *catalog)
{
	_cleanup_(u64_vec_done) struct u64_vec ended = {};

	HASH_FOREACH(slot, &catalog->jits) {
		struct jit *jit = slot->value;

		announced_expire(jit->code, ns_minus(catalog->now_ns, ANNOUNCED_KEEP_NS));
		if (jit->is_released && !jit_is_reading(jit) && u64_vec_push(&ended, slot->key) == 0) {
			catalog->host.release_jit(catalog->host.userdata, slot->key);
			jit_free(jit);
		} else if (announced_lacks_names(jit->code) && catalog->now_ns > jit->wanted_ns + LOOK_AGAIN_NS) {
			read_again(jit);
		}
	}
	VEC_FOREACH(serial, &ended)
		jit_hash_remove(&catalog->jits, *serial);
}
