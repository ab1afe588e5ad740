#include "helpers/guard/mirror-find.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"
#include "common/trees/hiding.h"
#include "common/trees/private.h"
#include "helpers/guard/git-index.h"
#include "helpers/guard/notes.h"
#include "helpers/guard/roots.h"
#include "helpers/guard/watch.h"

#include <sys/mman.h>

/* Each holds a descriptor, and so can each of many mirrors. */
#define VIEWS_LIMIT 16
#define LOCK_REASON "it lies outside the sandbox\n"

typedef struct {
    int fd;      /* -1 if the host's file serves as it is */
    char *stamp; /* of all that it was made from */
} View;

static void view_free(void *data) {
    View *view = data;
    fd_close(&view->fd);
    g_free(view->stamp);
    g_free(view);
}

GHashTable *views_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, view_free);
}

void found_clear(Found *found) {
    fd_close(&found->folder);
}

int found_open(const Found *found) {
    if (found->side == SIDE_VIEW)
        return open(fd_path(found->folder).text, O_RDONLY | O_CLOEXEC);
    return tree_open(found->folder, found->name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
}

GitName mirror_kind(const Mirror *mirror, const char *path) {
    return mirror->git ? git_file_kind(path) : GIT_PRIVATE;
}

bool mirror_shares_folder(const Mirror *mirror, const char *path) {
    return mirror->git && git_folder_is_shared(path);
}

int mirror_private_parent(Mirror *mirror, const char *path, bool make) {
    mirror->touched = mirror->touched || make;
    if (mirror->private < 0 && make)
        mirror->private = private_open(mirror->store, mirror->path, true);
    return private_parent(mirror->private, PRIVATE_FILES, path, make);
}

/* The worktree's own folder, if path is at or below one. */
static char *worktree_of(const Mirror *mirror, const char *path) {
    const char *start = g_str_has_prefix(path, "worktrees/") ? path
                        : g_str_has_prefix(path, "modules/") ? strstr(path, "/worktrees/")
                                                             : NULL;
    if (!mirror->git || !start)
        return NULL;
    const char *name = strchr(start + 1, '/') + 1;
    return g_strndup(path, (size_t)(name - path) + strcspn(name, "/"));
}

static char *claim_name(const Mirror *mirror, const char *worktree) {
    return g_strdup_printf("worktree-%016" G_GINT64_MODIFIER "x", file_identity(mirror->host, worktree));
}

bool worktree_is_foreign(Mirror *mirror, const char *path) {
    g_autofree char *worktree = worktree_of(mirror, path);
    g_autofree char *pointer = worktree ? path_join(worktree, "gitdir") : NULL;
    g_autoptr(GString) text = pointer ? tree_read(mirror->host, pointer, PATH_MAX) : NULL;
    if (!text)
        return false;
    g_autofree char *base = path_join(mirror->path, worktree);
    g_autofree char *target = g_canonicalize_filename(g_strchomp(text->str), base);
    g_autofree char *claim = claim_name(mirror, worktree);
    return !root_of(target) && faccessat(mirror->private, claim, F_OK, 0) < 0;
}

void worktree_claim(Mirror *mirror, const char *path) {
    g_autofree char *worktree = worktree_of(mirror, path);
    auto_fd int made = worktree ? mirror_private_parent(mirror, ".", true) : -1;
    g_autofree char *claim = made >= 0 ? claim_name(mirror, worktree) : NULL;
    g_autofree char *whole = path_join(mirror->path, path);
    g_autoptr(GMutexLocker) locked = watch_lock();
    if (claim && mknodat(mirror->private, claim, S_IFREG | 0600, 0) == 0)
        note_add(NOTE_WORKTREE, whole);
}

static const View *view_find(const Mirror *mirror, const char *path, const char *stamp) {
    const View *view = g_hash_table_lookup(mirror->views, path);
    return view && str_equal(view->stamp, stamp) ? view : NULL;
}

static const View *view_store(Mirror *mirror, const char *path, const char *stamp, const GString *text,
                              const struct stat *like) {
    auto_fd int fd = text ? memfd_create("view", MFD_CLOEXEC) : -1;
    if (text &&
        (fd < 0 || !fd_write_all(fd, text->str, text->len) || fchmod(fd, (like->st_mode & 0666) | S_IRUSR) < 0 ||
         futimens(fd, (struct timespec[]){like->st_atim, like->st_mtim}) < 0))
        return NULL;
    if (g_hash_table_size(mirror->views) >= VIEWS_LIMIT)
        g_hash_table_remove_all(mirror->views);
    View *view = g_memdup2(&(View){fd_steal(&fd), g_strdup(stamp)}, sizeof(View));
    g_hash_table_insert(mirror->views, g_strdup(path), view);
    return view;
}

static int view_show(const View *view, Found *found) {
    if (!view)
        return EIO;
    if (view->fd < 0)
        return 0;
    fd_close(&found->folder);
    found->side = SIDE_VIEW;
    found->folder = fcntl(view->fd, F_DUPFD_CLOEXEC, 3);
    return fstat(found->folder, &found->st) < 0 ? errno : 0;
}

static int config_show(Mirror *mirror, const char *path, Found *found) {
    g_autoptr(GString) host = tree_read(found->folder, found->name, CONFIG_LIMIT);
    g_autoptr(GVariant) overrides = private_overrides(mirror->private, path);
    if (!host)
        return EIO;
    g_autofree char *own = g_variant_print(overrides, false);
    g_autofree char *stamp = g_strconcat(own, host->str, NULL);
    const View *view = view_find(mirror, path, stamp);
    if (view)
        return view_show(view, found);
    g_autoptr(GString) text = settings_view(host, overrides);
    /* In a submodule, a branch can have this name. */
    if (!text && strchr(host->str, '['))
        return EIO;
    return view_show(view_store(mirror, path, stamp, text ? text : host, &found->st), found);
}

static int index_show(Mirror *mirror, const char *path, Found *found) {
    g_auto(IndexRules) rules = index_rules_new(mirror->host, mirror->path, path);
    if (rules.hidden->len == 0 && !rules.surrounds)
        return 0;
    g_autofree char *names = g_strjoinv("/\n", (char **)list_strv(rules.hidden));
    g_autofree char *stamp = g_strdup_printf("%u %ju %jd.%ld %s", roots_all()->len, (uintmax_t)found->st.st_ino,
                                             (intmax_t)found->st.st_ctim.tv_sec, found->st.st_ctim.tv_nsec, names);
    const View *view = view_find(mirror, path, stamp);
    if (view)
        return view_show(view, found);
    g_autoptr(GString) text = index_for_sandbox(&rules);
    return view_show(view_store(mirror, path, stamp, text, &found->st), found);
}

static int lock_show(Mirror *mirror, const char *path, Found *found) {
    const View *view = view_find(mirror, path, "");
    g_autoptr(GString) reason = g_string_new(LOCK_REASON);
    return view_show(view ? view : view_store(mirror, path, "", reason, &(struct stat){.st_mode = 0444}), found);
}

/* The host may have gone on with a rebase. */
static bool filtered_is_stale(const Mirror *mirror, const char *path, const Found *private) {
    g_autoptr(GString) own = tree_read(private->folder, private->name, CONFIG_LIMIT);
    g_autoptr(GString) given = own ? git_filter(path, own) : NULL;
    g_autoptr(GString) host = given ? tree_read(mirror->host, path, CONFIG_LIMIT) : NULL;
    return given && !(host && g_string_equal(host, given));
}

static bool side_find(int folder, const char *path, Side side, Found *found) {
    *found = (Found){side, folder, *path ? path_name(path) : "."};
    return folder >= 0 && fstatat(folder, found->name, &found->st, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool private_counts(Mirror *mirror, const char *path, const Found *private, const Found *host) {
    bool stale = false;
    if (S_ISDIR(private->st.st_mode) && host && S_ISDIR(host->st.st_mode))
        return false;
    if (S_ISDIR(private->st.st_mode))
        stale = mirror_shares_folder(mirror, path);
    else if (S_ISDELETED(private->st.st_mode))
        stale = !host;
    else if (mirror_kind(mirror, path) == GIT_FILTERED)
        stale = filtered_is_stale(mirror, path, private);
    if (stale)
        private_discard(mirror->private, PRIVATE_FILES, path);
    return !stale;
}

int mirror_find(Mirror *mirror, const char *path, Found *found) {
    bool on_host = side_find(parent_open(mirror->host, path), path, SIDE_HOST, found);
    int failure = errno == ELOOP || errno == ENOTDIR ? ENOENT : errno;
    bool layered =
        *path && mirror->private >= 0 && !(mirror->git && git_is_data(path) && git_file_kind(path) == GIT_SHARED);
    g_auto(Found) private = {.folder = -1};
    if (layered && side_find(mirror_private_parent(mirror, path, false), path, SIDE_PRIVATE, &private) &&
        private_counts(mirror, path, &private, on_host ? found : NULL)) {
        found_clear(found);
        *found = private;
        private.folder = -1;
        return S_ISDELETED(found->st.st_mode) ? ENOENT : 0;
    }
    if (!on_host && str_equal(found->name, "locked") && worktree_is_foreign(mirror, path))
        return lock_show(mirror, path, found);
    if (!on_host)
        return failure;
    GitName kind = S_ISREG(found->st.st_mode) ? mirror_kind(mirror, path) : GIT_SHARED;
    if (kind == GIT_CONFIG)
        return config_show(mirror, path, found);
    return kind == GIT_INDEX ? index_show(mirror, path, found) : 0;
}
