/* containerEnv and remoteEnv of a devcontainer.json. */
#include "cli/import/devcontainer/devcontainer.h"

#include "common/base/text.h"
#include "common/rules/rule.h"

#define INHERITED_PATH "(^|:)(\\$\\{containerEnv:PATH\\}|\\$\\{PATH\\}|\\$PATH)(:|\\z)"

static char *value_expand(Container *container, const char *place, const char *text, TextUse use) {
    g_autofree char *value = container_expand(container, place, text, use);
    if (!value || text_fits_line(value))
        return g_steal_pointer(&value);
    draft_note(container->draft, NOTE_OMITTED, place, "a template can't hold a line break or an invisible character");
    return NULL;
}

static void folders_add(Container *container, const char *place, const char *text, bool behind) {
    g_autofree char *value = value_expand(container, place, text, USE_VARIABLE);
    g_auto(GStrv) folders = g_strsplit(value ? value : "", ":", -1);
    bool relative = false;
    for (char **folder = folders; *folder; folder++) {
        if (container->draft->lines->len > RULES_LIMIT) /* which draft_print() refuses */
            return;
        if (**folder == '/' || g_str_has_prefix(*folder, "%h") || g_str_has_prefix(*folder, "~/"))
            draft_set_specified(container->draft, "ExecSearchPath", *folder);
        else
            relative = true;
    }
    if (relative)
        draft_note(container->draft, NOTE_OMITTED, place, "a folder in it is not an absolute path");
    if (behind && folders[0])
        draft_note(container->draft, NOTE_PLAIN, place, "its folders come before the image's, and not after them");
}

/* The image's PATH is unknown here, but a template can add to it. False if text does something else. */
static bool path_extend(Container *container, const char *place, const char *text) {
    g_autoptr(GRegex) inherited = g_regex_new(INHERITED_PATH, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    int end = 0;
    if (g_hash_table_contains(container->variables, "PATH") || !g_regex_match(inherited, text, 0, &match))
        return false;
    g_match_info_fetch_pos(match, 0, &start, &end);
    g_autofree char *front = g_strndup(text, (size_t)start);
    folders_add(container, place, front, false);
    folders_add(container, place, text + end, true);
    return true;
}

/* With Compose the variables are for the container, whose shell knows the values that they refer to. */
static void export_add(Container *container, const char *place, const char *name, const char *text) {
    g_autofree char *word = value_expand(container, place, text, USE_WORD);
    if (word)
        g_string_append_printf(container->exports, "export %s=%s;", name, word);
}

static bool variable_read(Container *container, const char *place, const char *name, json_object *value,
                          GHashTable *values, GError **error) {
    if (json_object_is_type(value, json_type_array) || json_object_is_type(value, json_type_object))
        return string_read(place, value, error) != NULL;
    g_autofree char *assignment = g_strconcat(name, "=", NULL);
    const char *text = json_object_get_string(value);
    if (strchr(name, '=') || !assignment_check(assignment, NULL)) {
        draft_note(container->draft, NOTE_OMITTED, place, "a variable's name can have letters, digits and '_'");
    } else if (!text) {
        g_hash_table_insert(values, g_strdup(name), NULL);
        draft_note(container->draft, NOTE_OMITTED, place, "a template can't unset a variable that the image sets");
    } else if (container->compose_files) {
        export_add(container, place, name, text);
    } else if (!str_equal(name, "PATH") || !path_extend(container, place, text)) {
        char *expanded = value_expand(container, place, text, USE_VARIABLE);
        if (expanded)
            g_hash_table_insert(values, g_strdup(name), expanded);
    }
    return true;
}

/* Adds to values, where NULL stands for a variable that is unset, and to names, which keeps their order. */
static bool block_read(Container *container, json_object *entry, const char *block_name, GHashTable *values,
                       GPtrArray *names, GError **error) {
    json_object *block = json_object_object_get(entry, block_name);
    g_autofree char *key = entry_place(container, entry, block_name);
    if (!block)
        return true;
    if (!json_object_is_type(block, json_type_object))
        return error_set(error, ERROR_INVALID, "%s must be an object, such as {\"NAME\": \"value\"}", key);
    if (json_object_object_length(block) > ASSIGNMENTS_LIMIT)
        return error_set(error, ERROR_LIMIT, "%s can have %d variables: shorten it", key, ASSIGNMENTS_LIMIT);
    json_object_object_foreach(block, name, value) {
        g_autofree char *place = g_strconcat(key, ".", name, NULL);
        if (!variable_read(container, place, name, value, values, error))
            return false;
        list_add_unique(names, name);
    }
    return true;
}

static bool blocks_read(Container *container, const char *block_name, GHashTable *values, GPtrArray *names,
                        GError **error) {
    for (size_t i = 0; i < json_object_array_length(container->entries); i++)
        if (!block_read(container, json_object_array_get_idx(container->entries, i), block_name, values, names, error))
            return false;
    return true;
}

bool container_read_environment(Container *container, GError **error) {
    g_autoptr(GHashTable) remote = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GPtrArray) names = list_new();
    if (!blocks_read(container, "containerEnv", container->variables, names, error) ||
        !blocks_read(container, "remoteEnv", remote, names, error))
        return false;
    g_autofree char *exports = g_strconcat("DEVCONTAINER_EXPORTS=", container->exports->str, NULL);
    if (container->exports->len > 0)
        draft_set(container->draft, "Environment", exports);
    for (const char *const *name = list_strv(names); *name; name++) {
        const char *value =
            g_hash_table_lookup(g_hash_table_contains(remote, *name) ? remote : container->variables, *name);
        g_autofree char *assignment = value ? g_strconcat(*name, "=", value, NULL) : NULL;
        if (assignment)
            draft_set_specified(container->draft, "Environment", assignment);
    }
    return true;
}
