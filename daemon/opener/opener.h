/* opener: the one process that keeps capabilities. All the code that only it runs is in this folder.
 * It opens files, counters and parts of /proc for the loop, and parses next to nothing: what it reads, it hands over
 * as bytes or as a descriptor. protocol.h has its requests. */
#pragma once

int opener_main(void);
