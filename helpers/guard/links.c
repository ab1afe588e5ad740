#include "helpers/guard/links.h"

#include "common/protocol/cover.h"
#include "common/system/mount.h"
#include "common/trees/folder.h"
#include "common/trees/private.h"
#include "common/trees/risk.h"
#include "helpers/guard/roots.h"
#include "helpers/guard/written.h"

typedef struct {
    struct stat st;
    GPtrArray *paths;
} Linked;

static void linked_free(void *data) {
    Linked *linked = data;
    g_ptr_array_unref(linked->paths);
    g_free(linked);
}

static void file_count(GHashTable *inodes, int folder, const char *parent, const char *name) {
    struct stat st;
    if (fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || st.st_nlink < 2)
        return;
    if (st.st_uid != getuid() && faccessat(folder, name, W_OK, AT_EACCESS) < 0)
        return;
    g_autofree char *key = g_strdup_printf("%ju %ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    Linked *linked = g_hash_table_lookup(inodes, key);
    if (!linked) {
        linked = g_memdup2(&(Linked){st, list_new()}, sizeof(Linked));
        g_hash_table_insert(inodes, g_steal_pointer(&key), linked);
    }
    g_ptr_array_add(linked->paths, path_join(parent, name));
}

static void folder_count(GHashTable *inodes, const char *path, GQueue *next) {
    g_autoptr(GPtrArray) entries = NULL;
    auto_fd int folder = path_open_folder(path, &entries);
    for (unsigned i = 0; folder >= 0 && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        if (entry->type == DT_REG)
            file_count(inodes, folder, path, entry->name);
        /* A local clone links to the original's objects, which the git folder's mirror lets nobody overwrite. */
        else if (entry->type == DT_DIR && !(str_equal(entry->name, "objects") && path_is_gits(path)))
            g_queue_push_tail(next, path_join(path, entry->name));
    }
}

static void root_count(GHashTable *inodes, const Root *root) {
    GQueue next = G_QUEUE_INIT;
    g_queue_push_tail(&next, g_strdup(root->path));
    while (next.length > 0) {
        g_autofree char *path = g_queue_pop_head(&next);
        if (root_of(path) == root)
            folder_count(inodes, path, &next);
    }
}

static bool file_separate(const char *path, const struct stat *was) {
    auto_fd int folder = path_open_parent(path);
    struct stat st;
    struct stat parent;
    if (folder < 0 || fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0 || st.st_ino != was->st_ino ||
        fstat(folder, &parent) < 0)
        return true;
    bool opened_up = !(parent.st_mode & S_IWUSR) && chmod(fd_path(folder).text, parent.st_mode | S_IWUSR) == 0;
    /* EPERM is for a hidden file, which can't be written inside anyway. */
    bool separated =
        file_copy(folder, path_name(path), folder, path_name(path), ACCESSPERMS) || errno == ENOENT || errno == EPERM;
    int failure = errno;
    if (opened_up)
        chmod(fd_path(folder).text, parent.st_mode);
    errno = failure;
    return separated;
}

static void pin_add(GPtrArray *covers, const char *path, ino_t inode) {
    static GHashTable *pinned;
    pinned = pinned ? pinned : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (g_hash_table_add(pinned, g_strdup_printf("%ju %s", (uintmax_t)inode, path)))
        cover_add(covers, COVER_PIN, path, inode);
}

/* Their later writes would not reach a copy. */
static bool file_is_in_use(const char *path) {
    auto_fd int file = path_open(path, O_RDONLY | O_NONBLOCK);
    return file >= 0 && file_has_writer(file);
}

/* The Linked items, by their inodes. */
static GHashTable *links_count(void) {
    GHashTable *inodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, linked_free);
    for (unsigned i = 0; i < roots_all()->len; i++) {
        const Root *root = roots_all()->pdata[i];
        if (root->writable)
            root_count(inodes, root);
    }
    return inodes;
}

static gboolean linked_leads_outside(void *key, void *value, void *unused) {
    const Linked *linked = value;
    return linked->paths->len < linked->st.st_nlink;
}

bool links_lead_outside(void) {
    g_autoptr(GHashTable) inodes = links_count();
    return g_hash_table_find(inodes, linked_leads_outside, NULL) != NULL;
}

bool links_separate(Copied *copied, GError **error) {
    g_autoptr(GHashTable) inodes = links_count();
    g_autoptr(GList) all = g_hash_table_get_values(inodes);
    for (GList *link = all; link; link = link->next) {
        const Linked *linked = link->data;
        for (unsigned i = 0; linked->paths->len < linked->st.st_nlink && i < linked->paths->len; i++) {
            if (file_is_in_use(linked->paths->pdata[i])) {
                pin_add(copied->covers, linked->paths->pdata[i], linked->st.st_ino);
                continue;
            }
            if (!file_separate(linked->paths->pdata[i], &linked->st))
                return path_error("make a private copy of the hard link", linked->paths->pdata[i], error);
            copied->files++;
            copied->bytes += (guint64)linked->st.st_size;
        }
    }
    return true;
}
