#include "cli/import/json.h"

#include "common/base/ini.h"
#include "common/base/text.h"

#define DEPTH_LIMIT 64

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_tokener, json_tokener_free)

static bool syntax_fail(const char *text, const char *at, const char *problem, GError **error) {
    unsigned line = 1;
    unsigned column = 1;
    for (; text < at && *text; text++) {
        line += *text == '\n';
        column = *text == '\n' ? 1 : column + ((*text & 0xc0) != 0x80);
    }
    return error_set(error, ERROR_INVALID, "%u:%u: %s", line, column, problem);
}

/* The length of the comment or no-break space at the start of text; -1 for a comment with no end. */
static gssize filler_length(const char *text) {
    if (g_str_has_prefix(text, "/*")) {
        const char *end = strstr(text + 2, "*/");
        return end ? end + 2 - text : -1;
    }
    return g_str_has_prefix(text, "//") ? (gssize)strcspn(text, "\n") : g_str_has_prefix(text, "\xc2\xa0") ? 2 : 0;
}

/* Blanks out comments, since json-c reads past the end of one that closes with two stars. It also cuts a key short at
 * a NUL, so that one key could pass for another. */
static bool text_prepare(char *text, GError **error) {
    char quote = 0;
    for (char *at = text; *at; at++) {
        gssize filler = quote || !strchr("/\xc2", *at) ? 0 : filler_length(at);
        if (filler < 0)
            return syntax_fail(text, at, "this comment never ends: close it with */", error);
        for (gssize i = 0; i < filler; i++)
            at[i] = at[i] == '\n' ? '\n' : ' ';
        if (quote && *at == '\n')
            return syntax_fail(text, at, "a string is still open at the end of this line: add its quote", error);
        if (quote && strncmp(at, "\\u0000", strlen("\\u0000")) == 0)
            return syntax_fail(text, at, "a setting can't hold \\u0000: remove it", error);
        if (quote && *at == '\\' && at[1])
            at++;
        else if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? 0 : *at);
    }
    return true;
}

json_object *document_parse(char *text, GError **error) {
    const char *end = NULL;
    if (!g_utf8_validate(text, -1, &end) && !syntax_fail(text, end, "this is not UTF-8: save the file as UTF-8", error))
        return NULL;
    if (!text_prepare(text, error))
        return NULL;
    const char *start = text + strspn(text, " \t\n");
    if (*start != '{' && !syntax_fail(text, start, "expected a JSON object, which starts with {", error))
        return NULL;
    g_autoptr(json_tokener) tokener = json_tokener_new_ex(DEPTH_LIMIT);
    g_autoptr(json_object) root = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    end = text + MIN(json_tokener_get_parse_end(tokener), strlen(text));
    if (root && !end[strspn(end, " \t\n")])
        return g_steal_pointer(&root);
    g_autofree char *problem = g_strdup_printf("not JSON (%s): check the commas, quotes and brackets up to here",
                                               json_tokener_error_desc(json_tokener_get_error(tokener)));
    syntax_fail(text, end, root ? "text follows the last }: remove it, or check the brackets above" : problem, error);
    return NULL;
}

json_object *document_read(const char *path, GError **error) {
    g_auto(GStrv) lines = ini_read_lines(path, error);
    g_autofree char *text = lines ? g_strjoinv("\n", lines) : NULL;
    json_object *root = text ? document_parse(text, error) : NULL;
    if (text && !root)
        g_prefix_error(error, "%s:", path);
    return root;
}

const char *string_read(const char *place, json_object *value, GError **error) {
    if (json_object_is_type(value, json_type_string))
        return json_object_get_string(value);
    error_format(error, ERROR_INVALID, "%s must be text in quotes", place);
    return NULL;
}

static bool list_check(const char *place, json_object *list, size_t *count, GError **error) {
    if (list && !json_object_is_type(list, json_type_array))
        return error_set(error, ERROR_INVALID, "%s must be a list: put its entries between [ and ]", place);
    *count = list ? json_object_array_length(list) : 0;
    return true;
}

bool items_read(Draft *draft, const char *place, json_object *list, Reader *read, GError **error) {
    size_t count = 0;
    bool good = list_check(place, list, &count, error);
    for (size_t i = 0; good && i < count; i++) {
        g_autofree char *inner = g_strdup_printf("%s[%zu]", place, i);
        good = read(draft, inner, json_object_array_get_idx(list, i), error);
    }
    return good;
}

static bool wishes_read(Draft *draft, const char *place, json_object *list, WishKind kind, GError **error) {
    size_t count = 0;
    bool good = list_check(place, list, &count, error);
    for (size_t i = 0; good && i < count; i++) {
        g_autofree char *inner = g_strdup_printf("%s[%zu]", place, i);
        const char *text = string_read(inner, json_object_array_get_idx(list, i), error);
        good = text && draft_wish(draft, kind, inner, text, error);
    }
    return good;
}

static bool value_is_empty(json_object *value) {
    return !value || (json_object_is_type(value, json_type_array) && json_object_array_length(value) == 0) ||
           (json_object_is_type(value, json_type_object) && json_object_object_length(value) == 0);
}

/* A note never shows the value, which may be a proxy's password. */
static bool field_read(Draft *draft, const char *place, const char *key, json_object *value, const Field *const *tables,
                       GError **error) {
    g_autoptr(GPtrArray) known = list_new();
    for (; *tables; tables++) {
        for (const Field *field = *tables; field->key; field++) {
            list_add(known, field->key);
            if (!str_equal(field->key, key))
                continue;
            if (field->read)
                return field->read(draft, place, value, error);
            if (!field->reason)
                return wishes_read(draft, place, value, field->wish, error);
            if (!value_is_empty(value))
                draft_note(draft, NOTE_OMITTED, place, "%s", field->reason);
            return true;
        }
    }
    draft_note(draft, NOTE_OMITTED, place, "unknown, so whatever it restricts is not enforced; the nearest key is %s",
               text_nearest(key, list_strv(known)));
    return true;
}

bool fields_read(Draft *draft, const char *place, json_object *object, const Field *const *tables, GError **error) {
    if (!object)
        return true;
    if (!json_object_is_type(object, json_type_object))
        return error_set(error, ERROR_INVALID, "%s must be an object: put its settings between { and }", place);
    json_object_object_foreach(object, key, value) {
        g_autofree char *inner = g_strconcat(place, *place ? "." : "", key, NULL);
        if (!field_read(draft, inner, key, value, tables, error))
            return false;
    }
    return true;
}
