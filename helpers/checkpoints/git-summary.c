#include "helpers/checkpoints/git-summary.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "helpers/checkpoints/repository.h"

#define LINES_LIMIT 1000
#define REPOSITORIES_LIMIT 100
#define ROUTINE_NAMES                                                                                                  \
    STRV("objects", "refs", "logs", "lfs", "rr-cache", "branches", "packed-refs", "index", "config", "description",    \
         "info/refs", "HEAD", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG")

typedef struct {
    const Repository *repository;
    const char *place; /* what each line ends in */
    GPtrArray *lines;
} Summary;

static void G_GNUC_PRINTF(2, 3) line_add(const Summary *summary, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *line = g_strconcat(text, summary->place, NULL);
    if (summary->lines->len < LINES_LIMIT)
        g_ptr_array_add(summary->lines, g_utf8_make_valid(line, -1));
    else if (summary->lines->len == LINES_LIMIT)
        list_add(summary->lines, "and more");
}

/* Where the path within its repository begins; NULL if it is in none. */
static const char *path_in_repository(const char *area, const char *path) {
    if (!str_equal(area, AREA_WORKSPACE))
        return path;
    if (g_str_has_prefix(path, ".git/"))
        return path + strlen(".git/");
    const char *found = strstr(path, "/.git/");
    return found ? found + strlen("/.git/") : NULL;
}

/* The rest of a path in a linked worktree's folder; any other path as it is. */
static const char *worktree_skip(const char *path) {
    const char *slash = g_str_has_prefix(path, "worktrees/") ? strchr(path + strlen("worktrees/"), '/') : NULL;
    return slash ? slash + 1 : path;
}

bool git_path_is_routine(const char *area, const char *path) {
    const char *inside = path_in_repository(area, path);
    if (!inside)
        return false;
    for (const char *const *name = ROUTINE_NAMES; *name; name++)
        if (path_below(worktree_skip(inside), *name))
            return true;
    return g_str_has_suffix(inside, ".sample") || strstr(inside, "/objects/") || strstr(inside, "/logs/");
}

static void refs_summarize(const Summary *summary) {
    g_autoptr(GTree) now = repository_refs(summary->repository, VIEW_PRESENT);
    g_autoptr(GTree) after = repository_refs(summary->repository, VIEW_UNDONE);
    g_tree_remove(now, STASH);
    g_tree_remove(after, STASH);
    for (GTreeNode *node = g_tree_node_first(now); node; node = g_tree_node_next(node)) {
        g_autofree char *shown = ref_show(g_tree_node_key(node));
        const char *from = g_tree_node_value(node);
        const char *to = g_tree_lookup(after, g_tree_node_key(node));
        if (!to)
            line_add(summary, "removes %s, which is at %.7s", shown, from);
        else if (!str_equal(from, to))
            line_add(summary, "%s goes back from %.7s to %.7s", shown, from, to);
    }
    for (GTreeNode *node = g_tree_node_first(after); node; node = g_tree_node_next(node)) {
        g_autofree char *shown = ref_show(g_tree_node_key(node));
        if (!g_tree_lookup(now, g_tree_node_key(node)))
            line_add(summary, "restores %s at %.7s", shown, (char *)g_tree_node_value(node));
    }
}

static char *head_show(const Repository *repository, View view, const char *path) {
    g_autofree char *head = repository_head(repository, view, path);
    if (!head)
        return g_strdup("nothing");
    return strchr(head, '/') ? ref_show(head) : g_strndup(head, 7);
}

static void heads_summarize(const Summary *summary) {
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, summary->repository->differences);
    for (void *path; g_hash_table_iter_next(&iter, &path, NULL);) {
        if (!str_equal(worktree_skip(path), "HEAD"))
            continue;
        g_autofree char *from = head_show(summary->repository, VIEW_PRESENT, path);
        g_autofree char *to = head_show(summary->repository, VIEW_UNDONE, path);
        if (!str_equal(from, to))
            line_add(summary, "%s goes back from %s to %s", (char *)path, from, to);
    }
}

