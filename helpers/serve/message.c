#include "helpers/serve/message.h"

#include "common/base/text.h"

#include <json_visit.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_tokener, json_tokener_free)

json_object *object_new(const char *key, ...) {
    json_object *object = json_object_new_object();
    va_list args;
    va_start(args, key);
    for (; key; key = va_arg(args, const char *)) {
        json_object *value = va_arg(args, json_object *);
        if (value)
            json_object_object_add(object, key, value);
    }
    va_end(args);
    return object;
}

json_object *string_new(const char *text) {
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return valid ? json_object_new_string(valid) : NULL;
}

json_object *time_new(gint64 seconds, unsigned nanoseconds) {
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(seconds);
    if (!time || g_date_time_get_year(time) < 1000)
        return NULL;
    g_autofree char *whole = g_date_time_format(time, "%FT%T");
    g_autofree char *text = g_strdup_printf("%s.%06uZ", whole, nanoseconds / 1000 % 1000000);
    return json_object_new_string(text);
}

const char *message_text(json_object *value) {
    return json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): json-c sets the signature */
static int nul_find(json_object *value, int flags, json_object *parent, const char *key, size_t *index, void *found) {
    if (json_object_is_type(value, json_type_string) &&
        strlen(json_object_get_string(value)) != (size_t)json_object_get_string_len(value))
        *(bool *)found = true;
    return JSON_C_VISIT_RETURN_CONTINUE;
}

json_object *message_parse(const void *text, size_t size, GError **error) {
    if (size == 0)
        return json_object_new_object();
    g_autoptr(json_tokener) tokener = json_tokener_new();
    /* With JSON_TOKENER_STRICT, json-c 0.18 refuses every character beyond ASCII. */
    json_tokener_set_flags(tokener, JSON_TOKENER_VALIDATE_UTF8);
    g_autoptr(json_object) object = json_tokener_parse_ex(tokener, text, (int)size);
    if (!json_object_is_type(object, json_type_object) || json_tokener_get_parse_end(tokener) != size) {
        error_format(error, ERROR_INVALID, "the request's body is not one JSON object");
        return NULL;
    }
    bool has_nul = false;
    json_c_visit(object, 0, nul_find, &has_nul);
    if (has_nul) {
        error_format(error, ERROR_INVALID, "a string in the request has a NUL character");
        return NULL;
    }
    return g_steal_pointer(&object);
}

static bool value_is_empty(json_object *value) {
    if (json_object_is_type(value, json_type_array))
        return json_object_array_length(value) == 0;
    return !value || (json_object_is_type(value, json_type_object) && json_object_object_length(value) == 0);
}

bool members_check(json_object *object, const Member *members, GError **error) {
    if (!object)
        return true;
    json_object_object_foreach(object, key, value) {
        const Member *member = members;
        while (member->key && !str_equal(member->key, key))
            member++;
        g_autofree char *shown = text_quote(key);
        if (!member->key && !value_is_empty(value))
            return error_set(error, ERROR_UNSUPPORTED, "sandboxd does not support the option %s: leave it out", shown);
        if (member->key && value && !json_object_is_type(value, member->type))
            return error_set(error, ERROR_INVALID, "%s must be of the type %s", shown, json_type_to_name(member->type));
    }
    return true;
}

json_object *member_get(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

const char *member_text(json_object *object, const char *key) {
    json_object *value = member_get(object, key);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : NULL;
}

gint64 member_number(json_object *object, const char *key, gint64 fallback) {
    json_object *value = member_get(object, key);
    return json_object_is_type(value, json_type_int) ? json_object_get_int64(value) : fallback;
}

bool member_flag(json_object *object, const char *key, bool fallback) {
    json_object *value = member_get(object, key);
    return json_object_is_type(value, json_type_boolean) ? json_object_get_boolean(value) : fallback;
}

bool member_strings(json_object *object, const char *key, GPtrArray *list, GError **error) {
    json_object *array = member_get(object, key);
    if (array && !json_object_is_type(array, json_type_array))
        return error_set(error, ERROR_INVALID, "'%s' must be an array", key);
    for (size_t i = 0; array && i < json_object_array_length(array); i++) {
        json_object *item = json_object_array_get_idx(array, i);
        if (!json_object_is_type(item, json_type_string))
            return error_set(error, ERROR_INVALID, "'%s' can hold only strings", key);
        list_add(list, json_object_get_string(item));
    }
    return true;
}

bool member_assignments(json_object *object, const char *key, GPtrArray *list, GError **error) {
    json_object *map = member_get(object, key);
    if (!map)
        return true;
    if (!json_object_is_type(map, json_type_object))
        return error_set(error, ERROR_INVALID, "'%s' must be an object", key);
    json_object_object_foreach(map, name, value) {
        if (!json_object_is_type(value, json_type_string))
            return error_set(error, ERROR_INVALID, "'%s' can hold only strings", key);
        if (!*name || strchr(name, '='))
            return error_set(error, ERROR_INVALID, "a key of '%s' cannot be empty, or have '=' in it", key);
        g_ptr_array_add(list, g_strconcat(name, "=", json_object_get_string(value), NULL));
    }
    return true;
}
