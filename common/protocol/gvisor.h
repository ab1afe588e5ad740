/* What the parts of a sandbox under gVisor agree on. runsc takes QEMU's place in vm.h, and serves the same tree. */
#pragma once

/* In runsc's root. */
#define GVISOR_RUNSC "/.sandbox/runsc"
/* runsc's file server, the gofer, has a mount namespace of its own. This is where that has the guest's tree. */
#define GVISOR_SERVED "/root"

/* In the guest. It comes first on PATH, and has sudo. */
#define GVISOR_PROGRAMS "/dev/.bin"
/* It is there until the agent runs, since runsc would cover an empty /tmp with one that no later share shows in. */
#define GVISOR_PLACEHOLDER "/tmp/.starting"

/* In the agent: a socket on which the launcher has sent it the connection that runsc writes its trace points to. */
#define GVISOR_POINTS_FD 3

/* The gofer must be root, and must also be the owner to the host. So its namespace swaps those two IDs. The agent
 * enters one that swaps them back, and gives sudo one more. These are in the agent's environment, and hold ID maps. */
#define GVISOR_USERS "SANDBOX_USERS"
#define GVISOR_GROUPS "SANDBOX_GROUPS"
#define GVISOR_ROOT_USERS "SANDBOX_ROOT_USERS"
#define GVISOR_ROOT_GROUPS "SANDBOX_ROOT_GROUPS"

/* gVisor tells the gofer of closed files only once it has a hundred. Until then the host can't unmount them. So the
 * agent looks up this folder, which is as many deep. */
#define GVISOR_TEN_DEEP "/d/d/d/d/d/d/d/d/d/d"
#define GVISOR_FIFTY_DEEP GVISOR_TEN_DEEP GVISOR_TEN_DEEP GVISOR_TEN_DEEP GVISOR_TEN_DEEP GVISOR_TEN_DEEP
#define GVISOR_DEEP_FOLDER "/.sandbox/deep" GVISOR_FIFTY_DEEP GVISOR_FIFTY_DEEP
