/* Lets fibers share the connection of common/client/daemon.h: while one waits for its reply, the others run. */
#pragma once

void bus_share(void);
