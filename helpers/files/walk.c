#include "helpers/files/walk.h"

#include <dirent.h>
#include <linux/limits.h>
#include <sys/xattr.h>

typedef struct {
    struct stat st;
    size_t path_length;
    GPtrArray *names; /* those still to visit, the next one last */
} Level;

static void level_free(void *data) {
    Level *level = data;
    g_ptr_array_unref(level->names);
    g_free(level);
}

Walk *walk_new(int top, const char *name, bool exact) {
    Walk *walk = g_new(Walk, 1);
    *walk = (Walk){.file = -1, .path = g_string_new(name), .top = top, .folder = -1, .exact = exact};
    walk->levels = g_ptr_array_new_with_free_func(level_free);
    walk->links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return walk;
}

void walk_free(Walk *walk) {
    g_clear_pointer(&walk->entry, archive_entry_free);
    fd_close(&walk->file);
    fd_close(&walk->folder);
    g_string_free(walk->path, true);
    g_ptr_array_unref(walk->levels);
    g_hash_table_unref(walk->links);
    g_free(walk);
}

int folder_open_parent(int folder, const struct stat *expected) {
    auto_fd int parent = openat(folder, "..", O_PATH | O_CLOEXEC);
    struct stat st;
    if (parent < 0 || fstat(parent, &st) < 0)
        return -1;
    errno = ESTALE;
    return st.st_dev == expected->st_dev && st.st_ino == expected->st_ino ? fd_steal(&parent) : -1;
}

static int names_compare_reversed(const void *a, const void *b) {
    return strcmp(*(char *const *)b, *(char *const *)a);
}

static bool folder_enter(Walk *walk, int *folder, const struct stat *st) {
    g_autofree char *path = fd_path(*folder);
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    g_autoptr(GPtrArray) names = list_new();
    for (const struct dirent *found; errno = 0, (found = readdir(listing));)
        if (!str_equal(found->d_name, ".") && !str_equal(found->d_name, ".."))
            list_add(names, found->d_name);
    int failure = errno;
    closedir(listing);
    errno = failure;
    if (failure != 0 || names->len == 0)
        return failure == 0;
    g_ptr_array_sort(names, names_compare_reversed);
    Level level = {*st, walk->path->len, g_steal_pointer(&names)};
    g_ptr_array_add(walk->levels, g_memdup2(&level, sizeof level));
    fd_close(&walk->folder);
    walk->folder = fd_steal(folder);
    return true;
}

static bool xattrs_read(Entry *entry, const char *path) {
    static char names[XATTR_LIST_MAX];
    static char value[XATTR_SIZE_MAX];
    /* Asking for the size first spares the kernel a large allocation for each file. */
    ssize_t length = listxattr(path, NULL, 0);
    if (length > 0)
        length = listxattr(path, names, sizeof names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        if (!xattr_is_kept(name))
            continue;
        ssize_t size = getxattr(path, name, value, sizeof value);
        if (size < 0)
            return false;
        archive_entry_xattr_add_entry(entry, name, value, (size_t)size);
    }
    return length >= 0 || errno == ENOTSUP;
}

static bool symlink_read(Entry *entry, int link) {
    char target[PATH_MAX + 1];
    ssize_t length = readlinkat(link, "", target, PATH_MAX);
    if (length < 0)
        return false;
    target[length] = '\0';
    archive_entry_copy_symlink(entry, target);
    return true;
}

/* The name under which the walk met this inode before, if it did. */
static const char *link_find(Walk *walk, const struct stat *st) {
    if (S_ISDIR(st->st_mode) || st->st_nlink < 2)
        return NULL;
    g_autofree char *inode = g_strdup_printf("%ju:%ju", (uintmax_t)st->st_dev, (uintmax_t)st->st_ino);
    const char *first = g_hash_table_lookup(walk->links, inode);
    if (!first)
        g_hash_table_insert(walk->links, g_steal_pointer(&inode), g_strdup(walk->path->str));
    return first;
}

/* A thing is opened for reading only through its O_PATH descriptor, so nothing can be swapped in after the check. */
static bool thing_describe(Walk *walk, int *thing) {
    struct stat st;
    if (*thing < 0 || fstat(*thing, &st) < 0)
        return false;
    if (S_ISSOCK(st.st_mode) || (S_ISCHR(st.st_mode) && !(keeps_overlay_marks && st.st_rdev == 0)) ||
        S_ISBLK(st.st_mode))
        return true;
    Entry *entry = walk->entry = archive_entry_new();
    const char *first = link_find(walk, &st);
    archive_entry_copy_pathname(entry, walk->path->str);
    archive_entry_set_mode(entry, st.st_mode);
    archive_entry_set_uid(entry, st.st_uid);
    archive_entry_set_gid(entry, st.st_gid);
    archive_entry_set_mtime(entry, st.st_mtim.tv_sec, st.st_mtim.tv_nsec);
    archive_entry_set_size(entry, S_ISREG(st.st_mode) && !first ? st.st_size : 0);
    if (first) {
        archive_entry_copy_hardlink(entry, first);
        return true;
    }
    if (S_ISLNK(st.st_mode))
        return symlink_read(entry, *thing);
    g_autofree char *path = fd_path(*thing);
    if (walk->exact && !xattrs_read(entry, path))
        return false;
    if (S_ISREG(st.st_mode))
        return (walk->file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) >= 0;
    return !S_ISDIR(st.st_mode) || folder_enter(walk, thing, &st);
}

static bool walk_step(Walk *walk) {
    Level *level = walk->levels->pdata[walk->levels->len - 1];
    g_string_truncate(walk->path, level->path_length);
    if (level->names->len > 0) {
        g_autofree char *name = g_ptr_array_steal_index(level->names, level->names->len - 1);
        g_string_append_printf(walk->path, "/%s", name);
        auto_fd int thing = openat(walk->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        return thing_describe(walk, &thing);
    }
    g_ptr_array_remove_index(walk->levels, walk->levels->len - 1);
    if (walk->levels->len == 0)
        return true;
    level = walk->levels->pdata[walk->levels->len - 1];
    auto_fd int left = fd_steal(&walk->folder);
    return (walk->folder = folder_open_parent(left, &level->st)) >= 0;
}

bool walk_next(Walk *walk, GError **error) {
    bool ok = true;
    g_clear_pointer(&walk->entry, archive_entry_free);
    fd_close(&walk->file);
    if (walk->top >= 0) {
        auto_fd int top = fcntl(fd_steal(&walk->top), F_DUPFD_CLOEXEC, 3);
        ok = thing_describe(walk, &top);
    }
    while (ok && !walk->entry && walk->levels->len > 0)
        ok = walk_step(walk);
    if (ok)
        return true;
    return path_fail("read", walk->path->str, error);
}
