/* runsc makes namespaces and mounts to confine itself. It has finished by the time that the guest's agent answers, and
 * no command runs before then. So whatever breaks out of gVisor finds the filter of any other sandbox. */
#include "helpers/init/confine/calls.h"
#include "helpers/init/vm/machine.h"

int runsc_setup_judge(const Call *call) {
    return machine_has_booted() ? EPERM : 0;
}
