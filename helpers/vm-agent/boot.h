/* The agent's first steps, in the initramfs. */
#pragma once

#include "common/base/util.h"

/* Mounts /dev, /proc and /sys, and loads the drivers. Returns the serial port to init, or -1. */
int boot_begin(GError **error);
/* Lets the kernel load more modules. modprobe obeys the root's /etc, so no earlier than the first command. */
void modules_permit(void);
/* Sets errno on failure. */
bool setting_write(const char *path, const char *value);
