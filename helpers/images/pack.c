#include "helpers/images/pack.h"

#include "helpers/images/stream.h"

#include <archive_entry.h>
#include <fts.h>

static bool contents_write(Archive *tar, const char *path) {
    static char chunk[1 << 16];
    auto_fd int file = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    ssize_t size = 0;
    while ((size = read(file, chunk, sizeof chunk)) > 0)
        if (archive_write_data(tar, chunk, (size_t)size) != size)
            return false;
    return size == 0;
}

static bool node_write(Archive *tar, struct archive_entry_linkresolver *links, const FTSENT *node) {
    struct archive_entry *entry = archive_entry_new();
    struct archive_entry *deferred = NULL;
    g_autofree char *target = S_ISLNK(node->fts_statp->st_mode) ? g_file_read_link(node->fts_path, NULL) : NULL;
    archive_entry_copy_stat(entry, node->fts_statp);
    archive_entry_copy_pathname(entry, node->fts_path + strspn(node->fts_path, "/"));
    archive_entry_copy_symlink(entry, target);
    archive_entry_linkify(links, &entry, &deferred);
    bool has_contents = S_ISREG(node->fts_statp->st_mode) && !archive_entry_hardlink(entry);
    bool written =
        archive_write_header(tar, entry) >= ARCHIVE_WARN && (!has_contents || contents_write(tar, node->fts_path));
    archive_entry_free(entry);
    return written;
}

/* GNU's format keeps a name's bytes as they are. */
bool pack_root(int target, GError **error) {
    Archive *tar = archive_write_new();
    struct archive_entry_linkresolver *links = archive_entry_linkresolver_new();
    FTS *walk = fts_open((char *[]){"/", NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    bool written =
        walk && archive_write_set_format_gnutar(tar) == ARCHIVE_OK && archive_write_open_fd(tar, target) == ARCHIVE_OK;
    archive_entry_linkresolver_set_strategy(links, ARCHIVE_FORMAT_TAR_GNUTAR);
    for (const FTSENT *node; written && (node = fts_read(walk));) {
        bool readable = node->fts_info != FTS_DNR && node->fts_info != FTS_NS && node->fts_info != FTS_ERR;
        written = readable && (node->fts_level == 0 || node->fts_info == FTS_DP || node_write(tar, links, node));
    }
    written = written && archive_write_close(tar) == ARCHIVE_OK;
    if (!written)
        error_format_errno(error, "cannot write the image");
    if (walk)
        fts_close(walk);
    archive_entry_linkresolver_free(links);
    archive_write_free(tar);
    return written;
}
