#include "helpers/planner/toml-filter.h"

#include "common/system/credentials.h"

#define DEPTH_LIMIT 32

typedef struct {
    const char *at;
    const char *const *wanted;
    GPtrArray *path; /* the parts of the current key */
    unsigned depth;
    bool withheld;
} Filter;

/* With whole, the key itself is wanted. Otherwise it may also be a table that holds one. */
static bool path_is_wanted(const Filter *filter, bool whole) {
    for (const char *const *pattern = filter->wanted; *pattern; pattern++) {
        g_auto(GStrv) parts = g_strsplit(*pattern, ".", -1);
        unsigned i = 0;
        while (i < filter->path->len && parts[i] && g_pattern_match_simple(parts[i], filter->path->pdata[i]))
            i++;
        if (i == filter->path->len && (!whole || !parts[i]))
            return true;
    }
    return false;
}

/* A tool's name can be an address with a login. */
static bool path_has_credential(const Filter *filter) {
    for (unsigned i = 0; i < filter->path->len; i++)
        if (text_has_credential(filter->path->pdata[i]))
            return true;
    return false;
}

static void spaces_skip(Filter *filter) {
    filter->at += strspn(filter->at, " \t");
}

/* Line ends and comments too. */
static void gaps_skip(Filter *filter) {
    while (*(filter->at += strspn(filter->at, " \t\r\n")) == '#')
        filter->at += strcspn(filter->at, "\n");
}

static bool text_take(Filter *filter, const char *text) {
    if (strncmp(filter->at, text, strlen(text)) != 0)
        return false;
    filter->at += strlen(text);
    return true;
}

static bool string_skip(Filter *filter) {
    char quote = *filter->at;
    const char *triple = quote == '"' ? "\"\"\"" : "'''";
    bool long_form = text_take(filter, triple);
    if (!long_form)
        filter->at++;
    while (!text_take(filter, long_form ? triple : triple + 2)) {
        if (quote == '"' && filter->at[0] == '\\' && filter->at[1])
            filter->at++;
        if (!*filter->at || (*filter->at == '\n' && !long_form))
            return false;
        filter->at++;
    }
    /* A long string may end with quotes of its own. */
    while (long_form && *filter->at == quote)
        filter->at++;
    return true;
}

/* Adds its parts to the path, and its text to out. */
static bool key_copy(Filter *filter, GString *out) {
    const char *start = filter->at;
    do {
        spaces_skip(filter);
        const char *part = filter->at;
        size_t quoted = *part == '"' || *part == '\'';
        filter->at += strspn(part, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-");
        if (quoted ? !string_skip(filter) : filter->at == part)
            return false;
        g_ptr_array_add(filter->path, g_strndup(part + quoted, (size_t)(filter->at - part) - 2 * quoted));
        spaces_skip(filter);
    } while (text_take(filter, "."));
    g_string_append_len(out, start, filter->at - start);
    return true;
}

/* Each of these adds nothing to out if what it reads is not wanted, and returns false if it is malformed. */
static bool value_copy(Filter *filter, GString *out);

static bool scalar_copy(Filter *filter, GString *out) {
    const char *start = filter->at;
    if (*start != '"' && *start != '\'')
        filter->at += strcspn(start, ",]}#\r\n\"'=");
    else if (!string_skip(filter))
        return false;
    if (path_is_wanted(filter, true))
        g_string_append_len(out, start, filter->at - start);
    return filter->at > start;
}

static bool pair_copy(Filter *filter, GString *out) {
    unsigned outer = filter->path->len;
    g_autoptr(GString) pair = g_string_new(NULL);
    if (!key_copy(filter, pair) || !text_take(filter, "="))
        return false;
    size_t key_size = g_string_append(pair, "= ")->len;
    spaces_skip(filter);
    if (!value_copy(filter, pair))
        return false;
    bool has_credential = text_has_credential(pair->str + key_size) || path_has_credential(filter);
    g_ptr_array_set_size(filter->path, (int)outer);
    if (pair->len == key_size)
        return true;
    if (has_credential)
        filter->withheld = true;
    else
        g_string_append(out, pair->str);
    return true;
}

/* An array or an inline table. */
static bool items_copy(Filter *filter, GString *out, bool (*item_copy)(Filter *, GString *), const char *closing) {
    g_autoptr(GString) items = g_string_new(NULL);
    char opening = *filter->at++;
    for (gaps_skip(filter); !text_take(filter, closing); gaps_skip(filter)) {
        g_autoptr(GString) item = g_string_new(NULL);
        if (!item_copy(filter, item))
            return false;
        if (item->len > 0)
            g_string_append_printf(items, "%s%s", items->len > 0 ? ", " : "", item->str);
        gaps_skip(filter);
        if (!text_take(filter, ",") && *filter->at != *closing)
            return false;
    }
    if (items->len > 0 || path_is_wanted(filter, true))
        g_string_append_printf(out, "%c%s%s", opening, items->str, closing);
    return true;
}

static bool value_copy(Filter *filter, GString *out) {
    if (*filter->at != '[' && *filter->at != '{')
        return scalar_copy(filter, out);
    if (++filter->depth > DEPTH_LIMIT)
        return false;
    bool read = *filter->at == '[' ? items_copy(filter, out, value_copy, "]") : items_copy(filter, out, pair_copy, "}");
    filter->depth--;
    return read;
}

static bool header_copy(Filter *filter, GString *out) {
    g_autoptr(GString) key = g_string_new(NULL);
    bool array = text_take(filter, "[[");
    if (!array)
        filter->at++;
    g_ptr_array_set_size(filter->path, 0);
    if (!key_copy(filter, key) || !text_take(filter, array ? "]]" : "]"))
        return false;
    if (!path_is_wanted(filter, false))
        return true;
    if (path_has_credential(filter))
        filter->withheld = true;
    else
        g_string_append_printf(out, array ? "[[%s]]" : "[%s]", key->str);
    return true;
}

static bool statements_copy(Filter *filter, GString *out) {
    for (gaps_skip(filter); *filter->at; gaps_skip(filter)) {
        size_t before = out->len;
        if (!(*filter->at == '[' ? header_copy(filter, out) : pair_copy(filter, out)))
            return false;
        spaces_skip(filter);
        if (!strchr("#\r\n", *filter->at))
            return false;
        if (out->len > before)
            g_string_append_c(out, '\n');
    }
    return true;
}

char *toml_filter(const char *text, const char *const *wanted, bool *withheld, unsigned *line) {
    g_autoptr(GPtrArray) path = list_new();
    g_autoptr(GString) out = g_string_new(NULL);
    Filter filter = {.at = text, .wanted = wanted, .path = path};
    if (statements_copy(&filter, out)) {
        *withheld = filter.withheld;
        return g_strdup(out->str);
    }
    for (*line = 1; text < filter.at; text++)
        *line += *text == '\n';
    return NULL;
}
