/* Isolation by a virtual machine. QEMU runs in a sandbox of the namespaces back end, so this back end is that one with
 * some functions replaced. It knows the guest only through init, and takes the guest's word for nothing that protects
 * anybody else. */
#pragma once

#include "service/backend/backend.h"

const Backend *vm_backend(void);
