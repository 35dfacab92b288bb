/* file-birth: since when a file's first bytes can have been there. Its time of creation does not say that of a copy,
 * such as overlayfs makes of a lower layer's file when a program appends to it. It blocks, and is for the opener. */
#pragma once

#include <stdint.h>

/* On the coarse clock that files are stamped with. 0 if they may be of any age. */
uint64_t file_birth_wall_ns(int fd);
