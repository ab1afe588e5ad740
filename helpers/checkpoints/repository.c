#include "helpers/checkpoints/repository.h"

#include "common/trees/folder.h"

#define TEXT_LIMIT ((size_t)512 << 20)
#define REFS_DEPTH 16
/* Lists of stash entries are compared pair by pair. */
#define STASHES_LIMIT 10000

void repository_init(Repository *repository, const Session *session, const char *area, const char *prefix,
                     GPtrArray *differences) {
    auto_fd int top = session_open_area(session, area);
    *repository = (Repository){session->packs, tree_open(top, prefix, O_RDONLY | O_DIRECTORY), prefix,
                               g_hash_table_new(g_str_hash, g_str_equal)};
    for (unsigned i = 0; i < differences->len; i++) {
        Difference *difference = differences->pdata[i];
        if (g_str_has_prefix(difference->path, prefix))
            g_hash_table_insert(repository->differences, difference->path + strlen(prefix), difference);
    }
}

void repository_clear(Repository *repository) {
    fd_close(&repository->folder);
    g_hash_table_unref(repository->differences);
}

Difference *repository_difference(const Repository *repository, const char *path) {
    return g_hash_table_lookup(repository->differences, path);
}

GString *repository_read(const Repository *repository, View view, const char *path) {
    const Difference *difference = repository_difference(repository, path);
    if (!difference || view == VIEW_PRESENT || (view == VIEW_UNDONE && difference->spare))
        return tree_read(repository->folder, path, TEXT_LIMIT);
    const Entry *was = &difference->was;
    if (!S_ISREG(was->mode) || was->blob.size > TEXT_LIMIT)
        return NULL;
    g_autofree char *data = packs_read(repository->packs, &was->blob);
    return data ? g_string_new_len(data, (gssize)was->blob.size) : NULL;
}

void repository_spare(const Repository *repository, const char *path, const char *reason) {
    Difference *difference = repository_difference(repository, path);
    if (difference)
        difference->spare = reason;
}

void repository_merge(const Repository *repository, const char *path, const GString *text) {
    Difference *difference = repository_difference(repository, path);
    Blob blob = blob_measure(text->str, text->len);
    if (!difference || !packs_add(repository->packs, text->str, &blob) || !packs_flush(repository->packs))
        return;
    difference->was.blob = blob;
    if (!S_ISREG(difference->was.mode))
        difference->was.mode = difference->is.mode;
}

/* The ID with which text begins, or NULL. */
static char *id_parse(const char *text) {
    size_t length = strspn(text, "0123456789abcdef");
    return (length == 40 || length == 64) && strchr(" \n", text[length]) ? g_strndup(text, length) : NULL;
}

static int name_compare(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

static GStrv lines_read(const Repository *repository, View view, const char *path) {
    g_autoptr(GString) text = repository_read(repository, view, path);
    return g_strsplit_set(text ? text->str : "", "\n", -1);
}

GTree *repository_packed_refs(const Repository *repository, View view) {
    GTree *refs = g_tree_new_full(name_compare, NULL, g_free, g_free);
    g_auto(GStrv) lines = lines_read(repository, view, "packed-refs");
    for (char **line = lines; *line; line++) {
        char *id = strchr(*line, ' ') ? id_parse(*line) : NULL;
        if (id)
            g_tree_insert(refs, g_strdup(strchr(*line, ' ') + 1), id);
    }
    return refs;
}

static void loose_add(const Repository *repository, View view, const char *name, GTree *refs) {
    g_autoptr(GString) text = g_str_has_suffix(name, ".lock") ? NULL : repository_read(repository, view, name);
    char *id = text ? id_parse(text->str) : NULL;
    if (id)
        g_tree_insert(refs, g_strdup(name), id);
    else if (text)
        g_tree_remove(refs, name);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by REFS_DEPTH */
static void loose_walk(const Repository *repository, View view, const char *path, unsigned depth, GTree *refs) {
    auto_fd int folder = depth < REFS_DEPTH ? tree_open(repository->folder, path, O_RDONLY | O_DIRECTORY) : -1;
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *name = path_join(path, entry->name);
        if (entry->type == DT_DIR)
            loose_walk(repository, view, name, depth + 1, refs);
        else
            loose_add(repository, view, name, refs);
    }
}

GTree *repository_refs(const Repository *repository, View view) {
    GTree *refs = repository_packed_refs(repository, view);
    loose_walk(repository, view, "refs", 0, refs);
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, repository->differences);
    for (void *path; g_hash_table_iter_next(&iter, &path, NULL);)
        if (path_below(path, "refs"))
            loose_add(repository, view, path, refs);
    return refs;
}

char *repository_head(const Repository *repository, View view, const char *path) {
    g_autoptr(GString) text = repository_read(repository, view, path);
    if (text && g_str_has_prefix(text->str, "ref: "))
        return g_strdup(g_strchomp(text->str) + strlen("ref: "));
    return text ? id_parse(text->str) : NULL;
}

GPtrArray *repository_stashes(const Repository *repository, View view) {
    GPtrArray *stashes = list_new();
    g_auto(GStrv) lines = lines_read(repository, view, STASH_LOG);
    for (char **line = lines; *line && stashes->len < STASHES_LIMIT; line++) {
        g_autofree char *id = strchr(*line, ' ') ? id_parse(strchr(*line, ' ') + 1) : NULL;
        if (id)
            list_add(stashes, strchr(*line, ' ') + 1);
    }
    return stashes;
}

bool stashes_have(GPtrArray *stashes, const char *line) {
    size_t length = strcspn(line, " ");
    for (unsigned i = 0; i < stashes->len; i++)
        if (strncmp(stashes->pdata[i], line, length) == 0)
            return true;
    return false;
}

unsigned stashes_count_missing(GPtrArray *stashes, GPtrArray *others) {
    unsigned count = 0;
    for (unsigned i = 0; i < stashes->len; i++)
        count += !stashes_have(others, stashes->pdata[i]);
    return count;
}

char *ref_show(const char *name) {
    static const char *const kinds[][2] = {
        {BRANCHES, "branch "}, {"refs/tags/", "tag "}, {"refs/remotes/", "remote branch "}};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_str_has_prefix(name, kinds[i][0]))
            return g_strconcat(kinds[i][1], name + strlen(kinds[i][0]), NULL);
    return g_strdup(name);
}
