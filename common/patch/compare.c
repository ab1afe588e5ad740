#include "common/patch/compare.h"

#include "common/trees/folder.h"
#include "common/trees/redaction.h"
#include "common/trees/risk.h"

#define CHANGES_LIMIT 200000
#define IGNORED_READ_LIMIT 2000
/* These many searches of the sandbox's index cost less than a list of its names. */
#define SEARCHES_LIMIT 3

/* The work tree that a path lies in. */
typedef struct {
    const char *top;
    GPtrArray *tracked; /* by the sandbox's git; NULL until it is needed */
    unsigned searches;
} Scope;

/* The same path in both views. */
typedef struct {
    const char *path;
    int folder[2]; /* its parent */
    struct stat st[2];
    bool ignored[2]; /* by a pattern for it, or for a folder above it */
    Hint *hint;
    bool deep;
    unsigned depth;
    Scope *scope;
    const char *left_out; /* the outermost folder above it that doesn't count; NULL if there is none */
    bool named;           /* it is in an ignored folder that the user has named */
} Pair;

static Contents *side_open(const Pair *pair, int side) {
    int file = openat(pair->folder[side], path_name(pair->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return contents_new(file, &pair->st[side], 0, pair->st[side].st_size);
}

static bool files_match(const Pair *pair) {
    g_autoptr(Contents) old = side_open(pair, 0);
    g_autoptr(Contents) new = side_open(pair, 1);
    return contents_equal(old, new);
}

static bool links_match(const Pair *pair) {
    char targets[2][PATH_MAX] = {"", ""};
    return readlinkat(pair->folder[0], path_name(pair->path), targets[0], PATH_MAX - 1) > 0 &&
           readlinkat(pair->folder[1], path_name(pair->path), targets[1], PATH_MAX - 1) > 0 &&
           str_equal(targets[0], targets[1]);
}

static bool times_equal(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool pair_matches(const Comparison *comparison, const Pair *pair) {
    const struct stat *before = &pair->st[0];
    const struct stat *after = &pair->st[1];
    if ((before->st_mode & (S_IFMT | 0777)) != (after->st_mode & (S_IFMT | 0777)))
        return false;
    if (S_ISDIR(before->st_mode) || before->st_mode == 0)
        return true;
    /* Programs can set an mtime, but not a ctime. */
    bool untouched = times_equal(before->st_mtim, after->st_mtim) &&
                     (comparison->copied_at ? after->st_ctim.tv_sec + 2 < comparison->copied_at / SECONDS
                                            : !pair->hint && before->st_ino == after->st_ino &&
                                                  times_equal(before->st_ctim, after->st_ctim));
    return before->st_size == after->st_size &&
           (untouched || (S_ISLNK(before->st_mode) ? links_match(pair) : files_match(pair)));
}

static bool change_record(Comparison *comparison, const Pair *pair, GError **error) {
    g_auto(Node) old = {pair->st[0].st_mode & (S_IFMT | 0777)};
    g_auto(Node) new = {pair->st[1].st_mode & (S_IFMT | 0777)};
    if (comparison->changes->len >= CHANGES_LIMIT)
        return error_set(error, ERROR_LIMIT,
                         "more than %d files have changed: ignore build output in .gitignore, or name some paths",
                         CHANGES_LIMIT);
    if (comparison->copied_at && S_ISREG(new.mode) &&
        project_redacts(comparison->project, pair->folder[1], pair->path)) {
        if ((node_is_leaf(&old) && !node_load(comparison->old, pair->path, &old, error)) ||
            !node_load(comparison->new, pair->path, &new, error))
            return false;
        node_redact(&new, pair->path);
        if (node_equal(&old, &new))
            return true;
    }
    changes_add(comparison->changes, pair->path, &old, &new);
    return true;
}

static void load_add(GArray *loads, int top, const char *path, Node *node) {
    NodeLoad load = {top, path, node};
    if (node_is_leaf(node) && !node->data && !node->large)
        g_array_append_val(loads, load);
}

static bool changes_load(const Comparison *comparison, GError **error) {
    g_autoptr(GArray) loads = g_array_new(false, false, sizeof(NodeLoad));
    for (unsigned i = 0; i < comparison->changes->len; i++) {
        Change *change = comparison->changes->pdata[i];
        load_add(loads, comparison->old, change->path, &change->old);
        load_add(loads, comparison->new, change->path, &change->new);
    }
    return nodes_load(loads, error);
}

static void changes_assess(const Comparison *comparison) {
    for (unsigned i = 0; i < comparison->changes->len; i++) {
        Change *change = comparison->changes->pdata[i];
        change->risk = comparison->names_only ? change_assess_unread(change) : change_assess(change);
        for (const char *const *path = comparison->protected; !change->risk && path && *path; path++)
            change->risk = path_below(change->path, *path) ? "you gave it as read-only" : NULL;
    }
}

/* Of git's own files only the risky ones count, and never as deleted. */
static bool gits_is_shown(const Comparison *comparison, const Pair *pair) {
    mode_t mode = pair->st[1].st_mode;
    if (comparison->copied_at || mode == 0)
        return false;
    if (S_ISDIR(mode))
        return !g_strv_contains(GIT_DATA_FOLDERS, path_name(pair->path));
    /* A new repository gets these with its commits. */
    g_autofree char *folder = g_path_get_dirname(pair->path);
    if (pair->folder[0] < 0 && str_equal(path_name(pair->path), "config") &&
        comparison->git.is_harmless(comparison->git.data, folder))
        return false;
    return !g_str_has_suffix(pair->path, ".sample") &&
           (risk_of_path(pair->path, true) || g_ascii_strcasecmp(path_name(pair->path), ".git") == 0);
}

static bool pair_is_tracked(const Comparison *comparison, const Pair *pair) {
    Scope *scope = pair->scope;
    if (project_tracks(comparison->project, pair->path))
        return true;
    if (scope->searches++ < SEARCHES_LIMIT) {
        g_autoptr(GPtrArray) some = comparison->git.tracked(comparison->git.data, scope->top, path_name(pair->path));
        return names_reach(some, pair->path);
    }
    if (!scope->tracked)
        scope->tracked = comparison->git.tracked(comparison->git.data, scope->top, "");
    return names_reach(scope->tracked, pair->path);
}

static bool pair_is_named(const Comparison *comparison, Pair *pair, bool whole) {
    bool leads = false;
    for (const char *const *path = comparison->paths; !pair->named && path && *path; path++) {
        leads = leads || path_below(*path, pair->path);
        pair->named = whole && str_equal(*path, pair->path);
    }
    return leads || pair->named;
}

/* A file that was there goes by the patterns that were there, so deleting .gitignore deletes nothing else. */
static bool pair_is_left_out(const Comparison *comparison, Pair *pair, bool whole) {
    if (path_is_gits(pair->path))
        return false;
    for (int side = 0; side < 2; side++) {
        mode_t mode = pair->st[side].st_mode ? pair->st[side].st_mode : pair->st[!side].st_mode;
        pair->ignored[side] =
            pair->ignored[side] || project_ignores(comparison->project, side ? comparison->new : comparison->old,
                                                   pair->scope->top, pair->path, S_ISDIR(mode));
    }
    if (!pair->ignored[pair->st[0].st_mode == 0] || pair_is_named(comparison, pair, whole))
        return false;
    return !pair_is_tracked(comparison, pair) &&
           !(comparison->included && names_reach(comparison->included, pair->path));
}

static void ignored_note(Comparison *comparison, const Pair *pair, guint64 files) {
    GPtrArray *paths = comparison->ignored_paths;
    comparison->ignored += files;
    if (files == 0 || pair->st[1].st_mode == 0)
        return;
    list_add(comparison->ignored_news, pair->path);
    if (paths->len == 0 || !str_equal(paths->pdata[paths->len - 1], pair->left_out))
        list_add(paths, pair->left_out);
}

static bool side_has_git(const Pair *pair, int side) {
    g_autofree char *path = path_join(path_name(pair->path), ".git");
    struct stat st;
    return S_ISDIR(pair->st[side].st_mode) && fstatat(pair->folder[side], path, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool children_compare(Comparison *comparison, const Pair *parent, GError **error);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool folder_compare(Comparison *comparison, Pair *pair, GError **error) {
    if (path_is_gits(pair->path) || !side_has_git(pair, 1) || (pair->left_out && !side_has_git(pair, 0)))
        return children_compare(comparison, pair, error);
    Scope scope = {pair->path};
    Pair top = *pair;
    top.scope = &scope;
    top.left_out = NULL;
    top.ignored[0] = top.ignored[1] = false;
    list_add(comparison->work_trees, pair->path);
    risks_add_nested(pair->path);
    bool compared = children_compare(comparison, &top, error);
    g_clear_pointer(&scope.tracked, g_ptr_array_unref);
    return compared;
}

/* Such files are only counted. After a fresh install all of them may differ, so only the first are read for that. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool left_out_compare(Comparison *comparison, Pair *pair, GError **error) {
    pair->left_out = pair->left_out ? pair->left_out : pair->path;
    bool folders = S_ISDIR(pair->st[0].st_mode) && S_ISDIR(pair->st[1].st_mode);
    if (folders && pair->hint)
        return folder_compare(comparison, pair, error);
    bool unread = pair->hint && S_ISREG(pair->st[1].st_mode) && comparison->ignored_read++ >= IGNORED_READ_LIMIT;
    if (unread || !pair_matches(comparison, pair))
        ignored_note(comparison, pair, pair->hint ? hint_files(pair->hint) : 1);
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool pair_compare(Comparison *comparison, Pair *pair, GError **error) {
    bool whole = false;
    if (!paths_lead_to(comparison->paths, pair->path, &whole))
        return true;
    for (int side = 0; side < 2; side++) {
        struct stat *st = &pair->st[side];
        if (pair->folder[side] >= 0 &&
            fstatat(pair->folder[side], path_name(pair->path), st, AT_SYMLINK_NOFOLLOW) < 0 && errno != ENOENT)
            return path_error("read", pair->path, error);
        if (!S_ISDIR(st->st_mode) && !S_ISREG(st->st_mode) && !S_ISLNK(st->st_mode))
            st->st_mode = 0;
    }
    if (pair->left_out)
        return left_out_compare(comparison, pair, error);
    bool folder = S_ISDIR(pair->st[0].st_mode) || S_ISDIR(pair->st[1].st_mode);
    bool gits = path_is_gits(pair->path);
    if ((gits && !gits_is_shown(comparison, pair)) ||
        (comparison->copied_at && project_hides_file(comparison->project, pair->folder[1], pair->path, &pair->st[1])))
        return true;
    bool matches = pair_matches(comparison, pair);
    if (matches && !folder)
        return true;
    if (pair_is_left_out(comparison, pair, whole))
        return left_out_compare(comparison, pair, error);
    if (!matches && whole && !(gits && S_ISDIR(pair->st[1].st_mode)) && !change_record(comparison, pair, error))
        return false;
    if (!folder)
        return true;
    return folder_compare(comparison, pair, error);
}

static GPtrArray *children_name(const Pair *parent, const int folders[2], bool deep) {
    g_autoptr(GPtrArray) names = list_new();
    g_autoptr(GList) hinted = deep ? NULL : hint_names(parent->hint);
    for (GList *link = hinted; link; link = link->next)
        list_add(names, link->data);
    for (int side = 0; deep && side < 2; side++) {
        g_autoptr(GPtrArray) entries = folder_list(folders[side]);
        if (!entries)
            return NULL;
        for (unsigned i = 0; i < entries->len; i++)
            list_add(names, ((FolderEntry *)entries->pdata[i])->name);
    }
    list_sort(names);
    return g_steal_pointer(&names);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool children_compare(Comparison *comparison, const Pair *parent, GError **error) {
    const char *name = *parent->path ? path_name(parent->path) : ".";
    bool is_folder[] = {S_ISDIR(parent->st[0].st_mode), S_ISDIR(parent->st[1].st_mode)};
    auto_fd int old = is_folder[0] ? folder_open(parent->folder[0], name) : -1;
    if (is_folder[0] && old < 0)
        return path_error("read", parent->path, error);
    auto_fd int new = is_folder[1] ? folder_open(parent->folder[1], name) : -1;
    /* A folder of the real project that the user can't read was not copied either. */
    if (is_folder[1] && new < 0) {
        if (((comparison->copied_at || parent->left_out) && errno == EACCES) || errno == EXDEV)
            return true;
        return path_error("read", parent->path, error);
    }
    bool deep = parent->deep || !parent->hint || parent->hint->deep || !is_folder[0] || !is_folder[1];
    errno = ENAMETOOLONG;
    g_autoptr(GPtrArray) names = parent->depth < DEPTH_LIMIT ? children_name(parent, (int[]){old, new}, deep) : NULL;
    if (!names)
        return path_error("read", parent->path, error);
    for (unsigned i = 0; i < names->len; i++) {
        g_autofree char *path = path_join(parent->path, names->pdata[i]);
        Hint *hint = parent->hint ? hint_get(parent->hint, names->pdata[i]) : NULL;
        Pair pair = {path,
                     {old, new},
                     .ignored = {parent->ignored[0], parent->ignored[1]},
                     .hint = hint,
                     .deep = deep,
                     .depth = parent->depth + 1,
                     .scope = parent->scope,
                     .left_out = parent->left_out,
                     .named = parent->named};
        if ((i == 0 || !str_equal(names->pdata[i], names->pdata[i - 1])) && !pair_compare(comparison, &pair, error))
            return false;
    }
    return true;
}

void comparison_clear(Comparison *comparison) {
    g_clear_pointer(&comparison->changes, g_ptr_array_unref);
    g_clear_pointer(&comparison->ignored_paths, g_ptr_array_unref);
    g_clear_pointer(&comparison->ignored_news, g_ptr_array_unref);
    g_clear_pointer(&comparison->work_trees, g_ptr_array_unref);
    comparison->ignored = 0;
    comparison->ignored_read = 0;
}

bool compare_run(Comparison *comparison, GError **error) {
    comparison_clear(comparison);
    comparison->changes = changes_new();
    comparison->ignored_paths = list_new();
    comparison->ignored_news = list_new();
    comparison->work_trees = list_new();
    Scope scope = {""};
    Pair top = {"",
                {comparison->old, comparison->new},
                {{.st_mode = S_IFDIR}, {.st_mode = S_IFDIR}},
                .hint = comparison->hints,
                .scope = &scope};
    bool compared = children_compare(comparison, &top, error);
    g_clear_pointer(&scope.tracked, g_ptr_array_unref);
    if (!compared || (!comparison->names_only && !changes_load(comparison, error)))
        return false;
    changes_assess(comparison);
    return true;
}
