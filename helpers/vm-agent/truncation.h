/* The guest's half of ftruncate() over 9p: see VM_TRUNCATE_OFFSET. */
#pragma once

#include <linux/seccomp.h>

/* Returns VM_TRUNCATE_PASSED if the kernel is to make the call, VM_TRUNCATE_DONE, or an errno. */
int truncation_try(const struct seccomp_notif *call);
