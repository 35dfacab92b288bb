#include "daemon/opener/file-birth.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/macro.h"

#ifndef AT_HANDLE_FID
#define AT_HANDLE_FID 0x200
#endif

/* The kernel's OVL_FILEID_V1, and the place of OVL_FH_FLAG_PATH_UPPER in its struct ovl_fh. They are kept on disk and
 * by NFS clients, so they do not change. */
#define OVERLAY_HANDLE_TYPE 0xf8
#define OVERLAY_FLAGS_OFFSET 6
#define OVERLAY_FLAG_UPPER 0x4

/* From Linux 6.6, an overlay's file has a handle, which stays the lower file's when it is copied up. */
static bool is_from_lower_layer(int fd)
{
	union {
		struct file_handle head;
		char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
	} handle = { .head.handle_bytes = MAX_HANDLE_SZ };
	int mount_id;

	if (name_to_handle_at(fd, "", &handle.head, &mount_id, AT_EMPTY_PATH | AT_HANDLE_FID) < 0)
		return false;
	if (handle.head.handle_type != OVERLAY_HANDLE_TYPE || handle.head.handle_bytes <= OVERLAY_FLAGS_OFFSET)
		return false;
	return !(handle.head.f_handle[OVERLAY_FLAGS_OFFSET] & OVERLAY_FLAG_UPPER);
}

uint64_t file_birth_wall_ns(int fd)
{
	struct statx status;
	uint64_t birth_ns;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_ATIME, &status) < 0 || !(status.stx_mask & STATX_BTIME))
		return 0;
	if (is_from_lower_layer(fd))
		return 0;
	birth_ns = statx_to_ns(status.stx_btime);
	/* On any kernel, such a copy has the original's time of access until it is read. */
	if (status.stx_mask & STATX_ATIME)
		birth_ns = MIN(birth_ns, statx_to_ns(status.stx_atime));
	return birth_ns;
}
