#include "common/clock.h"
#include "common/profile.h"
#include "daemon/catalog/catalog-private.h"

/* A held file keeps its disk space, and the mounts of the process that it was opened for. Nothing reports an unmapping,
 * so even a mapped one is let go in time. */
#define HOLD_ORPHANED_NS (3 * NS_PER_S)
#define HOLD_ORPHANED_FOR_FETCH_NS (5 * NS_PER_S)
#define HOLD_MAPPED_NS (60 * NS_PER_S)

/* The unwind rules of a program that has ended are kept for its next run. */
#define KEEP_RULES_NS (60 * NS_PER_S)
#define KEEP_RULES_FILES_MAX 256

#define BPF_NAME_BYTES_MAX (32 * MIB)

int catalog_new(struct catalog_host host, const struct recording_origin *origin, size_t max_held_files,
		struct catalog **ret)
{
	struct catalog *catalog = malloc(sizeof(*catalog));

	if (!catalog)
		return -ENOMEM;
	*catalog = (struct catalog){
		.host = host,
		.is_recording = origin,
		.same_kernel = !origin || was_recorded_on_this_kernel(origin),
		.origin = origin ? *origin : (struct recording_origin){},
		.kernel = dso_new(IMAGE_KERNEL, KERNEL_IMAGE_PATH),
		.bpf = code_map_new(IMAGE_KERNEL, KERNEL_IMAGE_PATH),
		.max_held = max_held_files,
		.slow_device = NO_DEVICE,
	};
	TAILQ_INIT(&catalog->held);
	TAILQ_INIT(&catalog->released);
	ARRAY_FOREACH(lane, catalog->lanes)
		TAILQ_INIT(&lane->queue);
	if (!catalog->kernel || !catalog->bpf || (catalog->same_kernel && catalog_open_kernel(catalog) < 0)) {
		catalog_free(catalog);
		return -ENOMEM;
	}
	if (!catalog->same_kernel) {
		log_notice("The recording is of another kernel (%s), so kernel and vDSO frames have no names.",
			   catalog->origin.kernel_release);
		dso_set_stalled(catalog->kernel, JOB_NAME, true);
	}
	*ret = catalog;
	return 0;
}

void code_file_drop_image(struct code_file *file)
{
	struct dso *dso = TAKE_PTR(file->dso);

	if (dso && dso->file == file)
		dso_set_file(dso, NULL);
	if (dso && --dso->n_files == 0)
		dso_set_cfi(dso, NULL);
	dso_unref(dso);
}

static void code_file_free(struct code_file *file)
{
	code_file_drop_image(file);
	free(file);
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	HASH_FOREACH(slot, &catalog->opening)
		mapping_unref(slot->value);
	HASH_FOREACH(slot, &catalog->shared)
		mapping_unref(slot->value);
	HASH_FOREACH(slot, &catalog->files)
		code_file_free(slot->value);
	HASH_FOREACH(slot, &catalog->images)
		slot->value->table = NULL;
	HASH_FOREACH(slot, &catalog->jits)
		jit_free(slot->value);
	jit_hash_done(&catalog->jits);
	code_map_free(catalog->bpf);
	dso_unref(catalog->kernel);
	opening_hash_done(&catalog->opening);
	mapping_hash_done(&catalog->shared);
	code_file_hash_done(&catalog->files);
	code_file_hash_done(&catalog->watched);
	dso_hash_done(&catalog->images);
	free(catalog);
}

void catalog_freeze(struct catalog *catalog)
{
	catalog->is_frozen = true;
}

void catalog_set_fetcher(struct catalog *catalog, struct catalog_fetcher fetcher)
{
	catalog->fetcher = fetcher;
}

void catalog_fetching_ended(struct catalog *catalog)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &catalog->held, by_use)
		file->fetching_until_ns = 0;
}

struct catalog_counts catalog_counts(const struct catalog *catalog)
{
	return (struct catalog_counts){ .images = catalog->images.n,
					.files_held = catalog->n_held,
					.opening = catalog->opening.n };
}

