#include "common/base/ini.h"

#include "common/base/text.h"

static void entry_free(void *data) {
    IniEntry *entry = data;
    g_free(entry->section);
    g_free(entry->key);
    g_free(entry->value);
    g_free(entry);
}

bool ini_blame(GError **error, const char *path, unsigned line) {
    g_autofree char *shown = text_escape(path);
    return error_prefix(error, "%s:%u: ", shown, line);
}

static bool has_utf16_mark(const GString *raw) {
    return g_str_has_prefix(raw->str, "\xfe\xff") || g_str_has_prefix(raw->str, "\xff\xfe");
}

/* As UTF-8 without a byte order mark. NULL if it holds a NUL, or is malformed UTF-16. */
static char *text_decode(const GString *raw) {
    if (has_utf16_mark(raw)) {
        gsize size = 0;
        gsize whole_units = raw->len - raw->len % 2;
        g_autofree char *text = g_convert(raw->str, (gssize)whole_units, "UTF-8", "UTF-16", NULL, &size, NULL);
        return text && strlen(text) == size ? g_steal_pointer(&text) : NULL;
    }
    if (strlen(raw->str) < raw->len)
        return NULL;
    return g_strdup(raw->str + (g_str_has_prefix(raw->str, "\xef\xbb\xbf") ? 3 : 0));
}

GString *ini_read_bytes(const char *path, GError **error) {
    g_autofree char *shown = text_escape(path);
    g_autoptr(GString) raw = file_read(AT_FDCWD, path, INI_LIMIT);
    if (!raw && errno == EFBIG) {
        error_format(error, ERROR_LIMIT, "%s is larger than %zu KiB", shown, INI_LIMIT / 1024);
        return NULL;
    }
    if (!raw) {
        error_format(error, errno == ENOENT || errno == ENOTDIR ? ERROR_NOT_FOUND : ERROR_FAILED, "cannot read %s: %s",
                     shown, errno == EINVAL ? "it is not a regular file" : strerror(errno));
        return NULL;
    }
    return g_steal_pointer(&raw);
}

GStrv ini_split_lines(const GString *raw, const char *path, GError **error) {
    g_autofree char *shown = text_escape(path);
    g_autofree char *text = text_decode(raw);
    if (!text) {
        error_format(error, ERROR_INVALID, "%s is not a text file: save it as UTF-8", shown);
        return NULL;
    }
    char *to = text;
    for (const char *from = text; *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = (char)(*from == '\r' ? '\n' : *from);
    *to = '\0';
    return g_strsplit(text, "\n", -1);
}

GStrv ini_read_lines(const char *path, GError **error) {
    g_autoptr(GString) raw = ini_read_bytes(path, error);
    return raw ? ini_split_lines(raw, path, error) : NULL;
}

char *ini_origin(const char *path, const IniEntry *entry) {
    g_autofree char *shown = text_escape(path);
    return g_strdup_printf("%s:%u", shown, entry->line);
}

/* Text pasted from a web page brings no-break spaces along. */
static size_t space_length(const char *text) {
    return g_ascii_isspace(*text) ? 1 : g_str_has_prefix(text, "\xc2\xa0") ? 2 : 0;
}

static char *trim(char *text) {
    while (space_length(text) > 0)
        text += space_length(text);
    while (g_str_has_suffix(g_strchomp(text), "\xc2\xa0"))
        text[strlen(text) - 2] = '\0';
    return text;
}

static bool line_parse(char *line, char **section, IniEntry *entry, GError **error) {
    char *close = line[0] == '[' ? strchr(line, ']') : NULL;
    char *equals = strchr(line, '=');
    if (close && strchr("#;", *trim(close + 1))) {
        *close = '\0';
        g_free(*section);
        *section = g_strdup(trim(line + 1));
    } else if (equals && equals != line && line[0] != '[') {
        *equals = '\0';
        entry->key = g_strdup(trim(line));
        entry->value = g_strdup(trim(equals + 1));
    } else {
        return error_set(error, ERROR_INVALID,
                         "expected Key=value or [Section]; to continue the line above, end it "
                         "with a backslash");
    }
    entry->section = g_strdup(*section);
    return true;
}

GPtrArray *ini_read(const char *path, GError **error) {
    g_auto(GStrv) lines = ini_read_lines(path, error);
    return lines ? ini_parse(lines, path, error) : NULL;
}

GPtrArray *ini_parse(GStrv lines, const char *path, GError **error) {
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_free);
    g_autoptr(GString) joined = g_string_new(NULL);
    g_autofree char *section = NULL;
    for (unsigned i = 0, first = 0; lines[i]; i++) {
        const char *line = trim(lines[i]);
        bool comment = line[0] == '#' || line[0] == ';';
        first = joined->len == 0 ? i + 1 : first;
        g_string_append(joined, comment ? "" : line);
        bool continued = !comment && g_str_has_suffix(line, "\\");
        if (continued)
            joined->str[joined->len - 1] = ' ';
        if (strspn(joined->str, " ") == joined->len || ((continued || comment) && lines[i + 1]))
            continue;
        IniEntry *entry = g_new0(IniEntry, 1);
        entry->line = first;
        g_ptr_array_add(entries, entry);
        if (!line_parse(trim(joined->str), &section, entry, error)) {
            ini_blame(error, path, first);
            return NULL;
        }
        g_string_truncate(joined, 0);
    }
    return g_steal_pointer(&entries);
}

char *ini_text(const char *value, GError **error) {
    g_autoptr(GPtrArray) words = ini_words(value, error);
    return words ? g_strjoinv(" ", (char **)list_strv(words)) : NULL;
}

GPtrArray *ini_words(const char *value, GError **error) {
    g_autoptr(GPtrArray) words = list_new();
    for (;;) {
        while (space_length(value) > 0)
            value += space_length(value);
        if (*value == '\0' || *value == '#')
            return g_steal_pointer(&words);
        GString *word = g_string_new(NULL);
        char quote = 0;
        for (; *value && (quote || space_length(value) == 0); value++) {
            if (value[0] == '\\' && value[1] && strchr("\\\"' ", value[1]))
                g_string_append_c(word, *++value);
            else if (quote ? *value == quote : *value == '"' || *value == '\'')
                quote = (char)(quote ? 0 : *value);
            else
                g_string_append_c(word, *value);
        }
        g_ptr_array_add(words, g_string_free(word, false));
        if (quote) {
            error_format(error, ERROR_INVALID, "a %c is not closed; write \\%c to mean the character itself", quote,
                         quote);
            return NULL;
        }
    }
}
