#include "helpers/trees/copy.h"

#include "common/protocol/progress.h"
#include "common/system/mount.h"
#include "common/trees/folder.h"
#include "common/trees/redaction.h"
#include "common/trees/stamp.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

/* The version, and for each folder's path its entries by name: mode, inode, size, mtime and ctime. */
#define INDEX_VERSION 1
#define INDEX_TYPE "(ua(ayaayat))"
#define STAMP_FIELDS 5
#define NAMED_LIMIT 100

typedef struct {
    guint64 field[STAMP_FIELDS];
} Stamp;

typedef struct {
    Copy *copy;
    GHashTable *known; /* a folder's path to its part of the earlier index */
    GHashTable *links; /* an inode with several names to the first one's path */
    GVariantBuilder index;
    bool clones; /* until the file system refuses */
} Run;

typedef struct Level {
    struct Level *parent;
    const char *path;
    int source;
    int target; /* made when it is first needed */
    int earlier;
    unsigned depth;
    bool exists; /* in the copy that is being amended */
} Level;

/* With a change time of 0, it matches nothing later. */
static Stamp stamp_of(const struct stat *st, gint64 since) {
    return (Stamp){{st->st_mode, st->st_ino, (guint64)st->st_size, time_in_nanoseconds(st->st_mtim),
                    change_time_trusted(st->st_ctim, since)}};
}

static bool attribute_is_kept(const char *name) {
    return g_str_has_prefix(name, "user.") || g_str_has_prefix(name, "system.posix_acl_") ||
           g_strv_contains(STRV("trusted.overlay.opaque", "trusted.overlay.redirect"), name);
}

/* They are copied again at the end. Until then, new files must not inherit a folder's default ACL. */
static bool attributes_remove(int folder) {
    static char names[XATTR_LIST_MAX];
    ssize_t length = flistxattr(folder, names, sizeof names);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1)
        if (attribute_is_kept(name) && fremovexattr(folder, name) < 0)
            return false;
    return length >= 0 || errno == ENOTSUP;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static int level_target(Level *level) {
    if (level->target >= 0 || !level->parent || level_target(level->parent) < 0)
        return level->target;
    if (!level->exists && mkdirat(level->parent->target, path_name(level->path), 0700) < 0)
        return -1;
    level->target = folder_open(level->parent->target, path_name(level->path));
    if (level->target >= 0 && level->exists && !attributes_remove(level->target))
        fd_close(&level->target);
    return level->target;
}

/* Takes away what the copy that is being amended has there. */
static bool stale_remove(Level *level, const char *name, const Stamp *was) {
    if (level_target(level) < 0)
        return false;
    if (S_ISDIR(was->field[0]))
        return folder_destroy(level->target, name);
    return unlinkat(level->target, name, 0) == 0;
}

static bool attributes_copy(int from, int to) {
    static char names[XATTR_LIST_MAX];
    static char value[XATTR_SIZE_MAX];
    ssize_t length = flistxattr(from, NULL, 0);
    length = length > 0 ? flistxattr(from, names, sizeof names) : length;
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = attribute_is_kept(name) ? fgetxattr(from, name, value, sizeof value) : 0;
        if (size < 0 || (attribute_is_kept(name) && fsetxattr(to, name, value, (size_t)size, 0) < 0))
            return false;
    }
    return length >= 0 || errno == ENOTSUP;
}

static bool status_copy(const Run *run, int from, int to, const struct stat *st) {
    bool exact = !run->copy->project;
    /* The copy is the user's, so they get what they could do with somebody else's original. */
    mode_t mode = exact                    ? st->st_mode & 03777
                  : st->st_uid == getuid() ? st->st_mode & 0777
                                           : (st->st_mode & 0777) | S_IRUSR | (S_ISDIR(st->st_mode) ? S_IXUSR : 0);
    return (!exact || (fchown(to, st->st_uid, st->st_gid) == 0 && attributes_copy(from, to))) &&
           fchmod(to, mode) == 0 && futimens(to, (struct timespec[]){st->st_atim, st->st_mtim}) == 0;
}

static bool range_copy(int from, int to, off_t at, off_t end) {
    ssize_t n = 1;
    if (at > 0 && lseek(to, at, SEEK_SET) < 0)
        return false;
    while (at < end && (n = sendfile(to, from, &at, (size_t)MIN(end - at, 1 << 24))) > 0)
        progress_add((guint64)n);
    return n >= 0;
}

