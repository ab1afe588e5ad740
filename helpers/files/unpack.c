/* An entry may only go into a folder that the stream itself has opened and not yet left, and each step is one name,
 * opened without following links. That confines it without openat2, which a sandbox doesn't have. */
#include "common/base/text.h"
#include "helpers/files/tree.h"

#include <sys/xattr.h>

typedef struct {
    struct stat st;
    size_t path_length;
    Entry *entry; /* applied on leaving; NULL for a folder that was there before, which keeps its mode */
} Level;

typedef struct {
    Stream *stream;
    const Destination *destination;
    int folder;
    GString *path; /* the folder's, as the stream spells it */
    GArray *levels;
    GHashTable *made; /* the paths that a hard link may name */
} Unpacker;

static void level_clear(void *data) {
    g_clear_pointer(&((Level *)data)->entry, archive_entry_free);
}

static Level *level_last(const Unpacker *unpacker) {
    return &g_array_index(unpacker->levels, Level, unpacker->levels->len - 1);
}

static bool entry_refuse(const char *path, const char *why, GError **error) {
    g_autofree char *shown = text_quote(path);
    return error_set(error, ERROR_DENIED, "refusing %s: %s", shown, why);
}

static bool xattrs_apply(Entry *entry, const char *path) {
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (xattr_is_kept(name) && setxattr(path, name, value, size, 0) < 0)
            return false;
    return true;
}

/* The owner comes first, since changing it clears the set-id bits. */
static bool metadata_apply(const Unpacker *unpacker, Entry *entry, int thing) {
    bool exact = unpacker->destination->exact;
    g_autofree char *path = fd_path(thing);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)}};
    if (exact &&
        fchownat(thing, "", (uid_t)archive_entry_uid(entry), (gid_t)archive_entry_gid(entry), AT_EMPTY_PATH) < 0)
        return false;
    if (archive_entry_filetype(entry) != AE_IFLNK &&
        ((exact && !xattrs_apply(entry, path)) || chmod(path, archive_entry_perm(entry) & (exact ? 07777 : 01777)) < 0))
        return false;
    return utimensat(AT_FDCWD, path, times, 0) == 0;
}

