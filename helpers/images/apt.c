#include "helpers/images/apt.h"

#include "common/protocol/image.h"

#define SOURCES "/etc/apt/sources.list"
#define FILE_LIMIT ((size_t)1 << 20)
#define FILES_LIMIT 256
#define BLANKS " \t\r"
#define MIRROR_FILE "mirror+file:"

typedef struct {
    GPtrArray *rules;
    unsigned files;
} Hosts;

static GStrv lines_read(Hosts *hosts, const char *path) {
    g_autoptr(GString) text = ++hosts->files > FILES_LIMIT ? NULL : file_read(AT_FDCWD, path, FILE_LIMIT);
    return g_strsplit(text ? text->str : "", "\n", -1);
}

static char *word_first(const char *text) {
    text += strspn(text, BLANKS);
    return g_strndup(text, strcspn(text, BLANKS));
}

static void host_add(Hosts *hosts, const char *uri) {
    const char *slashes = strstr(uri, "://");
    g_autofree char *scheme = slashes ? g_ascii_strdown(uri, slashes - uri) : NULL;
    if (!scheme || !g_strv_contains(STRV("http", "https", "mirror", "mirror+http", "mirror+https"), scheme))
        return;
    g_autofree char *authority = g_strndup(slashes + strlen("://"), strcspn(slashes + strlen("://"), "/"));
    const char *login_end = strrchr(authority, '@');
    g_autofree char *rule = image_rule_settle(login_end ? login_end + 1 : authority);
    if (rule && hosts->rules->len < IMAGE_APT_LIMIT)
        list_add_unique(hosts->rules, rule);
}

static void uri_add(Hosts *hosts, const char *uri) {
    g_auto(GStrv) mirrors = g_str_has_prefix(uri, MIRROR_FILE) ? lines_read(hosts, uri + strlen(MIRROR_FILE)) : NULL;
    for (char **line = mirrors; line && *line; line++) {
        g_autofree char *mirror = word_first(*line);
        host_add(hosts, mirror);
    }
    host_add(hosts, uri);
}

/* deb [OPTION]... URI SUITE... */
static void list_read(Hosts *hosts, const char *path) {
    g_auto(GStrv) lines = lines_read(hosts, path);
    for (char **line = lines; *line; line++) {
        (*line)[strcspn(*line, "#")] = '\0';
        g_autofree char *type = word_first(g_strstrip(*line));
        const char *rest = *line + strlen(type) + strspn(*line + strlen(type), BLANKS);
        g_autofree char *uri = word_first(*rest == '[' && strchr(rest, ']') ? strchr(rest, ']') + 1 : rest);
        if (g_strv_contains(STRV("deb", "deb-src"), type))
            uri_add(hosts, g_strstrip(g_strdelimit(uri, "\"", ' ')));
    }
}

static void stanza_add(Hosts *hosts, char **lines, char **end) {
    g_autoptr(GString) uris = g_string_new(NULL);
    bool in_uris = false;
    for (; lines < end; lines++) {
        g_autofree char *lower = g_ascii_strdown(*lines, -1);
        g_autofree char *enabled = g_str_has_prefix(lower, "enabled:") ? word_first(strchr(lower, ':') + 1) : NULL;
        if (enabled && g_strv_contains(STRV("no", "false", "off", "0", "disable", "without"), enabled))
            return;
        bool continues = g_ascii_isspace(*lower);
        if (*lower != '#' && (in_uris = continues ? in_uris : g_str_has_prefix(lower, "uris:")))
            g_string_append_printf(uris, " %s", continues ? *lines : strchr(*lines, ':') + 1);
    }
    g_auto(GStrv) words = g_strsplit_set(uris->str, BLANKS, -1);
    for (char **word = words; *word; word++)
        uri_add(hosts, *word);
}

/* Stanzas of fields, with empty lines between them. */
static void stanzas_read(Hosts *hosts, const char *path) {
    g_auto(GStrv) lines = lines_read(hosts, path);
    for (char **first = lines, **end = lines; *first; first = end = *end ? end + 1 : end) {
        while (*end && (*end)[strspn(*end, "\r")])
            end++;
        stanza_add(hosts, first, end);
    }
}

GPtrArray *apt_rules(void) {
    Hosts hosts = {list_new()};
    g_autoptr(GDir) listing = g_dir_open(SOURCES ".d", 0, NULL);
    g_autoptr(GPtrArray) paths = list_new();
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        g_ptr_array_add(paths, g_build_filename(SOURCES ".d", name, NULL));
    list_sort(paths);
    list_read(&hosts, SOURCES);
    for (const char *const *path = list_strv(paths); *path; path++) {
        if (g_str_has_suffix(*path, ".list"))
            list_read(&hosts, *path);
        else if (g_str_has_suffix(*path, ".sources"))
            stanzas_read(&hosts, *path);
    }
    return hosts.rules;
}
