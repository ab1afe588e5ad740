#include "helpers/trees/git/repositories.h"

#include "common/base/path.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-index.h"
#include "common/trees/git-settings.h"
#include "common/trees/risk.h"

#include <linux/openat2.h>

#define BUSY_NAMES                                                                                                     \
    STRV("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply", "index.lock",  \
         "HEAD.lock")
#define STATE_NAMES STRV("HEAD", "refs", "packed-refs", "reftable", "logs", "objects", "worktrees")

void repository_free(Repository *repository) {
    g_free(repository->folder);
    g_free(repository->own);
    g_free(repository->work_tree);
    g_free(repository->name);
    g_free(repository);
}

static GString *folder_read(const Tree *tree, const char *folder, const char *name, size_t limit) {
    g_autofree char *path = path_join(folder, name);
    return tree_read(tree->seen.fd, path, limit);
}

static Repository *repository_new(const Views *views, const Tree *tree, const char *folder, const char *own,
                                  const char *work_tree) {
    if (!view_has(tree->seen.fd, folder, "objects"))
        return NULL;
    const char *name = folder;
    if (work_tree && views_locate(views, work_tree, &name) != &views->work)
        name = folder;
    Repository repository = {tree, g_strdup(folder), g_strdup(own), g_strdup(work_tree), g_strdup(*name ? name : ".")};
    return g_memdup2(&repository, sizeof repository);
}

/* path is the absolute git folder of a work tree. */
static Repository *repository_from(const Views *views, const char *path, const char *work_tree) {
    const char *rest = NULL;
    const Tree *tree = views_locate(views, path, &rest);
    if (!tree)
        return NULL;
    g_autofree char *parent = g_path_get_dirname(rest);
    if (!str_equal(path_name(parent), "worktrees") || !view_has(tree->seen.fd, rest, "commondir"))
        return repository_new(views, tree, rest, "", work_tree);
    size_t length = strlen(parent) - strlen("worktrees");
    g_autofree char *common = g_strndup(rest, length > 0 ? length - 1 : 0);
    return repository_new(views, tree, common, rest + length, work_tree);
}

Repository *repository_of_project(const Views *views, GVariant *about) {
    g_autoptr(GVariant) git = dict_child(about, "git");
    if (!dict_has(git, "own"))
        return NULL;
    Repository *repository = repository_from(views, dict_string(git, "own"), dict_string(git, "top"));
    if (repository)
        g_clear_pointer(&repository->name, g_free);
    return repository;
}

/* The absolute git folder of a work tree. pointer is its .git, or NULL if that is no file. */
static char *pointer_follow(GString *pointer, const char *work_tree) {
    if (pointer && !g_str_has_prefix(pointer->str, "gitdir: "))
        return NULL;
    return g_canonicalize_filename(pointer ? g_strchomp(pointer->str) + strlen("gitdir: ") : ".git", work_tree);
}

Repository *repository_at(const Views *views, const char *path) {
    g_autofree char *work_tree = g_build_filename(views->work.real, path, NULL);
    g_autoptr(GString) pointer = folder_read(&views->work, path, ".git", PATH_MAX);
    g_autofree char *own = pointer_follow(pointer, work_tree);
    return own ? repository_from(views, own, work_tree) : NULL;
}

typedef struct {
    const Views *views;
    const Tree *tree;
    const Repository *project; /* may be NULL */
    GPtrArray *found;
} Search;

/* A submodule's git folder names its work tree. */
static char *work_tree_find(const Search *search, const char *folder) {
    g_autofree char *real = g_build_filename(search->tree->real, folder, NULL);
    if (str_equal(path_name(folder), ".git"))
        return g_path_get_dirname(real);
    g_autoptr(GString) text = folder_read(search->tree, folder, "config", CONFIG_LIMIT);
    g_autoptr(GPtrArray) settings = text ? config_parse(text) : NULL;
    const char *named = settings ? config_get(settings, "core.worktree") : NULL;
    g_autofree char *path = named ? g_canonicalize_filename(named, real) : NULL;
    return path && path_within(path, search->views->work.real) ? g_steal_pointer(&path) : NULL;
}

