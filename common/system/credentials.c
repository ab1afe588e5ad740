#include "common/system/credentials.h"

#include "common/base/pattern.h"

#include <sys/stat.h>

#define LIST_PATH DATA_FOLDER "/credentials"
#define LIST_LIMIT 65536
#define REGEX_FLAGS (G_REGEX_CASELESS | G_REGEX_MULTILINE | G_REGEX_RAW)
#define SEARCH_EFFORT 32
#define EFFORT_LIMIT ((size_t)8 << 20)
/* These are binary, so only their names tell. */
#define KEY_STORE_ENDINGS STRV(".p12", ".pfx", ".jks", ".keystore")

typedef enum {
    SECTION_PLACES,
    SECTION_FILES,
    SECTION_KEYS,
    SECTION_SETTINGS,
    SECTION_PACKAGES,
    SECTION_WORDS,
    SECTION_LOGINS,
    SECTION_TOKENS,
    SECTION_SIGNS,
    SECTION_VALUES,
    SECTIONS,
} Section;

static const char *const HEADINGS[SECTIONS] = {"[places]", "[files]",  "[keys]",   "[settings]", "[packages]",
                                               "[words]",  "[logins]", "[tokens]", "[signs]",    "[values]"};

static GPtrArray *lines[SECTIONS];
/* The Pattern or GRegex items of a section, once they are needed. */
static GPtrArray *compiled[SECTIONS];

static Section heading_parse(const char *line) {
    Section section = 0;
    while (section < SECTIONS && !str_equal(line, HEADINGS[section]))
        section++;
    return section;
}

bool credentials_load(GError **error) {
    if (lines[0])
        return true;
    g_autoptr(GString) text = file_read(AT_FDCWD, LIST_PATH, LIST_LIMIT);
    if (!text)
        return error_errno(error, "cannot read " LIST_PATH);
    for (Section section = 0; section < SECTIONS; section++)
        lines[section] = list_new();

    g_auto(GStrv) all = g_strsplit(text->str, "\n", -1);
    Section section = SECTIONS;
    for (char **line = all; *line; line++) {
        if (**line == '[' && heading_parse(*line) < SECTIONS)
            section = heading_parse(*line);
        else if (section < SECTIONS && **line != '\0' && **line != '#')
            list_add(lines[section], *line);
    }
    return true;
}

G_GNUC_NORETURN static void give_up(const GError *error) {
    g_printerr("%s\n", error->message);
    _exit(STATUS_FAILURE);
}

static const char *const *lines_of(Section section) {
    g_autoptr(GError) error = NULL;
    if (!credentials_load(&error))
        give_up(error);
    return list_strv(lines[section]);
}

/* The guard asks from two threads. */
static GPtrArray *compiled_of(Section section) {
    if (!g_once_init_enter(&compiled[section]))
        return compiled[section];
    GPtrArray *items = section < SECTION_LOGINS ? patterns_new() : g_ptr_array_new();
    for (const char *const *line = lines_of(section); *line; line++) {
        g_autoptr(GError) error = NULL;
        if (section < SECTION_LOGINS)
            patterns_add(items, *line, NULL);
        else
            g_ptr_array_add(items, g_regex_new(*line, REGEX_FLAGS, 0, &error));
        if (error)
            give_up(error);
    }
    g_once_init_leave(&compiled[section], items);
    return items;
}

static bool section_has_path(Section section, const char *path) {
    const Pattern *found = patterns_match(compiled_of(section), path, false, false);
    return found && !found->negated;
}

CredentialKind credential_kind(const char *path) {
    if (section_has_path(SECTION_FILES, path))
        return CREDENTIAL_FILE;
    if (section_has_path(SECTION_KEYS, path))
        return CREDENTIAL_KEY;
    return section_has_path(SECTION_SETTINGS, path) ? CREDENTIAL_SETTINGS : CREDENTIAL_NONE;
}

bool path_is_in_package(const char *path) {
    return section_has_path(SECTION_PACKAGES, path);
}

bool name_suggests_credential(const char *name) {
    for (const char *const *word = lines_of(SECTION_WORDS); *word; word++)
        if (strcasestr(name, *word))
            return true;
    return false;
}

const char *const *credential_places(void) {
    return lines_of(SECTION_PLACES);
}

/* Uses the section's expressions from the one at first. A search that fails leaves nothing. */
static void matches_remove(GString *text, Section section, unsigned first) {
    GPtrArray *expressions = compiled_of(section);
    for (unsigned i = first; i < expressions->len; i++) {
        g_autofree char *rest = g_regex_replace_literal(expressions->pdata[i], text->str, -1, 0, "", 0, NULL);
        g_string_assign(text, rest ? rest : "");
    }
}

/* Searching an address takes time by the square of its length. A text that would take too long leaves nothing. */
static void tokens_remove(GString *text) {
    size_t effort = 0;
    for (const char *at = text->str; (at = strstr(at, "://"));) {
        size_t length = strcspn(at, " \t\r\n\"'");
        effort += (length + SEARCH_EFFORT) * (length + SEARCH_EFFORT);
        if (effort > EFFORT_LIMIT) {
            g_string_truncate(text, 0);
            return;
        }
        g_autofree char *address = g_strndup(at, length);
        int start = 0;
        int end = 0;
        if (address_find_token(address, &start, &end))
            g_string_erase(text, at - text->str + start, end - start);
        else
            at++;
    }
}

