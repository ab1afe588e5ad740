#include "common/client/print.h"

#include "common/base/quantity.h"
#include "common/base/text.h"

#include <json.h>

#define PRETTY (JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED)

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
static void json_add_entry(json_object *json, GVariant *entry) {
    g_autoptr(GVariant) name = g_variant_get_child_value(entry, 0);
    g_autoptr(GVariant) boxed = g_variant_get_child_value(entry, 1);
    g_autoptr(GVariant) value = g_variant_get_variant(boxed);
    g_autofree char *key = g_variant_dup_string(name, NULL);
    json_object *member = json_from_member(key, value);
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    json_object_object_add(json, key, member);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
json_object *json_from(GVariant *value) {
    const char *type = g_variant_get_type_string(value);
    if (type[0] == 'b')
        return json_object_new_boolean(g_variant_get_boolean(value));
    if (type[0] == 't')
        return g_variant_get_uint64(value) == QUANTITY_NONE ? NULL
                                                            : json_object_new_uint64(g_variant_get_uint64(value));
    if (type[0] == 's' || type[0] == 'o')
        return json_object_new_string(g_variant_get_string(value, NULL));
    if (type[0] != 'a')
        return NULL;
    if (type[1] == 'y') {
        g_autofree char *text = g_utf8_make_valid(g_variant_get_bytestring(value), -1);
        return json_object_new_string(text);
    }
    bool is_dict = strcmp(type, "a{sv}") == 0;
    json_object *json = is_dict ? json_object_new_object() : json_object_new_array();
    for (size_t i = 0, count = g_variant_n_children(value); i < count; i++) {
        g_autoptr(GVariant) child = g_variant_get_child_value(value, i);
        if (is_dict)
            json_add_entry(json, child);
        else
            json_object_array_add(json, json_from(child));
    }
    return json;
}

/* json-c passes the controls beyond ASCII, which a terminal would obey. */
static void json_put(const char *text) {
    const char *unwritten = text;
    for (; *text; text++) {
        /* Neither ASCII's printable characters nor the later bytes of another matter. */
        if ((guchar)*text < 0x7f || ((guchar)*text & 0xc0) == 0x80)
            continue;
        gunichar c = g_utf8_get_char(text);
        if (c > 0xffff || char_is_shown(c))
            continue;
        (void)fwrite(unwritten, 1, (size_t)(text - unwritten), stdout);
        printf("\\u%04x", c);
        unwritten = g_utf8_next_char(text);
    }
    (void)fputs(unwritten, stdout);
}

static void json_print(GVariant *value, int flags) {
    json_object *json = json_from(value);
    json_put(json_object_to_json_string_ext(json, flags | JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(json);
    putchar('\n');
}

/* One item at a time, in a list of its own whose brackets are cut off, since json-c takes much memory for each. */
static void json_print_items(GVariant *list) {
    for (size_t i = 0, count = g_variant_n_children(list); i < count; i++) {
        g_autoptr(GVariant) item = g_variant_get_child_value(list, i);
        json_object *json = json_object_new_array();
        json_object_array_add(json, json_from(item));
        size_t size = 0;
        const char *text = json_object_to_json_string_length(json, PRETTY | JSON_C_TO_STRING_NOSLASHESCAPE, &size);
        g_autofree char *inner = g_strndup(text + strlen("["), size - strlen("[\n]"));
        json_object_put(json);
        putchar(i == 0 ? '[' : ',');
        json_put(inner);
    }
    puts("\n]");
}

void print_json(GVariant *value) {
    if (g_variant_is_of_type(value, G_VARIANT_TYPE("aa{sv}")) && g_variant_n_children(value) > 0)
        json_print_items(value);
    else
        json_print(value, PRETTY);
}

void print_json_line(GVariant *value) {
    json_print(value, JSON_C_TO_STRING_PLAIN);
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
