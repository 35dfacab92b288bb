#include "daemon/renamer/renamer.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "common/log.h"
#include "daemon/files/debug-file.h"
#include "daemon/files/regular-file.h"
#include "daemon/roles/child.h"
#include "daemon/roles/job-answers.h"
#include "daemon/roles/message.h"
#include "daemon/roles/protocol.h"
#include "daemon/store/database/late-names.h"

#define JOB_TIME_LIMIT_S 60

/* A debug file that is this new may be incomplete, and the program's last samples may not be in the store yet. */
#define FRESH_NS (30 * NS_PER_S)

/* A build is tried again at the next question after one failure, and after further ones ever less often. */
#define RETRY_PAUSE_MIN_NS (30 * NS_PER_S)
#define RETRY_DOUBLINGS_MAX 7

struct build {
	int64_t row;
	struct image *image;
	struct name_summary summary; /* what the store has, and then what the debug file has */
	int64_t candidates;          /* a digest of them, or 0 if they must be tried again */
	int64_t n_failures;          /* in a row, with those candidates */
	uint64_t failed_ns;          /* the last, since the boot */
	bool is_improved;
	int error; /* of this attempt */
};

DEFINE_VEC(build_vec, struct build);

struct renamer {
	struct sql store;
	struct event_base *base;
	int root_fd, cache_fd;
	bool follows_links;
	struct child *workers[N_JOB_KINDS];
	int sockets[N_JOB_KINDS];
	bool has_renamed;
};

static struct job job_for(const struct build *build, enum job_kind kind)
{
	return (struct job){ .kind = kind,
			     .source = FILE_GONE,
			     .image_key = { (uint64_t)build->row, 0 },
			     .clues = build->image->clues,
			     .shared_clues = build->summary.shared_clues };
}

static void find_files(const struct renamer *renamer, struct job job, const char *path, struct debug_files *out)
{
	if (!renamer->follows_links)
		*job.clues.link = '\0';
	/* History does not say whose the stripped file was. */
	debug_files_find(out, renamer->root_fd, &(struct debug_trust){}, &job, path);
	debug_files_find_fetched(out, renamer->cache_fd, &job);
}

static void ignore_exit(void *userdata, int wait_status)
{
}

static int start_worker(struct renamer *renamer, enum job_kind kind)
{
	const struct timeval limit = { .tv_sec = JOB_TIME_LIMIT_S };
	_cleanup_close_ int theirs = -1;
	int r;

	closep(&renamer->sockets[kind]);
	r = message_socket_pair(&renamer->sockets[kind], &theirs);
	if (r < 0)
		return r;
	if (setsockopt(renamer->sockets[kind], SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) < 0)
		return negative_errno();
	/* We are both the loop and the opener to it. */
	return child_spawn(renamer->base, WORKER_ROLE, (int[]){ theirs, theirs }, 2, ignore_exit, NULL,
			   &renamer->workers[kind]);
}

static int call_worker(int socket, const struct job *job, const struct debug_files *files,
		       const struct u64_vec *addresses, struct message *answer)
{
	struct parcel request = {
		.type = MESSAGE_JOB,
		.head = job,
		.head_size = sizeof(*job),
		.tail = addresses->items,
		.tail_size = addresses->n * sizeof(*addresses->items),
	};

	for (size_t i = 0; i < files->n; i++) {
		int r = message_send(socket, &(struct parcel){ .type = MESSAGE_DEBUG_FILE, .fd = &files->fds[i] });

		if (r < 0)
			return r;
	}
	return message_call(socket, request, JOB_TIME_LIMIT_S * NS_PER_S, answer);
}

static int run_job(struct renamer *renamer, const struct build *build, enum job_kind kind,
		   const struct u64_vec *addresses, struct message *answer)
{
	_cleanup_(debug_files_done) struct debug_files files = {};
	struct job job = job_for(build, kind);

	if (!renamer->workers[kind]) {
		int r = start_worker(renamer, kind);

		if (r < 0)
			return r;
	}
	find_files(renamer, job, build->image->path, &files);
	if (call_worker(renamer->sockets[kind], &job, &files, addresses, answer) == 0)
		return 0;
	child_free(TAKE_PTR(renamer->workers[kind]));
	return -EPIPE;
}

/* What follows the job_reply in `answer`. It is empty after a failure, which the build notes. */
static struct cursor ask_worker(struct renamer *renamer, struct build *build, enum job_kind kind,
				const struct u64_vec *addresses, struct message *answer)
{
	int r = run_job(renamer, build, kind, addresses, answer);

	if (r == 0) {
		struct cursor body = message_cursor(answer);
		struct job_reply reply;

		cursor_copy(&body, &reply, sizeof(reply));
		if (reply.error == 0)
			return body;
		r = reply.error;
	}
	build->error = r;
	return (struct cursor){};
}

