#include "helpers/guard/git-names.h"

#include "common/trees/folder.h"

#include <fnmatch.h>

#define DATA_FOLDERS STRV("objects", "refs", "logs", "lfs", "rr-cache", "reftable")
#define STATE_FOLDERS STRV("rebase-merge", "rebase-apply", "sequencer")
#define STRATEGIES STRV("ort", "recursive", "resolve", "octopus", "ours", "subtree")
#define TODO_COMMANDS                                                                                                  \
    STRV("", "pick", "p", "revert", "edit", "e", "reword", "r", "fixup", "f", "squash", "s", "break", "b", "label",    \
         "l", "reset", "t", "merge", "m", "update-ref", "u", "noop", "drop", "d")

/* Each also with ".lock" after it. */
static const char *const shared_files[] = {"HEAD",
                                           "*_HEAD",
                                           "AUTO_MERGE",
                                           "BISECT_*",
                                           "MERGE_*",
                                           "NOTES_MERGE_*",
                                           "*_EDITMSG",
                                           "SQUASH_MSG",
                                           "EDIT_DESCRIPTION",
                                           "description",
                                           "gc.log",
                                           "gc.pid",
                                           "gitdir",
                                           "index",
                                           "index.stash.*",
                                           "info/exclude",
                                           "info/refs",
                                           "info/refs_*",
                                           "info/sparse-checkout",
                                           "locked",
                                           "next-index-*",
                                           "packed-refs",
                                           "packed-refs.new",
                                           "shallow",
                                           "shallow_*",
                                           "sharedindex[._]*",
                                           NULL};

/* These count wherever a git folder could begin, and so by the end of the path. */
static const struct {
    const char *ending;
    GitName kind;
} guarded_files[] = {
    {"config", GIT_CONFIG},
    {"config.worktree", GIT_CONFIG},
    {"commondir", GIT_FILTERED},
    {"rebase-merge/git-rebase-todo", GIT_FILTERED},
    {"rebase-merge/strategy", GIT_FILTERED},
    {"rebase-apply/apply-opt", GIT_FILTERED},
    {"sequencer/opts", GIT_FILTERED},
    {"sequencer/todo", GIT_FILTERED},
    {"info/attributes", GIT_PRIVATE},
    {"objects/info/alternates", GIT_PRIVATE},
    {"objects/info/http-alternates", GIT_PRIVATE},
};

static bool path_ends_in(const char *path, const char *ending) {
    size_t rest = strlen(path) - strlen(ending);
    return g_str_has_suffix(path, ending) && (rest == 0 || path[rest - 1] == '/');
}

static bool path_below_any(const char *path, const char *const *folders) {
    for (; *folders; folders++)
        if (path_below(path, *folders))
            return true;
    return false;
}

/* What follows worktrees/NAME/, or else the whole path. */
static const char *worktree_skip(const char *path) {
    const char *rest = g_str_has_prefix(path, "worktrees/") ? strchr(path + strlen("worktrees/"), '/') : NULL;
    return rest ? rest + 1 : path;
}

static bool file_is_shared(const char *path) {
    if (strchr(path, '/') && (path_below_any(path, DATA_FOLDERS) || path_below_any(path, STATE_FOLDERS)))
        return true;
    for (const char *const *pattern = shared_files; *pattern; pattern++)
        if (fnmatch(*pattern, path, FNM_PATHNAME) == 0)
            return true;
    return false;
}

/* A submodule's name can have slashes, so its git folder can begin at any of them. */
static bool module_file_is_shared(const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_ascii_strcasecmp(path_name(parent), "hooks") == 0)
        return file_is_shared(path_name(path));
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/'))
        if (file_is_shared(slash + 1))
            return true;
    return false;
}

bool git_is_data(const char *path) {
    const char *own = worktree_skip(path);
    bool holds_alternates = str_equal(own, "objects") || (path_below(own, "objects") && strcasestr(own, "info"));
    return path_below_any(own, DATA_FOLDERS) && !holds_alternates;
}

