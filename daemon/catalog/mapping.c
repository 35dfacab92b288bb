#include "common/clock.h"
#include "common/profile.h"
#include "daemon/catalog/catalog-private.h"

#define DELETED_SUFFIX " (deleted)"

/* A mapping is shared by forks, so one process being gone does not mean that all are. */
#define FAILURES_MAX 4

/* Nor does a lack of descriptors or memory last. */
#define RETRY_NS (10 * NS_PER_S)

/* Soon after this, a file is let go unless a living process has opened it again. */
#define ORPHAN_SERVES_NS (2 * NS_PER_S)

struct mapping {
	unsigned n_refs;
	struct catalog *catalog;
	enum file_source source;
	bool is_anonymous, is_opening;
	bool is_hopeless; /* there is no file, or not the right one */
	unsigned n_failures;
	uint32_t last_pid; /* of the last attempt */
	uint64_t last_attempt_ns, changes_seen;

	struct address_range range;
	uint64_t mapped_ns;
	struct inode_id inode;
	struct build_id build_id; /* that a recording expects */
	bool build_id_by_path;

	struct code_file *file;
	struct dso *dso;
	char path[];
};

struct mapping *mapping_ref(struct mapping *mapping)
{
	mapping->n_refs++;
	return mapping;
}

static void bind_file(struct mapping *mapping, struct code_file *file)
{
	struct code_file *last = TAKE(mapping->file, file);

	if (last)
		last->n_mappings--;
	if (last && last->opened_for == mapping) {
		last->opened_for = NULL;
		last->orphaned_ns = mapping->catalog->now_ns;
	}
	if (file)
		file->n_mappings++;
}

void mapping_unref(struct mapping *mapping)
{
	if (!mapping || --mapping->n_refs > 0)
		return;
	bind_file(mapping, NULL);
	dso_unref(mapping->dso);
	free(mapping);
}

const char *mapping_path(const struct mapping *mapping)
{
	return mapping->path;
}

static void classify(struct mapping *mapping, const struct map_record *map)
{
	const struct catalog *catalog = mapping->catalog;
	bool can_be_opened = *map->path == '/';

	mapping->source = catalog->is_recording ? FILE_RECORDED : FILE_MAPPED;
	mapping->is_anonymous = map_path_is_anonymous(map->path);
	if (streq(map->path, "[vdso]")) {
		mapping->source = map->start > UINT32_MAX ? FILE_VDSO : FILE_VDSO_32;
		/* Ours stands in for a 64-bit one, which is only right for the same kernel. */
		can_be_opened = mapping->source == FILE_VDSO ? catalog->same_kernel : !catalog->is_recording;
	}
	mapping->is_hopeless = mapping->is_anonymous || !can_be_opened;
}

static struct mapping *allocate(struct catalog *catalog, const struct map_record *map, uint64_t mapped_ns)
{
	size_t length = strlen(map->path);
	struct mapping *mapping = malloc(sizeof(*mapping) + length + 1);

	if (!mapping)
		return NULL;
	*mapping = (struct mapping){
		.n_refs = 1,
		.catalog = catalog,
		.range = { map->start, map->end },
		.mapped_ns = mapped_ns,
		.inode = map->inode,
		.build_id = map->build_id,
		.build_id_by_path = map->build_id_by_path,
	};
	string_set(mapping->path, length + 1 - (endswith(map->path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0),
		   map->path);
	classify(mapping, map);
	return mapping;
}

struct mapping *mapping_new(struct catalog *catalog, const struct map_record *map, uint64_t mapped_ns)
{
	struct mapping *mapping = allocate(catalog, map, mapped_ns), **shared;
	struct digest key;