static bool folder_enter(Unpacker *unpacker, Entry *entry, const char *path, const char *name) {
    bool made = mkdirat(unpacker->folder, name, 0700) == 0;
    auto_fd int folder =
        made || errno == EEXIST ? openat(unpacker->folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    Level level = {.path_length = strlen(path)};
    if (folder < 0 || fstat(folder, &level.st) < 0)
        return false;
    level.entry = made ? archive_entry_clone(entry) : NULL;
    g_array_append_val(unpacker->levels, level);
    g_string_assign(unpacker->path, path);
    fd_close(&unpacker->folder);
    unpacker->folder = fd_steal(&folder);
    return true;
}

/* Only now does the folder get its mode, which may shut us out, and its default ACL, which would be inherited. */
static bool folder_leave(Unpacker *unpacker, GError **error) {
    auto_fd int left = fd_steal(&unpacker->folder);
    const Level *level = level_last(unpacker);
    bool nested = unpacker->levels->len > 1;
    if ((nested && (unpacker->folder = folder_open_parent(left, &level[-1].st)) < 0) ||
        (level->entry && !metadata_apply(unpacker, level->entry, left)))
        return path_fail("write", unpacker->path->str, error);
    g_string_truncate(unpacker->path, nested ? level[-1].path_length : 0);
    g_array_set_size(unpacker->levels, unpacker->levels->len - 1);
    return true;
}

/* Leaves folders until it is in the one that holds path. Returns the last name in path. */
static const char *parent_find(Unpacker *unpacker, const char *path, GError **error) {
    const char *slash = strrchr(path, '/');
    size_t length = slash ? (size_t)(slash - path) : 0;
    while (unpacker->levels->len > 1 && unpacker->path->len > length)
        if (!folder_leave(unpacker, error))
            return NULL;
    if (slash && unpacker->levels->len > 0 && unpacker->path->len == length &&
        memcmp(path, unpacker->path->str, length) == 0 && !g_strv_contains(STRV("", ".", ".."), slash + 1))
        return slash + 1;
    entry_refuse(path, "it lies outside what is being copied", error);
    return NULL;
}

static bool hardlink_make(const Unpacker *unpacker, const char *first, const char *draft) {
    g_auto(GStrv) names = g_strsplit(first, "/", -1);
    g_free(names[0]);
    names[0] = g_strdup(unpacker->destination->name);
    auto_fd int folder = fcntl(unpacker->destination->parent, F_DUPFD_CLOEXEC, 3);
    char **name = names;
    for (; folder >= 0 && name[1]; name++) {
        auto_fd int above = fd_steal(&folder);
        folder = openat(above, *name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return folder >= 0 && linkat(folder, *name, unpacker->folder, draft, 0) == 0;
}

static bool contents_write(Stream *stream, Entry *entry, int file, const char *path, GError **error) {
    for (Block block; stream_read_block(stream, &block, error);) {
        if (!block.data)
            return ftruncate(file, archive_entry_size(entry)) == 0 || path_fail("write", path, error);
        if (lseek(file, block.offset, SEEK_SET) < 0 || !fd_write_all(file, block.data, block.size))
            return path_fail("write", path, error);
    }
    return false;
}

static int special_make(int folder, Entry *entry, const char *draft) {
    const char *target = archive_entry_symlink(entry);
    mode_t type = archive_entry_filetype(entry);
    if ((type == AE_IFLNK ? symlinkat(target ? target : "", folder, draft) : mknodat(folder, draft, type | 0600, 0)) <
        0)
        return -1;
    auto_fd int thing = openat(folder, draft, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (thing < 0 || fstat(thing, &st) < 0)
        return -1;
    /* The folder may be one that a sandbox can write to. */
    errno = ESTALE;
    return (st.st_mode & S_IFMT) == type ? fd_steal(&thing) : -1;
}

static bool draft_make(Unpacker *unpacker, Entry *entry, const char *path, const char *draft, GError **error) {
    if (archive_entry_hardlink(entry)) {
        if (hardlink_make(unpacker, archive_entry_hardlink(entry), draft))
            return true;
        return path_fail("link", path, error);
    }
    bool regular = archive_entry_filetype(entry) == AE_IFREG;
    auto_fd int thing = regular ? openat(unpacker->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                                : special_make(unpacker->folder, entry, draft);
    if (thing >= 0 && regular && !contents_write(unpacker->stream, entry, thing, path, error))
        return false;
    if (thing >= 0 && metadata_apply(unpacker, entry, thing))
        return true;
    return path_fail("write", path, error);
}

/* Renaming replaces an old file only with a whole new one, and an old link instead of what it leads to. */
static bool file_place(Unpacker *unpacker, Entry *entry, const char *path, const char *name, GError **error) {
    g_autofree char *draft = g_strdup_printf(".sandbox-%08x%08x", g_random_int(), g_random_int());
    bool placed = draft_make(unpacker, entry, path, draft, error) &&
                  (renameat(unpacker->folder, draft, unpacker->folder, name) == 0 || path_fail("replace", path, error));
    /* Renaming one link of a file onto another leaves both. */
    if (!placed || archive_entry_hardlink(entry))
        unlinkat(unpacker->folder, draft, 0);
    g_hash_table_add(unpacker->made, g_strdup(path));
    return placed;
}

static bool entry_place(Unpacker *unpacker, Entry *entry, bool top, GError **error) {
    g_autofree char *path = entry_path(entry);
    const char *first = archive_entry_hardlink(entry);
    mode_t type = first ? AE_IFREG : archive_entry_filetype(entry);
    if (top && !str_equal(path, unpacker->destination->expected))
        return entry_refuse(path, "it is not what was asked for", error);
    if (top && type != AE_IFDIR && unpacker->destination->folder_only)
        return entry_refuse(path, "it is not a folder, and the destination names one", error);
    /* A link to a file that was already in the destination could hand that file to a sandbox. */
    if (first && !g_hash_table_contains(unpacker->made, first))
        return entry_refuse(path, "it is a hard link to something outside what is being copied", error);
    if (type != AE_IFDIR && type != AE_IFREG && type != AE_IFLNK && type != AE_IFIFO &&
        !(keeps_overlay_marks && type == AE_IFCHR))
        return entry_refuse(path, "it is a device or a socket", error);
    const char *name = top ? unpacker->destination->name : parent_find(unpacker, path, error);
    if (!name)
        return false;
    if (type == AE_IFDIR) {
        if (folder_enter(unpacker, entry, path, name))
            return true;
        return path_fail("make the folder", path, error);
    }
    return file_place(unpacker, entry, path, name, error);
}

static bool entries_place(Unpacker *unpacker, GError **error) {
    Entry *entry = NULL;
    for (bool top = true;; top = false) {
        if (!stream_next(unpacker->stream, &entry, error))
            return false;
        if (!entry)
            return !top || error_set(error, ERROR_FAILED, "there is nothing to unpack");
        if (!entry_place(unpacker, entry, top, error))
            return false;
    }
}

bool tree_unpack(Stream *stream, const Destination *destination, GError **error) {
    g_autoptr(GString) path = g_string_new(NULL);
    g_autoptr(GArray) levels = g_array_new(false, false, sizeof(Level));
    g_autoptr(GHashTable) made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_array_set_clear_func(levels, level_clear);
    Unpacker unpacker = {stream, destination, fcntl(destination->parent, F_DUPFD_CLOEXEC, 3), path, levels, made};
    bool ok = entries_place(&unpacker, error);
    while (ok && levels->len > 0)
        ok = folder_leave(&unpacker, error);
    fd_close(&unpacker.folder);
    return ok;
}
