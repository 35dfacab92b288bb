#include "daemon/opener/btrfs-versions.h"

#include <endian.h>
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
#define DIRECTORIES_MAX 64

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

/* A file and the directories above it, up to its subvolume's root. */
struct lineage {
	struct handle_fields inodes[1 + DIRECTORIES_MAX];
	size_t n;
};

/* The inode's first item of that type: the offset in its key, and the first word of its data. */
static int find_item(int fd, const struct handle_fields *inode, uint32_t type, uint64_t *ret_offset, uint64_t *ret_word)
{
	struct btrfs_ioctl_search_args search = {
		.key = { .tree_id = inode->subvolume,
			 .min_objectid = inode->inode,
			 .max_objectid = inode->inode,
			 .min_type = type,
			 .max_type = type,
			 .max_offset = UINT64_MAX,
			 .max_transid = UINT64_MAX,
			 .nr_items = 1 },
	};
	struct cursor bytes = cursor_over(search.buf, sizeof(search.buf));
	struct btrfs_ioctl_search_header item;

	if (ioctl(fd, BTRFS_IOC_TREE_SEARCH, &search) < 0)
		return negative_errno();
	if (search.key.nr_items == 0)
		return -ESTALE;
	cursor_copy(&bytes, &item, sizeof(item));
	*ret_offset = item.offset;
	*ret_word = le64toh(cursor_u64(&bytes));
	return 0;
}

/* A reference has the directory in its key, and an inode's item begins with its generation. */
static int add_directories(int fd, struct lineage *lineage)
{
	struct handle_fields inode = lineage->inodes[0];

	while (inode.inode != BTRFS_FIRST_FREE_OBJECTID) {
		uint64_t directory = 0, generation = 0, unused;
		int r;

		if (lineage->n == ARRAY_SIZE(lineage->inodes))
			return -E2BIG;
		r = find_item(fd, &inode, BTRFS_INODE_REF_KEY, &directory, &unused);
		if (r < 0)
			return r;
		inode.inode = directory;
		r = find_item(fd, &inode, BTRFS_INODE_ITEM_KEY, &unused, &generation);
		if (r < 0)
			return r;
		inode.generation = (uint32_t)generation;
		lineage->inodes[lineage->n++] = inode;
	}
	return 0;
}

/* -ESTALE if the subvolume has no such inode. It is opened rather than read from the subvolume's tree, whose times lag
 * until the next commit. */
static int stat_in(uint64_t subvolume, int fd, struct handle_fields inode, struct stat *ret)
{
	union handle handle = { .head = { .handle_bytes = sizeof(inode), .handle_type = HANDLE_TYPE } };
	_cleanup_close_ int version_fd = -1;

	inode.subvolume = subvolume;
	memcpy(handle.head.f_handle, &inode, sizeof(inode));
	version_fd = open_by_handle_at(fd, &handle.head, O_PATH | O_CLOEXEC);
	if (version_fd < 0 || fstat(version_fd, ret) < 0)
		return negative_errno();
	return 0;
}

/* For a subvolume that lacks the file. If it had it at the time of the mapping, the nearest of the directories that it
 * still has was changed since. One that lacks even the root is of another descent. */
static int check_not_just_deleted(uint64_t subvolume, int fd, struct lineage *lineage, uint64_t mapped_wall_ns)
{
	uint64_t changed_wall_ns = 0;
	int r;

	if (lineage->n == 1) {
		r = add_directories(fd, lineage);
		if (r < 0)
			return r;
	}
	for (size_t i = lineage->n - 1; i > 0; i--) {
		struct stat status = {};

		r = stat_in(subvolume, fd, lineage->inodes[i], &status);
		if (r == -ESTALE)
			break;
		if (r < 0)
			return r;
		changed_wall_ns = timespec_to_ns(status.st_ctim);
	}
	if (changed_wall_ns + file_time_lag_ns() >= mapped_wall_ns)
		return -ESTALE;
	return 0;
}

/* A snapshot keeps the time of the last change, and no program can set that. */
static int check_version_in(uint64_t subvolume, int fd, struct lineage *lineage, const struct stat *wanted,
			    uint64_t mapped_wall_ns)
{
	struct stat status = {};
	int r;

	r = stat_in(subvolume, fd, lineage->inodes[0], &status);
	if (r == -ESTALE)
		return check_not_just_deleted(subvolume, fd, lineage, mapped_wall_ns);
	if (r < 0)
		return r;
	if (status.st_size != wanted->st_size || timespec_to_ns(status.st_ctim) != timespec_to_ns(wanted->st_ctim))
		return -ESTALE;
	return 0;
}

int btrfs_check_versions_agree(int fd, uint64_t mapped_wall_ns)
{
	_cleanup_(subvolumes_done) struct subvolumes subvolumes = {};
	union handle handle = { .head.handle_bytes = MAX_HANDLE_SZ };
	struct lineage lineage = { .n = 1 };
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
	memcpy(&lineage.inodes[0], handle.head.f_handle, sizeof(struct handle_fields));
	VEC_FOREACH(id, &subvolumes.ids) {
		r = check_version_in(*id, fd, &lineage, &wanted, mapped_wall_ns);
		if (r < 0)
			return r;
	}
	return 0;
}
