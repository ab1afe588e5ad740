/* Finds when a file that a running sandbox can write was last changed. It works in the sandbox's own view of the files,
 * as the owner except in an image's root. It only examines entries, and follows no link. */
#include "common/system/privilege.h"
#include "helpers/worker/worker.h"

#include <fts.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <sys/stat.h>

#define KERNEL_VIEWS STRV("proc", "sysfs", "devpts", "mqueue", "cgroup2")

/* Wall-clock times. */
typedef struct {
    gint64 enough; /* a change since then ends the search */
    gint64 latest;
} Search;

static void entry_examine(Search *search, const struct stat *st) {
    /* No program can set this time, but the clock may have been put back since. */
    gint64 changed = st->st_ctim.tv_sec * SECONDS + st->st_ctim.tv_nsec / 1000;
    if ((S_ISREG(st->st_mode) || S_ISDIR(st->st_mode)) && changed <= g_get_real_time())
        search->latest = MAX(search->latest, changed);
}

static void mount_search(Search *search, int root, const char *path) {
    auto_fd int top = file_open(root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    struct stat st;
    if (top < 0 || fstat(top, &st) < 0)
        return;
    entry_examine(search, &st);
    FTS *walk = fchdir(top) == 0 ? fts_open((char *[]){".", NULL}, FTS_PHYSICAL | FTS_XDEV, NULL) : NULL;
    if (!walk)
        return;
    for (FTSENT *entry; search->latest < search->enough && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            entry_examine(search, entry->fts_statp);
    fts_close(walk);
}

GVariant *job_last_write(Wire *request, GError **error) {
    g_autoptr(GVariant) user = dict_child(request->body, "user");
    auto_fd int root = wire_take_fd(request, "root");
    auto_fd int table = file_open(root, "proc/1/mounts", O_RDONLY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    if (table < 0) {
        error_format_errno(error, "cannot read the sandbox's mounts");
        return NULL;
    }
    Search search = {.enough = (gint64)dict_number(request->body, "enough")};
    /* That is the sandbox's own layer, in which its root has folders that the owner can't read. */
    if (dict_flag(request->body, "image"))
        mount_search(&search, root, "/");
    if (!privilege_drop(user, error))
        return NULL;
    FILE *mounts = fdopen(fd_steal(&table), "r");
    if (!mounts) {
        error_format_errno(error, "cannot read the sandbox's mounts");
        return NULL;
    }
    for (struct mntent *mount; search.latest < search.enough && (mount = getmntent(mounts));)
        if (hasmntopt(mount, MNTOPT_RW) && !g_strv_contains(KERNEL_VIEWS, mount->mnt_type))
            mount_search(&search, root, mount->mnt_dir);
    (void)fclose(mounts);
    return dict_new("time", value_number((guint64)search.latest), NULL);
}
