#include "common/clock.h"
#include "daemon/catalog/catalog-private.h"
#include "daemon/unwind/rules/cfi.h"

/* A worker may have died of the machine's troubles rather than of the file, so the file gets further chances, ever
 * later. */
#define FIRST_RETRY_NS (30 * NS_PER_S)
#define RETRY_DOUBLINGS_MAX 10

#define YIELDS_MAX 5

/* For how long a file is held while its debug file is fetched. */
#define FETCH_HOLD_NS (60 * NS_PER_S)

static void enqueue(struct catalog *catalog, enum job_kind kind, struct code_file *file)
{
	if (!TAKE(file->is_queued[kind], true))
		TAILQ_INSERT_TAIL(&catalog->lanes[kind].queue, file, in_queue[kind]);
}

static void enqueue_if_unanswered(struct catalog *catalog, enum job_kind kind, struct code_file *file)
{
	if (file->dso && file->dso->file == file && dso_count_unanswered(file->dso, kind) > 0)
		enqueue(catalog, kind, file);
}

static void finish_load(struct catalog *catalog, struct code_file *file, struct cursor answer, int tables_fd)
{
	struct elf_layout layout;
	struct cfi *cfi;

	catalog->has_new_images = !catalog->is_recording;
	cursor_copy(&answer, &layout, sizeof(layout));
	code_file_set_image(file, answer.failed ? catalog_intern_unread_image(catalog, file->path)
						: catalog_intern_image(catalog, file, &layout));
	if (file->dso && !file->dso->cfi && !answer.failed && tables_fd >= 0 && cfi_new(tables_fd, &cfi) == 0)
		dso_set_cfi(file->dso, cfi);
}

static void fetch(struct catalog *catalog, struct code_file *file, const struct build_id *id)
{
	if (id->size > 0 && catalog->fetcher.fetch && catalog->fetcher.fetch(catalog->fetcher.userdata, id))
		file->fetching_until_ns = catalog->now_ns + FETCH_HOLD_NS;
}

/* Sites beyond the end of the answer get no name. */
static void finish_names(struct catalog *catalog, struct code_file *file, size_t n_sites, struct cursor answer)
{
	struct dso *dso = file->dso;
	bool has_answer = dso_take_names(dso, n_sites, answer);

	/* It was asked for while this job was under way. */
	if (file->wants_search)
		enqueue(catalog, JOB_NAME, file);
	if (!has_answer)
		return;
	if (!dso->image->has_dwarf)
		fetch(catalog, file, &dso->layout.clues.build_id);
	if (n_sites == SITES_PER_JOB || dso->progress[JOB_NAME].n_answered == 0)
		enqueue_if_unanswered(catalog, JOB_NAME, file);
	enqueue_if_unanswered(catalog, JOB_LOCATE, file);
}

static void finish_places(struct catalog *catalog, struct code_file *file, size_t n_sites, struct cursor answer)
{
	dso_take_places(file->dso, n_sites, answer);
	enqueue_if_unanswered(catalog, JOB_LOCATE, file);
}

/* Ends the job at the head of the lane's queue. */
static void finish(struct catalog *catalog, enum job_kind kind, struct cursor answer, int fd)
{
	struct lane *lane = &catalog->lanes[kind];
	struct code_file *file = TAILQ_FIRST(&lane->queue);

	TAILQ_REMOVE(&lane->queue, file, in_queue[kind]);
	file->is_queued[kind] = false;
	lane->serial = 0;
	if (answer.left > 0) {
		file->n_yields = 0;
		if (file->stamp.device == catalog->slow_device)
			catalog->slow_device = NO_DEVICE;
	}
	if (kind == JOB_LOAD)
		finish_load(catalog, file, answer, fd);
	else
		(kind == JOB_NAME ? finish_names : finish_places)(catalog, file, TAKE(lane->n_sites, 0), answer);
}

/* The job's sites stay unanswered, for a later attempt. */
static void stall(struct catalog *catalog, enum job_kind kind)
{
	dso_set_stalled(TAILQ_FIRST(&catalog->lanes[kind].queue)->dso, kind, true);
	catalog->lanes[kind].n_sites = 0;
}

