#include "helpers/checkpoints/keeping.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"

#define NEW "it is new, and the repository is also used outside the workspace"
/* Other refs can change what git shows, as those in refs/replace do. */
#define HARMLESS_REFS STRV(BRANCHES, "refs/tags/", "refs/remotes/", "refs/notes/")

void keeping_init(Keeping *keeping, const Repository *repository, GPtrArray *told) {
    *keeping =
        (Keeping){repository, repository_refs(repository, VIEW_CHECKPOINT), repository_refs(repository, VIEW_PRESENT),
                  g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), told};
}

void keeping_clear(Keeping *keeping) {
    g_tree_unref(keeping->was);
    g_tree_unref(keeping->is);
    g_hash_table_unref(keeping->kept);
}

static void kept_tell(const Keeping *keeping, const char *what, const char *reason) {
    dicts_add(keeping->told, dict_new("what", value_text(what), "reason", value_text(reason), NULL));
}

/* Git can't have both a and a/b, and the one that was there comes back. */
static bool ref_is_in_the_way(const Keeping *keeping, const char *name) {
    g_autofree char *part = g_strconcat(name, "/", NULL);
    GTreeNode *next = g_tree_lower_bound(keeping->was, part);
    if (next && g_str_has_prefix(g_tree_node_key(next), part))
        return true;
    part[strlen(name)] = '\0';
    for (char *slash; (slash = strrchr(part, '/'));) {
        *slash = '\0';
        if (g_tree_lookup(keeping->was, part))
            return true;
    }
    return false;
}

void keeping_add_ref(Keeping *keeping, const char *name, const char *reason) {
    const char *id = g_tree_lookup(keeping->is, name);
    if (!id || ref_is_in_the_way(keeping, name) || g_hash_table_contains(keeping->kept, name))
        return;
    g_autofree char *log_path = path_join("logs", name);
    Difference *log = repository_difference(keeping->repository, log_path);
    if (log && S_ISREG(log->is.mode))
        log->spare = reason;
    if (str_equal(id, g_tree_lookup(keeping->was, name)))
        return;
    g_hash_table_add(keeping->kept, g_strdup(name));
    repository_spare(keeping->repository, name, reason);
    g_autofree char *shown = str_equal(name, STASH) ? g_strdup("the latest stash entry") : ref_show(name);
    kept_tell(keeping, shown, reason);
}

static bool ref_is_harmless(const char *name) {
    for (const char *const *prefix = HARMLESS_REFS; *prefix; prefix++)
        if (g_str_has_prefix(name, *prefix))
            return true;
    return false;
}

/* Each line of a log begins with the ID of the line before. */
static void stash_append(GString *log, const char *line, const char **previous) {
    int length = (int)strcspn(line, " ");
    if (*previous)
        g_string_append_printf(log, "%.*s %s\n", length, *previous, line);
    else
        g_string_append_printf(log, "%0*d %s\n", length, 0, line);
    *previous = line;
}

/* Entries that have gone come back beneath the present ones. */
static void stashes_keep(Keeping *keeping) {
    g_autoptr(GPtrArray) was = repository_stashes(keeping->repository, VIEW_CHECKPOINT);
    g_autoptr(GPtrArray) is = repository_stashes(keeping->repository, VIEW_PRESENT);
    if (stashes_count_missing(is, was) == 0 || !g_tree_lookup(keeping->is, STASH))
        return;
    keeping_add_ref(keeping, STASH, NEW);
    if (stashes_count_missing(was, is) == 0)
        return;
    g_autoptr(GString) log = g_string_new(NULL);
    const char *previous = NULL;
    for (unsigned i = 0; i < was->len; i++)
        if (!stashes_have(is, was->pdata[i]))
            stash_append(log, was->pdata[i], &previous);
    for (unsigned i = 0; i < is->len; i++)
        stash_append(log, is->pdata[i], &previous);
    repository_spare(keeping->repository, STASH_LOG, NULL);
    repository_merge(keeping->repository, STASH_LOG, log);
}

/* Without a header, git makes no assumptions about the order or about tags. */
static GString *packed_format(GTree *refs) {
    GString *text = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(refs); node; node = g_tree_node_next(node))
        g_string_append_printf(text, "%s %s\n", (char *)g_tree_node_value(node), (char *)g_tree_node_key(node));
    return text;
}

