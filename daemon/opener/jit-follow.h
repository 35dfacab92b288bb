/* jit-follow: follows a process's perf map or jitdump file as it appears, grows and is rewritten, in the opener. It
 * blocks. The process controls the file, so it must be a regular one, of the process's user or public and root's, and
 * written since the program began. Of a perf map that is older than that, only the lines that are certainly the
 * program's are read. */
#pragma once

#include "common/vec.h"
#include "daemon/roles/protocol.h"

struct jit_follower;

/* NULL without memory. It holds on to the process's /tmp, where a map may appear as the process exits. */
struct jit_follower *jit_follower_new(const struct jit_request *request);
void jit_follower_free(struct jit_follower *follower);

/* Appends the next bytes, if there are any. `dump_path` is empty unless the process has mapped a jitdump file. */
void jit_follower_read(struct jit_follower *follower, const struct jit_request *request, const char *dump_path,
		       struct jit_reply *reply, struct byte_vec *out);
