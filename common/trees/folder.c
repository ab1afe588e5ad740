#include "common/trees/folder.h"

#include "common/base/text.h"

#include <linux/openat2.h>

static guint64 fence;

void mounts_fence(void) {
    fence = RESOLVE_NO_XDEV;
}

static int entry_compare(const void *a, const void *b) {
    return strcmp((*(FolderEntry *const *)a)->name, (*(FolderEntry *const *)b)->name);
}

GPtrArray *folder_list(int folder) {
    static _Thread_local union {
        struct dirent64 aligned;
        char bytes[65536];
    } buffer;
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(g_free);
    ssize_t size = 0;
    lseek(folder, 0, SEEK_SET);
    while (folder >= 0 && (size = getdents64(folder, &buffer, sizeof buffer)) > 0) {
        const struct dirent64 *found = NULL;
        for (ssize_t at = 0; at < size; at += found->d_reclen) {
            found = (const struct dirent64 *)(buffer.bytes + at);
            struct stat st;
            if (str_equal(found->d_name, ".") || str_equal(found->d_name, ".."))
                continue;
            size_t length = strlen(found->d_name) + 1;
            FolderEntry *entry = g_malloc(sizeof *entry + length);
            bool examined =
                found->d_type == DT_UNKNOWN && fstatat(folder, found->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0;
            *entry = (FolderEntry){found->d_ino, examined ? IFTODT(st.st_mode) : found->d_type};
            memcpy(entry->name, found->d_name, length);
            g_ptr_array_add(entries, entry);
        }
    }
    if (size < 0)
        return NULL;
    g_ptr_array_sort(entries, entry_compare);
    return g_steal_pointer(&entries);
}

int folder_open(int parent, const char *name) {
    errno = ENOENT;
    return parent < 0 ? -1
           : fence    ? tree_open(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
                      : openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int tree_open(int top, const char *path, int flags) {
    return file_open(top, *path ? path : ".", flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | fence);
}

GString *tree_read(int top, const char *path, size_t limit) {
    auto_fd int fd = tree_open(top, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat st;
    return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) ? fd_read_all(fd, limit) : NULL;
}

bool thing_chmod(int thing, mode_t mode) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", thing);
    return chmod(path, mode & 07777) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool level_destroy(int parent, const char *name, unsigned depth) {
    auto_fd int folder = folder_open(parent, name);
    g_autoptr(GPtrArray) entries =
        folder >= 0 && depth < DEPTH_LIMIT && fchmod(folder, S_IRWXU) == 0 ? folder_list(folder) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        if (entry->type == DT_DIR ? !level_destroy(folder, entry->name, depth + 1)
                                  : unlinkat(folder, entry->name, 0) < 0)
            return false;
    }
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool folder_destroy(int parent, const char *name) {
    return level_destroy(parent, name, 0);
}

char *path_join(const char *folder, const char *name) {
    return g_strconcat(folder, *folder ? "/" : "", name, NULL);
}

const char *path_name(const char *path) {
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

bool path_below(const char *path, const char *folder) {
    return !*folder || (g_str_has_prefix(path, folder) && strchr("/", path[strlen(folder)]));
}

bool paths_lead_to(const char *const *chosen, const char *path, bool *whole) {
    bool leads = *whole = !chosen || !chosen[0];
    for (; !*whole && *chosen; chosen++) {
        *whole = path_below(path, *chosen);
        leads = leads || *whole || path_below(*chosen, path);
    }
    return leads;
}

bool path_error(const char *verb, const char *path, GError **error) {
    int failure = errno;
    g_autofree char *shown = text_quote(*path ? path : ".");
    errno = failure;
    return error_errno(error, "cannot %s %s", verb, shown);
}
