#include "helpers/vm-agent/origins.h"

#include "common/base/path.h"
#include "common/system/mount-table.h"
#include "common/system/mount.h"
#include "helpers/vm-agent/agent.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

char *origin_path(pid_t program, int file) {
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree char *path = g_file_read_link(opened, NULL);
    g_autoptr(GPtrArray) table = mount_table_read_of(program, NULL);
    const MountEntry *entry = table ? mount_table_find(table, mount_id(file)) : NULL;
    if (!path || !entry || !path_within(path, entry->point))
        return NULL;
    return path_rebase(path, entry->point, entry->root);
}

int origin_open(pid_t program, int file) {
    struct stat theirs;
    struct stat ours;
    g_autofree char *inner = origin_path(program, file);
    g_autoptr(GPtrArray) table = mount_table_read(NULL);
    if (!inner || !table || fstat(file, &theirs) < 0)
        return -1;
    g_autofree char *device = g_strdup_printf("%u:%u", major(theirs.st_dev), minor(theirs.st_dev));
    for (unsigned i = 0; i < table->len; i++) {
        const MountEntry *entry = table->pdata[i];
        if (!str_equal(entry->device, device) || !path_within(entry->point, SHARES_EXPORT) ||
            !path_within(inner, entry->root))
            continue;
        g_autofree char *path = path_rebase(inner, entry->root, entry->point);
        auto_fd int same = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fstat(same, &ours) == 0 && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
            return fd_steal(&same);
    }
    return -1;
}
