/* btrfs-versions: on btrfs a file keeps its device, inode number and generation in every snapshot, however it is
 * changed there afterwards. The kernel's record of a mapping has only those, so it stands for one content only if all
 * subvolumes that have the inode agree on it. It blocks, and is for the opener. */
#pragma once

#include <stdint.h>

/* 0 if they agree on this file, which is on btrfs and open for reading. -ESTALE if they do not, or may not have when it
 * was mapped, since a subvolume or its copy of the file may have been deleted; -E2BIG if there are too many to ask;
 * -EPERM without CAP_SYS_ADMIN. */
int btrfs_check_versions_agree(int fd, uint64_t mapped_wall_ns);