static bool data_copy(Run *run, int from, int to, const struct stat *st) {
    if (st->st_size == 0 || (run->clones && (run->clones = ioctl(to, FICLONE, from) == 0)))
        return true;
    if (st->st_blocks * 512 >= st->st_size)
        return range_copy(from, to, 0, st->st_size);
    off_t at = 0;
    for (off_t end = 0;
         end < st->st_size && (at = lseek(from, end, SEEK_DATA)) >= 0 && (end = lseek(from, at, SEEK_HOLE)) > at;)
        if (!range_copy(from, to, at, end))
            return false;
    return (at >= 0 || errno == ENXIO) && ftruncate(to, st->st_size) == 0;
}

/* NULL unless its other names must stay links to it. */
static char *inode_key(const Run *run, const struct stat *st) {
    return !run->copy->project && st->st_nlink > 1 ? g_strdup_printf("%ju", (uintmax_t)st->st_ino) : NULL;
}

/* Links to the earlier layer's file, unless another of its names has been stored. */
static bool file_reuse(Run *run, Level *level, const char *path, const struct stat *st) {
    g_autofree char *inode = inode_key(run, st);
    if ((inode && g_hash_table_contains(run->links, inode)) ||
        linkat(level->earlier, path_name(path), level_target(level), path_name(path), 0) < 0)
        return false;
    if (inode)
        g_hash_table_insert(run->links, g_steal_pointer(&inode), g_strdup(path));
    return true;
}

/* Whether the amended copy keeps its file. A later name of it is linked anew, since the first may have been copied. */
static bool file_stays(Run *run, const char *path, const struct stat *st) {
    g_autofree char *inode = S_ISREG(st->st_mode) ? inode_key(run, st) : NULL;
    if (inode && g_hash_table_contains(run->links, inode))
        return false;
    if (inode)
        g_hash_table_insert(run->links, g_steal_pointer(&inode), g_strdup(path));
    return true;
}

static bool leaf_is_shared(Run *run, Level *level, const char *path, const struct stat *st) {
    if (run->copy->amends)
        return file_stays(run, path, st);
    return run->copy->on_top || (S_ISREG(st->st_mode) && file_reuse(run, level, path, st));
}

static void name_note(GPtrArray *list, const char *path) {
    if (list->len < NAMED_LIMIT)
        list_add(list, path);
}

static bool file_is_settings(const Run *run, const Level *level, const char *path) {
    return run->copy->project && project_redacts(run->copy->project, level->source, path);
}

