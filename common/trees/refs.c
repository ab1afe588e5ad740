#include "common/trees/refs.h"

#include "common/base/path.h"
#include "common/trees/folder.h"

#include <linux/openat2.h>

#define PACKED_LIMIT ((size_t)64 << 20)
#define LOOSE_LIMIT 4096
#define REFS_DEPTH 16
#define TIPS_LIMIT 1000

static void ref_add(GTree *refs, const char *name, const char *text) {
    size_t length = strspn(text, "0123456789abcdef");
    if ((length == 40 || length == 64) && strchr(" \n", text[length]))
        g_tree_insert(refs, g_strdup(name), g_strndup(text, length));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by REFS_DEPTH */
static void loose_read(GTree *refs, int repository, const char *path, unsigned depth) {
    auto_fd int folder = depth < REFS_DEPTH ? tree_open(repository, path, O_RDONLY | O_DIRECTORY) : -1;
    g_autoptr(GPtrArray) entries = folder_list(folder);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *name = path_join(path, entry->name);
        g_autoptr(GString) text = entry->type == DT_REG ? tree_read(folder, entry->name, LOOSE_LIMIT) : NULL;
        if (text)
            ref_add(refs, name, text->str);
        else if (entry->type == DT_DIR)
            loose_read(refs, repository, name, depth + 1);
    }
}

/* All but the newest stash are only in its log. */
static void stashes_read(GTree *refs, int repository) {
    g_autoptr(GString) log = tree_read(repository, "logs/refs/stash", PACKED_LIMIT);
    g_auto(GStrv) lines = g_strsplit(log ? g_strchomp(log->str) : "", "\n", -1);
    for (char **line = lines; *line && line[1]; line++) {
        const char *id = strchr(*line, ' ') ? strchr(*line, ' ') + 1 : "";
        g_autofree char *name = g_strdup_printf("refs/stash-%.12s", id);
        ref_add(refs, name, id);
    }
}

/* *current is the branch that is checked out. */
static GTree *refs_read(int top, const char *folder, const char *head, char **current) {
    GTree *refs = g_tree_new_full((GCompareDataFunc)(void (*)(void))strcmp, NULL, g_free, g_free);
    auto_fd int repository = tree_open(top, folder, O_PATH | O_DIRECTORY);
    g_autoptr(GString) packed = tree_read(repository, "packed-refs", PACKED_LIMIT);
    g_autoptr(GString) pointer = tree_read(repository, head, LOOSE_LIMIT);
    g_auto(GStrv) lines = g_strsplit(packed ? packed->str : "", "\n", -1);
    for (char **line = lines; *line; line++)
        if (strchr(*line, ' '))
            ref_add(refs, strchr(*line, ' ') + 1, *line);
    loose_read(refs, repository, "refs", 0);
    stashes_read(refs, repository);
    if (pointer)
        ref_add(refs, "HEAD", pointer->str);
    bool attached = pointer && g_str_has_prefix(pointer->str, "ref: ");
    *current = g_strdup(attached ? g_strchomp(pointer->str + strlen("ref: ")) : "HEAD");
    return refs;
}

GVariant *refs_describe(const char *common, const char *own) {
    if (!common || !own || !path_within(own, common))
        return dict_new(NULL);
    auto_fd int repository = file_open(AT_FDCWD, common, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    g_autofree char *head = path_join(str_equal(own, common) ? "" : own + strlen(common) + 1, "HEAD");
    g_autofree char *current = NULL;
    g_autoptr(GTree) refs = refs_read(repository, "", head, &current);
    g_autoptr(GPtrArray) tips = list_new();
    for (GTreeNode *node = g_tree_node_first(refs); node && tips->len < TIPS_LIMIT; node = g_tree_node_next(node))
        list_add_unique(tips, g_tree_node_value(node));
    return dict_new("head", value_text(g_tree_lookup(refs, current)), "tips", value_texts(list_strv(tips)), NULL);
}
