/* sandbox-guest is linked statically, so that it runs in any image. Init puts it where these say. */
#pragma once

#define GUEST_SUDO "/.sandbox/sudo"
/* The user namespace in which a command is root. */
#define GUEST_ROOT_NAMESPACE "/dev/.root"
/* The host's sandbox-files, and what it needs to run. */
#define GUEST_HOST_FILES "/.sandbox/host/files"
#define GUEST_HOST_LOADER "/.sandbox/host/loader"
#define GUEST_HOST_LIBRARIES "/.sandbox/host/lib"
