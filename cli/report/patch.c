#include "cli/report/patch.h"

#include "cli/report/gaps.h"
#include "cli/report/markup.h"
#include "cli/report/view.h"

/* In bytes of HTML. Risky files have a total of their own, so that no bulk before them can push them out. */
#define TOTAL_LIMIT ((size_t)1 << 20)
#define FILE_LIMIT ((size_t)128 << 10)
/* In bytes of the patch. */
#define LINE_LIMIT 2000

typedef struct {
    const char *start;
    const char *end;
} Span;

typedef struct {
    GString *html[2]; /* the ordinary files, and the risky ones */
    GHashTable *files;
    unsigned shortened;
    unsigned omitted;
} Rendering;

static size_t span_length(Span span) {
    return (size_t)(span.end - span.start);
}

static bool span_starts(Span span, const char *prefix) {
    return span_length(span) >= strlen(prefix) && memcmp(span.start, prefix, strlen(prefix)) == 0;
}

/* Without the "# " that changes inside .git and the marks of risky files have. */
static Span line_take(Span *rest) {
    const char *newline = memchr(rest->start, '\n', span_length(*rest));
    Span line = {rest->start, newline ? newline : rest->end};
    rest->start = newline ? newline + 1 : rest->end;
    line.start += span_starts(line, "# ") ? strlen("# ") : 0;
    return line;
}

/* A name with a space or a backslash is in quotes. Moves past the name, and the space after it. */
static char *name_take(Span *rest) {
    bool quoted = span_starts(*rest, "\"");
    const char *start = rest->start + quoted;
    const char *at = start;
    while (at < rest->end && *at != (quoted ? '"' : ' '))
        at += *at == '\\' && at + 1 < rest->end ? 2 : 1;
    g_autofree char *name = g_strndup(start, (size_t)(at - start));
    rest->start = at + MIN(rest->end - at, quoted + 1);
    return g_strcompress(name);
}

/* The file that a line introduces, or NULL. A file's contents can't pose as such a line: they have a sign in front, or
 * if binary, no space. */
static char *line_path(Span line) {
    if (span_starts(line, "RISKY ")) {
        line.start += strlen("RISKY ");
        bool quoted = span_starts(line, "\"");
        char *path = name_take(&line);
        if (!quoted && g_str_has_suffix(path, ":"))
            path[strlen(path) - 1] = '\0';
        return path;
    }
    if (!span_starts(line, "diff --git "))
        return NULL;
    line.start += strlen("diff --git ");
    g_free(name_take(&line));
    g_autofree char *name = name_take(&line);
    return g_strdup(g_str_has_prefix(name, "b/") ? name + strlen("b/") : name);
}

/* All the lines about the next file. */
static Span part_take(Span *rest, char **path) {
    const char *start = rest->start;
    *path = line_path(line_take(rest));
    for (Span ahead = *rest; ahead.start < ahead.end; *rest = ahead) {
        g_autofree char *next = line_path(line_take(&ahead));
        if (next && !str_equal(next, *path))
            break;
    }
    return (Span){start, rest->start};
}

static void line_render(GString *html, Span line, const char *class) {
    g_string_append_printf(html, "<span class=\"%s\">", class);
    markup_text(html, line.start, MIN(span_length(line), LINE_LIMIT));
    if (span_length(line) > LINE_LIMIT)
        g_string_append_printf(html, "<em> [%zu more bytes]</em>", span_length(line) - LINE_LIMIT);
    g_string_append(html, "\n</span>");
}

static bool header_is_redundant(Span line) {
    for (const char *const *prefix = STRV("RISKY ", "diff --git ", "index ", "--- ", "+++ "); *prefix; prefix++)
        if (span_starts(line, *prefix))
            return true;
    return false;
}

/* Returns whether all of it is there. */
static bool lines_render(GString *html, Span part) {
    enum {
        HEADER,
        TEXT,
        BINARY
    } place = HEADER;
    size_t limit = html->len + FILE_LIMIT;
    bool whole = true;
    while (part.start < part.end && html->len < limit) {
        Span line = line_take(&part);
        place = span_starts(line, "diff --git ") ? HEADER : span_starts(line, "@@ ") ? TEXT : place;
        if (span_starts(line, "GIT binary patch")) {
            place = BINARY;
            markup_element(html, "span", "meta", "binary contents are not shown");
        } else if (place == TEXT || (place == HEADER && !header_is_redundant(line))) {
            line_render(html, line,
                        span_starts(line, "+")   ? "add"
                        : span_starts(line, "-") ? "del"
                        : span_starts(line, " ") ? "same"
                                                 : "meta");
            whole = whole && span_length(line) <= LINE_LIMIT;
        }
    }
    if (part.start < part.end)
        g_string_append_printf(html, "<span class=\"meta\"><em>[%zu more bytes]</em></span>", span_length(part));
    return whole && part.start == part.end;
}

static void part_render(Rendering *rendering, Span part, const char *path) {
    GVariant *file = path ? g_hash_table_lookup(rendering->files, path) : NULL;
    bool risky = span_starts(part, "# RISKY ");
    GString *html = rendering->html[risky];
    if (html->len >= TOTAL_LIMIT) {
        rendering->omitted++;
        return;
    }
    g_autofree char *lines = file_lines_show(file);
    g_string_append(html,
                    risky ? "<details class=\"file warning\" open><summary>" : "<details class=\"file\"><summary>");
    markup_element(html, "code", NULL, path);
    markup_element(g_string_append_c(html, ' '), "small", NULL, lines);
    if (risky)
        markup_element(g_string_append_c(html, ' '), "strong", NULL, "risky");
    g_string_append(html, "</summary><pre>");
    rendering->shortened += !lines_render(html, part);
    g_string_append(html, "</pre></details>\n");
}

GString *report_patch_render(int patch, GPtrArray *files, GPtrArray *gaps) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(patch, false, &error);
    g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) ordinary = g_string_new(NULL);
    Rendering rendering = {{ordinary, g_string_new(NULL)}, by_path};
    const char *text = mapped ? g_mapped_file_get_contents(mapped) : NULL;
    for (unsigned i = 0; i < files->len; i++)
        g_hash_table_insert(by_path, (void *)dict_string(files->pdata[i], "path"), files->pdata[i]);
    for (Span rest = {text, text ? text + g_mapped_file_get_length(mapped) : NULL}; text && rest.start < rest.end;) {
        g_autofree char *path = NULL;
        Span part = part_take(&rest, &path);
        part_render(&rendering, part, path);
    }
    if (!mapped)
        gaps_add(gaps, "patch", "%s", error->message);
    if (rendering.shortened + rendering.omitted > 0)
        gaps_add(gaps, "patch",
                 "too long for this page (files shortened: %u, left out: %u); sandboxctl diff prints all of it",
                 rendering.shortened, rendering.omitted);
    return g_string_append(rendering.html[true], ordinary->str);
}
