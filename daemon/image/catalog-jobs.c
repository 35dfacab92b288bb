#include "daemon/image/catalog-private.h"

#define SITES_PER_JOB 65536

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
	layout.build_id.size = MIN(layout.build_id.size, BUILD_ID_MAX);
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
		catalog->n_naming = MIN(image_count_unanswered(image), SITES_PER_JOB);
		if (catalog->n_naming == 0 || u64_vec_reserve(&addresses, catalog->n_naming) < 0)
			return -ENODATA;
		while (addresses.n < catalog->n_naming)
			u64_vec_push(&addresses, image->sites.items[image->n_answered + addresses.n].address);
	}
	return catalog->host.start_job(catalog->host.userdata, &job, addresses.items, addresses.n);
}

static void keep_busy(struct catalog *catalog, enum job_kind kind)
{
	struct lane *lane = &catalog->lanes[kind];

	while (lane->serial == 0 && !TAILQ_EMPTY(&lane->queue))
		if (start_job(catalog, kind, TAILQ_FIRST(&lane->queue)) < 0)
			finish(catalog, kind, (struct cursor){}, -1);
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
	struct lane *lane = &catalog->lanes[kind];
	struct code_file *file = TAILQ_FIRST(&lane->queue);

	if (lane->serial == 0)
		return;
	log_warning("The symbol worker %s while reading %s. That file's code stays unnamed.", fate, file->path);
	if (file->image)
		file->image->names_unavailable = true;
	finish(catalog, kind, (struct cursor){}, -1);
	keep_busy(catalog, kind);
}
