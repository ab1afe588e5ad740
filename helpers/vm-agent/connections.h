/* A saved guest goes on with another QEMU, which knows none of its connections. A program that only reads one would
 * wait for ever. */
#pragma once

/* Resets each TCP connection that leaves the guest, also from a container. The processes must be frozen. */
void connections_reset(void);
