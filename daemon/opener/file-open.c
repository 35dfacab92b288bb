#include "daemon/opener/file-open.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "common/clock.h"
#include "common/io.h"
#include "daemon/capture/maps-line.h"
#include "daemon/opener/btrfs-versions.h"
#include "daemon/opener/process-read.h"

/* On btrfs and overlayfs, the only way to learn what a record would say of a file is to map it. */
static struct inode_id inode_when_mapped(int fd)
{
	_cleanup_(byte_vec_done) struct byte_vec maps = {};
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
	struct inode_id inode = {};
	struct map_record map;

	if (page == MAP_FAILED)
		return inode;
	if (read_file_at(AT_FDCWD, "/proc/self/maps", MIB, &maps) == 0 && byte_vec_push(&maps, '\0') == 0)
		for (char *rest = maps.items; rest;)
			if (maps_parse_line(strsep(&rest, "\n"), &map) >= 0 && map.start == (uintptr_t)page)
				inode = map.inode;
	munmap(page, 1);
	return inode;
}

static bool same_numbers(struct inode_id a, struct inode_id b)
{
	return a.major == b.major && a.minor == b.minor && a.number == b.number;
}

static bool is_inode(int fd, const struct file_stamp *stamp, struct inode_id wanted)
{
	struct inode_id by_stat = { major(stamp->device), minor(stamp->device), stamp->inode, 0 };
	long generation = 0;

	if (!same_numbers(by_stat, wanted) && !same_numbers(inode_when_mapped(fd), wanted))
		return false;
	/* Inode numbers are reused at once; not every filesystem can tell. */
	return wanted.generation == 0 || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
	       (uint32_t)generation == (uint32_t)wanted.generation;
}

static int open_checked(int found, const struct open_request *request, bool still_mapped, struct file_stamp *stamp)
{
	_cleanup_close_ int fd = file_reopen_if_regular(found, stamp);
	uint64_t mapped_wall_ns = monotonic_to_wall_ns(request->mapped_ns);

	if (fd < 0)
		return fd;
	/* A time that has not come yet is another clock's, and says nothing. */
	if (still_mapped && stamp->modified_wall_ns > clock_ns(CLOCK_REALTIME))
		mapped_wall_ns = FOREVER_NS;
	/* Deleting or renaming a file moves its change time too, which is harmless if it is the very one that is
	 * mapped. */
	if (stamp->changed_wall_ns > mapped_wall_ns && !(still_mapped && stamp->modified_wall_ns <= mapped_wall_ns))
		return -ESTALE;
	if (!is_inode(fd, stamp, request->inode))
		return -ESTALE;
	return TAKE_FD(fd);
}

static int find_by_range(uint32_t tid, const struct open_request *request)
{
	char path[80];

	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, request->start, request->end);
	return open(path, O_PATH | O_CLOEXEC);
}

/* The link's name is the exact range, which may have been split or merged since the record. */
static int open_by_overlap(uint32_t tid, const struct open_request *request, struct file_stamp *stamp)
{
	_cleanup_(closedirp) DIR *directory = NULL;
	int fd = -ENOENT;
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/map_files", tid);
	directory = opendir(path);
	for (struct dirent *entry; fd < 0 && directory && (entry = readdir(directory));) {
		char *dash;
		uint64_t start = strtoull(entry->d_name, &dash, 16);

		if (*dash == '-' && start < request->end && strtoull(dash + 1, NULL, 16) > request->start)
			fd = open_checked(openat(dirfd(directory), entry->d_name, O_PATH | O_CLOEXEC), request, true,
					  stamp);
	}
	return fd;
}

int file_open_root(uint32_t tid)
{
	char root[32];

	snprintf(root, sizeof(root), "/proc/%u/root", tid);
	return open(root, O_PATH | O_CLOEXEC);
}

static int find_under_root(uint32_t tid, const char *path)
{
	_cleanup_close_ int root_fd = file_open_root(tid);

	return file_find_under_root(root_fd, path);
}

/* For a file that has the record's inode, but was not reached through the very mapping. On btrfs that may be another
 * snapshot's version of it. Takes the descriptor, which may be an error. */
