/* What is pinned in the kernel's file system for eBPF. */
#pragma once

/* Removes a folder of pins, if it exists. The kernel unloads what nothing else holds. */
void pins_remove(const char *folder);
