#include "cli/agent/toml.h"

#define DEPTH_LIMIT 32
#define BARE G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-"
#define AS_JSON JSON_C_TO_STRING_NOSLASHESCAPE

typedef struct {
    const char *at;
    unsigned depth;
} Parser;

static bool parser_take(Parser *parser, const char *text) {
    bool found = strncmp(parser->at, text, strlen(text)) == 0;
    parser->at += found ? strlen(text) : 0;
    return found;
}

static void parser_skip(Parser *parser, bool lines) {
    parser->at += strspn(parser->at, lines ? " \t\r\n" : " \t");
    while (lines && *parser->at == '#') {
        parser->at += strcspn(parser->at, "\n");
        parser->at += strspn(parser->at, " \t\r\n");
    }
}

/* After the backslash. */
static bool escape_read(Parser *parser, GString *text) {
    static const char letters[] = "btnfre\"\\";
    const char *known = *parser->at ? strchr(letters, *parser->at) : NULL;
    size_t digits = *parser->at == 'u' ? 4 : *parser->at == 'U' ? 8 : 0;
    if (known) {
        g_string_append_c(text, "\b\t\n\f\r\033\"\\"[known - letters]);
        parser->at++;
        return true;
    }
    if (digits == 0) {
        size_t gap = strspn(parser->at, " \t\r\n");
        parser->at += gap;
        return gap > 0;
    }
    g_autofree char *number = g_strndup(parser->at + 1, digits);
    gunichar character = (gunichar)g_ascii_strtoull(number, NULL, 16);
    if (strspn(number, "0123456789abcdefABCDEF") < digits || character == 0 || !g_unichar_validate(character))
        return false;
    g_string_append_unichar(text, character);
    parser->at += digits + 1;
    return true;
}

static char *string_parse(Parser *parser) {
    const char *quotes = *parser->at == '"' ? "\"\"\"" : "'''";
    bool is_long = parser_take(parser, quotes);
    g_autoptr(GString) text = g_string_new(NULL);
    parser_take(parser, is_long ? "\n" : quotes + 2);
    /* A long string may end with quotes of its own. */
    while ((is_long && strspn(parser->at, quotes) > 3) || !parser_take(parser, is_long ? quotes : quotes + 2)) {
        char next = *parser->at;
        if (!next || (next == '\n' && !is_long))
            return NULL;
        parser->at++;
        if (next != '\\' || *quotes == '\'')
            g_string_append_c(text, next);
        else if (!escape_read(parser, text))
            return NULL;
    }
    return g_strdup(text->str);
}

static char *name_parse(Parser *parser) {
    parser_skip(parser, false);
    size_t length = strspn(parser->at, BARE);
    char *name = length > 0 ? g_strndup(parser->at, length) : NULL;
    parser->at += length;
    if (!name && (*parser->at == '"' || *parser->at == '\''))
        name = string_parse(parser);
    parser_skip(parser, false);
    return name;
}

/* The table of that name, which is made if need be; of an array of tables, the last. NULL if it is something else. */
static json_object *table_enter(json_object *table, const char *name) {
    if (!json_object_object_get(table, name))
        json_object_object_add(table, name, json_object_new_object());
    json_object *inner = json_object_object_get(table, name);
    if (json_object_is_type(inner, json_type_array))
        inner = json_object_array_get_idx(inner, json_object_array_length(inner) - 1);
    return json_object_is_type(inner, json_type_object) ? inner : NULL;
}

/* Reads a dotted key. Returns its last part, and moves *table to the one that holds it. */
static char *key_parse(Parser *parser, json_object **table) {
    for (unsigned parts = 0; parts < DEPTH_LIMIT; parts++) {
        g_autofree char *name = name_parse(parser);
        if (!name || !parser_take(parser, "."))
            return g_steal_pointer(&name);
        if (!(*table = table_enter(*table, name)))
            break;
    }
    return NULL;
}

static json_object *value_parse(Parser *parser);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool pair_parse(Parser *parser, json_object *table) {
    g_autofree char *name = key_parse(parser, &table);
    json_object *value = name && parser_take(parser, "=") ? value_parse(parser) : NULL;
    return value && json_object_object_add(table, name, value) == 0;
}

/* An array or an inline table. NOLINTNEXTLINE(misc-no-recursion): see above */
static json_object *items_parse(Parser *parser) {
    bool is_array = *parser->at++ == '[';
    const char *closing = is_array ? "]" : "}";
    g_autoptr(json_object) items = is_array ? json_object_new_array() : json_object_new_object();
    if (++parser->depth > DEPTH_LIMIT)
        return NULL;
    for (parser_skip(parser, true); !parser_take(parser, closing); parser_skip(parser, true)) {
        json_object *item = is_array ? value_parse(parser) : NULL;
        if (is_array ? !item || json_object_array_add(items, item) < 0 : !pair_parse(parser, items))
            return NULL;
        parser_skip(parser, true);
        if (!parser_take(parser, ",") && *parser->at != *closing)
            return NULL;
    }
    parser->depth--;
    return g_steal_pointer(&items);
}

