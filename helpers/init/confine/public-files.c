#include "helpers/init/confine/tree.h"

#include "common/base/path.h"
#include "common/system/public.h"

#include <fts.h>
#include <sys/stat.h>

/* A private key beside the certificates is safe from every owner but root, who owns it. */
static bool private_files_hide(const MountTree *tree, const char *path, GError **error) {
    g_autofree char *root = g_strdup_printf("/proc/self/fd/%d", tree->root);
    g_autofree char *staged = g_strconcat(root, path, NULL);
    FTS *walk = fts_open((char *[]){staged, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    bool ok = walk || error_errno(error, "cannot read %s", path);
    for (FTSENT *entry; ok && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DP || entry->fts_info == FTS_SL || mode_is_public(entry->fts_statp->st_mode))
            continue;
        fts_set(walk, entry, FTS_SKIP);
        ok = root_hide(tree, entry->fts_path + strlen(root), error);
    }
    if (walk)
        fts_close(walk);
    return ok;
}

static bool public_file_add(const MountTree *tree, const char *path, GError **error) {
    g_autofree char *real = realpath(path, NULL);
    struct stat st;
    bool generated = fstatat(tree->root, path + 1, &st, AT_SYMLINK_NOFOLLOW) == 0;
    if (generated || !real)
        return true;
    if (!path_within(real, "/usr")) {
        if (!root_bind(tree, real, path, MOUNT_ATTR_NODEV, error))
            return false;
        if (tree->uid != 0)
            return true;
        return private_files_hide(tree, path, error);
    }
    /* It stays a link, because programs read the time zone's name from /etc/localtime's target. */
    g_autofree char *parent = g_path_get_dirname(path);
    auto_fd int folder = mount_point_open(tree, parent, true, error);
    if (folder < 0)
        return false;
    if (symlinkat(real, folder, strrchr(path, '/') + 1) != 0)
        return error_errno(error, "cannot link %s", path);
    return true;
}

bool public_files_build(const MountTree *tree, GError **error) {
    g_autoptr(GPtrArray) paths = public_files_list(error);
    for (unsigned i = 0; paths && i < paths->len; i++)
        if (!public_file_add(tree, paths->pdata[i], error))
            return false;
    return paths != NULL;
}
