#include "helpers/guard/roots.h"

#include "common/base/path.h"
#include "common/system/mount.h"
#include "common/trees/folder.h"

#include <linux/openat2.h>

static GPtrArray *roots;

static void root_free(void *data) {
    Root *root = data;
    g_free(root->path);
    fd_close(&root->fd);
    g_free(root);
}

static int root_compare(const void *a, const void *b) {
    return strcmp((*(Root *const *)a)->path, (*(Root *const *)b)->path);
}

static Root *root_take(const char *path) {
    for (unsigned i = 0; roots && i < roots->len; i++)
        if (str_equal(((Root *)roots->pdata[i])->path, path))
            return g_ptr_array_steal_index(roots, i);
    return NULL;
}

/* NULL for a share that is a file, or has gone. */
static Root *root_open(GVariant *about) {
    const char *path = dict_string(about, "path");
    Root root = {.fd = file_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS),
                 .writable = dict_flag(about, "writable"),
                 .covered = dict_flag(about, "covered")};
    if (root.fd < 0 || fstat(root.fd, &root.st) < 0) {
        fd_close(&root.fd);
        return NULL;
    }
    root.path = g_strdup(path);
    root.mount = mount_id(root.fd);
    return g_memdup2(&root, sizeof root);
}

void roots_update(GPtrArray *wanted, GPtrArray *added) {
    GPtrArray *fresh = g_ptr_array_new_with_free_func(root_free);
    for (unsigned i = 0; i < wanted->len; i++) {
        Root *root = root_take(dict_string(wanted->pdata[i], "path"));
        if (!root && (root = root_open(wanted->pdata[i])))
            list_add(added, root->path);
        if (root)
            g_ptr_array_add(fresh, root);
    }
    g_ptr_array_sort(fresh, root_compare);
    g_clear_pointer(&roots, g_ptr_array_unref);
    roots = fresh;
}

GPtrArray *roots_all(void) {
    return roots;
}

const Root *root_of(const char *path) {
    for (unsigned i = roots->len; i-- > 0;) {
        const Root *root = roots->pdata[i];
        if (!root->displaced && path_within(path, root->path))
            return root->covered ? NULL : root;
    }
    return NULL;
}

bool path_is_writable(const char *path) {
    const Root *root = root_of(path);
    return root && root->writable;
}

static const Root *root_around(const char *path) {
    for (unsigned i = 0; i < roots->len; i++) {
        const Root *root = roots->pdata[i];
        if (!root->covered && path_within(path, root->path))
            return root;
    }
    return NULL;
}

GPtrArray *roots_outermost(void) {
    GPtrArray *paths = list_new();
    for (unsigned i = 0; i < roots->len; i++) {
        const Root *root = roots->pdata[i];
        if (root_around(root->path) == root)
            list_add(paths, root->path);
    }
    return paths;
}

static bool root_is(const Root *root, int folder) {
    struct stat st;
    return fstat(folder, &st) == 0 && st.st_dev == root->st.st_dev && st.st_ino == root->st.st_ino;
}

void roots_see(const char *path, int folder) {
    for (unsigned i = 0; i < roots->len; i++) {
        Root *root = roots->pdata[i];
        if (str_equal(root->path, path))
            root->displaced = !root_is(root, folder);
    }
}

bool root_has_moved(const Root *root) {
    auto_fd int present = file_open(AT_FDCWD, root->path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    return !root_is(root, present);
}

int path_open(const char *path, int flags) {
    const Root *root = root_around(path);
    if (!root) {
        errno = ENOENT;
        return -1;
    }
    const char *rest = path + strlen(root->path);
    return tree_open(root->fd, rest + (*rest == '/'), flags);
}

int path_open_parent(const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    return path_open(parent, O_PATH | O_DIRECTORY);
}

FdPath fd_path(int fd) {
    FdPath path;
    g_snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int path_open_folder(const char *path, GPtrArray **entries) {
    auto_fd int folder = path_open(path, O_RDONLY | O_DIRECTORY);
    auto_fd int shut = folder < 0 && errno == EACCES ? path_open(path, O_PATH | O_DIRECTORY) : -1;
    struct stat st;
    if (shut >= 0 && fstat(shut, &st) == 0 && (st.st_mode & S_IXUSR) &&
        chmod(fd_path(shut).text, st.st_mode | S_IRUSR) == 0) {
        folder = folder_open(shut, ".");
        chmod(fd_path(shut).text, st.st_mode);
    }
    *entries = folder < 0 ? NULL : folder_list(folder);
    return *entries ? fd_steal(&folder) : -1;
}