/* Any folder with a HEAD can be a repository, with settings of its own. So a HEAD is shared only where git keeps one,
 * and there no settings are. */
static bool data_makes_repository(const char *path) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *name = g_ascii_strdown(path_name(path), -1);
    bool has_head = str_equal(folder, "logs") || fnmatch("refs/remotes/*", folder, FNM_PATHNAME) == 0 ||
                    fnmatch("logs/refs/remotes/*", folder, FNM_PATHNAME) == 0;
    if (has_head)
        return g_strv_contains(STRV("config", "config.worktree", "commondir"), name);
    return str_equal(path_name(path), "HEAD");
}

GitName git_file_kind(const char *path) {
    if (git_is_data(path) && strchr(worktree_skip(path), '/'))
        return data_makes_repository(worktree_skip(path)) ? GIT_PRIVATE : GIT_SHARED;
    /* The host's git renames a lock into place, so a guarded file's lock must not be shared either. */
    bool lock = g_str_has_suffix(path, ".lock");
    g_autofree char *locked = g_strndup(path, strlen(path) - (lock ? strlen(".lock") : 0));
    g_autofree char *folded = g_ascii_strdown(locked, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(guarded_files); i++)
        if (path_ends_in(folded, guarded_files[i].ending))
            return lock || !path_ends_in(locked, guarded_files[i].ending) ? GIT_PRIVATE : guarded_files[i].kind;
    if (strstr(path, "git-rebase-todo."))
        return g_str_has_suffix(path, ".backup") ? GIT_SHARED : GIT_PRIVATE;

    const char *own = worktree_skip(locked);
    if (!(path_below(own, "modules") ? module_file_is_shared(own) : file_is_shared(own)))
        return GIT_PRIVATE;
    return path_ends_in(path, "index") && !strstr(path, "/refs/") ? GIT_INDEX : GIT_SHARED;
}

bool git_folder_is_shared(const char *path) {
    return path_below_any(path, DATA_FOLDERS) || path_below_any(path, STATE_FOLDERS) ||
           path_below_any(path, STRV("info", "branches", "modules", "worktrees"));
}

/* A strategy that git doesn't know is the name of a program. */
static bool option_is_harmless(const char *line) {
    const char *value = g_str_has_prefix(line, "strategy = ") ? line + strlen("strategy = ") : NULL;
    if (value)
        return g_strv_contains(STRATEGIES, value);
    return str_equal(line, "[options]") ||
           (!strpbrk(line, "[\\") && (g_str_has_prefix(line, "strategy-option = ") || !strcasestr(line, "strategy")));
}

static bool line_is_harmless(const char *name, const char *whole) {
    g_autofree char *line = g_strstrip(g_strdup(whole));
    g_autofree char *command = g_strndup(line, strcspn(line, " \t"));
    if (str_equal(name, "opts"))
        return option_is_harmless(line);
    return line[0] == '#' || g_strv_contains(TODO_COMMANDS, command);
}

static bool file_is_harmless(const char *path, const char *text) {
    g_autofree char *word = g_strchomp(g_strdup(text));
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *above = g_path_get_dirname(folder);
    if (path_ends_in(path, "commondir"))
        return str_equal(word, "../..") && path_ends_in(above, "worktrees");
    if (path_ends_in(path, "strategy"))
        return g_strv_contains(STRATEGIES, word);
    /* Options for `git apply`, some of which choose where it writes. */
    return strspn(word, " '-=" G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS) == strlen(word) && !strstr(word, "--u") &&
           !strstr(word, "--b");
}

GString *git_filter(const char *path, const GString *text) {
    const char *name = path_name(path);
    if (strlen(text->str) != text->len)
        return NULL;
    if (g_strv_contains(STRV("commondir", "strategy", "apply-opt"), name))
        return file_is_harmless(path, text->str) ? g_string_new(text->str) : NULL;
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    GString *kept = g_string_new(NULL);
    for (char **line = lines; *line; line++)
        if (line_is_harmless(name, *line))
            g_string_append_printf(kept, line[1] ? "%s\n" : "%s", *line);
    return kept;
}
