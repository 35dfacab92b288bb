#include "daemon/image/catalog-private.h"

#define ADDRESSES_PER_JOB 2048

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

	cursor_copy(&answer, &layout, sizeof(layout));
	layout.build_id.size = MIN(layout.build_id.size, BUILD_ID_MAX);
	code_file_set_image(file, catalog_intern_image(catalog, file->path, answer.failed ? NULL : &layout));
	if (file->image && !file->image->cfi && !answer.failed && tables_fd >= 0)
		(void)cfi_new(tables_fd, &file->image->cfi);
}

/* Addresses beyond the end of the answer get no name. */
static void finish_names(struct catalog *catalog, struct cursor answer)
{
	struct code_file *file = end_job(catalog, JOB_NAME);

	VEC_FOREACH(address, &catalog->naming) {
		uint64_t start = cursor_u64(&answer);
		const char *name = cursor_string(&answer);

		image_set_name(file->image, *address, answer.failed ? *address : start, name);
	}
	catalog->naming.n = 0;
	if (file->image->names_unavailable || file->image->unnamed.n == 0)
		u64_vec_done(&file->image->unnamed);
	file->names_wanted = file->image->unnamed.n > 0;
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
		.stamp = file->stamp,
		.content_seed = hash_seed,
		.kernel_text = catalog->origin.kernel_text,
	};
	struct u64_vec *unnamed;
	size_t n;

	if (kind == JOB_LOAD)
		return catalog->host.start_job(catalog->host.userdata, &job, NULL, 0);

	job.image_key = file->image->key;
	unnamed = &file->image->unnamed;
	n = MIN(unnamed->n, ADDRESSES_PER_JOB);
	unnamed->n -= n;
	if (n == 0 || u64_vec_append(&catalog->naming, unnamed->items + unnamed->n, n) < 0)
		return -ENODATA;
	return catalog->host.start_job(catalog->host.userdata, &job, catalog->naming.items, n);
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

static size_t addresses_to_name(const struct code_file *file)
{
	return file->image && file->image->file == file ? file->image->unnamed.n : 0;
}

void catalog_request_names(struct catalog *catalog)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &catalog->held, by_use)
		if (!file->names_wanted && addresses_to_name(file) > 0) {
			file->names_wanted = true;
			TAILQ_INSERT_TAIL(&catalog->lanes[JOB_NAME].queue, file, in_queue);
		}
	keep_busy(catalog, JOB_NAME);
}

size_t catalog_names_pending(const struct catalog *catalog)
{
	const struct code_file *file;
	size_t n = catalog->naming.n;

	TAILQ_FOREACH(file, &catalog->held, by_use)
		n += addresses_to_name(file);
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
