#include "helpers/images/unpack.h"

#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/protocol/image.h"

#include <archive_entry.h>
#include <fts.h>
#include <sys/stat.h>

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define TAR_BLOCK 512
#define DISK_BLOCK 4096
#define LINKS_LIMIT 40
#define REAL_PATH_LIMIT 3072
#define NOBODY 65534

typedef struct archive_entry Entry;

/* The current folder is that of the entry being written. */
typedef struct {
    Stream *stream;
    Archive *tar;
    Tally *tally;
    GHashTable *own; /* what this tar has made, which its whiteouts spare */
    char *folder;    /* as the tar spells it */
    struct stat folder_stat;
} Unpacking;

static bool tally_add(Tally *tally, guint64 bytes, GError **error) {
    tally->size += (MIN(bytes, IMAGE_SIZE_LIMIT + 1) + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
    if (++tally->files > IMAGE_FILES_LIMIT)
        return error_set(error, ERROR_LIMIT, "the image has more than %d files, which is the limit", IMAGE_FILES_LIMIT);
    if (tally->size > IMAGE_SIZE_LIMIT)
        return error_set(error, ERROR_LIMIT, "the image unpacks to more than %u GiB, which is the limit",
                         (unsigned)(IMAGE_SIZE_LIMIT >> 30));
    g_autofree char *room = tally->size > tally->room ? size_format(tally->room) : NULL;
    if (room)
        return error_set(error, ERROR_LIMIT,
                         "the image needs more than the %s that the administrator's UserDiskMax= leaves you: "
                         "remove images, sandboxes or volumes",
                         room);
    return true;
}

/* By the folder's inode, since links give a file many paths. */
static char *own_key(const struct stat *folder, const char *name) {
    return g_strdup_printf("%jx/%s", (uintmax_t)folder->st_ino, name);
}

/* Deletes name in the current folder, or for ".", all that is in it. With a layer, that spares what the layer made. */
static bool tree_remove(const char *name, const Unpacking *layer) {
    FTS *walk = fts_open((char *[]){(char *)name, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int failure = walk ? 0 : errno;
    for (const FTSENT *node; failure == 0 && (node = fts_read(walk));) {
        if (node->fts_info == FTS_D || str_equal(node->fts_path, "."))
            continue;
        g_autofree char *key =
            layer ? own_key(node->fts_level > 0 ? node->fts_parent->fts_statp : &layer->folder_stat, node->fts_name)
                  : NULL;
        if ((!key || !g_hash_table_contains(layer->own, key)) && remove(node->fts_path) < 0 && errno != ENOENT &&
            !(layer && errno == ENOTEMPTY))
            failure = errno;
    }
    if (walk)
        fts_close(walk);
    errno = failure;
    return failure == 0;
}

void tally_clear(Tally *tally) {
    g_clear_pointer(&tally->left_out, g_hash_table_unref);
}

bool unpack_clear(GError **error) {
    if (chdir("/") != 0 || !tree_remove(".", NULL))
        return error_errno(error, "cannot delete the unpacked archive");
    return true;
}

/* Links can nest folders deeper than any path in the tar, and then no tool could walk them. */
static bool folder_is_shallow(void) {
    char real[REAL_PATH_LIMIT];
    bool shallow = getcwd(real, sizeof real) != NULL;
    errno = shallow ? errno : ENAMETOOLONG;
    return shallow;
}

/* A tar need not list its folders, not even the one that a link leads to. */
static bool folders_make(const char *path, Tally *tally, GError **error) {
    g_autoptr(GString) rest = g_string_new(path);
    for (unsigned links = 0; rest->len > 0;) {
        g_autofree char *name = g_strndup(rest->str, MAX(strcspn(rest->str, "/"), 1));
        g_string_erase(rest, 0, (gssize)strlen(name));
        g_autofree char *target = g_file_read_link(name, NULL);
        if (target && ++links > LINKS_LIMIT)
            return error_set(error, ERROR_INVALID, "its folder is a loop of links");
        if (target) {
            g_string_prepend(rest, target);
            continue;
        }
        bool made = mkdir(name, 0755) == 0;
        if ((!made && errno != EEXIST) || chdir(name) < 0 || !folder_is_shallow())
            return error_errno(error, "cannot make its folder");
        if (made && !tally_add(tally, DISK_BLOCK, error))
            return false;
        g_string_erase(rest, 0, (gssize)strspn(rest->str, "/"));
    }
    return true;
}

/* Writing in a folder changed its time. */
static void folder_leave(Unpacking *layer) {
    if (layer->folder)
        utimensat(AT_FDCWD, ".", (struct timespec[]){layer->folder_stat.st_atim, layer->folder_stat.st_mtim}, 0);
    g_clear_pointer(&layer->folder, g_free);
}

static bool folder_enter(Unpacking *layer, const char *path, GError **error) {
    if (str_equal(layer->folder, path))
        return true;
    folder_leave(layer);
    if (chdir(path) < 0 && !folders_make(path, layer->tally, error))
        return false;
    if (!folder_is_shallow() || stat(".", &layer->folder_stat) < 0)
        return error_errno(error, "cannot enter its folder");
    layer->folder = g_strdup(path);
    return true;
}

/* From the image's top, whether or not it starts with a slash. */
static char *path_settle(const char *path, GError **error) {
    g_autofree char *enclosed = g_strconcat("/", path, "/", NULL);
    if (!path || strlen(path) >= PATH_MAX)
        error_format(error, ERROR_INVALID, "its path is unreadable or too long");
    else if (strstr(enclosed, "/../"))
        error_format(error, ERROR_INVALID, "a path with .. could lead outside the image");
    else
        return g_canonicalize_filename(enclosed + strspn(enclosed, "/"), "/");
    return NULL;
}

static bool whiteout_apply(Unpacking *layer, const char *name, GError **error) {
    const char *hidden = name + strlen(WHITEOUT);
    if (g_strv_contains(STRV("", ".", ".."), hidden))
        return error_set(error, ERROR_INVALID, "that whiteout names no file");
    /* Nothing of a lower layer can have come back since the same one was last applied. */
    if (!g_hash_table_add(layer->own, own_key(&layer->folder_stat, name)))
        return true;
    if (!tree_remove(str_equal(name, OPAQUE) ? "." : hidden, layer))
        return error_errno(error, "cannot apply it");
    return true;
}

static bool file_write(Unpacking *layer, const char *name, la_int64_t size, GError **error) {
    auto_fd int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, size) < 0)
        return error_errno(error, "cannot write it");
    const void *bytes = NULL;
    size_t count = 0;
    la_int64_t offset = 0;
    for (int r; (r = archive_read_data_block(layer->tar, &bytes, &count, &offset)) != ARCHIVE_EOF;) {
        if (r != ARCHIVE_OK || offset < 0 || offset > size || count > (guint64)(size - offset))
            return stream_blame(layer->stream, layer->tar, error);
        if (lseek(file, offset, SEEK_SET) < 0 || !fd_write_all(file, bytes, count))
            return error_errno(error, "cannot write it");
    }
    return true;
}

static guint32 id_settle(la_int64_t id) {
    return id >= 0 && id <= G_MAXUINT16 ? (guint32)id : NOBODY;
}

/* No extended attribute is ever set: they hold file capabilities, and orders for overlayfs. */
static bool attributes_set(const char *name, Entry *entry, GError **error) {
    mode_t type = archive_entry_filetype(entry);
    mode_t mode = archive_entry_perm(entry) & (type == AE_IFDIR ? 03777 : 0777);
    struct timespec time = {archive_entry_mtime(entry), CLAMP(archive_entry_mtime_nsec(entry), 0, 999999999)};
    if (lchown(name, id_settle(archive_entry_uid(entry)), id_settle(archive_entry_gid(entry))) == 0 &&
        (type == AE_IFLNK || chmod(name, mode) == 0) &&
        utimensat(AT_FDCWD, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    return error_errno(error, "cannot set its owner, mode and time");
}

static bool link_make(Unpacking *layer, const char *name, const char *target, GError **error) {
    g_autofree char *first = path_settle(target, error);
    struct stat ours;
    struct stat theirs;
    /* tar links a file to itself if it was listed twice. */
    bool linked = first && lstat(name, &ours) == 0 && lstat(first, &theirs) == 0 && ours.st_ino == theirs.st_ino;
    if (!first)
        return false;
    if (linked || (tree_remove(name, NULL) && link(first, name) == 0))
        return true;
    /* A further name of a device or a FIFO is left out as well. */
    if (errno == ENOENT && g_hash_table_contains(layer->tally->left_out, first))
        return true;
    return error_errno(error, "cannot link it to a file of the image");
}

static bool node_make(Unpacking *layer, const char *name, Entry *entry, GError **error) {
    mode_t type = archive_entry_filetype(entry);
    const char *target = archive_entry_symlink(entry);
    struct stat old;
    bool exists = lstat(name, &old) == 0;
    bool merges = exists && S_ISDIR(old.st_mode) && type == AE_IFDIR;
    if (exists && !merges && !tree_remove(name, NULL))
        return error_errno(error, "cannot replace it");
    if (type == AE_IFREG) {
        if (!file_write(layer, name, archive_entry_size(entry), error))
            return false;
        return attributes_set(name, entry, error);
    }
    /* Devices, FIFOs and sockets are left out. */
    if (type != AE_IFDIR && type != AE_IFLNK)
        return true;
    if (!merges && (type == AE_IFDIR ? mkdir(name, 0700) : symlink(target ? target : "", name)) < 0)
        return error_errno(error, "cannot make it");
    return attributes_set(name, entry, error);
}

static bool entry_is_left_out(const Unpacking *layer, Entry *entry) {
    mode_t type = archive_entry_filetype(entry);
    if (!archive_entry_hardlink(entry))
        return type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK;
    g_autofree char *first = path_settle(archive_entry_hardlink(entry), NULL);
    return first && g_hash_table_contains(layer->tally->left_out, first);
}

static bool entry_apply(Unpacking *layer, Entry *entry, GError **error) {
    g_autofree char *path = path_settle(archive_entry_pathname(entry), error);
    const char *target = archive_entry_symlink(entry);
    /* A short link lies in its inode. */
    bool one_block = archive_entry_filetype(entry) == AE_IFDIR || (target && strlen(target) >= 60);
    guint64 size = one_block ? DISK_BLOCK : (guint64)archive_entry_size(entry);
    if (!path || !tally_add(layer->tally, size, error))
        return false;
    /* The top folder stays root's, and what is below a whiteout is another driver's bookkeeping. */
    g_autofree char *folder = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;
    if (!*name || strstr(folder, "/" WHITEOUT))
        return true;
    if (g_str_has_prefix(name, WHITEOUT)) {
        if (!str_equal(name, OPAQUE) && !g_file_test(folder, G_FILE_TEST_IS_DIR))
            return true;
        if (!folder_enter(layer, folder, error))
            return false;
        return whiteout_apply(layer, name, error);
    }
    if (!folder_enter(layer, folder, error))
        return false;
    g_hash_table_add(layer->own, own_key(&layer->folder_stat, name));
    if (entry_is_left_out(layer, entry))
        g_hash_table_add(layer->tally->left_out, g_strdup(path));
    return archive_entry_hardlink(entry) ? link_make(layer, name, archive_entry_hardlink(entry), error)
                                         : node_make(layer, name, entry, error);
}

static bool entries_apply(Unpacking *layer, GError **error) {
    Entry *entry = NULL;
    for (int r; (r = archive_read_next_header(layer->tar, &entry)) != ARCHIVE_EOF;) {
        /* The warning is for a name beyond ASCII, whose bytes are kept as they are. */
        if (r != ARCHIVE_OK && r != ARCHIVE_WARN)
            return stream_blame(layer->stream, layer->tar, error);
        if (!entry_apply(layer, entry, error)) {
            g_autofree char *shown = text_quote(archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "");
            return error_prefix(error, "at %s: ", shown);
        }
    }
    return true;
}

bool unpack_tar(Stream *stream, bool needs_end, Tally *tally, GError **error) {
    g_autoptr(Archive) tar = stream_open_tar(stream, error);
    g_autoptr(GHashTable) own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!tally->left_out)
        tally->left_out = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Unpacking layer = {.stream = stream, .tar = tar, .tally = tally, .own = own};
    bool done = tar && entries_apply(&layer, error);
    folder_leave(&layer);
    if (done && needs_end && archive_filter_bytes(tar, 0) - archive_read_header_position(tar) < TAR_BLOCK)
        return error_set(error, ERROR_INVALID, "it is cut short (the tar has no end marker): fetch or make it again");
    return done;
}