static void lose_job(struct catalog *catalog, enum job_kind kind, const char *fate)
{
	struct code_file *file = TAILQ_FIRST(&catalog->lanes[kind].queue);

	if (file->n_lost_jobs == 0)
		log_warning(
			"The symbol worker %s while reading %s. That file's code %s until a later attempt succeeds.",
			fate, file->path, kind == JOB_LOCATE ? "has no lines or inlined frames" : "is unnamed");
	file->retry_ns = catalog->now_ns + (FIRST_RETRY_NS << MIN(file->n_lost_jobs++, RETRY_DOUBLINGS_MAX));
	if (kind != JOB_LOAD)
		stall(catalog, kind);
	finish(catalog, kind, (struct cursor){}, -1);
}

void catalog_retry_lost_job(struct catalog *catalog, struct code_file *file)
{
	if (file->retry_ns == 0 || catalog->now_ns < file->retry_ns || !file->dso || code_file_is_queued(file))
		return;
	file->retry_ns = 0;
	if (file->dso->image->kind != IMAGE_UNREAD) {
		dso_set_stalled(file->dso, JOB_NAME, false);
		dso_set_stalled(file->dso, JOB_LOCATE, false);
		return;
	}
	code_file_drop_image(file);
	file->state = FILE_UNREAD;
}

static int start_job(struct catalog *catalog, enum job_kind kind, struct code_file *file)
{
	struct lane *lane = &catalog->lanes[kind];
	struct job job = {
		.serial = lane->serial = ++catalog->last_serial,
		.kind = kind,
		.source = file->source,
		.is_for_recording = catalog->is_recording,
		.may_use_fetched = catalog->fetcher.fetch,
		.stamp = file->stamp,
		.content_seed = hash_seed,
		.kernel_text = catalog->origin.kernel_text,
	};
	_cleanup_(u64_vec_done) struct u64_vec addresses = {};
	const struct dso *dso = file->dso;

	if (kind != JOB_LOAD) {
		bool is_search = kind == JOB_NAME && TAKE(file->wants_search, false);

		job.image_key = dso->key;
		job.is_for_several_devices = dso->is_on_several_devices;
		job.is_without_files = dso->progress[kind].has_table && !is_search;
		job.clues = dso->layout.clues;
		job.shared_clues = dso->shared_clues;
		lane->n_sites = MIN(dso_count_unanswered(dso, kind), SITES_PER_JOB);
		if (dso->progress[kind].is_stalled || (lane->n_sites == 0 && kind != JOB_NAME))
			return -ENODATA;
		if (u64_vec_reserve(&addresses, lane->n_sites) < 0)
			return -ENOMEM;
		while (addresses.n < lane->n_sites)
			u64_vec_push(&addresses,
				     dso->image->sites.items[dso->progress[kind].n_answered + addresses.n].address);
	}
	return catalog->host.start_job(catalog->host.userdata, &job, addresses.items, addresses.n);
}

static void keep_busy(struct catalog *catalog)
{
	for (enum job_kind kind = 0; kind < N_JOB_KINDS; kind++) {
		struct lane *lane = &catalog->lanes[kind];

		while (lane->serial == 0 && !TAILQ_EMPTY(&lane->queue)) {
			int r = start_job(catalog, kind, catalog_put_least_suspect_first(catalog, kind));
			char fate[128];

			if (r == -ENODATA) {
				finish(catalog, kind, (struct cursor){}, -1);
			} else if (r < 0) {
				snprintf(fate, sizeof(fate), "could not be reached (%s)", strerror(-r));
				lose_job(catalog, kind, fate);
			}
		}
	}
}

void catalog_queue_load(struct catalog *catalog, struct code_file *file)
{
	file->state = FILE_LOADING;
	enqueue(catalog, JOB_LOAD, file);
	keep_busy(catalog);
}

void catalog_request_names(struct catalog *catalog)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &catalog->held, by_use) {
		enqueue_if_unanswered(catalog, JOB_NAME, file);
		enqueue_if_unanswered(catalog, JOB_LOCATE, file);
	}
	keep_busy(catalog);
}

void catalog_request_module_names(struct catalog *catalog)
{
	if (!TAKE(catalog->has_module_frames, false) || !catalog->kernel->file)
		return;
	enqueue_if_unanswered(catalog, JOB_NAME, catalog->kernel->file);
	keep_busy(catalog);
}

void catalog_request_first_names(struct catalog *catalog)
{
	struct code_file *file;

	if (!TAKE(catalog->has_new_images, false))
		return;
	TAILQ_FOREACH(file, &catalog->held, by_use)
		if (file->dso && file->dso->image->kind == IMAGE_ELF && file->dso->progress[JOB_NAME].n_answered == 0)
			enqueue_if_unanswered(catalog, JOB_NAME, file);
	keep_busy(catalog);
}

