#include "helpers/trees/git/shadow.h"

#include "common/patch/compare.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "helpers/trees/steps.h"

#define COPY_LIMIT ((size_t)1 << 30)
/* What a file takes at least, in memory. */
#define FILE_COST 4096
#define REFS_DEPTH 64
#define COPIED_NAMES STRV("HEAD", "index", "logs", "packed-refs", "refs", "reftable", "shallow")
#define SETTINGS                                                                                                       \
    "[core]\nrepositoryformatversion = 1\nbare = false\ncheckStat = minimal\ntrustctime = false\n"                     \
    "commitGraph = false\nmultiPackIndex = false\nlogAllRefUpdates = true\n[pack]\nuseBitmaps = false\n"               \
    "[user]\nname = sandboxd\nemail = sandboxd@localhost\n[extensions]\n"

static bool name_is_copied(const char *name) {
    return g_strv_contains(COPIED_NAMES, name) || g_str_has_prefix(name, "sharedindex.");
}

static bool own_file_write(const Shadow *shadow, const char *folder, const char *name, const char *text) {
    g_autofree char *path = g_build_filename(shadow->path, folder, name, NULL);
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0644, NULL);
}

static bool own_folder_make(const Shadow *shadow, const char *folder) {
    g_autofree char *path = g_build_filename(shadow->path, folder, NULL);
    return g_mkdir_with_parents(path, 0755) == 0;
}

