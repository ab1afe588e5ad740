/* Deletes a folder that a sandbox filled. It follows no link and crosses no mount, and it holds one descriptor at a
 * time, so no depth of nesting defeats it. */
#include "common/system/mount.h"
#include "helpers/worker/jobs.h"

#include <dirent.h>
#include <linux/openat2.h>

#define CONFINED (RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV)

/* Removes all that it can at once, and adds the folders that aren't empty to full. */
static bool folder_sweep(int folder, GPtrArray *full) {
    auto_fd int listing = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = listing < 0 ? NULL : fdopendir(listing);
    if (!entries)
        return false;
    fd_steal(&listing);
    int failure = 0;
    for (const struct dirent *entry; failure == 0 && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (str_equal(name, ".") || str_equal(name, "..") || unlinkat(folder, name, 0) == 0 ||
            (errno == EISDIR && unlinkat(folder, name, AT_REMOVEDIR) == 0) || errno == ENOENT)
            continue;
        if (errno == ENOTEMPTY || errno == EEXIST)
            list_add(full, name);
        else
            failure = errno;
    }
    closedir(entries);
    errno = failure;
    return failure == 0;
}

static bool folder_empty(int *folder) {
    /* For each level above and including this one, the folders that remain there. The last of each is being emptied. */
    g_autoptr(GPtrArray) levels = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (bool entered = true;;) {
        if (entered) {
            g_ptr_array_add(levels, list_new());
            if (!folder_sweep(*folder, levels->pdata[levels->len - 1]))
                return false;
        }
        GPtrArray *left = levels->pdata[levels->len - 1];
        entered = left->len > 0;
        if (!entered && levels->len == 1)
            return true;
        int next = entered ? file_open(*folder, left->pdata[left->len - 1], O_PATH | O_DIRECTORY, CONFINED)
                           : openat(*folder, "..", O_PATH | O_CLOEXEC);
        fd_close(folder);
        if ((*folder = next) < 0)
            return false;
        if (entered)
            continue;
        g_ptr_array_remove_index(levels, levels->len - 1);
        left = levels->pdata[levels->len - 1];
        if (unlinkat(*folder, left->pdata[left->len - 1], AT_REMOVEDIR) < 0)
            return false;
        g_ptr_array_remove_index(left, left->len - 1);
    }
}

GVariant *job_delete(JobContext *job, GError **error) {
    const char *path = dict_string(job->request, "path");
    /* The owner may have kept a descriptor into the home, and can move folders while we are in them. In a mount of
     * its own, ".." stops at this folder wherever it leads. */
    auto_fd int folder = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    auto_fd int mount = folder < 0 ? -1 : fcntl(folder, F_DUPFD_CLOEXEC, 3);
    if (mount < 0 ? errno != ENOENT : !folder_empty(&folder) || rmdir(path) < 0) {
        error_format_errno(error, "cannot delete %s", path);
        return NULL;
    }
    return dict_new(NULL);
}