void catalog_look_for_debug_files(struct catalog *catalog, uint64_t used_since_ns)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &catalog->held, by_use) {
		struct dso *dso = file->dso;

		if (!dso || dso->file != file || dso->image->kind != IMAGE_ELF || file->retry_ns != 0 ||
		    file->used_ns < used_since_ns)
			continue;
		dso_set_stalled(dso, JOB_LOCATE, false);
		file->wants_search = !dso->image->has_dwarf && dso->progress[JOB_NAME].n_answered > 0;
		if (file->wants_search)
			enqueue(catalog, JOB_NAME, file);
	}
	catalog_request_names(catalog);
}

size_t catalog_names_pending(const struct catalog *catalog)
{
	size_t n = catalog_count_reading_jits(catalog);
	const struct code_file *file;

	TAILQ_FOREACH(file, &catalog->held, by_use)
		n += code_file_count_unanswered(file);
	return n;
}

bool catalog_is_busy(const struct catalog *catalog, enum job_kind kind)
{
	return catalog->lanes[kind].serial != 0;
}

bool catalog_job_answered(struct catalog *catalog, enum job_kind kind, const struct message *message)
{
	struct lane *lane = &catalog->lanes[kind];
	struct code_file *file = TAILQ_FIRST(&lane->queue);
	struct cursor answer = message_cursor(message);
	struct job_reply reply;

	cursor_copy(&answer, &reply, sizeof(reply));
	if (lane->serial == 0 || reply.serial != lane->serial)
		return false;
	if (kind != JOB_LOAD) {
		file->dso->has_local_names |= reply.has_local_debug_files != 0;
		/* The worker has dropped the table, so the job goes again, with the files. */
		if (TAKE(file->dso->progress[kind].has_table, reply.error == 0 || reply.error == -ENODATA) &&
		    reply.error == -EAGAIN) {
			lane->serial = 0;
			keep_busy(catalog);
			return true;
		}
	}
	if (reply.error == -EPERM && kind == JOB_NAME && file->source == FILE_KALLSYMS) {
		log_warning(KALLSYMS_HIDDEN_MESSAGE);
		stall(catalog, kind);
	}
	if (reply.error == -ENOENT && kind == JOB_LOCATE) {
		if (!TAKE(file->dso->has_lacked_dwarf, true))
			log_info("%s has no lines or inlined frames while its debug file, or the one that dwz made for "
				 "it, is missing.",
				 file->path);
		stall(catalog, kind);
		fetch(catalog, file, &file->dso->shared_clues.build_id);
	} else if (reply.error == -ENOMEM) {
		lose_job(catalog, kind, "reached its memory limit");
	} else if (reply.error < 0 && kind == JOB_LOCATE) {
		/* Reading it again for every new address would fail again. */
		log_info("%s has no lines or inlined frames: its DWARF is damaged, or has changed.", file->path);
		dso_give_up_dwarf(file->dso);
	}
	if (lane->serial != 0)
		finish(catalog, kind, reply.error < 0 ? (struct cursor){} : answer, message->fd);
	keep_busy(catalog);
	return true;
}

void catalog_job_failed(struct catalog *catalog, enum job_kind kind, const char *fate)
{
	if (!catalog_is_busy(catalog, kind))
		return;
	lose_job(catalog, kind, fate);
	keep_busy(catalog);
}

void catalog_yield_job(struct catalog *catalog, enum job_kind kind)
{
	struct lane *lane = &catalog->lanes[kind];
	struct code_file *file = TAILQ_FIRST(&lane->queue);

	catalog->slow_device = file->stamp.device;
	if (++file->n_yields % YIELDS_MAX == 0) {
		lose_job(catalog, kind, "ran out of time");
	} else {
		lane->serial = 0;
		TAILQ_REMOVE(&lane->queue, file, in_queue[kind]);
		TAILQ_INSERT_TAIL(&lane->queue, file, in_queue[kind]);
	}
	keep_busy(catalog);
}

bool catalog_await_name(struct catalog *catalog, struct frame frame)
{
	const struct dso *dso = frame.image ? frame_dso(frame) : NULL;

	if (!dso || frame.site < dso->image->sites.n - dso_count_unanswered(dso, JOB_NAME))
		return false;
	if (!dso->file)
		return dso->image->kind == IMAGE_KERNEL && catalog->opening.n > 0;
	if (!catalog_is_busy(catalog, JOB_NAME))
		catalog_request_names(catalog);
	return catalog_is_busy(catalog, JOB_NAME);
}
