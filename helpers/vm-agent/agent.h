/* What all parts of sandbox-vm-agent share. */
#pragma once

#include "common/guest/channel.h"
#include "common/protocol/vm.h"

/* The agent's own mounts, in the guest's root. */
#define OWN_FOLDER "/.sandbox/vm"
#define SYSTEM_EXPORT OWN_FOLDER "/system"
#define SHARES_EXPORT OWN_FOLDER "/shares"
#define DISK_MOUNT OWN_FOLDER "/disk"

/* It runs on gVisor's kernel, and not in a virtual machine. */
extern bool in_gvisor;
/* To init. */
extern Channel *host;
/* The owner's "uid", "gid", "groups", "name" and "home". */
extern GVariant *owner;
/* That of SHARES_EXPORT. */
extern dev_t shares_device;
