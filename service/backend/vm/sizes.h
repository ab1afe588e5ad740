/* How a sandbox's limits are divided between the virtual machine and its guest. The dictionaries are floating. */
#pragma once

#include "common/base/dict.h"
#include "units/transient.h"

/* For QEMU and its file servers. */
UnitLimits limits_for_host(const UnitLimits *limits);
/* For the launcher: "memory", "cpus" and "emulate". */
GVariant *hardware_describe(const UnitLimits *limits, bool emulated);
/* For the guest's commands: "memory" and "tasks". */
GVariant *limits_for_guest(const UnitLimits *limits, bool emulated);
