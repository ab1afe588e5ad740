/* sandbox-guest is linked statically, so that it runs in any image. Init puts it where these say. */
#pragma once

#define GUEST_SUDO "/.sandbox/sudo"
/* The user namespace in which a command is root. Under gVisor, a socket on which the agent maps one that sudo has made.
 */
#define GUEST_ROOT_NAMESPACE "/dev/.root"
/* Programs of the host's, and what they need to run. Under any name but sudo, sandbox-guest runs the one of that name.
 */
#define GUEST_HOST "/.sandbox/host"
#define GUEST_HOST_FILES GUEST_HOST "/files"
#define GUEST_HOST_AGENT GUEST_HOST "/agent"
#define GUEST_HOST_LOADER GUEST_HOST "/loader"
#define GUEST_HOST_LIBRARIES GUEST_HOST "/lib"
