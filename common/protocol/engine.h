/* What the agent in a virtual machine and the programs around its Docker engine agree on. */
#pragma once

/* It comes first on dockerd's PATH. Each name in it is a link to sandbox-guest, and so runs a program of the host's. */
#define ENGINE_PROGRAMS "/.sandbox/engine"
/* sandbox-engine. Its standard input is the listening socket. */
#define ENGINE_KEEPER ENGINE_PROGRAMS "/engine"
