#include "common/clock.h"
#include "daemon/catalog/catalog-private.h"
#include "daemon/catalog/file-watch.h"

static struct digest key_of(struct inode_id inode, const char *path)
{
	inode.generation = 0;
	return digest_extend(digest_of(&inode, sizeof(inode)), path, strlen(path));
}

void catalog_unwatch(struct catalog *catalog, struct code_file *file)
{
	if (TAKE(file->watch, 0) != 0)
		code_file_hash_remove(&catalog->watched, file->inode_key);
}

void catalog_watch(struct catalog *catalog, struct code_file *file, struct inode_id inode, uint32_t watch)
{
	struct digest key = key_of(inode, file->path);
	struct code_file **earlier = code_file_hash_get(&catalog->watched, key);

	if (watch == 0 || file->watch == watch)
		return;
	if (earlier)
		catalog_unwatch(catalog, *earlier);
	catalog_unwatch(catalog, file);
	if (code_file_hash_put(&catalog->watched, key, file) < 0)
		return;
	file->watch = watch;
	file->inode_key = key;
	file->watched_ns = monotonic_ns();
}

static void read_changes(struct catalog *catalog)
{
	_cleanup_(u32_vec_done) struct u32_vec ended = {};
	_cleanup_(index_hash_done) struct index_hash has_ended = {};
	struct code_file *file;
	int r;

	catalog->changes_read_ns = monotonic_ns();
	r = catalog->host.read_changes(catalog->host.userdata, &ended);
	if (r == 0 && ended.n == 0)
		return;
	catalog->n_changes++;
	VEC_FOREACH(watch, &ended)
		r = r ?: *watch == WATCH_ALL ? -EOVERFLOW : index_hash_put(&has_ended, *watch, true);
	TAILQ_FOREACH(file, &catalog->held, by_use)
		if (r < 0 || index_hash_get(&has_ended, file->watch))
			catalog_unwatch(catalog, file);
}

struct code_file *catalog_find_watched(struct catalog *catalog, struct inode_id inode, const char *path,
				       uint64_t mapped_ns)
{
	struct code_file **file;

	if (catalog->watched.n > 0 && mapped_ns >= catalog->changes_read_ns)
		read_changes(catalog);
	file = code_file_hash_get(&catalog->watched, key_of(inode, path));
	return file && (*file)->watched_ns < mapped_ns ? *file : NULL;
}
