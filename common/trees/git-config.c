#include "common/trees/git-config.h"

typedef struct {
    const GString *text;
    size_t at;
    GString *section; /* with its subsection, and a final dot */
    size_t header_start;
    size_t header_end;
} Parser;

static bool parser_is_done(const Parser *parser) {
    return parser->at >= parser->text->len;
}

/* The end of the text, and CR LF, each read as a newline. */
static char char_next(Parser *parser) {
    if (parser_is_done(parser))
        return '\n';
    parser->at += g_str_has_prefix(parser->text->str + parser->at, "\r\n");
    return parser->text->str[parser->at++];
}

static bool char_is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool char_is_in_name(char c) {
    return g_ascii_isalnum(c) || c == '-';
}

static bool subsection_parse(Parser *parser, char c) {
    for (; char_is_space(c); c = char_next(parser))
        if (c == '\n')
            return false;
    if (c != '"')
        return false;
    g_string_append_c(parser->section, '.');
    while ((c = char_next(parser)) != '"') {
        if (c == '\\')
            c = char_next(parser);
        if (c == '\n')
            return false;
        g_string_append_c(parser->section, c);
    }
    return char_next(parser) == ']';
}

static bool header_parse(Parser *parser) {
    char c = 0;
    parser->header_start = parser->at - 1;
    g_string_truncate(parser->section, 0);
    while (char_is_in_name(c = char_next(parser)) || c == '.')
        g_string_append_c(parser->section, g_ascii_tolower(c));
    if (parser->section->len == 0 || (c != ']' && !(char_is_space(c) && subsection_parse(parser, c))))
        return false;
    g_string_append_c(parser->section, '.');
    parser->header_end = parser->at;
    return true;
}

static bool escape_parse(Parser *parser, GString *value) {
    static const char escapes[] = "tbn\\\"";
    static const char meanings[] = "\t\b\n\\\"";
    char c = char_next(parser);
    const char *known = strchr(escapes, c);
    if (known)
        g_string_append_c(value, meanings[known - escapes]);
    return known || c == '\n';
}

static char *value_parse(Parser *parser) {
    g_autoptr(GString) value = g_string_new(NULL);
    bool quoted = false;
    bool comment = false;
    size_t spaces = 0;
    for (char c; (c = char_next(parser)) != '\n';) {
        comment = comment || (!quoted && (c == ';' || c == '#'));
        if (comment)
            continue;
        if (!quoted && char_is_space(c)) {
            spaces += value->len > 0;
            continue;
        }
        for (; spaces > 0; spaces--)
            g_string_append_c(value, ' ');
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            g_string_append_c(value, c);
        else if (!escape_parse(parser, value))
            return NULL;
    }
    return quoted ? NULL : g_strdup(value->str);
}

static bool entry_parse(Parser *parser, char c, GPtrArray *entries) {
    ConfigEntry entry = {
        .start = parser->at - 1, .header_start = parser->header_start, .header_end = parser->header_end};
    g_autoptr(GString) key = g_string_new(parser->section->str);
    for (; char_is_in_name(c); c = char_next(parser))
        g_string_append_c(key, g_ascii_tolower(c));
    while (c == ' ' || c == '\t')
        c = char_next(parser);
    if (parser->section->len == 0 || (c != '\n' && c != '='))
        return false;
    if (c == '=' && !(entry.value = value_parse(parser)))
        return false;
    entry.key = g_strdup(key->str);
    entry.end = parser->at;
    g_ptr_array_add(entries, g_memdup2(&entry, sizeof entry));
    return true;
}

static void entry_free(void *data) {
    ConfigEntry *entry = data;
    g_free(entry->key);
    g_free(entry->value);
    g_free(entry);
}

GPtrArray *config_parse(const GString *text) {
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_free);
    g_autoptr(GString) section = g_string_new(NULL);
    Parser parser = {text, g_str_has_prefix(text->str, "\xef\xbb\xbf") ? 3 : 0, section};
    /* A NUL would end a name early for git, and so make it another setting's. */
    bool valid = strlen(text->str) == text->len;
    while (valid && !parser_is_done(&parser)) {
        char c = char_next(&parser);
        if (c == '#' || c == ';')
            parser.at += strcspn(text->str + parser.at, "\n");
        else if (c == '[')
            valid = header_parse(&parser);
        else if (!char_is_space(c))
            valid = g_ascii_isalpha(c) && entry_parse(&parser, c, entries);
    }
    return valid ? g_steal_pointer(&entries) : NULL;
}

const char *config_get(GPtrArray *entries, const char *key) {
    for (unsigned i = entries ? entries->len : 0; i-- > 0;)
        if (str_equal(((ConfigEntry *)entries->pdata[i])->key, key))
            return ((ConfigEntry *)entries->pdata[i])->value;
    return NULL;
}

