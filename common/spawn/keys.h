/* gVisor's terminals send no signal when they are resized, and leave a key such as Ctrl-C in the input after they have
 * sent its signal. So there, the spawner sends those signals itself, by way of the session's leader, which alone can
 * ask who is in the foreground. */
#pragma once

#include "common/base/util.h"

/* Like write(2), but a key that stands for a signal ends the write, and is sent as that. */
ssize_t keys_write(int terminal, pid_t leader, const char *keys, size_t size);