/* NOLINTNEXTLINE(misc-no-recursion): see above */
static json_object *value_parse(Parser *parser) {
    parser_skip(parser, false);
    if (*parser->at == '[' || *parser->at == '{')
        return items_parse(parser);
    if (*parser->at == '"' || *parser->at == '\'') {
        g_autofree char *text = string_parse(parser);
        return text ? json_object_new_string(text) : NULL;
    }
    g_autofree char *word = g_strndup(parser->at, strspn(parser->at, BARE "+.: "));
    parser->at += strlen(word);
    if (g_strv_contains(STRV("true", "false"), g_strchomp(word)))
        return json_object_new_boolean(*word == 't');
    bool is_number = *word && strchr(G_CSET_DIGITS "+-", *word);
    return is_number ? json_object_new_double_s(g_ascii_strtod(word, NULL), word) : NULL;
}

/* Returns the table that the following pairs go into. */
static json_object *header_parse(Parser *parser, json_object *table) {
    bool is_array = parser_take(parser, "[[");
    parser_take(parser, is_array ? "" : "[");
    g_autofree char *name = key_parse(parser, &table);
    if (!name || !parser_take(parser, is_array ? "]]" : "]"))
        return NULL;
    if (is_array && !json_object_object_get(table, name))
        json_object_object_add(table, name, json_object_new_array());
    json_object *array = json_object_object_get(table, name);
    if (is_array && json_object_is_type(array, json_type_array))
        json_object_array_add(array, json_object_new_object());
    return table_enter(table, name);
}

json_object *toml_parse(const char *text, GError **error) {
    g_autoptr(json_object) root = json_object_new_object();
    Parser parser = {text};
    json_object *table = root;
    for (parser_skip(&parser, true); table && *parser.at; parser_skip(&parser, table != NULL)) {
        table = *parser.at == '[' ? header_parse(&parser, root) : pair_parse(&parser, table) ? table : NULL;
        parser_skip(&parser, false);
        table = strchr("#\r\n", *parser.at) ? table : NULL;
    }
    if (table)
        return g_steal_pointer(&root);
    unsigned line = 1;
    for (; text < parser.at; text++)
        line += *text == '\n';
    error_format(error, ERROR_INVALID, "%u: this is not TOML", line);
    return NULL;
}

static void name_format(GString *out, const char *name) {
    g_autoptr(json_object) quoted = json_object_new_string(name);
    g_string_append(out, *name && !name[strspn(name, BARE)] ? name : json_object_to_json_string_ext(quoted, AS_JSON));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the parser's limits */
static void value_format(GString *out, json_object *value) {
    const char *separator = "";
    if (json_object_is_type(value, json_type_array)) {
        g_string_append_c(out, '[');
        for (size_t i = 0; i < json_object_array_length(value); i++, separator = ", ")
            value_format(g_string_append(out, separator), json_object_array_get_idx(value, i));
        g_string_append_c(out, ']');
    } else if (json_object_is_type(value, json_type_object)) {
        g_string_append_c(out, '{');
        json_object_object_foreach(value, name, member) {
            name_format(g_string_append(out, separator), name);
            value_format(g_string_append(out, " = "), member);
            separator = ", ";
        }
        g_string_append_c(out, '}');
    } else {
        g_string_append(out, json_object_to_json_string_ext(value, AS_JSON));
    }
}

/* Its pairs, and then its tables. NOLINTNEXTLINE(misc-no-recursion): see above */
static void table_format(GString *out, json_object *table, const char *path) {
    json_object_object_foreach(table, name, value) {
        if (json_object_is_type(value, json_type_object))
            continue;
        name_format(out, name);
        value_format(g_string_append(out, " = "), value);
        g_string_append_c(out, '\n');
    }
    json_object_object_foreach(table, inner_name, inner) {
        if (!json_object_is_type(inner, json_type_object))
            continue;
        g_autoptr(GString) inner_path = g_string_new(path);
        name_format(g_string_append(inner_path, *path ? "." : ""), inner_name);
        g_string_append_printf(out, "\n[%s]\n", inner_path->str);
        table_format(out, inner, inner_path->str);
    }
}

char *toml_format(json_object *root) {
    GString *out = g_string_new(NULL);
    table_format(out, root, "");
    return g_string_free(out, false);
}
