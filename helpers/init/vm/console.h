/* The end of what the launcher, QEMU and the guest's kernel have printed, for the message when the machine fails. */
#pragma once

#include "common/base/util.h"

/* Returns the end to write to, or -1. */
int console_open(void);
/* The last lines, escaped and joined. Empty if there are none. */
char *console_tail(void);
void console_prepare(void);
void console_dispatch(void);