static void packed_keep(const Keeping *keeping) {
    g_autoptr(GTree) merged = repository_packed_refs(keeping->repository, VIEW_CHECKPOINT);
    g_autoptr(GTree) present = repository_packed_refs(keeping->repository, VIEW_PRESENT);
    bool needed = false;
    for (GTreeNode *node = g_tree_node_first(present); node; node = g_tree_node_next(node)) {
        if (!g_hash_table_contains(keeping->kept, g_tree_node_key(node)))
            continue;
        g_tree_insert(merged, g_strdup(g_tree_node_key(node)), g_strdup(g_tree_node_value(node)));
        needed = true;
    }
    if (!needed)
        return;
    g_autoptr(GString) wanted = packed_format(merged);
    g_autoptr(GString) found = packed_format(present);
    if (g_string_equal(wanted, found))
        repository_spare(keeping->repository, "packed-refs", NEW);
    else
        repository_merge(keeping->repository, "packed-refs", wanted);
}

static bool section_exists(GPtrArray *entries, const char *key) {
    size_t length = (size_t)(strrchr(key, '.') - key) + 1;
    for (unsigned i = 0; i < entries->len; i++)
        if (strncmp(((ConfigEntry *)entries->pdata[i])->key, key, length) == 0)
            return true;
    return false;
}

/* Of what a sandbox can set, these could break the repository, or send a push elsewhere. */
static bool new_setting_stays(GPtrArray *was, const char *key, const char *own_section) {
    if (own_section && g_str_has_prefix(key, own_section))
        return false;
    if (!setting_is_safe("", key, NULL))
        return true;
    if (g_str_has_prefix(key, "remote."))
        return !str_equal(key, "remote.pushdefault") && !section_exists(was, key);
    return !g_str_has_prefix(key, "core.") && !g_str_has_prefix(key, "extensions.") &&
           !g_str_has_suffix(key, ".pushremote");
}

static void settings_keep(const Keeping *keeping, const char *own) {
    const Repository *repository = keeping->repository;
    if (!repository_difference(repository, "config"))
        return;
    g_autoptr(GString) old = repository_read(repository, VIEW_CHECKPOINT, "config");
    g_autoptr(GString) text = repository_read(repository, VIEW_PRESENT, "config");
    g_autoptr(GPtrArray) was = old ? config_parse(old) : NULL;
    g_autoptr(GPtrArray) is = text ? config_parse(text) : NULL;
    if (!was || !is || is->len > was->len + CONFIG_CHANGES_LIMIT)
        return;
    bool own_goes = own && g_str_has_prefix(own, BRANCHES) && !g_hash_table_contains(keeping->kept, own);
    g_autofree char *own_section = own_goes ? g_strdup_printf("branch.%s.", own + strlen(BRANCHES)) : NULL;
    g_autoptr(GPtrArray) keys = config_keys(was);
    g_ptr_array_extend_and_steal(keys, config_keys(is));
    bool keeps = false;
    bool reverts = false;
    for (unsigned i = 0; i < keys->len; i++) {
        g_autoptr(GPtrArray) before = config_values(was, keys->pdata[i]);
        g_autoptr(GPtrArray) now = config_values(is, keys->pdata[i]);
        if (g_strv_equal(list_strv(before), list_strv(now)))
            continue;
        if (before->len == 0 && new_setting_stays(was, keys->pdata[i], own_section))
            keeps = true;
        else if (config_set(text, keys->pdata[i], list_strv(before)))
            reverts = true;
        else
            return;
    }
    if (!keeps)
        return;
    kept_tell(keeping, "what was added to git's settings", NEW);
    if (reverts)
        repository_merge(repository, "config", text);
    else
        repository_spare(repository, "config", NEW);
}

void keeping_finish(Keeping *keeping, const char *own) {
    for (GTreeNode *node = g_tree_node_first(keeping->is); node; node = g_tree_node_next(node)) {
        const char *name = g_tree_node_key(node);
        if (!g_tree_lookup(keeping->was, name) && ref_is_harmless(name) && !str_equal(name, own))
            keeping_add_ref(keeping, name, NEW);
    }
    stashes_keep(keeping);
    packed_keep(keeping);
    settings_keep(keeping, own);
}
