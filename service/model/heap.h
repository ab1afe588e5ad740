/* The C library keeps the heap as large as at its busiest moment, and the daemon runs for months. */
#pragma once

/* Gives the free pages back to the kernel, once a second has passed without another call of this. */
void heap_trim_when_quiet(void);
