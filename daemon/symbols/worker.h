/* worker: the process that reads files which any user can make. It has no capabilities and cannot open anything, and
 * the loop kills it if it takes too long, so the worst that a file can cost is its own names. */
#pragma once

int worker_main(void);