static void repository_consider(Search *search, const char *folder) {
    const Repository *project = search->project;
    bool is_project = project && project->tree == search->tree && str_equal(project->folder, folder);
    g_autofree char *work_tree = is_project ? g_strdup(project->work_tree) : work_tree_find(search, folder);
    g_autoptr(Repository) repository =
        repository_new(search->views, search->tree, folder, is_project ? project->own : "", work_tree);
    if (!repository)
        return;
    if (is_project)
        g_clear_pointer(&repository->name, g_free);
    for (const char *const *name = STATE_NAMES; *name; name++) {
        if (repository_has_written(repository, *name)) {
            g_ptr_array_add(search->found, g_steal_pointer(&repository));
            return;
        }
    }
}

typedef enum {
    PLACE_FILES,
    PLACE_GIT,
    PLACE_WORKTREES, /* in a git folder */
    PLACE_LINKED,    /* a linked worktree's folder, which is part of the repository above it */
    PLACE_MODULES,   /* on the way to a submodule's git folder, whose name can have slashes */
    PLACE_NONE,
} Place;

static Place place_below(const Search *search, Place place, const char *path) {
    const char *name = path_name(path);
    if (place == PLACE_FILES)
        return str_equal(name, ".git") ? PLACE_GIT : PLACE_FILES;
    if (place == PLACE_WORKTREES)
        return PLACE_LINKED;
    if (place == PLACE_MODULES) {
        bool is_git = view_has(search->tree->seen.fd, path, "HEAD") || view_has(search->tree->base.fd, path, "HEAD");
        return is_git ? PLACE_GIT : PLACE_MODULES;
    }
    if (str_equal(name, "modules"))
        return PLACE_MODULES;
    return place == PLACE_GIT && str_equal(name, "worktrees") ? PLACE_WORKTREES : PLACE_NONE;
}

static bool hint_leads_on(const Hint *hint, const char *name, Place place) {
    return (hint->filled || hint->moved) && (place != PLACE_FILES || hint->may_hold_git || str_equal(name, ".git"));
}

/* A folder that was moved holds more than its hints know, so it is read. hint may be NULL then. */
static GPtrArray *folders_name(const Search *search, Hint *hint, const char *path, Place place, bool moved) {
    GPtrArray *names = list_new();
    auto_fd int folder = moved ? tree_open(search->tree->seen.fd, path, O_RDONLY | O_DIRECTORY) : -1;
    g_autoptr(GPtrArray) entries = folder >= 0 ? folder_list(folder) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++)
        if (((FolderEntry *)entries->pdata[i])->type == DT_DIR)
            list_add(names, ((FolderEntry *)entries->pdata[i])->name);
    g_autoptr(GList) hinted = moved ? NULL : hint_names(hint);
    for (GList *link = hinted; link; link = link->next)
        if (hint_leads_on(hint_get(hint, link->data), link->data, place))
            list_add(names, link->data);
    list_sort(names);
    return names;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by PATH_MAX */
static void hints_search(Search *search, Hint *hint, const char *path, Place place) {
    bool moved = !hint || hint->moved;
    g_autoptr(GPtrArray) names = folders_name(search, hint, path, place, moved);
    for (const char *const *name = list_strv(names); *name; name++) {
        g_autofree char *below = path_join(path, *name);
        Place next = place_below(search, place, below);
        if (next != PLACE_NONE)
            hints_search(search, moved ? NULL : hint_get(hint, *name), below, next);
    }
    if (place == PLACE_GIT)
        repository_consider(search, path);
}

static size_t repository_depth(const Repository *repository) {
    return repository->name ? strlen(repository->name) : 0;
}

static int depth_compare(const void *a, const void *b) {
    size_t first = repository_depth(*(Repository *const *)a);
    size_t second = repository_depth(*(Repository *const *)b);
    return (first < second) - (first > second);
}

GPtrArray *repositories_changed(const Views *views, GVariant *about) {
    g_autoptr(Repository) project = repository_of_project(views, about);
    Search search = {views, &views->work, project, g_ptr_array_new_with_free_func((GDestroyNotify)repository_free)};
    hints_search(&search, views->work.hints, "", PLACE_FILES);
    search.tree = &views->git;
    if (views->git.real)
        hints_search(&search, views->git.hints, "", PLACE_GIT);
    g_ptr_array_sort(search.found, depth_compare);
    return search.found;
}

bool repository_is_old(const Repository *repository) {
    return view_has(repository->tree->base.fd, repository->folder, "objects");
}

bool repository_is_independent(const Repository *repository) {
    return !repository->name || (!*repository->own && str_equal(path_name(repository->folder), ".git"));
}

bool repository_is_busy(const Repository *repository) {
    g_autofree char *own = g_build_path("/", ".", repository->folder, repository->own, NULL);
    for (const char *const *name = BUSY_NAMES; *name; name++)
        if (view_has(repository->tree->seen.fd, own, *name))
            return true;
    return false;
}