static bool is_due_for_retry(const struct build *build)
{
	uint64_t now_ns = since_boot_ns();

	if (build->n_failures <= 1)
		return build->n_failures == 1;
	return now_ns < build->failed_ns ||
	       now_ns - build->failed_ns >= RETRY_PAUSE_MIN_NS << MIN(build->n_failures - 2, RETRY_DOUBLINGS_MAX);
}

/* Whether the build has candidates that have yet to be tried to the end. */
static bool look_for_files(const struct renamer *renamer, struct build *build, int64_t tried)
{
	_cleanup_(debug_files_done) struct debug_files files = {};
	struct file_stamp stamps[DEBUG_FILES_MAX] = {};
	bool is_fresh = false;

	find_files(renamer, job_for(build, JOB_NAME), build->image->path, &files);
	for (size_t i = 0; i < files.n; i++)
		if (file_stamp_of(files.fds[i], &stamps[i]) == 0)
			is_fresh |= clock_ns(CLOCK_REALTIME) - stamps[i].changed_wall_ns < FRESH_NS;
	build->candidates = is_fresh ? 0 : (int64_t)(XXH3_64bits(stamps, sizeof(stamps)) | 1);
	if (!is_fresh && build->candidates == tried)
		return files.n > 0 && is_due_for_retry(build);
	build->n_failures = 0;
	return files.n > 0;
}

static bool has_file_by_id(const struct renamer *renamer, const struct build *build)
{
	_cleanup_(debug_files_done) struct debug_files files = {};
	struct renamer without_links = *renamer;

	without_links.follows_links = false;
	find_files(&without_links, job_for(build, JOB_NAME), build->image->path, &files);
	return files.n > 0;
}

static void list_builds(struct renamer *renamer, struct build_vec *out)
{
	_cleanup_(build_vec_done) struct build_vec all = {};

	/* The search may block, and must not hold the store meanwhile. */
	SQL_FOREACH(row, &renamer->store,
		    "SELECT " BUILD_FIELDS ", rowid, has_symbols, tried, failures, failed_ns FROM builds"
		    " WHERE link != '' OR NOT ?",
		    SQL_INT(renamer->follows_links)) {
		struct build build = { .row = sqlite3_column_int64(row, N_BUILD_FIELDS),
				       .image = late_names_new_image(row),
				       .candidates = sqlite3_column_int64(row, N_BUILD_FIELDS + 2),
				       .n_failures = sqlite3_column_int64(row, N_BUILD_FIELDS + 3),
				       .failed_ns = sql_unsigned(row, N_BUILD_FIELDS + 4) };

		if (build.image && build_vec_push(&all, build) == 0)
			build.summary.has_debug_file = sql_unsigned(row, N_BUILD_FIELDS + 1) != 0;
		else
			image_unref(build.image);
	}
	VEC_FOREACH(build, &all) {
		bool was_in_first_round = renamer->follows_links && has_file_by_id(renamer, build);
		bool is_wanted = !was_in_first_round && look_for_files(renamer, build, build->candidates);

		if (!is_wanted || build_vec_push(out, *build) < 0)
			image_unref(build->image);
	}
}

static bool judge(struct renamer *renamer, struct build *build)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	struct cursor answer = ask_worker(renamer, build, JOB_NAME, &(struct u64_vec){}, &message);
	struct name_summary *summary = &build->summary;
	bool had_symbols = summary->has_debug_file;

	cursor_copy(&answer, summary, sizeof(*summary));
	build->is_improved = summary->has_dwarf || (summary->has_debug_file && !had_symbols);
	return build->is_improved;
}

static void collect_addresses(struct renamer *renamer, const struct build_vec *builds)
{
	SQL_FOREACH(row, &renamer->store, "SELECT id FROM epochs") {
		_cleanup_(segment_done) struct segment epoch = {};

		store_read_dictionary(&renamer->store, sqlite3_column_int64(row, 0), DICTIONARY_CODE, &epoch);
		if (sql_skip_damage(&renamer->store))
			continue;
		VEC_FOREACH(image, &epoch.images)
			VEC_FOREACH(build, builds)
				if (build->is_improved && images_are_one_build(*image, build->image))
					VEC_FOREACH(site, &(*image)->sites)
						image_frame(build->image, site->address);
	}
}