GPtrArray *config_keys(GPtrArray *entries) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *keys = list_new();
    for (unsigned i = 0; i < entries->len; i++)
        if (g_hash_table_add(seen, ((ConfigEntry *)entries->pdata[i])->key))
            list_add(keys, ((ConfigEntry *)entries->pdata[i])->key);
    return keys;
}

GPtrArray *config_values(GPtrArray *entries, const char *key) {
    GPtrArray *values = list_new();
    for (unsigned i = 0; i < entries->len; i++) {
        const ConfigEntry *entry = entries->pdata[i];
        if (str_equal(entry->key, key))
            list_add(values, entry->value ? entry->value : "true");
    }
    return values;
}

static void escaped_append(GString *text, const char *part, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if (part[i] == '\n' || part[i] == '\t')
            g_string_append(text, part[i] == '\n' ? "\\n" : "\\t");
        else
            g_string_append_printf(text, strchr("\"\\", part[i]) ? "\\%c" : "%c", part[i]);
    }
}

static void header_append(GString *text, const char *key) {
    const char *first = strchr(key, '.');
    g_string_append_printf(text, "[%.*s", (int)(first - key), key);
    if (first != strrchr(key, '.')) {
        g_string_append(text, " \"");
        for (const char *at = first + 1; at < strrchr(key, '.'); at++)
            g_string_append_printf(text, strchr("\"\\", *at) ? "\\%c" : "%c", *at);
        g_string_append_c(text, '"');
    }
    g_string_append(text, "]\n");
}

static void line_append(GString *text, const char *key, const char *value) {
    bool quoted = value[0] == ' ' || g_str_has_suffix(value, " ") || strpbrk(value, ";#\r\v\f");
    g_string_append_printf(text, "\t%s = %s", strrchr(key, '.') + 1, quoted ? "\"" : "");
    escaped_append(text, value, strlen(value));
    g_string_append(text, quoted ? "\"\n" : "\n");
}

void config_append(GString *text, const ConfigEntry *entry) {
    g_autoptr(GString) header = g_string_new(NULL);
    header_append(header, entry->key);
    const char *last = g_strrstr(text->str, "\n[");
    if (!g_str_has_prefix(last ? last + 1 : text->str, header->str))
        g_string_append(text, header->str);
    line_append(text, entry->key, entry->value ? entry->value : "true");
}

/* With the indent before it. If something else is on its line, the newline stays. */
static size_t entry_erase(GString *text, const ConfigEntry *entry) {
    size_t start = entry->start;
    while (start > 0 && strchr(" \t", text->str[start - 1]))
        start--;
    g_string_erase(text, (gssize)start, (gssize)(entry->end - start));
    if (start > 0 && text->str[start - 1] != '\n')
        g_string_insert_c(text, (gssize)start++, '\n');
    return start;
}

static void header_erase_if_bare(GString *text, const ConfigEntry *entry) {
    size_t end = entry->header_end + strspn(text->str + entry->header_end, " \t\r\n");
    if (end == text->len || text->str[end] == '[')
        g_string_erase(text, (gssize)entry->header_start, (gssize)(end - entry->header_start));
}

static bool keys_share_section(const char *one, const char *other) {
    size_t length = (size_t)(strrchr(one, '.') - one);
    return strrchr(other, '.') == other + length && strncmp(one, other, length) == 0;
}

bool config_set(GString *text, const char *key, const char *const *values) {
    g_autoptr(GPtrArray) entries = config_parse(text);
    g_autoptr(GString) lines = g_string_new(NULL);
    if (!entries || !strchr(key, '.') || strchr(key, '\n'))
        return false;
    for (; *values; values++)
        line_append(lines, key, *values);

    /* From the end, so that the offsets before each change still hold. The new lines replace the last old one. */
    const ConfigEntry *neighbour = NULL;
    for (unsigned i = entries->len; i-- > 0;) {
        const ConfigEntry *entry = entries->pdata[i];
        neighbour = neighbour || !keys_share_section(key, entry->key) ? neighbour : entry;
        if (!str_equal(entry->key, key))
            continue;
        g_string_insert(text, (gssize)entry_erase(text, entry), lines->str);
        g_string_truncate(lines, 0);
        header_erase_if_bare(text, entry);
    }
    if (lines->len == 0)
        return true;

    /* Two newlines, since the text may end in a backslash, which takes the first. */
    size_t at = neighbour ? neighbour->end : text->len;
    g_autoptr(GString) added = g_string_new(at == 0 || text->str[at - 1] == '\n' ? "" : "\n");
    if (at == text->len && (g_str_has_suffix(text->str, "\\") || g_str_has_suffix(text->str, "\\\n") ||
                            g_str_has_suffix(text->str, "\\\r\n")))
        g_string_append_c(added, '\n');
    if (!neighbour)
        header_append(added, key);
    g_string_insert(text, (gssize)at, g_string_append(added, lines->str)->str);
    return true;
}