static int unless_another_version(int opened, const struct open_request *request, bool is_under_own_root)
{
	_cleanup_close_ int fd = opened;
	struct statfs filesystem;
	int r;

	if (fd < 0)
		return fd;
	if (fstatfs(fd, &filesystem) < 0)
		return negative_errno();
	if (filesystem.f_type != BTRFS_SUPER_MAGIC)
		return TAKE_FD(fd);
	/* /proc gives no generation, and without that, files of unrelated subvolumes have the inode too. */
	if (request->inode.generation == 0 && !is_under_own_root)
		return -ESTALE;
	r = btrfs_check_versions_agree(fd, monotonic_to_wall_ns(request->mapped_ns));
	/* Without CAP_SYS_ADMIN there are no links to mappings either, so the process's own root is all there is. */
	if (r < 0 && !(r == -EPERM && is_under_own_root))
		return -ESTALE;
	return TAKE_FD(fd);
}

static int open_by_path(uint32_t tid, const struct open_request *request, const char *path, struct file_stamp *stamp)
{
	int fd = open_checked(find_under_root(tid, path), request, false, stamp);

	return unless_another_version(fd, request, tid == request->reach.tids[0]);
}

static int open_mapped(const struct open_request *request, const char *path, struct file_stamp *stamp)
{
	const uint32_t last_resorts[] = { (uint32_t)getpid(), 1 };
	int fd = -ENOENT;

	for (size_t i = 0; i < REACH_TASKS_MAX && request->reach.tids[i] && fd < 0; i++) {
		uint32_t tid = request->reach.tids[i];

		fd = open_checked(find_by_range(tid, request), request, true, stamp);
		if (i > 0)
			fd = unless_another_version(fd, request, false);
		if (fd < 0)
			fd = open_by_path(tid, request, path, stamp);
	}
	/* Our own root may be a sandbox that hides /tmp and /home; init's is not. */
	for (size_t i = 0; i < ARRAY_SIZE(last_resorts) && fd < 0; i++)
		fd = open_by_path(last_resorts[i], request, path, stamp);
	return fd >= 0 ? fd : open_by_overlap(request->reach.tids[0], request, stamp);
}

static int copy_own_vdso(void)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	_cleanup_close_ int fd = memfd_create("vdso", MFD_CLOEXEC);
	int r;

	if (!header || fd < 0)
		return -ENOENT;
	/* The section headers come last. */
	r = write_all(fd, header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
	if (r < 0)
		return r;
	return TAKE_FD(fd);
}

static int copy_vdso_of(const struct open_request *request)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	_cleanup_close_ int fd = memfd_create("vdso", MFD_CLOEXEC);
	int r;

	r = read_task_memory(request->reach.tids[0], request->start, MIN(request->end - request->start, MIB), &bytes);
	if (r < 0)
		return r;
	r = write_all(fd, bytes.items, bytes.n);
	if (r < 0)
		return r;
	return TAKE_FD(fd);
}

/* Takes the descriptor, which may be an error. */
static int stamped(int opened, struct file_stamp *stamp)
{
	_cleanup_close_ int fd = opened;
	int r;

	if (fd < 0)
		return -ENOENT;
	r = file_stamp_of(fd, stamp);
	if (r < 0)
		return r;
	return TAKE_FD(fd);
}

static int open_by_source(const struct open_request *request, const char *path, struct open_reply *reply)
{
	int fd;

	reply->same_inode = true;
	switch (request->source) {
	case FILE_MAPPED:
		return open_mapped(request, path, &reply->stamp);
	case FILE_RECORDED:
		fd = file_reopen_if_regular(open(path, O_PATH | O_CLOEXEC), &reply->stamp);
		reply->same_inode = fd >= 0 && is_inode(fd, &reply->stamp, request->inode);
		return fd;
	case FILE_VDSO:
		return stamped(copy_own_vdso(), &reply->stamp);
	case FILE_VDSO_32:
		return stamped(copy_vdso_of(request), &reply->stamp);
	case FILE_KALLSYMS:
		return stamped(open("/proc/kallsyms", O_RDONLY | O_CLOEXEC), &reply->stamp);
	default:
		return -EINVAL;
	}
}

int file_open(const struct open_request *request, const char *path, struct open_reply *reply)
{
	int fd = open_by_source(request, path, reply);
	struct statfs filesystem;

	reply->stamp.path = digest_of(path, strlen(path)).low;
	reply->stamp.is_served = fd >= 0 && fstatfs(fd, &filesystem) == 0 && filesystem.f_type == FUSE_SUPER_MAGIC;
	return fd;
}
