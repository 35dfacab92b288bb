/* held-files: the code files that the opener keeps open for the loop, which knows them only by their stamps.
 * The loop never holds a file, since even closing one can block. Each successful open is one hold, and the file is
 * closed when the loop has released them all. */
#pragma once

#include "daemon/opener/pool.h"

/* MESSAGE_OPEN_FILE and MESSAGE_RELEASE_FILE. */
int held_files_serve_open(struct call *call);
int held_files_serve_release(struct call *call);

/* MESSAGE_JOB: passes it on to its worker, with the file and the candidates for its debug file. */
int held_files_serve_job(struct call *call);
