#include "helpers/guard/git-index.h"

#include "common/base/path.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-index.h"
#include "helpers/guard/hidden.h"
#include "helpers/guard/mounts.h"
#include "helpers/guard/notes.h"
#include "helpers/guard/roots.h"
#include "helpers/guard/watch.h"

static GString *sibling_read(int host, const char *path, const char *name) {
    g_autofree char *sibling = g_strdup_printf("%.*s%s", (int)(path_name(path) - path), path, name);
    return tree_read(host, sibling, CONFIG_LIMIT);
}

static char *work_tree_of(int host, const char *folder, const char *path) {
    g_autofree char *whole = path_join(folder, path);
    g_autofree char *own = g_path_get_dirname(whole);
    if (g_str_has_suffix(own, "/.git"))
        return g_path_get_dirname(own);
    g_autoptr(GString) pointer = sibling_read(host, path, "gitdir");
    g_autofree char *marker = pointer ? g_canonicalize_filename(g_strchomp(pointer->str), own) : NULL;
    if (marker)
        return g_path_get_dirname(marker);
    g_autoptr(GString) config = sibling_read(host, path, "config");
    g_autoptr(GPtrArray) entries = config ? config_parse(config) : NULL;
    const char *tree = config_get(entries, "core.worktree");
    return g_canonicalize_filename(tree ? tree : "..", own);
}

IndexRules index_rules_new(int host, const char *folder, const char *path) {
    char *tree = work_tree_of(host, folder, path);
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_autoptr(GPtrArray) hidden = hidden_list();
    GPtrArray *names = list_new();
    for (unsigned i = 0; i < hidden->len; i++) {
        const char *whole = ((const Tracked *)hidden->pdata[i])->path;
        if (path_within(whole, tree) && !path_within(tree, whole))
            list_add(names, whole + strlen(tree) + 1);
    }
    return (IndexRules){host, path, tree, names, mounts_pinned_below(tree), root_of(tree) && !path_is_writable(tree)};
}

void index_rules_clear(IndexRules *rules) {
    g_free(rules->tree);
    g_ptr_array_unref(rules->hidden);
    g_ptr_array_unref(rules->pinned);
}

bool index_rules_apply(const IndexRules *rules) {
    return rules->hidden->len > 0 || rules->pinned->len > 0 || rules->surrounds;
}

static size_t hash_size_of(const IndexRules *rules) {
    g_autoptr(GString) own = sibling_read(rules->host, rules->path, "config");
    g_autoptr(GString) common = own ? NULL : tree_read(rules->host, "config", CONFIG_LIMIT);
    return index_hash_size(own ? own : common);
}

static bool name_is_hidden(char *name, GHashTable *hidden) {
    bool found = g_hash_table_contains(hidden, name);
    for (char *slash = strchr(name, '/'); slash && !found; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        found = g_hash_table_contains(hidden, name);
        *slash = '/';
    }
    return found;
}

/* An entry that the sandbox's git is to leave alone. */
typedef struct {
    bool hidden;
    bool skipped;
    guint8 object[32];
} Spared;

/* The Spared items of an index, by their names. */
static GHashTable *spared_find(const IndexRules *rules, const GString *index, size_t hash_size) {
    g_autoptr(GHashTable) hidden = g_hash_table_new(g_str_hash, g_str_equal);
    g_auto(IndexReader) reader = index_reader_new(index, hash_size);
    GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (unsigned i = 0; i < rules->hidden->len; i++)
        g_hash_table_add(hidden, rules->hidden->pdata[i]);
    while (index_read(&reader)) {
        Spared spared = {name_is_hidden(reader.name->str, hidden), reader.skipped};
        g_autofree char *whole = rules->surrounds ? path_join(rules->tree, reader.name->str) : NULL;
        if (!spared.hidden && (!whole || path_is_writable(whole)))
            continue;
        memcpy(spared.object, index_object(&reader), hash_size);
        g_hash_table_insert(found, g_strdup(reader.name->str), g_memdup2(&spared, sizeof spared));
    }
    return found;
}

GString *index_for_sandbox(const IndexRules *rules) {
    size_t hash_size = hash_size_of(rules);
    g_autoptr(GString) index = tree_read(rules->host, rules->path, INDEX_LIMIT);
    g_autoptr(GHashTable) spared = spared_find(rules, index, hash_size);
    return g_hash_table_size(spared) > 0 ? index_set_skipped(index, hash_size, spared, true) : NULL;
}

