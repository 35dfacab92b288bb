/* heap: how a process sets up malloc(). */
#pragma once

/* For a process that does one large job and ends. The heap gets huge pages where the kernel offers them, and is never
 * given back. In a virtual machine, faulting in small pages can take a millisecond for each megabyte. */
void heap_favour_speed(void);

/* For one that stays. A large table then grows without leaving a hole, and takes no memory beyond its end. */
void heap_favour_memory(void);
