#include "daemon/image/btrfs-versions.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/cursor.h"
#include "common/vec.h"

/* Each costs a look-up, for every file that is opened after its process has gone. */
#define SUBVOLUMES_MAX 1024

/* The kernel's FILEID_BTRFS_WITHOUT_PARENT and its struct btrfs_fid. NFS clients keep these, so they do not change. */
#define HANDLE_TYPE 0x4d

struct __attribute__((packed)) handle_fields {
	uint64_t inode, subvolume;
	uint32_t generation;
};

union handle {
	struct file_handle head;
	char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

/* In the tree of roots, a subvolume has a root item, and then a reference back to its place in a directory. */
struct subvolumes {
	struct u64_vec ids;
	size_t n_placed; /* the others have been deleted, and wait for the kernel's cleaner */
};

static void subvolumes_done(struct subvolumes *subvolumes)
{
	u64_vec_done(&subvolumes->ids);
}

static int note_item(struct subvolumes *subvolumes, const struct btrfs_ioctl_search_header *item)
{
	if (item->type == BTRFS_ROOT_BACKREF_KEY)
		subvolumes->n_placed++;
	if (item->type != BTRFS_ROOT_ITEM_KEY)
		return 0;
	if (subvolumes->ids.n == SUBVOLUMES_MAX)
		return -E2BIG;
	return u64_vec_push(&subvolumes->ids, item->objectid);
}

/* All but the top level. */
static int list_subvolumes(int fd, struct subvolumes *out)
{
	struct btrfs_ioctl_search_args search = {
		.key = { .tree_id = BTRFS_ROOT_TREE_OBJECTID,
			 .min_objectid = BTRFS_FIRST_FREE_OBJECTID,
			 .max_objectid = BTRFS_LAST_FREE_OBJECTID,
			 .max_type = UINT8_MAX,
			 .max_offset = UINT64_MAX,
			 .max_transid = UINT64_MAX },
	};

	for (;;) {
		struct cursor items = cursor_over(search.buf, sizeof(search.buf));
		struct btrfs_ioctl_search_header item = {};

		search.key.nr_items = UINT32_MAX;
		if (ioctl(fd, BTRFS_IOC_TREE_SEARCH, &search) < 0)
			return negative_errno();
		if (search.key.nr_items == 0)
			return 0;
		for (uint32_t i = 0; i < search.key.nr_items; i++) {
			int r;

			cursor_copy(&items, &item, sizeof(item));
			cursor_take(&items, item.len);
			if (items.failed || item.offset == UINT64_MAX)
				return -EBADMSG;
			r = note_item(out, &item);
			if (r < 0)
				return r;
		}
		search.key.min_objectid = item.objectid;
		search.key.min_type = item.type;
		search.key.min_offset = item.offset + 1;
	}
}

/* The inode is opened rather than read from the subvolume's tree, which lags until the next commit. A snapshot keeps
 * the time of the last change, and no program can set that. */
static int check_version_in(uint64_t subvolume, int fd, union handle handle, const struct stat *wanted)
{
	_cleanup_close_ int version_fd = -1;
	struct stat status;

	memcpy(handle.head.f_handle + offsetof(struct handle_fields, subvolume), &subvolume, sizeof(subvolume));
	version_fd = open_by_handle_at(fd, &handle.head, O_PATH | O_CLOEXEC);
	if (version_fd < 0 && errno == ESTALE)
		return 0; /* it has no such inode */
	if (version_fd < 0 || fstat(version_fd, &status) < 0)
		return negative_errno();
	if (status.st_size != wanted->st_size || timespec_to_ns(status.st_ctim) != timespec_to_ns(wanted->st_ctim))
		return -ESTALE;
	return 0;
}

int btrfs_check_versions_agree(int fd)
{
	_cleanup_(subvolumes_done) struct subvolumes subvolumes = {};
	union handle handle = { .head.handle_bytes = MAX_HANDLE_SZ };
	struct stat wanted;
	int mount_id, r;

	r = list_subvolumes(fd, &subvolumes);
	if (r < 0)
		return r;
	if (subvolumes.n_placed != subvolumes.ids.n)
		return -ESTALE;
	r = u64_vec_push(&subvolumes.ids, BTRFS_FS_TREE_OBJECTID);
	if (r < 0)
		return r;

	if (fstat(fd, &wanted) < 0 || name_to_handle_at(fd, "", &handle.head, &mount_id, AT_EMPTY_PATH) < 0)
		return negative_errno();
	if (handle.head.handle_type != HANDLE_TYPE || handle.head.handle_bytes != sizeof(struct handle_fields))
		return -EOPNOTSUPP;
	VEC_FOREACH(id, &subvolumes.ids) {
		r = check_version_in(*id, fd, handle, &wanted);
		if (r < 0)
			return r;
	}
	return 0;
}
