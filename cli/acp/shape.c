#include "cli/acp/shape.h"

#include "cli/acp/display.h"
#include "cli/acp/folders.h"
#include "cli/acp/schema.h"
#include "cli/agent/sign-in.h"

#include <math.h>

typedef struct {
    bool is_agent;
    const char *workspace;
    bool in_list; /* whose items an editor may join */
} Sender;

static json_object *value_copy(const Sender *sender, const char *kind, json_object *value);

/* json-c would print a fraction as it was spelled, and it reads spellings that are not JSON. */
static json_object *number_copy(json_object *value) {
    if (json_object_is_type(value, json_type_int))
        return json_object_get(value);
    bool is_finite = json_object_is_type(value, json_type_double) && isfinite(json_object_get_double(value));
    return is_finite ? json_object_new_double(json_object_get_double(value)) : NULL;
}

/* Editors put links and paths into Markdown too. */
static bool may_make_image(const char *text) {
    return strstr(text, "![") || g_str_has_suffix(text, "!");
}

static bool path_is_harmless(const char *path, const char *workspace) {
    return !may_make_image(path) && workspace_holds(workspace, path);
}

static bool uri_is_harmless(const char *uri, const char *workspace) {
    g_autoptr(GUri) page = sign_in_parse_url(uri);
    g_autofree char *host = NULL;
    g_autofree char *path = g_filename_from_uri(uri, &host, NULL);
    return !may_make_image(uri) && (page || (path && !host && path_is_harmless(path, workspace)));
}

static json_object *string_copy(const Sender *sender, const char *kind, json_object *value) {
    const char *text = json_object_get_string(value);
    if (str_equal(kind, "string") || str_equal(kind, "scalar"))
        return json_object_get(value);
    if (str_equal(kind, "text") || str_equal(kind, "any"))
        return sender->is_agent ? display_text(text, (size_t)json_object_get_string_len(value), sender->in_list)
                                : json_object_get(value);
    if (strlen(text) != (size_t)json_object_get_string_len(value))
        return NULL;
    if (str_equal(kind, "path"))
        return !sender->is_agent || path_is_harmless(text, sender->workspace) ? json_object_get(value) : NULL;
    if (str_equal(kind, "uri"))
        return !sender->is_agent || uri_is_harmless(text, sender->workspace) ? json_object_get(value) : NULL;
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the parser's limit */
static json_object *list_copy(const Sender *sender, const char *kind, json_object *list) {
    json_object *copy = json_object_new_array();
    for (size_t i = 0; i < array_length(list); i++) {
        json_object *given = json_object_array_get_idx(list, i);
        json_object *item = value_copy(&(Sender){sender->is_agent, sender->workspace, true}, kind, given);
        if (item || (!given && str_equal(kind, "any")))
            json_object_array_add(copy, item);
    }
    return copy;
}

/* NOLINTNEXTLINE(misc-no-recursion): see above */
static json_object *any_object_copy(const Sender *sender, json_object *object) {
    json_object *copy = json_object_new_object();
    json_object_object_foreach(object, key, member) {
        if (!str_equal(key, "_meta") && !strstr(key, "!["))
            json_object_object_add(copy, key, value_copy(sender, "any", member));
    }
    return copy;
}

/* False if the object does not fit for it. NOLINTNEXTLINE(misc-no-recursion): see above */
static bool member_copy(const Sender *sender, const char *word, json_object *object, json_object *copy) {
    g_autofree char *key = g_strndup(word, strcspn(word, "!:="));
    bool is_required = word[strlen(key)] == '!';
    const char *rest = word + strlen(key) + is_required;
    json_object *given = json_object_object_get(object, key);
    if (given && *rest == '=' && !str_equal(member_string(object, key), rest + 1))
        return false;
    json_object *member = value_copy(sender, *rest == ':' ? rest + 1 : "string", given);
    /* In an update, null takes a value back. */
    if (member || (!given && *rest != '=' && member_exists(object, key)))
        json_object_object_add(copy, key, member);
    return member || !is_required;
}

/* NOLINTNEXTLINE(misc-no-recursion): see above */
static json_object *object_copy(const Sender *sender, const char *shape, json_object *object) {
    const char *members = schema_members(shape);
    g_autoptr(json_object) copy = json_object_new_object();
    if (members && g_str_has_suffix(members, "?")) {
        g_autofree char *key = g_strndup(members, strlen(members) - 1);
        const char *tag = member_string(object, key);
        g_autofree char *variant = g_strconcat(shape, ".", tag, NULL);
        json_object_object_add(copy, key, json_object_get(json_object_object_get(object, key)));
        members = schema_members(variant);
    }
    if (!members)
        return NULL;
    g_auto(GStrv) words = g_strsplit(members, " ", -1);
    for (char **word = words; *word; word++)
        if (!member_copy(sender, *word, object, copy))
            return NULL;
    return g_steal_pointer(&copy);
}

/* NOLINTNEXTLINE(misc-no-recursion): see above */
static json_object *value_copy(const Sender *sender, const char *kind, json_object *value) {
    bool is_any = str_equal(kind, "any");
    bool takes_scalars = is_any || str_equal(kind, "scalar");
    g_autofree char *item_kind = kind[0] == '[' ? g_strndup(kind + 1, strlen(kind) - 2) : NULL;
    switch (json_object_get_type(value)) {
    case json_type_string:
        return string_copy(sender, kind, value);
    case json_type_int:
    case json_type_double:
        return takes_scalars || str_equal(kind, "number") ? number_copy(value) : NULL;
    case json_type_boolean:
        return takes_scalars || str_equal(kind, "flag") ? json_object_get(value) : NULL;
    case json_type_array:
        return is_any || item_kind ? list_copy(sender, is_any ? kind : item_kind, value) : NULL;
    case json_type_object:
        return is_any ? any_object_copy(sender, value) : object_copy(sender, kind, value);
    default:
        return NULL;
    }
}

static json_object *shape_copy(const Sender *sender, const char *shape, json_object *value) {
    return value ? value_copy(sender, shape, value) : object_copy(sender, shape, NULL);
}

json_object *shape_from_editor(const char *shape, json_object *value) {
    return shape_copy(&(Sender){false}, shape, value);
}

json_object *shape_from_agent(const char *shape, json_object *value, const char *workspace) {
    return shape_copy(&(Sender){true, workspace}, shape, value);
}