GString *text_remove_logins(const GString *text, bool from_paths) {
    /* Text with a zero byte, such as UTF-16, can't be searched. */
    g_autoptr(GString) rest = g_string_new(strlen(text->str) < text->len ? "" : text->str);
    matches_remove(rest, SECTION_LOGINS, 0);
    if (from_paths)
        tokens_remove(rest);
    return rest->len < text->len ? g_steal_pointer(&rest) : NULL;
}

void text_blank_credentials(GString *text) {
    matches_remove(text, SECTION_VALUES, 0);
    tokens_remove(text);
}

/* The strings and comments of the usual languages. Where these mean something else, too much counts as text. */
static const struct {
    const char *start;
    const char *end;
    bool spans_lines;
} passages[] = {
    {"\"\"\"", "\"\"\"", true}, {"'''", "'''", true}, {"--[[", "]]", true}, {"[[", "]]", true},
    {"/*", "*/", true},         {"`", "`", true},     {"\"", "\"", false},  {"'", "'", false},
    {"#", "\n", false},         {"//", "\n", false},  {"--", "\n", false},
};

typedef struct {
    const char *at; /* how far the program has been read */
    int passage;    /* the one that is open there, or -1 */
} Reading;

static void reading_step(Reading *reading) {
    const char *at = reading->at++;
    if (reading->passage < 0) {
        for (int i = 0; i < (int)G_N_ELEMENTS(passages) && reading->passage < 0; i++)
            if (strncmp(at, passages[i].start, strlen(passages[i].start)) == 0)
                *reading = (Reading){at + strlen(passages[i].start), i};
        return;
    }
    const char *end = passages[reading->passage].end;
    if (strncmp(at, end, strlen(end)) == 0)
        *reading = (Reading){at + strlen(end), -1};
    else if (*at == '\n' && !passages[reading->passage].spans_lines)
        reading->passage = -1;
    else if (*at == '\\' && at[1])
        reading->at++;
}

static gboolean match_keep_code(const GMatchInfo *match, GString *result, void *data) {
    Reading *reading = data;
    const char *text = g_match_info_get_string(match);
    int start = 0;
    int end = 0;
    g_match_info_fetch_pos(match, 0, &start, &end);
    while (reading->at < text + start)
        reading_step(reading);
    if (reading->passage < 0)
        g_string_append_len(result, text + start, end - start);
    return false;
}

/* The first expression finds what is assigned to a telling name, which in a program is mostly code. */
void program_blank_credentials(GString *text) {
    const GRegex *assigned = compiled_of(SECTION_VALUES)->pdata[0];
    Reading reading = {text->str, -1};
    g_autofree char *rest = g_regex_replace_eval(assigned, text->str, -1, 0, 0, match_keep_code, &reading, NULL);
    g_string_assign(text, rest ? rest : "");
    matches_remove(text, SECTION_VALUES, 1);
    tokens_remove(text);
}

GString *settings_read(int file, size_t limit) {
    struct stat st;
    if (fstat(file, &st) < 0 || (size_t)st.st_size > limit)
        return NULL;
    /* It may be growing. */
    size_t room = (size_t)st.st_size + 4096;
    g_autofree char *data = g_malloc(room);
    ssize_t size = pread(file, data, room, 0);
    return size >= 0 && (size_t)size < room ? g_string_new_len(data, size) : NULL;
}

bool file_has_login(int file) {
    g_autoptr(GString) text = settings_read(file, SEARCHED_LIMIT);
    g_autoptr(GString) rest = text ? text_remove_logins(text, true) : NULL;
    return !text || rest;
}

bool file_is_private_key(int file, const char *name) {
    for (const char *const *ending = KEY_STORE_ENDINGS; *ending; ending++)
        if (g_str_has_suffix(name, *ending))
            return true;
    g_autoptr(GString) text = settings_read(file, SEARCHED_LIMIT);
    /* So large a file is a list of certificates. */
    if (!text)
        return false;
    if (strstr(text->str, "PRIVATE KEY"))
        return true;
    return !g_str_has_suffix(name, ".pem") && !strstr(text->str, "-----BEGIN ");
}

bool address_find_token(const char *address, int *start, int *end) {
    GPtrArray *expressions = compiled_of(SECTION_TOKENS);
    const char *after_scheme = strstr(address, "://");
    for (unsigned i = 0; after_scheme && i < expressions->len; i++) {
        g_autoptr(GMatchInfo) match = NULL;
        if (g_regex_match_full(expressions->pdata[i], address, -1, (int)(after_scheme - address),
                               G_REGEX_MATCH_ANCHORED, &match, NULL))
            return g_match_info_fetch_pos(match, 0, start, end);
    }
    return false;
}

bool text_has_credential(const char *text) {
    GPtrArray *expressions = compiled_of(SECTION_SIGNS);
    for (unsigned i = 0; i < expressions->len; i++)
        if (g_regex_match(expressions->pdata[i], text, 0, NULL))
            return true;
    return false;
}
