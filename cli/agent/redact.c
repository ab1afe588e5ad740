#include "cli/agent/redact.h"

#include "common/system/credentials.h"

#define NAMED "token|secret|passw|passphrase|credential|cookie|authorization|key$|(^|[_-])(pat|pass|pwd|auth|dsn)$"
/* These name a variable. */
#define HARMLESS_NAME "env_?(key|var)s?$"
/* Such as a count of a model's tokens. */
#define SMALL "^(true|false|\\d{1,7}[km]?)$"
#define REFERENCE "^(bearer |basic |token )?(\\$\\{\\w+\\}|\\$\\w+|\\{env:\\w+\\})$"
#define FLAG "^--?[\\w-]*(token|secret|password|key|\\b(auth|pat|pass|pwd))$"
/* These run a program, so a credential in them is blanked, and the rest stays. */
#define SCRIPTS STRV("command")

static bool text_matches(const char *pattern, const char *text) {
    return g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static bool text_holds_credential(const char *text) {
    g_autoptr(GString) blanked = g_string_new(text);
    text_blank_credentials(blanked);
    bool is_one_word = text_matches("^([\\w=+.-]*|https?://[^\\s$]+)\\z", text);
    return blanked->len < strlen(text) || strstr(text, "PRIVATE KEY") || (is_one_word && text_has_credential(text));
}

bool setting_is_credential(const char *name, const char *text) {
    if (!*text || text_matches(REFERENCE, text))
        return false;
    /* It would read a file of the host's, and the agent would not start without that. */
    if (strstr(text, "{file:"))
        return true;
    bool is_named = name && (name[0] == '-' ? text_matches(FLAG, name) : text_matches(NAMED, name));
    bool is_small = text_matches(SMALL, text) && !(name && text_matches("pass", name));
    return (is_named && !is_small && !text_matches(HARMLESS_NAME, name)) || text_holds_credential(text);
}

static bool value_is_kept(json_object *value, const char *name, const char *place, bool secret, GPtrArray *removed);

/* An argument counts by the flag before it. NOLINTNEXTLINE(misc-no-recursion): bounded by the parsers' limits */
static void array_redact(json_object *array, const char *place, bool secret, GPtrArray *removed) {
    for (size_t i = json_object_array_length(array); i-- > 0;) {
        json_object *before = i > 0 ? json_object_array_get_idx(array, i - 1) : NULL;
        const char *flag = json_object_is_type(before, json_type_string) ? json_object_get_string(before) : "";
        flag = text_matches(FLAG, flag) ? flag : NULL;
        if (value_is_kept(json_object_array_get_idx(array, i), flag, place, secret, removed))
            continue;
        i -= flag != NULL;
        json_object_array_del_idx(array, i, flag ? 2 : 1);
    }
}

/* secret says that it lies below a key such as "tokens". NOLINTNEXTLINE(misc-no-recursion): see above */
static void object_redact(json_object *object, const char *place, bool secret, GPtrArray *removed) {
    g_autoptr(GPtrArray) dropped = list_new();
    json_object_object_foreach(object, name, value) {
        g_autofree char *inner = g_strconcat(place, *place ? "." : "", name, NULL);
        if (text_holds_credential(name))
            list_add_unique(removed, place);
        if (text_holds_credential(name) || !value_is_kept(value, name, inner, secret, removed))
            list_add(dropped, name);
    }
    for (const char *const *key = list_strv(dropped); *key; key++)
        json_object_object_del(object, *key);
}

/* NOLINTNEXTLINE(misc-no-recursion): see above */
static bool value_is_kept(json_object *value, const char *name, const char *place, bool secret, GPtrArray *removed) {
    bool holds_secrets =
        secret || (name && text_matches("(^|_)(tokens|secrets|credentials|keys|headers)$|apikeys$", name));
    if (json_object_is_type(value, json_type_object))
        object_redact(value, place, holds_secrets, removed);
    if (json_object_is_type(value, json_type_array))
        array_redact(value, place, holds_secrets, removed);
    if (!json_object_is_type(value, json_type_string))
        return true;
    g_autoptr(GString) text = g_string_new(json_object_get_string(value));
    bool is_plain_header = name && text_matches("^(accept|content-type|user-agent)$", name);
    if (!setting_is_credential(secret && !is_plain_header ? "secret" : name, text->str))
        return true;
    list_add_unique(removed, place);
    if (!name || !g_strv_contains(SCRIPTS, name) || !strchr(text->str, ' '))
        return false;
    text_blank_credentials(text);
    return !setting_is_credential(NULL, text->str) && json_object_set_string(value, text->str);
}

void settings_redact(json_object *settings, GPtrArray *removed) {
    object_redact(settings, "", false, removed);
}
