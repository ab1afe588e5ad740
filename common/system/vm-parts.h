/* What a virtual machine or gVisor needs of the host. Each error says how to get what is missing. */
#pragma once

#include "common/base/util.h"

typedef struct {
    char *image;
    char *version;
    char *modules; /* the folder with modules.dep */
} VmKernel;

void vm_kernel_clear(VmKernel *kernel);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VmKernel, vm_kernel_clear)

/* chosen is the policy's VmKernel=, or NULL for the one that runs. Some distributions let only root read it. */
bool vm_kernel_find(const char *chosen, VmKernel *kernel, GError **error);
/* As `uname -r` will give it. NULL if the file is no x86 kernel. */
char *vm_kernel_version(const char *image);
/* That QEMU, mkfs.ext4 and modprobe are there, and can work. */
bool vm_programs_check(GError **error);
/* chosen is the policy's Runsc=, or NULL for an installed one. Returns its path. */
char *runsc_find(const char *chosen, GError **error);