static bool file_copy(Shadow *shadow, int folder, const char *path) {
    struct stat st;
    g_autoptr(GString) text = tree_read(folder, path_name(path), shadow->room);
    if (!text || fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    errno = EFBIG;
    if (text->len + FILE_COST > shadow->room)
        return false;
    shadow->room -= text->len + FILE_COST;
    /* git would open and delete whatever this list names. */
    errno = EINVAL;
    if (str_equal(path_name(path), "tables.list") && memchr(text->str, '/', text->len))
        return false;
    g_autofree char *target = g_build_filename(shadow->path, path, NULL);
    auto_fd int file = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    /* An index's own time tells git which of its entries to doubt. */
    if (file < 0 || !fd_write_all(file, text->str, text->len) ||
        futimens(file, (struct timespec[]){st.st_atim, st.st_mtim}) < 0)
        return false;
    g_hash_table_insert(shadow->copied, g_strdup(path), g_string_free_to_bytes(g_steal_pointer(&text)));
    return true;
}

/* At a depth of 0 the folder is a git folder, of which only some names are copied. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by REFS_DEPTH */
static bool folder_copy(Shadow *shadow, int top, const char *path, unsigned depth, GError **error) {
    auto_fd int folder = tree_open(top, path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder >= 0 && depth < REFS_DEPTH ? folder_list(folder) : NULL;
    if (!entries || !own_folder_make(shadow, path))
        return path_error("read", path, error);
    for (unsigned i = 0; i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *child = path_join(path, entry->name);
        if (depth == 0 && !name_is_copied(entry->name))
            continue;
        if (entry->type == DT_DIR && !folder_copy(shadow, top, child, depth + 1, error))
            return false;
        errno = EINVAL;
        if (entry->type != DT_DIR && !file_copy(shadow, folder, child))
            return path_error("read", child, error);
    }
    return true;
}

static bool worktrees_copy(Shadow *shadow, int top, GError **error) {
    auto_fd int folder = folder_open(top, "worktrees");
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *path = path_join("worktrees", entry->name);
        if (entry->type != DT_DIR)
            continue;
        if (!folder_copy(shadow, top, path, 0, error))
            return false;
        if (!own_file_write(shadow, path, "commondir", "../..\n"))
            return path_error("copy", path, error);
    }
    return true;
}

/* The sandbox's list of other object stores could name any of the user's repositories, so the host's counts. */
static GString *alternates_build(const Repository *repository) {
    GString *text = g_string_new("../borrowed\n");
    g_autofree char *real = repository_real_path(repository);
    g_autofree char *objects = g_build_filename(real, "objects", NULL);
    g_autofree char *path = g_build_filename(objects, "info/alternates", NULL);
    g_autoptr(GitDir) counterpart = repository_open_real(repository);
    g_autoptr(GString) listed = counterpart ? file_read(AT_FDCWD, path, CONFIG_LIMIT) : NULL;
    g_auto(GStrv) lines = g_strsplit(listed ? listed->str : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *store = **line && **line != '#' ? g_canonicalize_filename(*line, objects) : NULL;
        if (store && !strchr(store, '\n'))
            g_string_append_printf(text, "%s\n", store);
    }
    return text;
}

static bool objects_borrow(const Shadow *shadow, const Repository *repository, const View *view, int top) {
    auto_fd int objects = folder_open(top, "objects");
    g_autoptr(GPtrArray) entries = objects >= 0 ? folder_list(objects) : NULL;
    g_autoptr(GString) alternates = alternates_build(repository);
    if (!entries || !own_folder_make(shadow, "borrowed") || !own_folder_make(shadow, "objects/info") ||
        !own_folder_make(shadow, "objects/pack") ||
        !own_file_write(shadow, "objects/info", "alternates", alternates->str))
        return false;
    for (unsigned i = 0; i < entries->len; i++) {
        const char *name = ((FolderEntry *)entries->pdata[i])->name;
        bool loose = strlen(name) == 2 && g_ascii_isxdigit(name[0]) && g_ascii_isxdigit(name[1]);
        g_autofree char *source = g_build_filename(view->path, repository->folder, "objects", name, NULL);
        g_autofree char *link = g_build_filename(shadow->path, "borrowed", name, NULL);
        if ((loose || str_equal(name, "pack")) && symlink(source, link) < 0)
            return false;
    }
    return true;
}

static bool settings_write(Shadow *shadow, int top) {
    g_autoptr(GString) original = tree_read(top, "config", CONFIG_LIMIT);
    g_autoptr(GString) none = g_string_new(NULL);
    shadow->settings = config_parse(original ? original : none);
    struct stat st;
    shadow->sha256 = shadow->settings && str_equal(config_get(shadow->settings, "extensions.objectformat"), "sha256");
    shadow->reftable = fstatat(top, "reftable", &st, AT_SYMLINK_NOFOLLOW) == 0;
    g_autofree char *text = g_strconcat(SETTINGS, shadow->sha256 ? "objectformat = sha256\n" : "",
                                        shadow->reftable ? "refstorage = reftable\n" : "", NULL);
    return own_folder_make(shadow, "refs") && own_file_write(shadow, "", "config", text);
}

Shadow *shadow_open(const Repository *repository, const View *view, GError **error) {
    g_autoptr(Shadow) shadow = g_new0(Shadow, 1);
    shadow->path = scratch_path("shadow");
    shadow->git = shadow_enter(shadow, repository->own);
    shadow->copied = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    shadow->room = COPY_LIMIT;
    auto_fd int top = tree_open(view->fd, repository->folder, O_PATH | O_DIRECTORY);
    if (!folder_copy(shadow, top, "", 0, error) || !worktrees_copy(shadow, top, error))
        return NULL;
    if (!objects_borrow(shadow, repository, view, top) || !settings_write(shadow, top)) {
        path_error("copy", repository->folder, error);
        return NULL;
    }
    return g_steal_pointer(&shadow);
}

void shadow_free(Shadow *shadow) {
    gitdir_free(shadow->git);
    g_free(shadow->path);
    g_clear_pointer(&shadow->settings, g_ptr_array_unref);
    g_hash_table_unref(shadow->copied);
    g_free(shadow);
}

GPtrArray *shadow_worktrees(const Shadow *shadow) {
    GPtrArray *worktrees = list_new();
    g_autofree char *folder = g_build_filename(shadow->path, "worktrees", NULL);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    list_add(worktrees, "");
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        g_ptr_array_add(worktrees, path_join("worktrees", name));
    list_sort(worktrees);
    return worktrees;
}

GitDir *shadow_enter(const Shadow *shadow, const char *worktree) {
    g_autofree char *path = g_build_filename(shadow->path, worktree, NULL);
    return gitdir_new(path, NULL, true);
}

GPtrArray *shadow_stashes(const Shadow *shadow, GError **error) {
    return gitdir_list(shadow->git, STRV("rev-list", "--walk-reflogs", "refs/stash", "--"), NULL, '\n', error);
}

bool shadow_collect_tips(const Shadow *shadow, GPtrArray *tips, GError **error) {
    g_autoptr(GTree) refs = gitdir_refs(shadow->git, error);
    if (!refs)
        return false;
    for (GTreeNode *node = g_tree_node_first(refs); node; node = g_tree_node_next(node))
        list_add(tips, g_tree_node_value(node));
    GPtrArray *stashes = g_tree_lookup(refs, "refs/stash") ? shadow_stashes(shadow, error) : list_new();
    if (!stashes)
        return false;
    g_ptr_array_extend_and_steal(tips, stashes);
    g_autoptr(GPtrArray) worktrees = shadow_worktrees(shadow);
    for (const char *const *worktree = list_strv(worktrees); *worktree; worktree++) {
        g_autoptr(GitDir) git = shadow_enter(shadow, *worktree);
        char *head = gitdir_commit(git, "HEAD");
        if (head)
            g_ptr_array_add(tips, head);
    }
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the copy, and the refs that git adds */
static bool changes_collect(const Shadow *shadow, int top, const char *path, GPtrArray *steps, GError **error) {
    auto_fd int folder = tree_open(top, path, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *child = path_join(path, entry->name);
        bool is_ours = g_strv_contains(STRV("borrowed", "config", "objects", "objects/info"), child) ||
                       (g_str_has_prefix(child, "worktrees/") && str_equal(entry->name, "commondir"));
        g_auto(Node) old = {0};
        g_auto(Node) new = {0};
        if (is_ours)
            continue;
        if (entry->type == DT_DIR) {
            if (!changes_collect(shadow, top, child, steps, error))
                return false;
            continue;
        }
        if (!node_load(top, child, &new, error))
            return false;
        Node before = {new.mode, g_hash_table_lookup(shadow->copied, child)};
        if (!before.data || !node_has_same_data(&before, &new))
            changes_add(steps, child, &old, &new);
    }
    return true;
}

GPtrArray *shadow_changes(const Shadow *shadow, GError **error) {
    g_autoptr(GPtrArray) steps = changes_new();
    auto_fd int top = open(shadow->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!changes_collect(shadow, top, "objects", steps, error) || !changes_collect(shadow, top, "", steps, error))
        return NULL;
    g_autoptr(GList) paths = g_hash_table_get_keys(shadow->copied);
    for (GList *link = paths; link; link = link->next) {
        struct stat st;
        if (fstatat(top, link->data, &st, AT_SYMLINK_NOFOLLOW) < 0)
            changes_add(steps, link->data, &(Node){S_IFREG}, &(Node){0});
    }
    return g_steal_pointer(&steps);
}

bool shadow_store(const Repository *repository, GPtrArray *steps, GError **error) {
    auto_fd int folder = tree_open(repository->tree->writable, repository->folder, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        return path_error("write", repository->folder, error);
    auto_fd int own = tree_open(folder, repository->own, O_PATH | O_DIRECTORY);
    struct stat before;
    struct stat after;
    bool has_index = fstatat(own, "index", &before, AT_SYMLINK_NOFOLLOW) == 0;
    if (!steps_play(steps, folder, STEPS_FORCE, NULL, error))
        return false;
    /* With a later time, git would miss an edit that was made in the second in which the file was staged. */
    if (has_index && fstatat(own, "index", &after, AT_SYMLINK_NOFOLLOW) == 0 && after.st_ino != before.st_ino)
        utimensat(own, "index", (struct timespec[]){before.st_atim, before.st_mtim}, AT_SYMLINK_NOFOLLOW);
    return true;
}
