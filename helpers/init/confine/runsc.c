/* runsc makes namespaces and mounts to confine itself. It has finished by the time that the guest's agent answers, and
 * no command runs before then. An image's /etc/ld.so.preload can, but by then gVisor's kernel and its gofer have
 * filters of their own that forbid these calls. */
#include "helpers/init/confine/calls.h"
#include "helpers/init/vm/machine.h"

int runsc_setup_judge(const Call *call) {
    return machine_has_booted() ? EPERM : 0;
}
