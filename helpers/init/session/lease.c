#include "helpers/init/session/lease.h"

#include "common/spawn/loop.h"
#include "helpers/init/session/daemon.h"

static int lease = -1;
static bool ended;

void lease_watch(int fd) {
    lease = fd;
}

bool lease_has_ended(void) {
    return ended;
}

void lease_prepare(void) {
    loop_want(lease, 0);
}

void lease_dispatch(void) {
    if (!loop_ready(lease))
        return;
    fd_close(&lease);
    ended = true;
    daemon_notify("lease-ended", NULL);
}
