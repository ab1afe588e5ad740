#include "helpers/files/entries.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "helpers/files/tree.h"

#include <fts.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

static int names_compare(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static FTS *traversal_open(const char *path, int (*order)(const FTSENT **, const FTSENT **)) {
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL, order);
}

/* The errno of an entry that could not be read; otherwise 0. */
static int entry_errno(const FTSENT *entry) {
    bool failed = entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS;
    return failed ? entry->fts_errno : 0;
}

static void entry_print(const char *path, const struct stat *st, const char *name) {
    g_autofree char *target = S_ISLNK(st->st_mode) ? g_file_read_link(path, NULL) : NULL;
    printf("%o %jd %jd.%09ld/%s%c%s%c", st->st_mode, (intmax_t)st->st_size, (intmax_t)st->st_mtim.tv_sec,
           st->st_mtim.tv_nsec, name, '\0', target ? target : "", '\0');
}

static void entry_print_fully(const char *path, const struct stat *st, const char *name) {
    g_autofree char *target = S_ISLNK(st->st_mode) ? g_file_read_link(path, NULL) : NULL;
    struct stat followed;
    mode_t target_mode = target && stat(path, &followed) == 0 ? followed.st_mode : st->st_mode;
    printf("%u %u %jd %u %u %jd %ld/%s%c%s%c", st->st_mode, target_mode, (intmax_t)st->st_size, st->st_uid, st->st_gid,
           (intmax_t)st->st_mtim.tv_sec, st->st_mtim.tv_nsec, name, '\0', target ? target : "", '\0');
}

typedef void EntryPrinter(const char *path, const struct stat *st, const char *name);

static bool self_print(const char *path, EntryPrinter *print, GError **error) {
    struct stat st;
    if (lstat(path, &st) < 0)
        return path_fail("read", path, error);
    print(path, &st, "");
    return true;
}

static bool contents_print(const char *path, const char *depth, EntryPrinter *print, GError **error) {
    guint64 deepest = 0;
    if (!text_to_number(depth, G_MAXUINT64, &deepest))
        return error_set(error, ERROR_INVALID, "%s is not a number", depth);
    /* With the slash, a link to a folder is followed, and a file is refused. */
    g_autofree char *top = g_strconcat(path, "/", NULL);
    g_autoptr(FTS) traversal = traversal_open(top, names_compare);
    if (!traversal)
        return path_fail("list", path, error);
    for (FTSENT *entry; (entry = fts_read(traversal));) {
        errno = entry_errno(entry);
        if (errno != 0)
            return path_fail("list", entry->fts_path, error);
        if (entry->fts_level == FTS_ROOTLEVEL || entry->fts_info == FTS_DP)
            continue;
        print(entry->fts_accpath, entry->fts_statp, entry->fts_path + strlen(top));
        if ((guint64)entry->fts_level >= deepest)
            fts_set(traversal, entry, FTS_SKIP);
    }
    if (errno != 0)
        return path_fail("list", path, error);
    return true;
}

bool job_stat(const char *path, GError **error) {
    return self_print(path, entry_print, error);
}

bool job_find(const char *path, const char *depth, GError **error) {
    return contents_print(path, depth, entry_print, error);
}

bool job_describe(const char *path, const char *depth, GError **error) {
    if (str_equal(depth, "0"))
        return self_print(path, entry_print_fully, error);
    return contents_print(path, depth, entry_print_fully, error);
}

bool job_mkdir(const char *path, GError **error) {
    umask(022);
    if (mkdir(path, 0777) == 0)
        return true;
    if (errno == ENOENT && g_mkdir_with_parents(path, 0777) == 0)
        return true;
    int number = errno;
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return true;
    errno = number;
    return path_fail("make the folder", path, error);
}

static bool is_same_file(const char *path, const char *other) {
    struct stat first;
    struct stat second;
    if (lstat(path, &first) < 0 || lstat(other, &second) < 0)
        return false;
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* The kernel refuses these too, but only once everything in them is gone. */
static bool removable_check(const char *path, GError **error) {
    g_autofree char *name = g_path_get_basename(path);
    if (str_equal(name, ".") || str_equal(name, "..") || is_same_file(path, "/"))
        return error_set(error, ERROR_INVALID, "refusing to remove '.', '..' or '/'");
    return true;
}

bool job_remove(const char *path, GError **error) {
    if (!removable_check(path, error))
        return false;
    if (remove(path) < 0)
        return path_fail("remove", path, error);
    return true;
}

/* It deletes all that it can, and reports the first failure. */
bool job_remove_tree(const char *path, GError **error) {
    if (!removable_check(path, error))
        return false;
    g_autoptr(FTS) traversal = traversal_open(path, NULL);
    if (!traversal)
        return path_fail("remove", path, error);
    bool removed = true;
    for (FTSENT *entry; (entry = fts_read(traversal));) {
        /* A folder comes again, after its contents. */
        if (entry->fts_info == FTS_D || remove(entry->fts_accpath) == 0)
            continue;
        if (entry_errno(entry) != 0)
            errno = entry_errno(entry);
        if (removed)
            path_fail("remove", entry->fts_path, error);
        removed = false;
    }
    if (removed && errno != 0)
        return path_fail("remove", path, error);
    return removed;
}

/* Whether deleting path would delete what has arrived at new_path, which lies in new_folder. */
static bool move_is_into_itself(const char *path, const char *new_folder, const char *new_path) {
    if (is_same_file(path, new_path))
        return true;
    if (g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        return false;
    g_autofree char *source = realpath(path, NULL);
    g_autofree char *target = realpath(new_folder, NULL);
    return source && target && path_within(target, source);
}

/* The source goes only once a whole copy has its new name. */
static bool move_by_copy(const char *path, const char *new_path, GError **error) {
    g_autofree char *trimmed = g_strdup(new_path);
    for (size_t length = strlen(trimmed); length > 1 && trimmed[length - 1] == '/';)
        trimmed[--length] = '\0';
    g_autofree char *folder = g_path_get_dirname(trimmed);
    if (!removable_check(path, error))
        return false;
    if (move_is_into_itself(path, folder, new_path))
        return path_refuse(EINVAL, path, "cannot be moved into itself", error);

    g_autofree char *name = g_strdup_printf(".sandbox-%08x%08x", g_random_int(), g_random_int());
    g_autofree char *copy = g_build_filename(folder, name, NULL);
    bool placed = tree_copy(path, folder, name, error);
    if (placed && rename(copy, new_path) < 0)
        placed = path_fail("replace", new_path, error);
    if (!placed) {
        job_remove_tree(copy, NULL);
        return false;
    }
    return job_remove_tree(path, error);
}

bool job_move(const char *path, const char *new_path, GError **error) {
    if (rename(path, new_path) == 0)
        return true;
    if (errno != EXDEV)
        return path_fail("move", path, error);
    return move_by_copy(path, new_path, error);
}
