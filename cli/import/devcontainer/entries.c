/* The settings that an image's label and each feature add to those of the file. Later entries win. */
#include "cli/import/devcontainer/devcontainer.h"

#include "common/base/text.h"

#define ENTRIES_LIMIT 256

void label_parse(const char *label, json_object *entries) {
    g_autoptr(json_object) parsed = label ? json_tokener_parse(label) : NULL;
    bool listed = json_object_is_type(parsed, json_type_array);
    for (size_t i = 0; i < (listed ? MIN(json_object_array_length(parsed), ENTRIES_LIMIT) : 1); i++) {
        json_object *entry = listed ? json_object_array_get_idx(parsed, i) : parsed;
        if (json_object_is_type(entry, json_type_object))
            json_object_array_add(entries, json_object_get(entry));
    }
}

void container_learn_image(Container *container, GVariant *image) {
    const char *user = dict_string(image, "user");
    container->image_user = g_strdup(user && *user ? user : "root");
    container->image_env = dict_strings(image, "env");
    label_parse(dict_string(image, "devcontainer"), container->entries);
}

const char *entries_find(json_object *entries, const char *key) {
    for (size_t i = json_object_array_length(entries); i > 0; i--) {
        json_object *value = json_object_object_get(json_object_array_get_idx(entries, i - 1), key);
        if (json_object_is_type(value, json_type_string))
            return json_object_get_string(value);
    }
    return NULL;
}

char *entry_place(const Container *container, json_object *entry, const char *key) {
    const char *id = json_object_get_string(json_object_object_get(entry, "id"));
    if (entry == container->root)
        return g_strdup(key);
    return g_strdup_printf("%s of %.200s", key, id ? id : "the image");
}

bool text_is_account(const char *text) {
    return text && g_regex_match_simple("^\\w[\\w.-]{0,62}(:\\w[\\w.-]{0,62})?\\z", text, G_REGEX_RAW, 0);
}

static char *user_read(Container *container, const char *key) {
    json_object *own = json_object_object_get(container->root, key);
    const char *text = json_object_is_type(own, json_type_string) ? json_object_get_string(own)
                                                                  : entries_find(container->entries, key);
    g_autofree char *user = text ? container_expand(container, key, text, USE_VALUE) : NULL;
    if (user && !text_is_account(user))
        draft_note(container->draft, NOTE_OMITTED, key, "it is not the name of an account");
    return text_is_account(user) ? g_steal_pointer(&user) : NULL;
}

char *container_find_user(Container *container, bool remote) {
    g_autofree char *user = remote ? user_read(container, "remoteUser") : NULL;
    if (!user)
        user = user_read(container, "containerUser");
    const char *found = user ? user : text_is_account(container->image_user) ? container->image_user : NULL;
    g_autofree char *name = found ? g_strndup(found, strcspn(found, ":")) : NULL;
    return g_strdup(str_equal(name, "0") ? "root" : name);
}
