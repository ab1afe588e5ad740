/* What a virtual machine's kernel says of each successful execve() in its audit records. The agent is its audit daemon.
 *
 * Unlike a seccomp listener, this never makes a program wait, and so no signal can interrupt the call. Unlike eBPF, it
 * needs no parsing of the kernel's types at each boot. */
#pragma once

#include "helpers/vm-agent/programs.h"

/* Returns a socket that is readable when there are records, or -1. */
int audit_open(GError **error);
/* The next program, and its process. NULL if there is none yet. */
Exec *audit_read(int socket, pid_t *pid);
