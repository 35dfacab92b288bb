#include "common/clock.h"
#include "daemon/image/catalog-private.h"

#define SITES_PER_JOB 65536

/* A worker may have died of the machine's troubles rather than of the file, so the file gets further chances, ever
 * later. */
#define FIRST_RETRY_NS (30 * NS_PER_S)
#define RETRY_DOUBLINGS_MAX 10

/* Takes the head off the lane's queue. */
static struct code_file *end_job(struct catalog *catalog, enum job_kind kind)
{
	struct lane *lane = &catalog->lanes[kind];
	struct code_file *file = TAILQ_FIRST(&lane->queue);

	TAILQ_REMOVE(&lane->queue, file, in_queue);
	lane->serial = 0;
	return file;
}

static void finish_load(struct catalog *catalog, struct cursor answer, int tables_fd)
{
	struct code_file *file = end_job(catalog, JOB_LOAD);
	struct elf_layout layout;
	struct cfi *cfi;

	cursor_copy(&answer, &layout, sizeof(layout));
	code_file_set_image(file, catalog_intern_image(catalog, file->path, answer.failed ? NULL : &layout));
	if (file->image && !file->image->cfi && !answer.failed && tables_fd >= 0 && cfi_new(tables_fd, &cfi) == 0)
		image_swap_cfi(file->image, cfi);
}

static void read_names(struct image *image, struct site *sites, size_t n_sites, struct cursor answer)
{
	_cleanup_(u32_vec_done) struct u32_vec texts = {};

	for (struct site *site = sites; site < sites + n_sites; site++) {
		uint32_t distance = cursor_u32(&answer), index = cursor_u32(&answer);

		if (index == texts.n && u32_vec_push(&texts, image_add_text(image, cursor_string(&answer))) < 0)
			return;
		if (answer.failed || index >= texts.n)
			return;
		site->name = texts.items[index];
		site->distance = distance;
	}
}

/* Sites beyond the end of the answer get no name. */
static void finish_names(struct catalog *catalog, struct cursor answer)
{
	struct code_file *file = end_job(catalog, JOB_NAME);
	struct image *image = file->image;
	size_t n_sites = TAKE(catalog->n_naming, 0);

	if (n_sites > 0)
		read_names(image, image->sites.items + image->n_answered, n_sites, answer);
	image->n_answered += n_sites;
	file->names_wanted = n_sites == SITES_PER_JOB;
	if (file->names_wanted)
		TAILQ_INSERT_TAIL(&catalog->lanes[JOB_NAME].queue, file, in_queue);
}

static void finish(struct catalog *catalog, enum job_kind kind, struct cursor answer, int fd)
{
	if (kind == JOB_LOAD)
		finish_load(catalog, answer, fd);
	else
		finish_names(catalog, answer);
}

static void lose_job(struct catalog *catalog, enum job_kind kind, const char *fate)
{
	struct code_file *file = TAILQ_FIRST(&catalog->lanes[kind].queue);

	if (file->n_lost_jobs == 0)
		log_warning("The symbol worker %s while reading %s. That file's code is unnamed until a later attempt "
			    "succeeds.",
			    fate, file->path);
	file->retry_ns = catalog->now_ns + (FIRST_RETRY_NS << MIN(file->n_lost_jobs++, RETRY_DOUBLINGS_MAX));
	if (kind == JOB_NAME) {
		file->image->names_unavailable = true;
		catalog->n_naming = 0;
	}
	finish(catalog, kind, (struct cursor){}, -1);
}

void catalog_retry_lost_job(struct catalog *catalog, struct code_file *file)
{
	if (file->retry_ns == 0 || catalog->now_ns < file->retry_ns || !file->image)
		return;
	file->retry_ns = 0;
	if (file->image->kind != IMAGE_UNREAD) {
		file->image->names_unavailable = false;
		return;
	}
	code_file_drop_image(file);
	file->state = FILE_UNREAD;
}

static int start_job(struct catalog *catalog, enum job_kind kind, struct code_file *file)
{
	struct job job = {
		.serial = catalog->lanes[kind].serial = ++catalog->last_serial,
		.kind = kind,
		.source = file->source,
		.is_for_recording = catalog->is_recording,
		.stamp = file->stamp,
		.content_seed = hash_seed,
		.kernel_text = catalog->origin.kernel_text,
	};
	_cleanup_(u64_vec_done) struct u64_vec addresses = {};
	const struct image *image = file->image;

	if (kind == JOB_NAME) {
		job.image_key = image->key;
		job.clues = image->layout.clues;
		catalog->n_naming = MIN(image_count_unanswered(image), SITES_PER_JOB);
		if (catalog->n_naming == 0)
			return -ENODATA;
		if (u64_vec_reserve(&addresses, catalog->n_naming) < 0)
			return -ENOMEM;
		while (addresses.n < catalog->n_naming)
			u64_vec_push(&addresses, image->sites.items[image->n_answered + addresses.n].address);
	}
	return catalog->host.start_job(catalog->host.userdata, &job, addresses.items, addresses.n);
}

static void keep_busy(struct catalog *catalog, enum job_kind kind)
{
	struct lane *lane = &catalog->lanes[kind];

	while (lane->serial == 0 && !TAILQ_EMPTY(&lane->queue)) {
		int r = start_job(catalog, kind, TAILQ_FIRST(&lane->queue));

		if (r == -ENODATA)
			finish(catalog, kind, (struct cursor){}, -1);
		else if (r < 0)
			lose_job(catalog, kind, "could not be reached");
	}
}

void catalog_queue_load(struct catalog *catalog, struct code_file *file)
{
	file->state = FILE_LOADING;
	TAILQ_INSERT_TAIL(&catalog->lanes[JOB_LOAD].queue, file, in_queue);
	keep_busy(catalog, JOB_LOAD);
}

void catalog_request_names(struct catalog *catalog)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &catalog->held, by_use)
		if (!file->names_wanted && code_file_count_unanswered(file) > 0) {
			file->names_wanted = true;
			TAILQ_INSERT_TAIL(&catalog->lanes[JOB_NAME].queue, file, in_queue);
		}
	keep_busy(catalog, JOB_NAME);
}

size_t catalog_names_pending(const struct catalog *catalog)
{
	const struct code_file *file;
	size_t n = 0;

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
	struct cursor answer = message_cursor(message);
	struct job_reply reply;

	cursor_copy(&answer, &reply, sizeof(reply));
	if (lane->serial == 0 || reply.serial != lane->serial)
		return false;
	if (reply.error == -EPERM && TAILQ_FIRST(&lane->queue)->source == FILE_KALLSYMS) {
		log_warning("Kernel frames have no names: /proc/kallsyms hides its addresses. That takes CAP_SYSLOG, "
			    "and kernel.kptr_restrict below 2.");
		catalog->kernel->names_unavailable = true;
	}
	finish(catalog, kind, reply.error < 0 ? (struct cursor){} : answer, message->fd);
	keep_busy(catalog, kind);
	return true;
}

void catalog_job_failed(struct catalog *catalog, enum job_kind kind, const char *fate)
{
	if (!catalog_is_busy(catalog, kind))
		return;
	lose_job(catalog, kind, fate);
	keep_busy(catalog, kind);
}
