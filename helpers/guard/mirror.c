#include "helpers/guard/mirror.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/private.h"
#include "helpers/guard/mirror-write.h"
#include "helpers/guard/roots.h"

#include <sys/mman.h>

/* On the host, nothing becomes a program, or writable for everybody. */
#define SHARED_FILE_MODE 0664
#define SHARED_FOLDER_MODE 02775
#define OPEN_FLAGS (O_ACCMODE | O_APPEND | O_TRUNC | O_CREAT | O_EXCL)

static int errno_of(int result) {
    return result < 0 ? errno : 0;
}

Mirror *mirror_new(int host, const char *path, bool git, int store) {
    Mirror mirror = {folder_open(host, "."), g_strdup(path), git, store, private_open(store, path, false), views_new()};
    mirror.locks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return g_memdup2(&mirror, sizeof mirror);
}

void mirror_free(Mirror *mirror) {
    fd_close(&mirror->host);
    fd_close(&mirror->private);
    g_free(mirror->path);
    g_hash_table_unref(mirror->views);
    g_hash_table_unref(mirror->locks);
    g_free(mirror);
}

int mirror_stat(Mirror *mirror, const char *path, struct stat *st) {
    g_auto(Found) found;
    int failure = mirror_find(mirror, path, &found);
    *st = found.st;
    return failure;
}

static void entry_add(GPtrArray *entries, const char *name, const struct stat *st) {
    FolderEntry *entry = g_malloc(sizeof *entry + strlen(name) + 1);
    *entry = (FolderEntry){st->st_ino, IFTODT(st->st_mode)};
    memcpy(entry->name, name, strlen(name) + 1);
    g_ptr_array_add(entries, entry);
}

int mirror_list(Mirror *mirror, const char *path, GPtrArray **entries) {
    g_autofree char *within = path_join(path, ".");
    auto_fd int host = tree_open(mirror->host, path, O_RDONLY | O_DIRECTORY);
    auto_fd int own = mirror_private_parent(mirror, within, false);
    auto_fd int private = folder_open(own, ".");
    g_autoptr(GPtrArray) listed = host >= 0 || private >= 0 ? folder_list(host) : NULL;
    g_autoptr(GPtrArray) layered = folder_list(private);
    if (!listed || !layered)
        return errno;
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < layered->len; i++)
        g_hash_table_add(names, ((FolderEntry *)layered->pdata[i])->name);
    for (unsigned i = listed->len; layered->len > 0 && i-- > 0;)
        if (g_hash_table_contains(names, ((FolderEntry *)listed->pdata[i])->name))
            g_ptr_array_remove_index(listed, i);
    for (unsigned i = 0; i < layered->len; i++) {
        const char *name = ((FolderEntry *)layered->pdata[i])->name;
        g_autofree char *below = path_join(path, name);
        struct stat st;
        if (mirror_stat(mirror, below, &st) == 0)
            entry_add(listed, name, &st);
    }
    *entries = g_steal_pointer(&listed);
    return 0;
}