static void name_note(const IndexRules *rules, NoteKind kind, const char *name) {
    g_autofree char *whole = path_join(rules->tree, name);
    g_autoptr(GMutexLocker) locked = watch_lock();
    note_add(kind, whole);
}

/* Notes the read-only files that one has, and other lacks or has in another version. */
static void stale_note(const IndexRules *rules, GHashTable *one, GHashTable *other) {
    GHashTableIter iter;
    const char *name = NULL;
    const Spared *spared = NULL;
    g_hash_table_iter_init(&iter, one);
    while (g_hash_table_iter_next(&iter, (void **)&name, (void **)&spared)) {
        const Spared *twin = g_hash_table_lookup(other, name);
        if (!spared->hidden && (!twin || memcmp(twin->object, spared->object, sizeof twin->object) != 0))
            name_note(rules, NOTE_STALE, name);
    }
}

static bool file_is_object(const IndexRules *rules, const char *name, const char *object, size_t hash_size) {
    auto_fd int tree = path_open(rules->tree, O_PATH | O_DIRECTORY);
    g_autoptr(GString) text = tree_read(tree, name, CONFIG_LIMIT);
    g_autoptr(GChecksum) sum = g_checksum_new(hash_size == 32 ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1);
    guint8 digest[32];
    if (!text)
        return false;
    g_autofree char *header = g_strdup_printf("blob %zu", text->len);
    g_checksum_update(sum, (const guchar *)header, (gssize)strlen(header) + 1);
    g_checksum_update(sum, (const guchar *)text->str, (gssize)text->len);
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    return memcmp(digest, object, hash_size) == 0;
}

static bool hosts_index_has(const IndexRules *rules, const char *name, const char *object, size_t hash_size) {
    g_autoptr(GString) index = tree_read(rules->host, rules->path, INDEX_LIMIT);
    g_auto(IndexReader) reader = index_reader_new(index, hash_size);
    while (index_read(&reader))
        if (str_equal(reader.name->str, name) && memcmp(index_object(&reader), object, hash_size) == 0)
            return true;
    return false;
}

/* A switch goes on after it has failed to write such a file. Git still sees these files, or it would leave the host's
 * edits to them out of a commit. */
static void pinned_note(const IndexRules *rules, const GString *written, size_t hash_size) {
    g_auto(IndexReader) reader = index_reader_new(written, hash_size);
    /* Each only once, however often the sandbox's index has it. */
    g_autoptr(GHashTable) unchecked = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < rules->pinned->len; i++)
        g_hash_table_add(unchecked, rules->pinned->pdata[i]);
    while (index_read(&reader)) {
        const char *name = reader.name->str;
        if (g_hash_table_remove(unchecked, name) && !file_is_object(rules, name, index_object(&reader), hash_size) &&
            !hosts_index_has(rules, name, index_object(&reader), hash_size))
            name_note(rules, NOTE_STALE, name);
    }
}

bool index_admit(const IndexRules *rules, GString **written, bool *changed) {
    size_t hash_size = hash_size_of(rules);
    if (rules->pinned->len > 0)
        pinned_note(rules, *written, hash_size);
    g_autoptr(GHashTable) now = spared_find(rules, *written, hash_size);
    if (g_hash_table_size(now) == 0 && !rules->surrounds)
        return true;
    g_autoptr(GString) present = tree_read(rules->host, rules->path, INDEX_LIMIT);
    g_autoptr(GHashTable) before = spared_find(rules, present, hash_size);
    g_autoptr(GHashTable) ours = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter iter;
    char *name = NULL;
    const Spared *spared = NULL;
    g_hash_table_iter_init(&iter, now);
    while (g_hash_table_iter_next(&iter, (void **)&name, (void **)&spared)) {
        const Spared *was = g_hash_table_lookup(before, name);
        if (!was && spared->hidden) {
            name_note(rules, NOTE_HIDDEN, name);
            return false;
        }
        /* A bit that the host's index has is the user's own. */
        if (!was || !was->skipped)
            g_hash_table_add(ours, name);
    }
    stale_note(rules, now, before);
    stale_note(rules, before, now);
    GString *plain = index_set_skipped(*written, hash_size, ours, false);
    *changed = *changed || plain;
    if (plain) {
        g_string_free(*written, true);
        *written = plain;
    }
    return true;
}
