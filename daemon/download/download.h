/* download: the only role that faces the network. It has no capabilities and has seen no stack, and fetches one debug
 * file into the cache. */
#pragma once

int download_main(void);
