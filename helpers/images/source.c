#include "helpers/images/source.h"

#include "common/base/text.h"
#include "common/protocol/image.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#define ENTRIES_LIMIT 16384
/* blobs/sha256/DIGEST is the longest path of any format. */
#define DEPTH_LIMIT 2

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

typedef struct {
    int top;
    unsigned entries;
    GHashTable *blobs;
} Scan;

static void blob_free(void *blob) {
    close(((Blob *)blob)->fd);
    g_free(blob);
}

/* Opening a device or a FIFO can have effects, so it is looked at first. Anything else gives EINVAL. */
static int plain_open(int folder, const char *path, guint64 resolve, struct stat *st) {
    auto_fd int handle = file_open(folder, path, O_PATH, resolve);
    if (handle < 0 || fstat(handle, st) < 0)
        return -1;
    errno = EINVAL;
    auto_fd int file = S_ISREG(st->st_mode) || S_ISDIR(st->st_mode)
                           ? file_open(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, resolve)
                           : -1;
    return file < 0 || fstat(file, st) < 0 ? -1 : fd_steal(&file);
}

static void blob_add(GHashTable *blobs, const char *name, int *file, const struct stat *st) {
    g_hash_table_insert(blobs, g_strdup(name), g_memdup2(&(Blob){fd_steal(file), (guint64)st->st_size}, sizeof(Blob)));
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_LIMIT */
static bool folder_scan(Scan *scan, const char *prefix, unsigned depth, GError **error) {
    int folder = file_open(scan->top, *prefix ? prefix : ".", O_RDONLY | O_DIRECTORY, RESOLVE_BENEATH);
    g_autoptr(DIR) listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing)
        return error_errno(error, "cannot list the image's folder");
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] == '.')
            continue;
        if (++scan->entries > ENTRIES_LIMIT)
            return error_set(error, ERROR_LIMIT, "the image comes in more than %d files, which is the limit",
                             ENTRIES_LIMIT);
        struct stat st;
        g_autofree char *path = g_build_filename(prefix, entry->d_name, NULL);
        auto_fd int file = plain_open(scan->top, path, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS, &st);
        if (file < 0 && errno == EACCES)
            return error_errno(error, "cannot read %s in the image's folder", path);
        if (file >= 0 && S_ISREG(st.st_mode))
            blob_add(scan->blobs, path, &file, &st);
        else if (file >= 0 && depth < DEPTH_LIMIT && !folder_scan(scan, path, depth + 1, error))
            return false;
    }
    return true;
}

bool folder_is_image(const char *path) {
    g_autofree char *layout = g_build_filename(path, "oci-layout", NULL);
    g_autofree char *manifest = g_build_filename(path, "manifest.json", NULL);
    return access(layout, F_OK) == 0 || access(manifest, F_OK) == 0;
}

GHashTable *source_open(const char *path, GError **error) {
    g_autoptr(GHashTable) blobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, blob_free);
    g_autofree char *shown = text_quote(path);
    struct stat st;
    auto_fd int file = plain_open(AT_FDCWD, path, RESOLVE_NO_MAGICLINKS, &st);
    if (file < 0 && errno != EINVAL)
        error_format_errno(error, "cannot open %s", shown);
    else if (file >= 0 && S_ISREG(st.st_mode))
        blob_add(blobs, SOURCE_WHOLE, &file, &st);
    else if (file < 0 || !S_ISDIR(st.st_mode))
        error_format(error, ERROR_INVALID, "%s is neither a file nor a folder", shown);
    else if (!folder_is_image(path))
        error_format(error, ERROR_INVALID,
                     "the folder %s has neither oci-layout nor manifest.json: if it is a root file system, pack it "
                     "with tar first",
                     shown);
    else
        folder_scan(&(Scan){.top = file, .blobs = blobs}, "", 0, error);
    return *error ? NULL : g_steal_pointer(&blobs);
}

GString *blob_read(const Blob *blob, const char *what, GError **error) {
    GString *text = lseek(blob->fd, 0, SEEK_SET) < 0 ? NULL : fd_read_all(blob->fd, IMAGE_JSON_LIMIT);
    if (!text && errno == EFBIG)
        error_format(error, ERROR_LIMIT, "%s is larger than %zu MiB, which is the limit", what, IMAGE_JSON_LIMIT >> 20);
    else if (!text)
        error_format_errno(error, "cannot read %s", what);
    return text;
}