static bool file_copy(Run *run, Level *level, const char *path, int from, const struct stat *st) {
    g_autofree char *inode = inode_key(run, st);
    const char *first = inode ? g_hash_table_lookup(run->links, inode) : NULL;
    if (first && linkat(run->copy->target, first, level->target, path_name(path), 0) == 0)
        return true;
    if (inode)
        g_hash_table_insert(run->links, g_steal_pointer(&inode), g_strdup(path));
    /* A write through a mapping changes the file's times only if the page is clean. */
    if (!run->copy->project)
        sync_file_range(from, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
    auto_fd int to = openat(level->target, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    g_autoptr(GString) redacted = file_is_settings(run, level, path) ? settings_redact(from, path) : NULL;
    if (redacted)
        name_note(run->copy->redacted, path);
    if (run->copy->project && str_equal(path, ".git/index"))
        redacted = project_index_for_copy(run->copy->project, from);
    if (to < 0 || !(redacted ? fd_write_all(to, redacted->str, redacted->len) : data_copy(run, from, to, st)) ||
        !status_copy(run, from, to, st))
        return false;
    flush_add(run->copy->flush, to);
    return true;
}

/* A link, a FIFO, or an overlay's mark for a deleted file. */
static bool special_copy(const Run *run, const Level *level, const char *name, const struct stat *st) {
    char target[PATH_MAX] = "";
    bool made = S_ISLNK(st->st_mode) ? readlinkat(level->source, name, target, sizeof target - 1) >= 0 &&
                                           symlinkat(target, level->target, name) == 0
                                     : mknodat(level->target, name, st->st_mode & (S_IFMT | 0777), 0) == 0;
    return made &&
           (run->copy->project || fchownat(level->target, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW) == 0) &&
           utimensat(level->target, name, (struct timespec[]){st->st_atim, st->st_mtim}, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool level_copy(Run *run, Level *level, const struct stat *st, bool changed, GError **error);

static bool entry_is_wanted(const Run *run, int folder, const char *path, const struct stat *st) {
    Copy *copy = run->copy;
    if (copy->project && project_hides_file(copy->project, folder, path, st)) {
        name_note(copy->hidden, path);
        return false;
    }
    return S_ISDIR(st->st_mode) || S_ISREG(st->st_mode) || S_ISLNK(st->st_mode) ||
           (!copy->project && (S_ISFIFO(st->st_mode) || (S_ISCHR(st->st_mode) && st->st_rdev == 0)));
}

/* *kept says whether the layer has it. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool entry_copy(Run *run, Level *level, const char *path, const Stamp *was, Stamp *is, bool *kept,
                       GError **error) {
    Copy *copy = run->copy;
    const char *name = path_name(path);
    struct stat st;
    *kept = false;
    if (fstatat(level->source, name, &st, AT_SYMLINK_NOFOLLOW) < 0) {
        if (errno == ENOENT || (copy->project && errno == EACCES))
            return true;
        return path_error("read", path, error);
    }
    if (!entry_is_wanted(run, level->source, path, &st))
        return true;
    *is = stamp_of(&st, copy->since);
    /* What a copy of settings holds depends on the patterns, so it is never shared with another. */
    if (S_ISREG(st.st_mode) && file_is_settings(run, level, path))
        is->field[STAMP_FIELDS - 1] = 0;
    bool same = was && is->field[STAMP_FIELDS - 1] != 0 && memcmp(was, is, sizeof *is) == 0;
    copy->files++;
    *kept = true;
    if (same && !S_ISDIR(st.st_mode) && leaf_is_shared(run, level, path, &st))
        return true;
    bool exists = copy->amends && was && S_ISDIR(was->field[0]) && S_ISDIR(st.st_mode);
    if (copy->amends && was && !exists && !stale_remove(level, name, was))
        return path_error("copy", path, error);
    copy->copied += !S_ISDIR(st.st_mode);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode)) {
        if (level_target(level) < 0 || !special_copy(run, level, name, &st))
            return path_error("copy", path, error);
        return true;
    }
    mode_t type = st.st_mode & S_IFMT;
    auto_fd int from = openat(level->source, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (from < 0 && copy->project && errno == EACCES)
        name_note(copy->unreadable, path);
    if (from < 0 || fstat(from, &st) < 0 || (st.st_mode & S_IFMT) != type ||
        (type == S_IFDIR && mount_is_kernel(from))) {
        *kept = false;
        if (from >= 0 || errno == ENOENT || (copy->project && errno == EACCES))
            return true;
        return path_error("read", path, error);
    }
    if (type == S_IFREG) {
        if (level_target(level) < 0 || !file_copy(run, level, path, from, &st))
            return path_error("copy", path, error);
        return true;
    }
    auto_fd int earlier = copy->on_top ? -1 : folder_open(level->earlier, name);
    Level below = {level, path, from, -1, earlier, level->depth + 1, exists};
    bool ok = level_copy(run, &below, &st, !same, error);
    fd_close(&below.target);
    return ok;
}

static bool absence_copy(const Run *run, Level *level, const char *name, const Stamp *was, GError **error) {
    if (run->copy->amends && !stale_remove(level, name, was))
        return path_error("copy", level->path, error);
    if (run->copy->on_top && (level_target(level) < 0 || mknodat(level->target, name, S_IFCHR, 0) < 0))
        return path_error("copy", level->path, error);
    return true;
}

/* Both lists are sorted, so they are walked in step. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool entries_copy(Run *run, Level *level, GPtrArray *entries, GError **error) {
    GVariant *known = g_hash_table_lookup(run->known, level->path);
    g_autofree const char **old_names = NULL;
    g_autoptr(GVariant) old_stamps = NULL;
    gsize fields = 0;
    if (known)
        g_variant_get(known, "(@ay^a&ay@at)", NULL, &old_names, &old_stamps);
    const Stamp *stamps_before = known ? g_variant_get_fixed_array(old_stamps, &fields, sizeof(guint64)) : NULL;
    size_t count = known ? MIN(g_strv_length((char **)old_names), fields / STAMP_FIELDS) : 0;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GArray) stamps = g_array_new(false, false, sizeof(Stamp));
    for (size_t i = 0, old = 0; i < entries->len || old < count;) {
        char *name = i < entries->len ? ((FolderEntry *)entries->pdata[i])->name : NULL;
        int order = !name ? 1 : old == count ? -1 : strcmp(name, old_names[old]);
        g_autofree char *path = order <= 0 ? path_join(level->path, name) : NULL;
        Stamp stamp;
        bool kept = false;
        if ((path && !entry_copy(run, level, path, order == 0 ? &stamps_before[old] : NULL, &stamp, &kept, error)) ||
            (!kept && order >= 0 && old < count &&
             !absence_copy(run, level, old_names[old], &stamps_before[old], error)))
            return false;
        if (kept) {
            g_ptr_array_add(names, name);
            g_array_append_val(stamps, stamp);
        }
        i += order <= 0;
        old += order >= 0;
    }
    if (run->copy->index >= 0)
        g_variant_builder_add(&run->index, "(^ay@aay@at)", level->path,
                              g_variant_new_bytestring_array((const char *const *)names->pdata, names->len),
                              g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, stamps->data,
                                                        (gsize)stamps->len * STAMP_FIELDS, sizeof(guint64)));
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool level_copy(Run *run, Level *level, const struct stat *st, bool changed, GError **error) {
    errno = ENAMETOOLONG;
    g_autoptr(GPtrArray) entries = level->depth < DEPTH_LIMIT ? folder_list(level->source) : NULL;
    bool only_changes = run->copy->on_top || run->copy->amends;
    if (!entries || ((changed || !only_changes) && level_target(level) < 0))
        return path_error("copy", level->path, error);
    if (!entries_copy(run, level, entries, error))
        return false;
    if (level->target < 0)
        return true;
    if (!status_copy(run, level->source, level->target, st))
        return path_error("copy", level->path, error);
    flush_add(run->copy->flush, level->target);
    return true;
}

static bool index_load(int fd, GHashTable *known) {
    g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
    g_autoptr(GBytes) bytes = file ? g_mapped_file_get_bytes(file) : g_bytes_new(NULL, 0);
    g_autoptr(GVariant) index = g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(INDEX_TYPE), bytes, false));
    g_autoptr(GVariant) folders = NULL;
    guint32 version = 0;
    bool intact = g_variant_is_normal_form(index);
    g_variant_get(index, "(u@a(ayaayat))", &version, &folders);
    for (size_t i = 0; intact && version == INDEX_VERSION && i < g_variant_n_children(folders); i++) {
        GVariant *folder = g_variant_get_child_value(folders, i);
        char *path = NULL;
        g_variant_get_child(folder, 0, "^ay", &path);
        g_hash_table_insert(known, path, folder);
    }
    return g_hash_table_size(known) > 0;
}

bool copy_run(Copy *copy, GError **error) {
    g_autoptr(GHashTable) known =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_variant_unref);
    g_autoptr(GHashTable) links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct stat st;
    copy->since = copy->since ? copy->since : g_get_real_time();
    bool indexed = index_load(copy->earlier < 0 && !copy->amends ? -1 : copy->earlier_index, known);
    if (copy->amends && (!indexed || !attributes_remove(copy->target)))
        return error_set(error, ERROR_FAILED, "cannot bring the copy up to date");
    Run run = {copy, known, links, G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(ayaayat)")), true};
    copy->on_top = indexed && copy->on_top;
    copy->index = copy->on_top ? -1 : copy->index;
    progress_begin("copying", 0);
    Level top = {NULL, "", copy->source, copy->target, copy->earlier, 0};
    bool ok =
        (fstat(copy->source, &st) == 0 || path_error("read", "", error)) && level_copy(&run, &top, &st, true, error);
    g_autoptr(GVariant) index = g_variant_ref_sink(g_variant_new("(ua(ayaayat))", INDEX_VERSION, &run.index));
    if (!ok)
        return false;
    if (copy->index < 0 || fd_write_all(copy->index, g_variant_get_data(index), g_variant_get_size(index)))
        return true;
    return error_errno(error, "cannot write the layer's index");
}
