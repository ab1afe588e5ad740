/* The sandbox's view of its control groups, from which runtimes such as Java, Node and Go learn its limits. Its cgroup
 * namespace has the commands' slice as its root, so /sys/fs/cgroup shows that slice and their scopes, and no other. */
#pragma once

#include "common/base/util.h"

/* Enters that namespace, as root. slice is a sibling of our own group, and must have no scope yet. */
bool cgroup_enter_namespace(const char *slice, GError **error);
