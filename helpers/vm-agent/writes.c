#include "helpers/vm-agent/writes.h"

#include "helpers/vm-agent/agent.h"

#include <sys/fanotify.h>

static int queue = -1;
/* Older kernels report no write that comes through an overlay, so the disk is asked too. */
static int disk_counters = -1;

void writes_begin(void) {
    disk_counters = open("/sys/block/vda/stat", O_RDONLY | O_CLOEXEC);
    /* With this flag, an event comes without a descriptor. */
    queue = fanotify_init(FAN_REPORT_FID | FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY);
    for (const char *const *path = STRV((DISK_MOUNT), "/tmp", "/var/tmp", "/dev/shm"); *path; path++)
        fanotify_mark(queue, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, FAN_MODIFY | FAN_CREATE | FAN_DELETE, AT_FDCWD, *path);
}

guint64 writes_count(void) {
    static guint64 count;
    static char events[65536];
    while (read(queue, events, sizeof events) > 0)
        count++;
    char counters[256] = "";
    char sectors[32] = "";
    if (pread(disk_counters, counters, sizeof counters - 1, 0) > 0)
        (void)sscanf(counters, "%*s %*s %*s %*s %*s %*s %31s", sectors);
    return count + g_ascii_strtoull(sectors, NULL, 10);
}