char *repository_real_path(const Repository *repository) {
    return g_build_filename(repository->tree->real, repository->folder, NULL);
}

static bool real_has(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    auto_fd int thing = file_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    return thing >= 0;
}

/* Whether the host's own .git in a work tree leads to that git folder. */
static bool real_leads_to(const char *work_tree, const char *own) {
    if (!work_tree || !real_has(work_tree, ".git"))
        return false;
    auto_fd int folder = file_open(AT_FDCWD, work_tree, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    g_autoptr(GString) pointer = tree_read(folder, ".git", PATH_MAX);
    g_autofree char *found = pointer_follow(pointer, work_tree);
    return str_equal(found, own);
}

bool repository_place_is_taken(const Repository *repository) {
    g_autofree char *common = repository_real_path(repository);
    return real_has(common, "HEAD") || real_has(common, "commondir");
}

GitDir *repository_open_real(const Repository *repository) {
    g_autofree char *common = repository_real_path(repository);
    g_autofree char *own = g_build_filename(common, repository->own, NULL);
    if (!real_has(common, "objects") || !real_has(own, "HEAD"))
        return NULL;
    /* Only for the project's own repository do both paths come from the host. */
    bool has_files = repository->name ? real_leads_to(repository->work_tree, own)
                                      : repository->work_tree && real_has(repository->work_tree, ".git");
    /* Any other folder may only look like git's, with files that the sandbox wrote and apply brought. */
    bool is_gits = !repository->name || path_is_gits(repository->folder) || repository->tree->is_git;
    if (!has_files && !is_gits)
        return NULL;
    return gitdir_new(own, has_files ? repository->work_tree : NULL, false);
}

char *repository_place(const Repository *repository, const Views *views, const char *path) {
    g_autofree char *whole = repository->work_tree ? g_build_filename(repository->work_tree, path, NULL) : NULL;
    const char *rest = NULL;
    return whole && path_is_clean(whole) && views_locate(views, whole, &rest) == &views->work ? g_strdup(rest) : NULL;
}

/* NULL if nothing there can differ. */
static Hint *hint_find(const Repository *repository, const char *path) {
    g_autofree char *whole = g_build_path("/", repository->folder, path, NULL);
    g_auto(GStrv) names = g_strsplit(whole, "/", -1);
    Hint *hint = repository->tree->hints;
    Hint *moved = NULL;
    for (char **name = names; *name && hint; name++) {
        Hint *child = hint_get(hint, *name);
        moved = hint->moved ? hint : moved;
        if (!child)
            return hint->deep ? hint : moved;
        hint = child;
    }
    return hint;
}

bool repository_has_written(const Repository *repository, const char *path) {
    return hint_find(repository, path) != NULL;
}

guint64 repository_written(const Repository *repository) {
    Hint *hint = hint_find(repository, "");
    return hint ? hint_files(hint) : 0;
}

bool repository_is_harmless(const Tree *tree, const char *folder) {
    g_autofree char *file = g_build_filename(tree->real, folder, "config", NULL);
    g_autoptr(GString) text = folder_read(tree, folder, "config", CONFIG_LIMIT);
    if (!text)
        return !view_has(tree->seen.fd, folder, "config");
    g_autoptr(GPtrArray) settings = config_parse(text);
    for (unsigned i = 0; settings && i < settings->len; i++) {
        const ConfigEntry *entry = settings->pdata[i];
        if (!setting_is_safe(file, entry->key, entry->value))
            return false;
    }
    return settings != NULL;
}

GPtrArray *repository_tracked(const Repository *repository, const Views *views, const char *part, bool only_unmerged) {
    g_autofree char *own = *repository->own ? path_join(repository->folder, repository->own) : NULL;
    g_autoptr(GString) index = folder_read(repository->tree, own ? own : repository->folder, "index", INDEX_LIMIT);
    g_autoptr(GString) config = folder_read(repository->tree, repository->folder, "config", CONFIG_LIMIT);
    g_auto(IndexReader) reader = index_reader_new(index, index_hash_size(config));
    GPtrArray *names = list_new();
    while (index_read(&reader)) {
        bool wanted = (reader.unmerged || !only_unmerged) && strstr(reader.name->str, part);
        char *place = wanted ? repository_place(repository, views, reader.name->str) : NULL;
        if (place)
            g_ptr_array_add(names, place);
    }
    list_sort(names);
    return names;
}