bool mirror_is_emptied(Mirror *mirror) {
    g_autoptr(GPtrArray) entries = NULL;
    if (!mirror->git || faccessat(mirror->host, "HEAD", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return false;
    return mirror_list(mirror, "", &entries) == 0 && entries->len == 0;
}

int mirror_read_link(Mirror *mirror, const char *path, char target[PATH_MAX]) {
    g_auto(Found) found;
    int failure = mirror_find(mirror, path, &found);
    ssize_t length = failure ? -1 : readlinkat(found.folder, found.name, target, PATH_MAX - 1);
    target[MAX(length, 0)] = '\0';
    return failure ? failure : errno_of((int)length);
}

/* Git's upkeep locks and trims the logs of every worktree. */
static bool path_is_read_only(Mirror *mirror, const char *path) {
    return !g_str_has_suffix(path, ".lock") && !strstr(path, "/logs/") && worktree_is_foreign(mirror, path);
}

static bool host_has(const Mirror *mirror, const char *path) {
    auto_fd int folder = parent_open(mirror->host, path);
    return folder >= 0 && faccessat(folder, path_name(path), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static GString *found_read(const Found *found) {
    auto_fd int file = found_open(found);
    return file < 0 ? NULL : fd_read_all(file, CONFIG_LIMIT);
}

static bool found_copy(const Found *found, int folder, const char *name, mode_t allowed) {
    if (found->side != SIDE_VIEW)
        return file_copy(found->folder, found->name, folder, name, allowed);
    g_autoptr(GString) text = found_read(found);
    return text && file_put(folder, name, text, found->st.st_mode & allowed);
}

/* The folder in which a private file of that path is to be changed. found is NULL for a new one. */
static int private_prepare(Mirror *mirror, const char *path, const Found *found) {
    auto_fd int folder = mirror_private_parent(mirror, path, true);
    if (folder >= 0 && !found)
        entry_destroy(folder, path_name(path));
    if (folder >= 0 && found && found->side != SIDE_PRIVATE && !found_copy(found, folder, path_name(path), ACCESSPERMS))
        return -1;
    return fd_steal(&folder);
}

static int draft_open(Mirror *mirror, const char *path, int flags, const Found *found, MirrorFile *file) {
    g_autoptr(GString) text = found && !(flags & O_TRUNC) ? found_read(found) : g_string_new(NULL);
    int failure = !text ? EIO : found ? 0 : guarded_write(mirror, path, text);
    if (failure)
        return failure;
    auto_fd int draft = memfd_create("draft", MFD_CLOEXEC);
    if (draft < 0 || fchmod(draft, 0644) < 0 || !fd_write_all(draft, text->str, text->len))
        return errno;
    *file = (MirrorFile){fd_steal(&draft), g_strdup(path), found && (flags & O_TRUNC)};
    return 0;
}

/* gVisor's file server creates a file, such as one of git's read-only objects, and only then opens it for writing. */
static int empty_reopen(int folder, const char *name, int flags) {
    auto_fd int file = tree_open(folder, name, O_PATH);
    struct stat st;
    if (file < 0 || fstat(file, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size > 0 || st.st_nlink > 1 ||
        chmod(fd_path(file).text, (st.st_mode & ACCESSPERMS) | S_IWUSR) < 0) {
        errno = EACCES;
        return -1;
    }
    int opened = open(fd_path(file).text, (flags & (O_ACCMODE | O_APPEND)) | O_CLOEXEC);
    chmod(fd_path(file).text, st.st_mode & ACCESSPERMS);
    return opened;
}

static int writing_open(Mirror *mirror, const char *path, int flags, mode_t mode, const Found *found,
                        MirrorFile *file) {
    GitName kind = mirror_kind(mirror, path);
    if (path_is_read_only(mirror, path))
        return EROFS;
    if (kind == GIT_CONFIG || kind == GIT_FILTERED)
        return draft_open(mirror, path, flags, found, file);
    /* An index changes only by a rename. A file with another name may be another repository's too. */
    if (kind == GIT_INDEX || (kind == GIT_SHARED && found && found->st.st_nlink > 1))
        return EPERM;
    bool shared = kind == GIT_SHARED && !(found && found->side == SIDE_PRIVATE);
    auto_fd int folder = shared ? parent_open(mirror->host, path) : private_prepare(mirror, path, found);
    int failure = folder < 0 ? errno : found ? 0 : config_lock_take(mirror, path);
    if (failure)
        return failure;
    if (shared && str_equal(path_name(path), "gitdir"))
        worktree_claim(mirror, path);
    file->fd = openat(folder, path_name(path), (flags & OPEN_FLAGS) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
                      mode & (shared ? SHARED_FILE_MODE : ACCESSPERMS));
    if (file->fd < 0 && errno == EACCES && found)
        file->fd = empty_reopen(folder, path_name(path), flags);
    if (file->fd >= 0 && shared)
        file_made(file->fd);
    return errno_of(file->fd);
}

int mirror_open(Mirror *mirror, const char *path, int flags, mode_t mode, MirrorFile *file) {
    g_auto(Found) found;
    int failure = mirror_find(mirror, path, &found);
    *file = (MirrorFile){-1};
    if (failure && !(failure == ENOENT && (flags & O_CREAT)))
        return failure;
    if (!failure && (flags & O_CREAT) && (flags & O_EXCL))
        return EEXIST;
    if (!failure && !S_ISREG(found.st.st_mode))
        return ESTALE;
    if (failure || (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
        return writing_open(mirror, path, flags, mode, failure ? NULL : &found, file);
    file->fd = found_open(&found);
    return errno_of(file->fd);
}

int mirror_flush(Mirror *mirror, MirrorFile *file) {
    if (!file->draft_of || !file->changed)
        return 0;
    file->changed = false;
    g_autoptr(GString) text = lseek(file->fd, 0, SEEK_SET) == 0 ? fd_read_all(file->fd, CONFIG_LIMIT) : NULL;
    return text ? guarded_write(mirror, file->draft_of, text) : errno;
}

void mirror_close(MirrorFile *file) {
    fd_close(&file->fd);
    g_clear_pointer(&file->draft_of, g_free);
}

static int deletion_mark(Mirror *mirror, const char *path) {
    auto_fd int folder = private_prepare(mirror, path, NULL);
    return folder < 0 ? errno : errno_of(mknodat(folder, path_name(path), S_IFIFO | 0600, 0));
}

/* The host still has a folder that the sandbox deleted, and what is in it must not come back. */
static int folder_renew(Mirror *mirror, const char *path) {
    auto_fd int host = tree_open(mirror->host, path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder_list(host);
    int failure = entries ? 0 : errno;
    for (unsigned i = 0; entries && !failure && i < entries->len; i++) {
        g_autofree char *below = path_join(path, ((FolderEntry *)entries->pdata[i])->name);
        failure = deletion_mark(mirror, below);
    }
    return failure;
}

static int vacancy_check(Mirror *mirror, const char *path) {
    struct stat st;
    int failure = mirror_stat(mirror, path, &st);
    if (failure != ENOENT)
        return failure ? failure : EEXIST;
    return path_is_read_only(mirror, path) ? EROFS : 0;
}

int mirror_make_folder(Mirror *mirror, const char *path, mode_t mode) {
    int failure = vacancy_check(mirror, path);
    if (failure)
        return failure;
    bool shared = mirror_shares_folder(mirror, path) && !host_has(mirror, path);
    auto_fd int folder = shared ? parent_open(mirror->host, path) : private_prepare(mirror, path, NULL);
    if (folder < 0 ||
        mkdirat(folder, path_name(path), shared ? mode & SHARED_FOLDER_MODE : (mode & ACCESSPERMS) | S_IRWXU) < 0)
        return errno;
    return shared ? 0 : folder_renew(mirror, path);
}

int mirror_make_link(Mirror *mirror, const char *path, const char *target) {
    int failure = mirror_kind(mirror, path) == GIT_PRIVATE ? vacancy_check(mirror, path) : EPERM;
    if (failure)
        return failure;
    auto_fd int folder = private_prepare(mirror, path, NULL);
    return folder < 0 ? errno : errno_of(symlinkat(target, folder, path_name(path)));
}

int mirror_link(Mirror *mirror, const char *from, const char *to) {
    g_auto(Found) found;
    int failure = mirror_find(mirror, from, &found);
    failure = failure ? failure : vacancy_check(mirror, to);
    if (failure)
        return failure;
    if (found.side != SIDE_HOST || !S_ISREG(found.st.st_mode) || mirror_kind(mirror, from) != GIT_SHARED ||
        mirror_kind(mirror, to) != GIT_SHARED)
        return EPERM;
    auto_fd int folder = parent_open(mirror->host, to);
    return folder < 0 ? errno : errno_of(linkat(found.folder, found.name, folder, path_name(to), 0));
}

/* With the state of a rebase, a worktree or a submodule, what was left of the host's goes too. */
static bool folder_is_disposable(const char *path) {
    return !path_below(path, "info") && !path_below(path, "objects") && !str_equal(path_name(path), "hooks");
}

static int folder_remove(Mirror *mirror, const char *path) {
    g_autoptr(GPtrArray) entries = NULL;
    int failure = mirror_list(mirror, path, &entries);
    if (!entries)
        return failure;
    if (entries->len > 0)
        return ENOTEMPTY;
    auto_fd int folder = mirror_shares_folder(mirror, path) ? parent_open(mirror->host, path) : -1;
    bool held_back = false;
    g_autofree char *within = path_join(path, ".");
    auto_fd int layered = mirror_private_parent(mirror, within, false);
    if (folder >= 0 && unlinkat(folder, path_name(path), AT_REMOVEDIR) < 0) {
        /* Without deletions of the sandbox's, it is the host that has just put something there. */
        if (errno != ENOTEMPTY || layered < 0)
            return errno;
        held_back = !folder_is_disposable(path) || !entry_destroy(folder, path_name(path));
    }
    private_discard(mirror->private, PRIVATE_FILES, path);
    private_discard(mirror->private, PRIVATE_SETTINGS, path);
    return held_back || (folder < 0 && host_has(mirror, path)) ? deletion_mark(mirror, path) : 0;
}

static int file_remove(Mirror *mirror, const char *path) {
    GitName kind = mirror_kind(mirror, path);
    private_discard(mirror->private, PRIVATE_FILES, path);
    if (config_lock_release(mirror, path) || !host_has(mirror, path))
        return 0;
    if (kind == GIT_PRIVATE || kind == GIT_CONFIG || str_equal(path_name(path), "commondir"))
        return deletion_mark(mirror, path);
    auto_fd int folder = parent_open(mirror->host, path);
    return folder < 0 ? errno : errno_of(unlinkat(folder, path_name(path), 0));
}

int mirror_remove(Mirror *mirror, const char *path) {
    struct stat st;
    int failure = mirror_stat(mirror, path, &st);
    if (failure || path_is_read_only(mirror, path))
        return failure ? failure : EROFS;
    return S_ISDIR(st.st_mode) ? folder_remove(mirror, path) : file_remove(mirror, path);
}

/* Any other move could give a harmless file a name that matters. Programs take EXDEV as a reason to copy. */
static int folder_rename(Mirror *mirror, const Found *source, const char *to) {
    if (source->side != SIDE_PRIVATE || mirror_shares_folder(mirror, to) || host_has(mirror, to))
        return EXDEV;
    auto_fd int folder = mirror_private_parent(mirror, to, true);
    return folder < 0 ? errno : errno_of(renameat(source->folder, source->name, folder, path_name(to)));
}

static int guarded_rename(Mirror *mirror, const Found *source, const char *from, const char *to) {
    g_autoptr(GString) text = S_ISREG(source->st.st_mode) ? found_read(source) : NULL;
    if (!text)
        return EPERM;
    /* A lock that git took just before this folder came to be served. */
    if (source->side == SIDE_HOST && g_str_has_prefix(from, to) && str_equal(from + strlen(to), ".lock"))
        unlinkat(source->folder, source->name, 0);
    int failure = guarded_write(mirror, to, text);
    return failure ? failure : file_remove(mirror, from);
}

static int shared_rename(Mirror *mirror, const Found *source, const char *from, const char *to) {
    bool movable = source->side == SIDE_HOST && mirror_kind(mirror, from) == GIT_SHARED;
    bool index = mirror_kind(mirror, to) == GIT_INDEX;
    if (!S_ISREG(source->st.st_mode))
        return EPERM;
    if (!movable && index)
        return EXDEV;
    private_discard(mirror->private, PRIVATE_FILES, to);
    if (index)
        return index_replace(mirror, source, to);
    auto_fd int folder = parent_open(mirror->host, to);
    if (folder < 0)
        return errno;
    if (movable)
        return errno_of(renameat(source->folder, source->name, folder, path_name(to)));
    if (!found_copy(source, folder, path_name(to), SHARED_FILE_MODE))
        return errno;
    return file_remove(mirror, from);
}

static int private_rename(Mirror *mirror, const Found *source, const char *from, const char *to) {
    auto_fd int folder = mirror_private_parent(mirror, to, true);
    if (folder < 0)
        return errno;
    bool moved = source->side == SIDE_PRIVATE ? renameat(source->folder, source->name, folder, path_name(to)) == 0
                                              : found_copy(source, folder, path_name(to), ACCESSPERMS);
    return moved ? file_remove(mirror, from) : errno;
}

int mirror_rename(Mirror *mirror, const char *from, const char *to) {
    g_auto(Found) source;
    int failure = mirror_find(mirror, from, &source);
    if (failure)
        return failure;
    if (path_is_read_only(mirror, from) || path_is_read_only(mirror, to))
        return EROFS;
    if (S_ISDIR(source.st.st_mode))
        return folder_rename(mirror, &source, to);
    GitName kind = mirror_kind(mirror, to);
    if (kind == GIT_CONFIG || kind == GIT_FILTERED)
        return guarded_rename(mirror, &source, from, to);
    return kind == GIT_PRIVATE ? private_rename(mirror, &source, from, to) : shared_rename(mirror, &source, from, to);
}

/* The thing whose mode or times are to change, as O_PATH; -1 with an errno of 0 if the change is to be dropped. */
static int attributes_open(Mirror *mirror, const char *path, const Found *found, bool *shared) {
    bool folder = S_ISDIR(found->st.st_mode);
    GitName kind = mirror_kind(mirror, path);
    *shared = found->side == SIDE_HOST && (folder ? mirror_shares_folder(mirror, path) : kind <= GIT_INDEX);
    errno = 0;
    if (S_ISLNK(found->st.st_mode) || (folder && !*shared) || path_is_read_only(mirror, path))
        return -1;
    if (found->side == SIDE_VIEW)
        return fcntl(found->folder, F_DUPFD_CLOEXEC, 3);
    if (*shared)
        return tree_open(found->folder, found->name, O_PATH);
    auto_fd int private = private_prepare(mirror, path, found);
    return private < 0 ? -1 : tree_open(private, path_name(path), O_PATH);
}

int mirror_set_mode(Mirror *mirror, const char *path, mode_t mode) {
    g_auto(Found) found;
    bool shared = false;
    int failure = mirror_find(mirror, path, &found);
    if (failure || (mode & ALLPERMS) == (found.st.st_mode & ALLPERMS))
        return failure;
    auto_fd int thing = attributes_open(mirror, path, &found, &shared);
    if (thing < 0)
        return errno;
    if (shared && S_ISREG(found.st.st_mode) && found.st.st_nlink > 1)
        return EPERM;
    mode_t allowed = !shared ? ACCESSPERMS : S_ISDIR(found.st.st_mode) ? SHARED_FOLDER_MODE : SHARED_FILE_MODE;
    return errno_of(chmod(fd_path(thing).text, mode & allowed));
}

int mirror_set_times(Mirror *mirror, const char *path, const struct timespec times[2]) {
    g_auto(Found) found;
    bool shared = false;
    int failure = mirror_find(mirror, path, &found);
    if (failure)
        return failure;
    auto_fd int thing = attributes_open(mirror, path, &found, &shared);
    return thing < 0 ? errno : errno_of(utimensat(AT_FDCWD, fd_path(thing).text, times, 0));
}
