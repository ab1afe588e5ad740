/* Finds when a file that a running sandbox can write was last changed. It works in the sandbox's own view of the files,
 * as the owner except in an image's root. It only examines entries, and follows no link. */
#include "common/base/path.h"
#include "helpers/worker/jobs.h"

#include <fts.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <sys/stat.h>

#define KERNEL_VIEWS STRV("proc", "sysfs", "devpts", "mqueue", "cgroup2")

/* The times are the wall clock's. */
typedef struct {
    FILE *mounts;  /* the sandbox's table of them */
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

/* A guest's tree has no /proc, and lies directly in init's root. */
static FILE *mounts_open(int root, const char *base) {
    auto_fd int inits = openat(root, *base ? ".." : ".", O_PATH | O_CLOEXEC);
    auto_fd int table = file_open(inits, "proc/1/mounts", O_RDONLY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    FILE *mounts = table < 0 ? NULL : fdopen(table, "r");
    if (mounts)
        fd_steal(&table);
    return mounts;
}

/* Leaves the sandbox's root as the folder, and a Search. */
bool root_begin_search(JobContext *job, GError **error) {
    job->folder = wire_take_fd(job->message, "root");
    Search search = {.enough = (gint64)dict_number(job->request, "enough")};
    search.mounts = mounts_open(job->folder, dict_string(job->request, "base"));
    if (!search.mounts)
        return error_errno(error, "cannot read the sandbox's mounts");
    /* That is the sandbox's own layer, in which its root has folders that the owner can't read. */
    if (dict_flag(job->request, "image"))
        mount_search(&search, job->folder, "/");
    job->prepared = g_memdup2(&search, sizeof search);
    return true;
}

GVariant *job_last_write(JobContext *job, GError **error) {
    g_autofree Search *search = job->prepared;
    const char *base = dict_string(job->request, "base");
    for (struct mntent *mount; search->latest < search->enough && (mount = getmntent(search->mounts));) {
        if (!hasmntopt(mount, MNTOPT_RW) || g_strv_contains(KERNEL_VIEWS, mount->mnt_type))
            continue;
        if (!*base || path_within(mount->mnt_dir, base))
            mount_search(search, job->folder, mount->mnt_dir + strlen(base));
    }
    (void)fclose(search->mounts);
    return dict_new("time", value_number((guint64)search->latest), NULL);
}
