#include "helpers/trees/drafts.h"

#include "helpers/trees/flush.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#define FILES_LIMIT 8192
#define BYTES_LIMIT ((size_t)64 << 20)

struct Drafts {
    GHashTable *files; /* a Node to its descriptor */
    Flush *flush;
    dev_t device;
    GMutex lock;
};

/* Elsewhere, as on FUSE, syncfs(2) may do less than a sync of each file. */
static bool system_syncs_whole(int folder) {
    struct statfs st;
    if (fstatfs(folder, &st) < 0)
        return false;
    return st.f_type == EXT4_SUPER_MAGIC || st.f_type == XFS_SUPER_MAGIC || (guint32)st.f_type == BTRFS_SUPER_MAGIC;
}

static void file_close(void *file) {
    close(GPOINTER_TO_INT(file));
}

Drafts *drafts_new(int top) {
    struct stat st;
    if (!system_syncs_whole(top) || fstat(top, &st) < 0)
        return NULL;
    Drafts *drafts = g_new0(Drafts, 1);
    drafts->files = g_hash_table_new_full(NULL, NULL, NULL, file_close);
    drafts->flush = flush_new(top);
    drafts->device = st.st_dev;
    g_mutex_init(&drafts->lock);
    /* The kernel is slow to enlarge a table of descriptors that threads share, so it does that now. */
    int highest = fcntl(top, F_DUPFD_CLOEXEC, FILES_LIMIT);
    fd_close(&highest);
    return drafts;
}

bool drafts_have_room(unsigned files, size_t bytes) {
    return files < FILES_LIMIT && bytes < BYTES_LIMIT && (int)files <= getdtablesize() / 4;
}

void drafts_add(Drafts *drafts, int folder, const Node *node) {
    struct stat st;
    if (fstat(folder, &st) < 0 || st.st_dev != drafts->device)
        return;
    auto_fd int file = openat(folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (file < 0 || !node_write(node, file) || fchmod(file, node->mode & 0777) < 0)
        return;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&drafts->lock);
    flush_add(drafts->flush, file);
    g_hash_table_insert(drafts->files, (void *)node, GINT_TO_POINTER(fd_steal(&file)));
}

bool drafts_sync(Drafts *drafts, GError **error) {
    g_autoptr(Flush) flush = g_steal_pointer(&drafts->flush);
    return flush_finish(flush, error);
}

int drafts_take(Drafts *drafts, const Node *node) {
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&drafts->lock);
    void *file = NULL;
    return g_hash_table_steal_extended(drafts->files, node, NULL, &file) ? GPOINTER_TO_INT(file) : -1;
}

void drafts_free(Drafts *drafts) {
    g_clear_pointer(&drafts->flush, flush_free);
    g_hash_table_unref(drafts->files);
    g_mutex_clear(&drafts->lock);
    g_free(drafts);
}
