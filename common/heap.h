/* heap: for a process that does one large job and ends. */
#pragma once

/* Trades memory for time: the heap gets huge pages where the kernel offers them, and is never given back. In a virtual
 * machine, faulting in small pages can take a millisecond for each megabyte. */
void heap_favour_speed(void);