static struct dso *intern_image(struct catalog *catalog, struct digest key, const char *path,
				const struct elf_layout *layout, uint64_t device)
{
	struct dso **known = dso_hash_get(&catalog->images, key), *dso;

	if (known) {
		(*known)->is_on_several_devices |= (*known)->device != device;
		return dso_ref(*known);
	}
	dso = dso_new(layout ? IMAGE_ELF : IMAGE_UNREAD, path);
	if (!dso)
		return NULL;
	dso->key = key;
	dso->device = device;
	if (layout)
		dso_set_layout(dso, layout);
	if (dso_hash_put(&catalog->images, key, dso) == 0)
		dso->table = &catalog->images;
	return dso;
}

struct dso *catalog_intern_unread_image(struct catalog *catalog, const char *path)
{
	return intern_image(catalog, digest_of(path, strlen(path)), path, NULL, 0);
}

static bool may_get_local_names(const struct dso *dso)
{
	return !dso->is_on_several_devices && (dso->has_local_names || dso->progress[JOB_NAME].n_answered == 0 ||
					       (dso->file && code_file_is_queued(dso->file)));
}

/* Files that share an image share its names. So one owner's debug file must not name another's copy, nor one
 * container's another container's. */
struct dso *catalog_intern_image(struct catalog *catalog, const struct code_file *file, const struct elf_layout *layout)
{
	const struct file_stamp *stamp = &file->stamp;
	struct digest key = digest_extend(digest_extend(layout->content, file->path, strlen(file->path)), &stamp->owner,
					  sizeof(stamp->owner));
	struct digest own_key = digest_extend(key, &stamp->device, sizeof(stamp->device));
	struct dso **common = dso_hash_get(&catalog->images, key);

	if (stamp->is_served || dso_hash_get(&catalog->images, own_key) ||
	    (common && (*common)->device != stamp->device && may_get_local_names(*common)))
		key = own_key;
	return intern_image(catalog, key, file->path, layout, stamp->device);
}

void code_file_set_image(struct code_file *file, struct dso *dso)
{
	file->state = FILE_READ;
	file->dso = dso;
	if (dso) {
		dso->n_files++;
		dso_set_file(dso, file);
	}
}

void catalog_use_file(struct catalog *catalog, struct code_file *file)
{
	if (file->n_holds == 0)
		return;
	if (file->dso && !file->dso->file)
		dso_set_file(file->dso, file);
	if (file->used_ns == catalog->now_ns)
		return;
	file->used_ns = catalog->now_ns;
	TAILQ_REMOVE(&catalog->held, file, by_use);
	TAILQ_INSERT_TAIL(&catalog->held, file, by_use);
}

static bool is_needed(const struct code_file *file)
{
	return file->source == FILE_KALLSYMS || code_file_is_queued(file) || code_file_count_unanswered(file) > 0;
}

static void release(struct catalog *catalog, struct code_file *file)
{
	catalog->host.release(catalog->host.userdata, &(struct release_request){ file->stamp, TAKE(file->n_holds, 0) });
	catalog_unwatch(catalog, file);
	if (file->dso && file->dso->file == file)
		dso_set_file(file->dso, NULL);
	TAILQ_REMOVE(&catalog->held, file, by_use);
	TAILQ_INSERT_TAIL(&catalog->released, file, by_use);
	catalog->n_held--;
	catalog->n_released++;
}

static void make_room(struct catalog *catalog)
{
	for (struct code_file *file = TAILQ_FIRST(&catalog->held), *next; file && catalog->n_held >= catalog->max_held;
	     file = next) {
		next = TAILQ_NEXT(file, by_use);
		if (!is_needed(file))
			release(catalog, file);
	}
	/* Files are held for their names, so get those sooner when descriptors run short. */
	if (catalog->n_held >= catalog->max_held / 2)
		catalog_request_names(catalog);
}

static struct code_file *add_file(struct catalog *catalog, struct digest key, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct code_file *file = calloc(1, sizeof(*file) + path_size);

	if (!file || code_file_hash_put(&catalog->files, key, file) < 0) {
		free(file);
		return NULL;
	}
	file->key = key;
	memcpy(file->path, path, path_size);
	TAILQ_INSERT_TAIL(&catalog->released, file, by_use);
	catalog->n_released++;
	return file;
}