	if (!mapping || mapping->source == FILE_MAPPED || mapping->source == FILE_VDSO_32 || mapping->is_hopeless)
		return mapping;
	key = digest_extend(digest_of(map->path, strlen(map->path)), &map->inode, sizeof(map->inode));
	shared = mapping_hash_ensure(&catalog->shared, digest_extend(key, &map->build_id, sizeof(map->build_id)));
	if (!shared)
		return mapping;
	if (*shared)
		free(mapping);
	else
		*shared = mapping;
	return mapping_ref(*shared);
}

bool mapping_is_untried(const struct mapping *mapping)
{
	return !mapping->is_opening && !mapping->is_hopeless && !mapping->file && mapping->n_failures == 0;
}

static bool stays_held(const struct catalog *catalog, const struct code_file *file)
{
	return file && file->n_holds > 0 &&
	       (file->opened_for || (file->watch != 0 && catalog->now_ns < file->orphaned_ns + ORPHAN_SERVES_NS));
}

static bool take_watched_file(struct mapping *mapping)
{
	struct code_file *file =
		catalog_find_watched(mapping->catalog, mapping->inode, mapping->path, mapping->mapped_ns);

	if (!stays_held(mapping->catalog, file))
		return false;
	bind_file(mapping, file);
	catalog_use_file(mapping->catalog, file);
	return true;
}

bool mapping_wants_opening(const struct mapping *mapping, uint32_t pid)
{
	if (mapping->is_opening || mapping->is_hopeless || mapping->catalog->is_frozen ||
	    stays_held(mapping->catalog, mapping->file))
		return false;
	if (mapping->n_failures == 0 || mapping->catalog->now_ns > mapping->last_attempt_ns + RETRY_NS)
		return true;
	return mapping->n_failures < FAILURES_MAX && mapping->source == FILE_MAPPED && pid != mapping->last_pid;
}

void mapping_open(struct mapping *mapping, uint32_t pid, struct reach reach)
{
	struct catalog *catalog = mapping->catalog;
	struct open_request request = {
		.cookie = ++catalog->last_serial,
		.source = mapping->source,
		.reach = reach,
		.start = mapping->range.start,
		.end = mapping->range.end,
		.inode = mapping->inode,
		.mapped_ns = mapping->mapped_ns,
	};

	if (mapping->source == FILE_MAPPED && !mapping->file && take_watched_file(mapping))
		return;
	mapping->last_pid = pid;
	mapping->last_attempt_ns = catalog->now_ns;
	mapping->changes_seen = catalog->n_changes;
	if (opening_hash_put(&catalog->opening, request.cookie, mapping) < 0 ||
	    catalog->host.open(catalog->host.userdata, &request, mapping->path) < 0) {
		opening_hash_remove(&catalog->opening, request.cookie);
		mapping->n_failures++;
		return;
	}
	mapping_ref(mapping)->is_opening = true;
}

/* A recording's file may have been replaced since, or be the same build on another machine. Where a build id is needed
 * for the verdict, it is compared once the file has been read. */
static bool may_be_recorded_file(const struct mapping *mapping, const struct open_reply *reply)
{
	const struct recording_origin *origin = &mapping->catalog->origin;
	uint64_t changed_ns = reply->stamp.changed_wall_ns;
	bool same_inode = reply->same_inode || mapping->inode.number == 0;

	if (mapping->build_id.size == 0)
		return same_inode && changed_ns <= origin->finished_wall_ns;
	/* perf notes the build id of whatever has the path when the recording ends. */
	if (mapping->build_id_by_path && !same_inode)
		return changed_ns < origin->created_wall_ns || changed_ns > origin->finished_wall_ns;
	return true;
}

static void accept_file(struct mapping *mapping, const struct open_reply *reply)
{
	struct catalog *catalog = mapping->catalog;
	struct code_file *file = catalog_hold_file(catalog, mapping->source, &reply->stamp, mapping->path);

	if (!file || (mapping->source == FILE_RECORDED && !may_be_recorded_file(mapping, reply))) {
		mapping->is_hopeless = file;
		mapping->n_failures++;
		return;
	}
	if (mapping->source == FILE_KALLSYMS)
		code_file_set_image(file, dso_ref(catalog->kernel));
	if (file != mapping->file)
		dso_unref(TAKE_PTR(mapping->dso));
	mapping->n_failures = 0;
	bind_file(mapping, file);
	file->opened_for = mapping;
	/* A notice that came before this answer may have been of its watch. */
	if (catalog->n_changes == mapping->changes_seen)
		catalog_watch(catalog, file, mapping->inode, (uint32_t)reply->watch);
}

void catalog_file_opened(struct catalog *catalog, const struct open_reply *reply)
{
	struct mapping **found = opening_hash_get(&catalog->opening, reply->cookie), *mapping;

	if (!found)
		return;
	mapping = *found;
	opening_hash_remove(&catalog->opening, reply->cookie);
	mapping->is_opening = false;
	if (reply->error < 0)
		mapping->n_failures++;
	else
		accept_file(mapping, reply);
	mapping_unref(mapping);
}

struct dso *mapping_unread_dso(struct mapping *mapping)
{
	if (!mapping->dso)
		mapping->dso = mapping->is_anonymous ? dso_new(IMAGE_JIT, JIT_IMAGE_PATH)
						     : catalog_intern_unread_image(mapping->catalog, mapping->path);
	return mapping->dso;
}

static bool has_expected_build_id(const struct mapping *mapping, const struct dso *dso)
{
	/* Older versions of perf pad a short id with zeroes, as we do. */
	return mapping->build_id.size == 0 ||
	       memcmp(mapping->build_id.bytes, dso->layout.clues.build_id.bytes, BUILD_ID_MAX) == 0;
}

struct dso *mapping_dso(struct mapping *mapping)
{
	struct code_file *file = mapping->file;

	if (file)
		catalog_use_file(mapping->catalog, file);
	if (file && file->state == FILE_UNREAD && file->n_holds > 0 && !mapping->catalog->is_frozen)
		catalog_queue_load(mapping->catalog, file);
	if (mapping->is_opening || (file && file->state == FILE_LOADING))
		return NULL;
	/* A memfd may hold a program. More often it is a JIT's, which maps it twice so as never to write to code. */
	if (file && file->dso && file->dso->image->kind == IMAGE_UNREAD && startswith(mapping->path, "/memfd:"))
		mapping->is_anonymous = true;
	else if (file && file->dso && has_expected_build_id(mapping, file->dso))
		return file->dso;
	if (mapping->source == FILE_RECORDED && !mapping->dso && !mapping->is_anonymous && *mapping->path == '/')
		log_notice("%s is missing, unreadable, or not the file that was recorded. Its code has no names or "
			   "callers.",
			   mapping->path);
	return mapping_unread_dso(mapping);
}

int catalog_open_kernel(struct catalog *catalog)
{
	struct mapping *mapping = allocate(catalog, &(struct map_record){ .path = KERNEL_IMAGE_PATH }, 0);

	if (!mapping || mapping_hash_put(&catalog->shared, (struct digest){}, mapping) < 0) {
		free(mapping);
		return -ENOMEM;
	}
	mapping->source = FILE_KALLSYMS;
	mapping_open(mapping, 0, (struct reach){});
	return 0;
}
