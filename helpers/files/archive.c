/* Archiving a folder that a sandbox filled, and bringing it back. Both run as root. */
#include "common/protocol/progress.h"
#include "helpers/files/files.h"
#include "helpers/files/tree.h"

#include <sys/mount.h>

#define TOP "."

/* The owner may have kept a descriptor into the tree, and can move folders while we are in them. In a mount of its
 * own, ".." stops at this folder wherever it leads. Being read-only, it leaves even the access times alone. */
static int source_open(const char *path) {
    auto_fd int tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV};
    struct stat st;
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 || fstat(tree, &st) < 0)
        return -1;
    errno = ENOTDIR;
    return S_ISDIR(st.st_mode) ? fd_steal(&tree) : -1;
}

static int parent_open(const char *path) {
    g_autofree char *folder = g_path_get_dirname(path);
    return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool tree_measure(int tree, guint64 *total, GError **error) {
    g_autoptr(Walk) walk = walk_new(tree, TOP, false);
    for (*total = 0; walk_next(walk, error); *total += (guint64)archive_entry_size(walk->entry))
        if (!walk->entry)
            return true;
    return false;
}

static bool archive_fill(int tree, int file, guint64 total, GError **error) {
    progress_begin("packing", total);
    g_autoptr(Walk) walk = walk_new(tree, TOP, true);
    g_autoptr(Stream) stream = stream_new_writer(file, true, error);
    if (!stream)
        return false;
    if (!tree_pack(walk, stream, error))
        return false;
    if (fsync(file) != 0)
        return error_errno(error, "cannot write the archive");
    return true;
}

static bool archive_check(int tree, int file, guint64 total, GError **error) {
    progress_begin("verifying", total);
    /* Read what the disk has, not what the cache remembers. */
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    lseek(file, 0, SEEK_SET);
    g_autoptr(Walk) walk = walk_new(tree, TOP, true);
    g_autoptr(Stream) stream = stream_new_reader(file, true, error);
    if (!stream)
        return false;
    return tree_verify(walk, stream, error);
}

bool job_archive(const char *source, int mount, const char *target, guint64 *size, GError **error) {
    auto_fd int tree = mount >= 0 ? mount : source_open(source);
    if (tree < 0)
        return path_fail("read", source, error);
    /* What an interrupted attempt left is replaced. */
    unlink(target);
    auto_fd int parent = parent_open(target);
    auto_fd int file = parent < 0 ? -1 : open(target, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return path_fail("write", target, error);
    guint64 total = 0;
    if (!tree_measure(tree, &total, error) || !archive_fill(tree, file, total, error) ||
        !archive_check(tree, file, total, error) || !(fsync(parent) == 0 || path_fail("write", target, error))) {
        unlink(target);
        return false;
    }
    *size = (guint64)lseek(file, 0, SEEK_END);
    return true;
}

bool job_restore(const char *source, const char *target, GError **error) {
    auto_fd int file = open(source, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    if (file < 0)
        return path_fail("read", source, error);
    if (lstat(target, &st) == 0)
        return error_set(error, ERROR_CONFLICT, "cannot restore to %s: it already exists", target);
    g_autofree char *name = g_path_get_basename(target);
    auto_fd int parent = parent_open(target);
    if (parent < 0)
        return path_fail("write", target, error);
    g_autoptr(Stream) stream = stream_new_reader(file, true, error);
    if (!stream)
        return false;
    progress_begin("unpacking", stream->left);
    stream->counts = true;
    Destination destination = {.parent = parent, .name = name, .expected = TOP, .folder_only = true, .exact = true};
    if (!tree_unpack(stream, &destination, error))
        return false;
    if (syncfs(parent) == 0)
        return true;
    return path_fail("write", target, error);
}