/* Names each of stashes that others doesn't have by its message. */
static void stashes_summarize(const Summary *summary, const char *verb, GPtrArray *stashes, GPtrArray *others) {
    for (unsigned i = 0; i < stashes->len; i++) {
        const char *line = stashes->pdata[i];
        const char *tab = strchr(line, '\t');
        if (!stashes_have(others, line))
            line_add(summary, "%s the stash entry %.7s (%.72s)", verb, line, tab ? tab + 1 : "no message");
    }
}

static GPtrArray *remotes_read(const Repository *repository, View view) {
    g_autoptr(GString) text = repository_read(repository, view, "config");
    g_autoptr(GPtrArray) entries = text ? config_parse(text) : NULL;
    GPtrArray *names = list_new();
    for (unsigned i = 0; entries && i < entries->len && names->len < LINES_LIMIT; i++) {
        const char *key = ((ConfigEntry *)entries->pdata[i])->key;
        const char *name = strchr(key, '.') + 1;
        if (g_str_has_prefix(key, "remote.") && g_str_has_suffix(name, ".url"))
            g_ptr_array_add(names, g_strndup(name, strlen(name) - strlen(".url")));
    }
    return names;
}

/* Values may hold a login, so none is shown. */
static void settings_summarize(const Summary *summary) {
    const Difference *difference = repository_difference(summary->repository, "config");
    if (!difference || difference->spare)
        return;
    g_autoptr(GPtrArray) now = remotes_read(summary->repository, VIEW_PRESENT);
    g_autoptr(GPtrArray) after = remotes_read(summary->repository, VIEW_UNDONE);
    line_add(summary, "the settings go back");
    for (unsigned i = 0; i < now->len; i++)
        if (!list_has(after, now->pdata[i]))
            line_add(summary, "removes the remote %s", (char *)now->pdata[i]);
    for (unsigned i = 0; i < after->len; i++)
        if (!list_has(now, after->pdata[i]))
            line_add(summary, "restores the remote %s", (char *)after->pdata[i]);
}

static void repository_summarize(const Summary *summary) {
    const Difference *head = repository_difference(summary->repository, "HEAD");
    if (head && !head->spare && (!head->was.mode || !head->is.mode))
        line_add(summary, "%s the repository", head->was.mode ? "restores" : "removes");
    else
        heads_summarize(summary);
    refs_summarize(summary);
    g_autoptr(GPtrArray) now = repository_stashes(summary->repository, VIEW_PRESENT);
    g_autoptr(GPtrArray) after = repository_stashes(summary->repository, VIEW_UNDONE);
    stashes_summarize(summary, "drops", now, after);
    stashes_summarize(summary, "restores", after, now);
    settings_summarize(summary);
}

void git_summarize(const Session *session, const char *area, GPtrArray *differences, GPtrArray *lines) {
    g_autoptr(GPtrArray) prefixes = list_new();
    for (unsigned i = 0; i < differences->len && prefixes->len < REPOSITORIES_LIMIT; i++) {
        const Difference *difference = differences->pdata[i];
        const char *inside = path_in_repository(area, difference->path);
        g_autofree char *prefix = inside ? g_strndup(difference->path, (size_t)(inside - difference->path)) : NULL;
        if (prefix && !difference->spare)
            list_add_unique(prefixes, prefix);
    }
    for (unsigned i = 0; i < prefixes->len; i++) {
        const char *prefix = prefixes->pdata[i];
        int length = (int)strlen(prefix) - (int)strlen("/.git/");
        g_autofree char *place = length > 0 ? g_strdup_printf(", in %.*s", length, prefix) : g_strdup("");
        g_auto(Repository) repository;
        repository_init(&repository, session, area, prefix, differences);
        repository_summarize(&(Summary){&repository, place, lines});
    }
}
