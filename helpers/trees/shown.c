#include "helpers/trees/shown.h"

#include "common/patch/patch.h"

#define SHOWN_LIMIT ((size_t)64 << 20)

static char *change_hash(Change *change) {
    g_autoptr(GPtrArray) alone = g_ptr_array_new();
    g_ptr_array_add(alone, change);
    return changes_hash(alone, "");
}

void shown_write(int file, GPtrArray *changes, GPtrArray *commits) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < changes->len; i++) {
        g_autofree char *hash = change_hash(changes->pdata[i]);
        g_string_append_printf(text, "%s\n", hash);
    }
    for (unsigned i = 0; i < commits->len; i++)
        g_string_append_printf(text, "%s\n", dict_string(commits->pdata[i], "id"));
    fd_write_all(file, text->str, text->len);
}

void shown_compare(int file, GPtrArray *changes, GPtrArray *commits, GPtrArray *unseen) {
    g_autoptr(GString) text = fd_read_all(file, SHOWN_LIMIT);
    g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
    g_autoptr(GHashTable) shown = g_hash_table_new(g_str_hash, g_str_equal);
    for (char **line = lines; *line; line++)
        g_hash_table_add(shown, *line);
    for (unsigned i = 0; i < changes->len; i++) {
        Change *change = changes->pdata[i];
        g_autofree char *hash = change_is_listed(change) && !change->held ? change_hash(change) : NULL;
        if (hash && !g_hash_table_contains(shown, hash))
            dicts_add(unseen, change_describe(change));
    }
    for (unsigned i = 0; i < commits->len; i++)
        if (!g_hash_table_contains(shown, dict_string(commits->pdata[i], "id")))
            dicts_add(unseen, commits->pdata[i]);
}