static void name_sites(struct renamer *renamer, struct build *build, struct site *sites, size_t n_sites)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	_cleanup_(u64_vec_done) struct u64_vec addresses = {};
	struct cursor answer;

	if (u64_vec_extend_to(&addresses, n_sites) < 0) {
		build->error = -ENOMEM;
		return;
	}
	for (size_t i = 0; i < n_sites; i++)
		addresses.items[i] = sites[i].address;
	answer = ask_worker(renamer, build, JOB_NAME, &addresses, &message);
	cursor_take(&answer, sizeof(struct name_summary));
	image_take_names(build->image, sites, n_sites, answer);
	if (build->summary.has_dwarf)
		image_take_places(build->image, sites, n_sites,
				  ask_worker(renamer, build, JOB_LOCATE, &addresses, &message));
}

static const char *describe_error(int error)
{
	if (error == -EPIPE)
		return "the symbol worker died or took too long";
	return strerror(-error);
}

static void rename_build(struct renamer *renamer, struct build *build)
{
	_cleanup_(byte_vec_done) struct byte_vec names = {};
	struct site_vec *sites = &build->image->sites;
	bool has_names = false;

	for (size_t first = 0; first < sites->n; first += SITES_PER_JOB)
		name_sites(renamer, build, sites->items + first, MIN(sites->n - first, SITES_PER_JOB));
	VEC_FOREACH(site, sites)
		has_names |= site->name != 0;
	if (has_names && late_names_pack(build->image, &names) < 0)
		return;
	if (build->error < 0)
		log_warning("Cannot read the debug file of %s: %s. A later question about the past tries again.",
			    build->image->path, describe_error(build->error));
	/* What a failed attempt has found does not replace earlier names. The row may have gone, and another build may
	 * have its number. */
	SQL_RUN(&renamer->store,
		"UPDATE builds SET tried = ?1, failures = ?2, failed_ns = ?3,"
		" names = CASE WHEN ?2 > 0 AND names NOT NULL THEN names ELSE coalesce(nullif(?4, x''), names) END"
		" WHERE rowid = ?5 AND path = ?6 AND build_id = ?7",
		SQL_INT(build->candidates), SQL_INT(build->error < 0 ? build->n_failures + 1 : 0),
		SQL_INT(since_boot_ns()), SQL_BLOB(names.items, names.n), SQL_INT(build->row),
		SQL_TEXT(build->image->path),
		SQL_BLOB(build->image->clues.build_id.bytes, build->image->clues.build_id.size));
	renamer->has_renamed |= has_names;
}

static void rename_builds(struct renamer *renamer)
{
	_cleanup_(build_vec_done) struct build_vec builds = {};
	bool any_is_improved = false;

	list_builds(renamer, &builds);
	VEC_FOREACH(build, &builds)
		any_is_improved |= judge(renamer, build);
	if (any_is_improved)
		collect_addresses(renamer, &builds);
	VEC_FOREACH(build, &builds) {
		rename_build(renamer, build);
		image_unref(build->image);
	}
}

static struct rename_reply rename_all(struct event_base *base)
{
	_cleanup_close_ int root_fd = open("/", O_PATH | O_CLOEXEC);
	_cleanup_close_ int cache_fd = open(getenv(FETCH_CACHE_VARIABLE) ?: "", O_PATH | O_CLOEXEC);
	struct renamer renamer = { .base = base, .root_fd = root_fd, .cache_fd = cache_fd };
	struct rename_reply reply = {};

	ARRAY_FOREACH(socket, renamer.sockets)
		*socket = -1;
	if (store_open(&renamer.store, getenv(STORE_DIRECTORY_VARIABLE) ?: "", STORE_AMEND) == 0) {
		/* Links last, since they lead into users' directories, which may be on dead mounts. */
		rename_builds(&renamer);
		renamer.follows_links = true;
		rename_builds(&renamer);
	}
	ARRAY_FOREACH(worker, renamer.workers)
		child_free(*worker);
	reply.has_met_damage = sql_skip_damage(&renamer.store) || renamer.store.met_damage;
	reply.has_renamed = renamer.has_renamed;
	sql_close(&renamer.store);
	return reply;
}

int renamer_main(void)
{
	_cleanup_(message_done) struct message request = MESSAGE_EMPTY;
	struct rename_reply reply = {};
	struct parcel answer = { .type = MESSAGE_RENAME, .head = &reply, .head_size = sizeof(reply) };
	struct event_base *base;

	helper_begin(RENAMER_ROLE);
	if (message_receive(HELPER_LOOP_FD, &request) <= 0)
		return EXIT_FAILURE;
	/* It never runs, but a child needs one. */
	base = event_base_new();
	if (base) {
		reply = rename_all(base);
		event_base_free(base);
	}
	answer.id = request.id;
	return message_send(HELPER_LOOP_FD, &answer) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
