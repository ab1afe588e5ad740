#include "common/rules/web-path.h"

#define UNENCODED "-._~!$&()+,;=:@"

/* A stray % stands for itself. NULL if the result has a control character. */
static char *percent_decode(const char *text) {
    g_autoptr(GString) plain = g_string_new(NULL);
    for (; *text; text++) {
        bool escape = text[0] == '%' && g_ascii_isxdigit(text[1]) && g_ascii_isxdigit(text[2]);
        int c = escape ? g_ascii_xdigit_value(text[1]) << 4 | g_ascii_xdigit_value(text[2]) : (guchar)*text;
        if (g_ascii_iscntrl(c))
            return NULL;
        g_string_append_c(plain, (char)c);
        text += escape ? 2 : 0;
    }
    return g_string_free(g_steal_pointer(&plain), false);
}

static bool segment_is_dots(const char *segment) {
    return str_equal(segment, ".") || str_equal(segment, "..");
}

typedef enum {
    READ_RESOLVED = 1,
    READ_LOOSE = 2,
} Reading;

static GStrv segments_read(const char *plain, unsigned reading) {
    g_auto(GStrv) parts = g_strsplit_set(plain, reading & READ_LOOSE ? "/\\" : "/", -1);
    g_autoptr(GPtrArray) segments = list_new();
    for (char **part = parts; *part; part++) {
        if (reading & READ_LOOSE)
            g_strstrip(g_strdelimit(*part, ";", '\0'));
        g_autofree char *cased = reading & READ_LOOSE ? g_ascii_strdown(*part, -1) : g_strdup(*part);
        bool resolves = (reading & READ_RESOLVED) && segment_is_dots(cased);
        if (resolves && cased[1] && segments->len > 0)
            g_ptr_array_remove_index(segments, segments->len - 1);
        if (!resolves && *cased)
            g_ptr_array_add(segments, g_uri_escape_string(cased, UNENCODED, false));
    }
    return g_strdupv((char **)list_strv(segments));
}

static GStrv segments_read_unsplit(const char *raw) {
    g_auto(GStrv) parts = g_strsplit(raw, "/", -1);
    g_autoptr(GPtrArray) segments = list_new();
    for (char **part = parts; *part; part++) {
        g_autofree char *plain = percent_decode(*part);
        if (*plain)
            g_ptr_array_add(segments, g_uri_escape_string(plain, UNENCODED, false));
    }
    return g_strdupv((char **)list_strv(segments));
}

static bool path_has_dots(const char *plain) {
    g_auto(GStrv) segments = segments_read(plain, READ_LOOSE);
    for (char **segment = segments; *segment; segment++)
        if (segment_is_dots(*segment))
            return true;
    return false;
}

bool web_path_parse(const char *target, WebPath *path) {
    g_autofree char *raw = g_strndup(target, strcspn(target, "?"));
    g_autofree char *plain = raw[0] == '/' && !strchr(target, '#') ? percent_decode(raw) : NULL;
    g_autofree char *twice = plain ? percent_decode(plain) : NULL;
    *path = (WebPath){0};
    /* Where a dot segment leads depends on whether a server first decodes, merges slashes or drops parameters. */
    if (!twice || (path_has_dots(twice) && (strpbrk(raw, "%;\\ ") || strstr(raw, "//"))))
        return false;
    *path = (WebPath){segments_read(plain, READ_RESOLVED), segments_read(plain, 0),
                      segments_read(twice, READ_RESOLVED | READ_LOOSE), segments_read_unsplit(raw)};
    return true;
}

void web_path_clear(WebPath *path) {
    g_clear_pointer(&path->resolved, g_strfreev);
    g_clear_pointer(&path->literal, g_strfreev);
    g_clear_pointer(&path->loose, g_strfreev);
    g_clear_pointer(&path->unsplit, g_strfreev);
}

char *web_path_join(GStrv segments) {
    g_autofree char *joined = g_strjoinv("/", segments);
    return g_strconcat("/", joined, NULL);
}

static GStrv pattern_refuse(const char *why, GError **error) {
    error_format(error, ERROR_INVALID, "%s", why);
    return NULL;
}

GStrv web_pattern_parse(const char *text, GError **error) {
    if (strpbrk(text, "?#"))
        return pattern_refuse("a rule matches the path alone, so leave out what follows ? or #", error);
    /* An encoded star stays one, so each piece between stars is decoded by itself. */
    g_auto(GStrv) pieces = g_strsplit(text, "*", -1);
    for (char **piece = pieces; *piece; piece++) {
        g_autofree char *plain = percent_decode(*piece);
        if (!plain)
            return pattern_refuse("a path cannot have a control character", error);
        g_free(*piece);
        *piece = g_uri_escape_string(plain, UNENCODED "/", false);
    }
    g_autofree char *spelled = g_strjoinv("*", pieces);
    g_auto(GStrv) parts = g_strsplit(spelled, "/", -1);
    g_autoptr(GPtrArray) segments = list_new();
    for (char **part = parts; *part; part++) {
        if (segment_is_dots(*part))
            return pattern_refuse("write the path without . and ..", error);
        if (strstr(*part, "**") && !str_equal(*part, "**"))
            return pattern_refuse("** stands for whole segments, as in /v1/**; within one, write *", error);
        if (**part)
            list_add(segments, *part);
    }
    return g_strdupv((char **)list_strv(segments));
}

/* Here and below, only the latest star is ever tried again, so no pattern takes exponential time. */
bool stars_match(const char *pattern, const char *text, bool fold) {
    const char *star = NULL;
    const char *resume = NULL;
    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = text;
        } else if (fold ? g_ascii_tolower(*pattern) == g_ascii_tolower(*text) : *pattern == *text) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

bool web_segments_match(GStrv pattern, GStrv segments, bool fold) {
    GStrv star = NULL;
    GStrv resume = NULL;
    while (*segments) {
        if (str_equal(*pattern, "**")) {
            star = ++pattern;
            resume = segments;
        } else if (*pattern && stars_match(*pattern, *segments, fold)) {
            pattern++;
            segments++;
        } else if (star) {
            pattern = star;
            segments = ++resume;
        } else {
            return false;
        }
    }
    while (str_equal(*pattern, "**"))
        pattern++;
    return !*pattern;
}

bool web_pattern_allows(GStrv pattern, const WebPath *path) {
    /* A pattern that itself has a parameter or an escape may fit no loose reading at all. */
    bool exact = false;
    for (char **segment = pattern; *segment; segment++)
        exact = exact || strpbrk(*segment, ";%");
    return web_segments_match(pattern, path->resolved, false) && web_segments_match(pattern, path->literal, false) &&
           (exact || web_segments_match(pattern, path->loose, true));
}

bool web_pattern_catches(GStrv pattern, const WebPath *path) {
    return web_segments_match(pattern, path->resolved, true) || web_segments_match(pattern, path->literal, true) ||
           web_segments_match(pattern, path->loose, true) || web_segments_match(pattern, path->unsplit, true);
}
