/* A virtual machine's kernel, as detached mounts. */
#pragma once

#include "common/base/util.h"

/* chosen is the policy's VmKernel=, or NULL. The first mount is for VM_KERNEL_FOLDER, and the second for VM_MODULES. */
bool kernel_mounts_make(const char *chosen, int *image, int *modules, GError **error);