struct code_file *catalog_hold_file(struct catalog *catalog, enum file_source source, const struct file_stamp *stamp,
				    const char *path)
{
	struct digest key = digest_extend(digest_of(stamp, sizeof(*stamp)), path, strlen(path));
	struct code_file **known = code_file_hash_get(&catalog->files, key);
	struct code_file *file = known ? *known : add_file(catalog, key, path);

	if (!file) {
		catalog->host.release(catalog->host.userdata, &(struct release_request){ *stamp, 1 });
		return NULL;
	}
	file->stamp = *stamp;
	file->source = source;
	file->opened_for = NULL;
	file->orphaned_ns = catalog->now_ns;
	if (file->n_holds++ == 0) {
		make_room(catalog);
		TAILQ_REMOVE(&catalog->released, file, by_use);
		TAILQ_INSERT_TAIL(&catalog->held, file, by_use);
		catalog->n_released--;
		catalog->n_held++;
	}
	catalog_use_file(catalog, file);
	return file;
}

/* Sites are never removed, since history points at them. It keeps the old image for as long as it needs it. */
static void renew_image(struct catalog *catalog, struct dso *old)
{
	struct dso *dso = dso_renew(old);

	if (!dso)
		return;
	dso_ref(old);
	if (catalog->kernel == old)
		dso_unref(TAKE(catalog->kernel, dso_ref(dso)));
	HASH_FOREACH(slot, &catalog->files)
		if (slot->value->dso == old)
			dso_unref(TAKE(slot->value->dso, dso_ref(dso)));
	dso_unref(old);
	dso_unref(dso);
}

static void forget_released(struct catalog *catalog, size_t n_kept)
{
	struct code_file *file, *next;

	for (file = TAILQ_FIRST(&catalog->released); file; file = next) {
		next = TAILQ_NEXT(file, by_use);
		if (file->n_mappings > 0 ||
		    (ns_minus(catalog->now_ns, file->used_ns) < KEEP_RULES_NS && catalog->n_released <= n_kept))
			continue;
		TAILQ_REMOVE(&catalog->released, file, by_use);
		catalog->n_released--;
		code_file_hash_remove(&catalog->files, file->key);
		code_file_free(file);
	}
}

void catalog_forget_unused(struct catalog *catalog)
{
	forget_released(catalog, 0);
}

static bool has_been_held_enough(const struct code_file *file, uint64_t now_ns)
{
	bool is_fetching = now_ns < file->fetching_until_ns;

	if (file->opened_for)
		return !is_fetching && ns_minus(now_ns, file->used_ns) > HOLD_MAPPED_NS;
	return ns_minus(now_ns, file->orphaned_ns) > (is_fetching ? HOLD_ORPHANED_FOR_FETCH_NS : HOLD_ORPHANED_NS);
}

static void bound_bpf_names(struct catalog *catalog)
{
	if (code_map_bytes(catalog->bpf) <= BPF_NAME_BYTES_MAX)
		return;
	(void)code_map_shrink(catalog->bpf, BPF_NAME_BYTES_MAX / 2);
	log_notice("The names of BPF programs have reached the bound of %zu MiB. Some are unnamed from now on.",
		   BPF_NAME_BYTES_MAX / MIB);
}

void catalog_expire(struct catalog *catalog, uint64_t now_ns)
{
	struct code_file *file, *next;

	catalog->now_ns = now_ns;
	catalog_expire_jits(catalog);
	code_map_expire(catalog->bpf, ns_minus(now_ns, CODE_MAP_KEEP_NS));
	bound_bpf_names(catalog);
	for (file = TAILQ_FIRST(&catalog->held); file; file = next) {
		next = TAILQ_NEXT(file, by_use);
		catalog_retry_lost_job(catalog, file);
		if (file->dso && file->dso->image->sites.n > SITES_MAX / 2 && file->dso->file == file &&
		    code_file_count_unanswered(file) == 0 && !code_file_is_queued(file))
			renew_image(catalog, file->dso);
		if (!is_needed(file) && has_been_held_enough(file, now_ns))
			release(catalog, file);
	}
	forget_released(catalog, KEEP_RULES_FILES_MAX);
}
