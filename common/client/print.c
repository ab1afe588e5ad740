#include "common/client/print.h"

#include "common/base/quantity.h"
#include "common/base/text.h"

#include <json.h>

void print_message(const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *shown = text_escape(text);
    (void)fprintf(stderr, "sandboxctl: %s\n", shown);
}

/* Their keys are the user's own, and keep their dashes. */
static json_object *json_from_labels(GVariant *labels) {
    json_object *json = json_object_new_object();
    for (size_t i = 0; i < g_variant_n_children(labels); i++) {
        g_autofree char *key = NULL;
        g_variant_get_child(labels, i, "{sv}", &key, NULL);
        const char *value = dict_string(labels, key);
        json_object_object_add(json, key, value ? json_object_new_string(value) : NULL);
    }
    return json;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
static json_object *json_from_member(const char *key, GVariant *value) {
    if (str_equal(key, "labels") && g_variant_is_of_type(value, G_VARIANT_TYPE_VARDICT))
        return json_from_labels(value);
    /* The bus has no null. */
    if (str_equal(key, "workspace") && g_variant_is_of_type(value, G_VARIANT_TYPE_BYTESTRING) &&
        !*g_variant_get_bytestring(value))
        return NULL;
    return json_from(value);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
json_object *json_from(GVariant *value) {
    if (g_variant_is_of_type(value, G_VARIANT_TYPE_BOOLEAN))
        return json_object_new_boolean(g_variant_get_boolean(value));
    if (g_variant_is_of_type(value, G_VARIANT_TYPE_UINT64))
        return g_variant_get_uint64(value) == QUANTITY_NONE ? NULL
                                                            : json_object_new_uint64(g_variant_get_uint64(value));
    if (g_variant_is_of_type(value, G_VARIANT_TYPE_STRING) || g_variant_is_of_type(value, G_VARIANT_TYPE_OBJECT_PATH))
        return json_object_new_string(g_variant_get_string(value, NULL));
    if (g_variant_is_of_type(value, G_VARIANT_TYPE_BYTESTRING)) {
        g_autofree char *text = g_utf8_make_valid(g_variant_get_bytestring(value), -1);
        return json_object_new_string(text);
    }
    if (!g_variant_is_of_type(value, G_VARIANT_TYPE_ARRAY))
        return NULL;
    bool is_dict = g_variant_is_of_type(value, G_VARIANT_TYPE_VARDICT);
    json_object *json = is_dict ? json_object_new_object() : json_object_new_array();
    for (size_t i = 0; i < g_variant_n_children(value); i++) {
        g_autofree char *key = NULL;
        g_autoptr(GVariant) child = is_dict ? NULL : g_variant_get_child_value(value, i);
        if (is_dict) {
            g_variant_get_child(value, i, "{sv}", &key, &child);
            json_object *member = json_from_member(key, child);
            json_object_object_add(json, g_strdelimit(key, "-", '_'), member);
        } else {
            json_object_array_add(json, json_from(child));
        }
    }
    return json;
}

/* json-c passes the controls beyond ASCII, which a terminal would obey. */
static void json_put(const char *text) {
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        if (c >= 0x7f && c <= 0xffff && !char_is_shown(c))
            printf("\\u%04x", c);
        else
            (void)fwrite_unlocked(text, 1, (size_t)(g_utf8_next_char(text) - text), stdout);
    }
    putchar('\n');
}

void print_json(GVariant *value) {
    json_object *json = json_from(value);
    json_put(json_object_to_json_string_ext(json, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED |
                                                      JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(json);
}

void print_json_line(GVariant *value) {
    json_object *json = json_from(value);
    json_put(json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(json);
}

char *value_show(GVariant *dict, const char *key) {
    g_autoptr(GVariant) value = dict_lookup(dict, key, NULL);
    if (value && g_variant_is_of_type(value, G_VARIANT_TYPE_BOOLEAN))
        return g_strdup(g_variant_get_boolean(value) ? "yes" : "no");
    if (value && g_variant_is_of_type(value, G_VARIANT_TYPE_UINT64))
        return g_strdup_printf("%" G_GUINT64_FORMAT, g_variant_get_uint64(value));
    const char *text = dict_string(dict, key);
    g_auto(GStrv) items = text ? NULL : dict_strings(dict, key);
    g_autofree char *joined = text ? NULL : g_strjoinv(", ", items);
    return text_escape(text ? text : joined);
}

void print_table(GPtrArray *dicts, const char *const *keys) {
    size_t columns = g_strv_length((char **)keys);
    g_autofree long *widths = g_new0(long, columns);
    g_autoptr(GPtrArray) cells = list_new();
    for (size_t i = 0; i < (dicts->len + 1) * columns; i++) {
        const char *key = keys[i % columns];
        char *cell = i < columns ? g_ascii_strup(key, -1) : value_show(dicts->pdata[i / columns - 1], key);
        widths[i % columns] = MAX(widths[i % columns], g_utf8_strlen(cell, -1));
        g_ptr_array_add(cells, cell);
    }
    for (size_t i = 0; i < cells->len; i++) {
        const char *cell = cells->pdata[i];
        if (i % columns == columns - 1)
            puts(cell);
        else
            printf("%s%*s", cell, (int)(widths[i % columns] - g_utf8_strlen(cell, -1) + 2), "");
    }
}

char *time_show(guint64 seconds) {
    g_autoptr(GDateTime) local = g_date_time_new_from_unix_local((gint64)seconds);
    return local ? g_date_time_format(local, "%Y-%m-%d %H:%M:%S") : g_strdup("");
}

void print_list(GVariant *list, bool json, const char *const *keys) {
    g_autoptr(GPtrArray) rows = dicts_unpack(list);
    if (list && json)
        print_json(list);
    else if (list)
        print_table(rows, keys);
}

void print_notices(GVariant *reply) {
    g_auto(GStrv) notices = dict_strings(reply, "notices");
    for (char **notice = notices; *notice; notice++)
        print_message("%s", *notice);
}

void print_published(GVariant *reply) {
    g_autoptr(GPtrArray) ports = dict_children(reply, "ports");
    for (unsigned i = 0; i < ports->len; i++)
        if (dict_has(ports->pdata[i], "host-port"))
            print_message("port %u is at localhost:%u", (unsigned)dict_number(ports->pdata[i], "port"),
                          (unsigned)dict_number(ports->pdata[i], "host-port"));
}

void print_risky(GVariant *reply) {
    g_autoptr(GPtrArray) files = dict_children(reply, "risky");
    for (unsigned i = 0; i < files->len; i++)
        print_message("risky file %s: %s (%s)", dict_string(files->pdata[i], "status"),
                      dict_string(files->pdata[i], "path"), dict_string(files->pdata[i], "reason"));
}

bool person_agrees(const char *question) {
    g_autofree char *answer = NULL;
    (void)fflush(stdout);
    (void)fprintf(stderr, "%s [y/N] ", question);
    bool answered = getline(&answer, &(size_t){0}, stdin) > 0;
    if (!answered || !isatty(STDIN_FILENO))
        (void)fputs(answered ? "\n" : "no answer; --yes gives one\n", stderr);
    return answered && (g_ascii_strcasecmp(g_strstrip(answer), "y") == 0 || g_ascii_strcasecmp(answer, "yes") == 0);
}
